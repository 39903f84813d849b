#include "runtime/api/boundary.h"

#include <algorithm>
#include <cstdio>
#include <cstring>
#include <new>

#include "runtime/driver.h"
#include "support/container.h"

namespace kgen::runtime::api {
namespace {

// An array, so that reporting cannot itself run out of memory, and nothing is left to destroy.
thread_local char last_error[4096];

// Far above any release's, and so the sign of a struct that was not initialised.
constexpr size_t kMaxStructBytes = 4096;

template <typename Kind>
bool is(const std::exception& error) {
  return dynamic_cast<const Kind*>(&error) != nullptr;
}

kgen_status status_of(const std::exception& error) {
  if (const auto* explicit_error = dynamic_cast<const StatusError*>(&error)) {
    return explicit_error->status();
  }
  if (is<DamagedFileError>(error)) return KGEN_ERROR_DAMAGED_FILE;
  if (is<NewerFormatError>(error)) return KGEN_ERROR_NEWER_FORMAT;
  if (is<InputError>(error)) return KGEN_ERROR_INVALID_ARGUMENT;
  if (is<WrongGpuError>(error)) return KGEN_ERROR_WRONG_GPU;
  if (is<OldDriverError>(error)) return KGEN_ERROR_OLD_DRIVER;
  if (is<DeviceMemoryError>(error) || is<std::bad_alloc>(error)) return KGEN_ERROR_OUT_OF_MEMORY;
  if (is<MachineError>(error)) return KGEN_ERROR_DEVICE;
  if (is<KernelError>(error)) return KGEN_ERROR_KERNEL;
  return KGEN_ERROR_INTERNAL;
}

size_t struct_size_of(const Layout& layout, const void* theirs) {
  size_t bytes = 0;
  std::memcpy(&bytes, theirs, sizeof bytes);
  if (bytes < layout.least_bytes || bytes > kMaxStructBytes) {
    throw InputError(
        kgen::format("a {0} has a struct_size of {1}; zero it, then set that to "
                     "sizeof({0})",
                     layout.name, bytes));
  }
  return bytes;
}

}  // namespace

kgen_status report(const std::exception& error) noexcept {
  std::snprintf(last_error, sizeof last_error, "%s", error.what());
  return status_of(error);
}

void refuse_null(const char* name) { throw InputError(kgen::format("{} is null", name)); }

void copy_in(const Layout& layout, const void* theirs, void* ours) {
  const size_t bytes = struct_size_of(layout, theirs);
  const size_t shared_bytes = std::min(bytes, layout.known_bytes);
  const auto* start = static_cast<const char*>(theirs);
  if (std::any_of(start + shared_bytes, start + bytes, [](char byte) { return byte != 0; })) {
    throw InputError(kgen::format("a {} sets a member that libkgen {} does not know; upgrade it",
                                  layout.name, kgen_version()));
  }
  std::memcpy(ours, theirs, shared_bytes);
}

void copy_out(const Layout& layout, const void* ours, void* theirs) {
  const size_t bytes = struct_size_of(layout, theirs);
  std::memset(theirs, 0, bytes);
  std::memcpy(theirs, ours, std::min(bytes, layout.known_bytes));
  std::memcpy(theirs, &bytes, sizeof bytes);
}

}  // namespace kgen::runtime::api

const char* kgen_version() { return KGEN_VERSION; }

const char* kgen_last_error() { return kgen::runtime::api::last_error; }

const char* kgen_status_name(kgen_status status) {
#define KGEN_NAME(status) \
  case status: return #status
  switch (status) {
    KGEN_NAME(KGEN_OK);
    KGEN_NAME(KGEN_ERROR_INVALID_ARGUMENT);
    KGEN_NAME(KGEN_ERROR_UNSUPPORTED_TENSOR);
    KGEN_NAME(KGEN_ERROR_FILE);
    KGEN_NAME(KGEN_ERROR_DAMAGED_FILE);
    KGEN_NAME(KGEN_ERROR_NEWER_FORMAT);
    KGEN_NAME(KGEN_ERROR_NOT_FOUND);
    KGEN_NAME(KGEN_ERROR_AMBIGUOUS);
    KGEN_NAME(KGEN_ERROR_WRONG_GPU);
    KGEN_NAME(KGEN_ERROR_OLD_DRIVER);
    KGEN_NAME(KGEN_ERROR_DEVICE);
    KGEN_NAME(KGEN_ERROR_OUT_OF_MEMORY);
    KGEN_NAME(KGEN_ERROR_KERNEL);
    KGEN_NAME(KGEN_ERROR_INTERNAL);
    default: return "unknown status";
  }
#undef KGEN_NAME
}
