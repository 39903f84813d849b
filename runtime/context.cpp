#include "runtime/context.h"

#include "support/error.h"

namespace kgen::runtime {

Context::Context(Driver driver, int ordinal)
    : driver_(std::move(driver)), properties_(driver_.device_properties(ordinal)) {
  const std::string action = "make a context on " + properties_.name;
  driver_.check(driver_->cuDeviceGet(&device_, ordinal), action);
  driver_.check(driver_->cuDevicePrimaryCtxRetain(&context_, device_), action);
  if (const CUresult result = driver_->cuCtxSetCurrent(context_); result != CUDA_SUCCESS) {
    driver_->cuDevicePrimaryCtxRelease(device_);
    driver_.fail(result, action);
  }
}

Context::~Context() { driver_->cuDevicePrimaryCtxRelease(device_); }

void Context::make_current() const {
  driver_.check(driver_->cuCtxSetCurrent(context_), "make the context current");
}

void Context::synchronize() const {
  driver_.check(driver_->cuCtxSynchronize(), "finish the device's work");
}

Buffer::Buffer(const Context& context, int64_t bytes) : context_(&context), bytes_(bytes) {
  if (bytes == 0) return;  // which the driver refuses to allocate
  const Driver& driver = context.driver();
  CUdeviceptr address = 0;
  driver.check(driver->cuMemAlloc(&address, bytes),
               kgen::format("allocate {} bytes on {}", bytes, context.device().name));
  memory_ = {address, driver->cuMemFree};
}

Buffer::Buffer(const Context& context, std::span<const float> values)
    : Buffer(context, static_cast<int64_t>(values.size_bytes())) {
  upload(values);
}

void Buffer::check_range(int64_t offset_bytes, size_t bytes) const {
  KGEN_CHECK(offset_bytes >= 0 && offset_bytes + static_cast<int64_t>(bytes) <= bytes_,
             "{} bytes at {} lie outside a buffer of {}", bytes, offset_bytes, bytes_);
}

void Buffer::upload(std::span<const float> values, int64_t offset_bytes) {
  check_range(offset_bytes, values.size_bytes());
  if (values.empty()) return;
  const Driver& driver = context_->driver();
  driver.check(driver->cuMemcpyHtoD(address() + offset_bytes, values.data(), values.size_bytes()),
               "copy to the device");
}

void Buffer::download(std::span<float> values, int64_t offset_bytes) const {
  check_range(offset_bytes, values.size_bytes());
  if (values.empty()) return;
  const Driver& driver = context_->driver();
  driver.check(driver->cuMemcpyDtoH(values.data(), address() + offset_bytes, values.size_bytes()),
               "copy from the device");
}

void Buffer::fill(uint32_t word, CUstream stream) {
  if (bytes_ == 0) return;
  const Driver& driver = context_->driver();
  driver.check(driver->cuMemsetD32Async(address(), word, bytes_ / sizeof word, stream),
               "fill device memory");
}

Stream::Stream(const Context& context) : context_(&context) {
  const Driver& driver = context.driver();
  CUstream stream = nullptr;
  driver.check(driver->cuStreamCreate(&stream, CU_STREAM_DEFAULT), "make a stream");
  stream_ = {stream, driver->cuStreamDestroy};
}

void Stream::synchronize() const {
  const Driver& driver = context_->driver();
  driver.check(driver->cuStreamSynchronize(handle()), "finish the stream's work");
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
