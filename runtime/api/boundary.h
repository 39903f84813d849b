// What every function of the C API does at its edge: exceptions become statuses, and structs of any
// release's size become this release's.
#pragma once

#include <kgen.h>

#include <cstddef>
#include <string>

#include "support/error.h"

namespace kgen::runtime::api {

// An error whose status no exception class stands for.
class StatusError : public Error {
 public:
  StatusError(kgen_status status, const std::string& message) : Error(message), status_(status) {}
  kgen_status status() const { return status_; }

 private:
  kgen_status status_;
};

// Keeps the message for kgen_last_error.
kgen_status report(const std::exception& error) noexcept;

// Not `catch (...)`, which would also stop the unwinding of a cancelled thread.
template <typename Body>
kgen_status guarded(Body body) {
  try {
    body();
    return KGEN_OK;
  } catch (const std::exception& error) {
    return report(error);
  }
}

[[noreturn]] void refuse_null(const char* name);

template <typename T>
T* required(T* pointer, const char* name) {
  if (!pointer) refuse_null(name);
  return pointer;
}

// Sets the caller's handle to what `make` returns, or to null if it throws.
template <typename Handle, typename Make>
kgen_status make_handle(Handle** handle, Make make) {
  return guarded([&] {
    *required(handle, "the place for the handle") = nullptr;
    *handle = make();
  });
}

// Each struct with the member that it ended with in the first release: no caller's is shorter.
struct Layout {
  const char* name;
  size_t least_bytes;
  size_t known_bytes;
};
template <typename Struct>
extern const Layout kLayout;
#define KGEN_LAYOUT(Struct, last)                                                             \
  template <>                                                                                 \
  inline constexpr Layout kLayout<Struct> = {#Struct, offsetof(Struct, last) + sizeof(void*), \
                                             sizeof(Struct)};
KGEN_LAYOUT(kgen_device_options, context)
KGEN_LAYOUT(kgen_selector, flags)
KGEN_LAYOUT(kgen_program_info, kernel_count)
KGEN_LAYOUT(kgen_tensor_info, alignment_bytes)
KGEN_LAYOUT(kgen_tensor, strides)
KGEN_LAYOUT(kgen_launch_args, stream)
#undef KGEN_LAYOUT

void copy_in(const Layout& layout, const void* theirs, void* ours);
void copy_out(const Layout& layout, const void* ours, void* theirs);

// What the caller's struct lacks, or all if it is null, reads as zero.
template <typename Struct>
Struct read_struct(const Struct* theirs) {
  Struct ours{};
  if (theirs) copy_in(kLayout<Struct>, theirs, &ours);
  return ours;
}

template <typename Struct>
void write_struct(const Struct& ours, Struct* theirs) {
  copy_out(kLayout<Struct>, &ours, required(theirs, kLayout<Struct>.name));
}

}  // namespace kgen::runtime::api
