// Devices and their memory.
#include <dlfcn.h>

#include <filesystem>

#include "runtime/api/handles.h"

using namespace kgen;
using namespace kgen::runtime;
using namespace kgen::runtime::api;

namespace {

std::filesystem::path folder_of_this_library() {
  Dl_info info{};
  const bool is_found = dladdr(reinterpret_cast<void*>(&folder_of_this_library), &info) != 0;
  KGEN_CHECK(is_found, "the loader does not know where libkgen is");
  return std::filesystem::path(info.dli_fname).parent_path();
}

Driver open_driver(kgen_device_kind kind) {
  if (kind == KGEN_DEVICE_GPU) return Driver::open_gpu();
  if (kind == KGEN_DEVICE_EMULATOR) return Driver::open_emulator_in(folder_of_this_library());
  throw InputError(kgen::format("{} is no kind of device", kind));
}

// Runs `body` with the driver, in the device's context.
template <typename Body>
kgen_status on_device(const kgen_device* device, Body body) {
  return guarded([&] {
    const Context& context = *required(device, "the device")->context;
    const ContextScope scope(context);
    body(context);
  });
}

}  // namespace

kgen_status kgen_device_open(const kgen_device_options* given, kgen_device** device) {
  return make_handle(device, [&] {
    const kgen_device_options options = read_struct(given);
    if (options.context && options.ordinal != 0) {
      throw InputError("a context has its own device; give an ordinal or a context, not both");
    }
    Driver driver = open_driver(options.kind);
    return new kgen_device{
        options.context
            ? std::make_shared<Context>(std::move(driver), options.context)
            : std::make_shared<Context>(std::move(driver), options.ordinal, Context::kNotCurrent)};
  });
}

void kgen_device_free(kgen_device* device) { delete device; }

kgen_status kgen_memory_allocate(const kgen_device* device, size_t bytes, void** memory) {
  if (memory) *memory = nullptr;
  return on_device(device, [&](const Context& context) {
    required(memory, "the place for the address");
    if (bytes > 0) *memory = reinterpret_cast<void*>(context.allocate(bytes));
  });
}

void kgen_memory_free(const kgen_device* device, void* memory) {
  if (!device || !memory) return;
  const Driver& driver = device->context->driver();
  const ContextScope scope(*device->context, std::nothrow);
  driver->cuCtxSynchronize();
  driver->cuMemFree(address_of(memory));
}

kgen_status kgen_memory_upload(const kgen_device* device, void* to_device, const void* from_host,
                               size_t bytes) {
  return on_device(device, [&](const Context& context) {
    context.synchronize();
    if (bytes == 0) return;
    context.upload(address_of(required(to_device, "the destination")),
                   required(from_host, "the source"), bytes);
    // The driver may return with the bytes still staged, where a non-blocking stream misses them.
    context.synchronize();
  });
}

kgen_status kgen_memory_download(const kgen_device* device, void* to_host, const void* from_device,
                                 size_t bytes) {
  return on_device(device, [&](const Context& context) {
    context.synchronize();
    if (bytes == 0) return;
    context.download(required(to_host, "the destination"),
                     address_of(required(from_device, "the source")), bytes);
  });
}
