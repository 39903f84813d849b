// A CUDA driver library, opened at run time: NVIDIA's, or the emulator that stands in for it.
#pragma once

#include <cuda.h>

#include <cstdint>
#include <filesystem>
#include <string>
#include <string_view>

#include "emulator/extension.h"
#include "support/error.h"

namespace kgen::runtime {

// cuda.h defines many of these names as macros for their current versions (cuMemAlloc_v2), so each
// member below gets the type and the symbol that a program linked with the driver would get.
#define KGEN_DRIVER_FUNCTIONS(X) \
  X(cuDriverGetVersion)          \
  X(cuInit)                      \
  X(cuGetErrorName)              \
  X(cuGetErrorString)            \
  X(cuDeviceGetCount)            \
  X(cuDeviceGet)                 \
  X(cuDeviceGetUuid)             \
  X(cuDeviceGetName)             \
  X(cuDeviceGetAttribute)        \
  X(cuDeviceTotalMem)            \
  X(cuDevicePrimaryCtxRetain)    \
  X(cuDevicePrimaryCtxRelease)   \
  X(cuCtxSetCurrent)             \
  X(cuCtxGetCurrent)             \
  X(cuCtxPushCurrent)            \
  X(cuCtxPopCurrent)             \
  X(cuCtxGetDevice)              \
  X(cuCtxSynchronize)            \
  X(cuMemAlloc)                  \
  X(cuMemFree)                   \
  X(cuMemcpyHtoD)                \
  X(cuMemcpyDtoH)                \
  X(cuMemcpyDtoDAsync)           \
  X(cuMemsetD32Async)            \
  X(cuStreamCreate)              \
  X(cuStreamDestroy)             \
  X(cuStreamSynchronize)         \
  X(cuEventCreate)               \
  X(cuEventDestroy)              \
  X(cuEventRecord)               \
  X(cuEventSynchronize)          \
  X(cuEventElapsedTime)          \
  X(cuModuleLoadData)            \
  X(cuModuleUnload)              \
  X(cuModuleGetFunction)         \
  X(cuFuncSetAttribute)          \
  X(cuTensorMapEncodeIm2col)     \
  X(cuTensorMapEncodeTiled)      \
  X(cuLaunchKernel)              \
  X(cuLaunchKernelEx)

struct DriverApi {
#define KGEN_DECLARE(name) decltype(&::name) name = nullptr;
  KGEN_DRIVER_FUNCTIONS(KGEN_DECLARE)
#undef KGEN_DECLARE
};

// What a machine can lack that the C API tells apart.
class WrongGpuError : public MachineError {
 public:
  using MachineError::MachineError;
};

class OldDriverError : public MachineError {
 public:
  using MachineError::MachineError;
};

class DeviceMemoryError : public MachineError {
 public:
  using MachineError::MachineError;
};

struct DeviceProperties {
  int ordinal = 0;
  std::string name;
  int compute_capability = 0;  // 90 for sm_90
  int sm_count = 0;
  int64_t memory_bytes = 0;
  std::string uuid;  // 16 bytes
};

// A cheap value: the library stays loaded until the process ends. Opening initialises it, and
// throws MachineError with the cause and the cure.
class Driver {
 public:
  // libcuda.so.1, or the library that $KGEN_DRIVER names. It has at least one device, and is never
  // the emulator. It gets cubins alone: a stand-in that needs a module's PTX finds it in the
  // cubin's .nv_debug_ptx_txt section.
  static Driver open_gpu();
  // lib/libkgen_emulator.so beside the executable's folder. It reports every hazard as an error.
  static Driver open_emulator();
  static Driver open_emulator_in(const std::filesystem::path& folder);
  // Any driver library, of either kind.
  static Driver open(const std::string& library);

  const DriverApi* operator->() const { return &api_; }
  const std::string& library() const { return library_; }
  int version() const { return version_; }  // 13000 for CUDA 13.0
  int device_count() const;
  DeviceProperties device_properties(int ordinal) const;

  bool is_emulator() const { return emulator_ != nullptr; }
  // Only for the emulator. Its settings belong to the process; set `sms` and `capability` before
  // making a Context.
  const KgenEmulator& emulator() const;
  void set_emulator_option(const std::string& name, const std::string& value) const;

  // Throws unless `result` is success: KernelError for a kernel's fault or a refused launch, with
  // the emulator's report if there is one, and MachineError otherwise. `action` completes "could
  // not ...".
  void check(CUresult result, std::string_view action) const {
    if (result != CUDA_SUCCESS) fail(result, action);
  }
  [[noreturn]] void fail(CUresult result, std::string_view action) const;

 private:
  Driver() = default;

  DriverApi api_;
  std::string library_;
  int version_ = 0;
  const KgenEmulator* emulator_ = nullptr;
};

std::string cuda_version_text(int version);  // "13.0" for 13000

}  // namespace kgen::runtime
