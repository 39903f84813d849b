// A device's context and what lives in it. The context must outlive its buffers, modules, events
// and programs, and be current on the thread that uses them.
#pragma once

#include <cstdint>
#include <new>
#include <string>
#include <string_view>
#include <utility>

#include "runtime/driver.h"

namespace kgen::runtime {

class Context {
 public:
  enum Activation { kCurrent, kNotCurrent };  // on the thread that makes it

  // A device's primary context, which is the one that the CUDA runtime and PyTorch use.
  explicit Context(Driver driver, int ordinal = 0, Activation activation = kCurrent);
  // Somebody else's, which must outlive this one. It is not made current.
  Context(Driver driver, CUcontext borrowed);
  ~Context();
  Context(const Context&) = delete;
  Context& operator=(const Context&) = delete;

  const Driver& driver() const { return driver_; }
  const DeviceProperties& device() const { return properties_; }

  CUcontext handle() const { return context_; }

  // Waits for all queued work. On a GPU this is where a kernel's fault is thrown.
  void synchronize() const;

  // What Buffer is made of. Each takes at least one byte.
  CUdeviceptr allocate(size_t bytes) const;
  void upload(CUdeviceptr to, const void* from, size_t bytes) const;
  void download(void* to, CUdeviceptr from, size_t bytes) const;

 private:
  Driver driver_;
  DeviceProperties properties_;
  CUdevice device_ = 0;
  CUcontext context_ = nullptr;
  bool is_retained_ = false;
};

// Makes a context current for a while, and then leaves the thread as it found it.
class ContextScope {
 public:
  explicit ContextScope(const Context& context);
  // For cleaning up, which goes on even where the driver has shut down.
  ContextScope(const Context& context, std::nothrow_t) noexcept;
  ~ContextScope();
  ContextScope(const ContextScope&) = delete;
  ContextScope& operator=(const ContextScope&) = delete;

 private:
  const Driver& driver_;
  CUresult result_ = CUDA_SUCCESS;
  bool is_pushed_ = false;
};

// Owns a driver object, and gives it back through `release`.
template <typename Handle>
class Owned {
 public:
  Owned() = default;
  Owned(Handle handle, CUresult (*release)(Handle)) : handle_(handle), release_(release) {}
  Owned(Owned&& other) noexcept { *this = std::move(other); }
  Owned& operator=(Owned&& other) noexcept {
    std::swap(handle_, other.handle_);
    std::swap(release_, other.release_);
    return *this;
  }
  // After a kernel's fault every call fails, and there is nothing left to release.
  ~Owned() {
    if (handle_) release_(handle_);
  }

  Handle get() const { return handle_; }

 private:
  Handle handle_{};
  CUresult (*release_)(Handle) = nullptr;
};

// Device memory, aligned to 256 bytes and not initialised. An empty buffer's address is 0.
class Buffer {
 public:
  Buffer(const Context& context, int64_t bytes);
  Buffer(const Context& context, std::string_view bytes);

  CUdeviceptr address() const { return memory_.get(); }
  int64_t bytes() const { return bytes_; }

  // These are ordered with the default stream, and return when the host's memory is free.
  void upload_bytes(std::string_view bytes, int64_t offset_bytes = 0);
  std::string download_bytes(int64_t offset_bytes, int64_t count) const;

  // Queues the writing of `word` to every 4 bytes, on the default stream.
  void fill(uint32_t word);

 private:
  void check_range(int64_t offset_bytes, size_t bytes) const;

  const Context* context_;
  int64_t bytes_;
  Owned<CUdeviceptr> memory_;
};

class LoadedModule {
 public:
  // `image` is a cubin, or for the emulator PTX. `name` is for messages.
  LoadedModule(const Context& context, const std::string& name, const std::string& image);

  // Its launches may ask for up to `shared_bytes` of dynamic shared memory.
  CUfunction kernel(const std::string& name, int shared_bytes = 0) const;

 private:
  const Context* context_;
  Owned<CUmodule> module_;
};

class Event {
 public:
  explicit Event(const Context& context);

  void record(CUstream stream = nullptr);
  // Waits for this event.
  double milliseconds_since(const Event& start) const;

 private:
  const Context* context_;
  Owned<CUevent> event_;
};

}  // namespace kgen::runtime
