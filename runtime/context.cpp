#include "runtime/context.h"

#include "support/bytes.h"
#include "support/error.h"

namespace kgen::runtime {

Context::Context(Driver driver, int ordinal, Activation activation)
    : driver_(std::move(driver)), properties_(driver_.device_properties(ordinal)) {
  const std::string action = "make a context on " + properties_.name;
  driver_.check(driver_->cuDeviceGet(&device_, ordinal), action);
  driver_.check(driver_->cuDevicePrimaryCtxRetain(&context_, device_), action);
  is_retained_ = true;
  if (activation == kNotCurrent) return;
  if (const CUresult result = driver_->cuCtxSetCurrent(context_); result != CUDA_SUCCESS) {
    driver_->cuDevicePrimaryCtxRelease(device_);
    driver_.fail(result, action);
  }
}

Context::Context(Driver driver, CUcontext borrowed)
    : driver_(std::move(driver)), context_(borrowed) {
  const ContextScope scope(*this);
  driver_.check(driver_->cuCtxGetDevice(&device_), "find the context's device");
  properties_ = driver_.device_properties(device_);  // a CUdevice is its ordinal
}

Context::~Context() {
  if (is_retained_) driver_->cuDevicePrimaryCtxRelease(device_);
}

void Context::synchronize() const {
  driver_.check(driver_->cuCtxSynchronize(), "finish the device's work");
}

CUdeviceptr Context::allocate(size_t bytes) const {
  CUdeviceptr address = 0;
  driver_.check(driver_->cuMemAlloc(&address, bytes),
                kgen::format("allocate {} bytes on {}", bytes, properties_.name));
  return address;
}

void Context::upload(CUdeviceptr to, const void* from, size_t bytes) const {
  driver_.check(driver_->cuMemcpyHtoD(to, from, bytes), "copy to the device");
}

void Context::download(void* to, CUdeviceptr from, size_t bytes) const {
  driver_.check(driver_->cuMemcpyDtoH(to, from, bytes), "copy from the device");
}

ContextScope::ContextScope(const Context& context, std::nothrow_t) noexcept
    : driver_(context.driver()) {
  CUcontext current = nullptr;
  if (driver_->cuCtxGetCurrent(&current) == CUDA_SUCCESS && current == context.handle()) return;
  result_ = driver_->cuCtxPushCurrent(context.handle());
  is_pushed_ = result_ == CUDA_SUCCESS;
}

ContextScope::ContextScope(const Context& context) : ContextScope(context, std::nothrow) {
  driver_.check(result_, "make the context current");
}

ContextScope::~ContextScope() {
  CUcontext popped = nullptr;
  if (is_pushed_) driver_->cuCtxPopCurrent(&popped);
}

Buffer::Buffer(const Context& context, int64_t bytes) : context_(&context), bytes_(bytes) {
  if (bytes == 0) return;  // which the driver refuses to allocate
  memory_ = {context.allocate(bytes), context.driver()->cuMemFree};
}

Buffer::Buffer(const Context& context, std::string_view bytes)
    : Buffer(context, std::ssize(bytes)) {
  upload_bytes(bytes);
}

void Buffer::check_range(int64_t offset_bytes, size_t bytes) const {
  KGEN_CHECK(offset_bytes >= 0 && offset_bytes + static_cast<int64_t>(bytes) <= bytes_,
             "{} bytes at {} lie outside a buffer of {}", bytes, offset_bytes, bytes_);
}

void Buffer::upload_bytes(std::string_view bytes, int64_t offset_bytes) {
  check_range(offset_bytes, bytes.size());
  if (!bytes.empty()) context_->upload(address() + offset_bytes, bytes.data(), bytes.size());
}

std::string Buffer::download_bytes(int64_t offset_bytes, int64_t count) const {
  check_range(offset_bytes, count);
  std::string bytes(count, '\0');
  if (count > 0) context_->download(bytes.data(), address() + offset_bytes, count);
  return bytes;
}

void Buffer::fill(uint32_t word) {
  if (bytes_ == 0) return;
  const Driver& driver = context_->driver();
  driver.check(driver->cuMemsetD32Async(address(), word, bytes_ / sizeof word, nullptr),
               "fill device memory");
  const int64_t rest = bytes_ % int64_t{sizeof word};
  upload_bytes(bytes_of(word).substr(0, rest), bytes_ - rest);
}

LoadedModule::LoadedModule(const Context& context, const std::string& name,
                           const std::string& image)
    : context_(&context) {
  const Driver& driver = context.driver();
  CUmodule module = nullptr;
  driver.check(driver->cuModuleLoadData(&module, image.c_str()), "load module " + name);
  module_ = {module, driver->cuModuleUnload};
}

CUfunction LoadedModule::kernel(const std::string& name, int shared_bytes) const {
  const Driver& driver = context_->driver();
  CUfunction kernel = nullptr;
  driver.check(driver->cuModuleGetFunction(&kernel, module_.get(), name.c_str()),
               "find kernel " + name);
  // Static shared memory counts towards the 48 KiB that need no opt-in, so opt in for any amount.
  if (shared_bytes > 0) {
    driver.check(driver->cuFuncSetAttribute(kernel, CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES,
                                            shared_bytes),
                 kgen::format("give kernel {} its {} bytes of shared memory", name, shared_bytes));
  }
  return kernel;
}

Event::Event(const Context& context) : context_(&context) {
  const Driver& driver = context.driver();
  CUevent event = nullptr;
  driver.check(driver->cuEventCreate(&event, CU_EVENT_DEFAULT), "make an event");
  event_ = {event, driver->cuEventDestroy};
}

void Event::record(CUstream stream) {
  const Driver& driver = context_->driver();
  driver.check(driver->cuEventRecord(event_.get(), stream), "record an event");
}

double Event::milliseconds_since(const Event& start) const {
  const Driver& driver = context_->driver();
  driver.check(driver->cuEventSynchronize(event_.get()), "finish the timed work");
  float milliseconds = 0;
  driver.check(driver->cuEventElapsedTime(&milliseconds, start.event_.get(), event_.get()),
               "read the time between two events");
  return milliseconds;
}

}  // namespace kgen::runtime
