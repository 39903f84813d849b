#pragma GCC visibility push(default)
#include "tests/runtime/recording_driver.h"
#pragma GCC visibility pop

#include <cstdint>
#include <cstdio>
#include <sstream>
#include <utility>

namespace {

RecordingDriver state;
thread_local CUcontext current_context = nullptr;
thread_local CUcontext covered_context = nullptr;  // a stack of two is enough

template <typename... Words>
CUresult record(const char* verb, const Words&... words) {
  if (!state.is_recording) return CUDA_SUCCESS;
  std::ostringstream line;
  line << verb;
  ((line << ' ' << words), ...);
  state.calls.push_back(line.str());
  return CUDA_SUCCESS;
}

template <typename T, typename Value>
CUresult answer(T* place, Value value) {
  *place = value;
  return CUDA_SUCCESS;
}

// Handles and addresses are never followed, so they need only differ.
template <typename Handle>
CUresult create(Handle* handle) {
  static uintptr_t serial = 0;
  ++state.live_objects;
  return answer(handle, reinterpret_cast<Handle>(++serial << 40));
}

CUresult destroy() {
  --state.live_objects;
  return CUDA_SUCCESS;
}

CUresult wait() {
  record("wait");
  return state.synchronize_result;
}

}  // namespace

RecordingDriver* recording_driver() { return &state; }

CUresult cuDriverGetVersion(int* version) {
  *version = state.version;
  return state.version_result;
}
CUresult cuInit(unsigned) { return state.init_result; }
CUresult cuGetErrorName(CUresult, const char**) { return CUDA_ERROR_INVALID_VALUE; }
CUresult cuGetErrorString(CUresult, const char** text) { return answer(text, "as scripted"); }

CUresult cuDeviceGetCount(int* count) { return answer(count, state.device_count); }
CUresult cuDeviceGet(CUdevice* device, int ordinal) { return answer(device, ordinal); }
CUresult cuDeviceTotalMem(size_t* bytes, CUdevice) { return answer(bytes, size_t{80} << 30); }
CUresult cuDeviceGetName(char* name, int size, CUdevice) {
  std::snprintf(name, size, "Recorder");
  return CUDA_SUCCESS;
}
CUresult cuDeviceGetUuid(CUuuid*, CUdevice) { return CUDA_SUCCESS; }
CUresult cuDeviceGetAttribute(int* value, CUdevice_attribute attribute, CUdevice) {
  switch (attribute) {
    case CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR:
      return answer(value, state.compute_capability / 10);
    case CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR:
      return answer(value, state.compute_capability % 10);
    case CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT: return answer(value, 114);
    default: return CUDA_ERROR_INVALID_VALUE;
  }
}

CUresult cuDevicePrimaryCtxRetain(CUcontext* context, CUdevice) { return create(context); }
CUresult cuDevicePrimaryCtxRelease(CUdevice) { return destroy(); }
CUresult cuCtxSetCurrent(CUcontext context) { return answer(&current_context, context); }
CUresult cuCtxGetCurrent(CUcontext* context) { return answer(context, current_context); }
CUresult cuCtxPushCurrent(CUcontext context) {
  return answer(&covered_context, std::exchange(current_context, context));
}
CUresult cuCtxPopCurrent(CUcontext* context) {
  return answer(context, std::exchange(current_context, covered_context));
}
CUresult cuCtxGetDevice(CUdevice* device) { return answer(device, 0); }
CUresult cuCtxSynchronize() { return wait(); }

CUresult cuMemAlloc(CUdeviceptr* address, size_t bytes) {
  record("allocate", bytes);
  if (state.allocate_result != CUDA_SUCCESS) return state.allocate_result;
  void* start = nullptr;
  create(&start);
  return answer(address, reinterpret_cast<CUdeviceptr>(start));
}
CUresult cuMemFree(CUdeviceptr) { return destroy(); }
CUresult cuMemcpyHtoD(CUdeviceptr, const void*, size_t bytes) { return record("upload", bytes); }
CUresult cuMemcpyDtoH(void*, CUdeviceptr, size_t bytes) { return record("download", bytes); }
CUresult cuMemcpyDtoDAsync(CUdeviceptr, CUdeviceptr from, size_t bytes, CUstream stream) {
  return record("copy", bytes, "from", from, "on", stream);
}
CUresult cuMemsetD32Async(CUdeviceptr, unsigned, size_t words, CUstream) {
  return record("fill", words);
}

CUresult cuStreamCreate(CUstream* stream, unsigned) { return create(stream); }
CUresult cuStreamDestroy(CUstream) { return destroy(); }
CUresult cuStreamSynchronize(CUstream) { return wait(); }
CUresult cuEventCreate(CUevent* event, unsigned) { return create(event); }
CUresult cuEventDestroy(CUevent) { return destroy(); }
CUresult cuEventRecord(CUevent, CUstream stream) { return record("event on", stream); }
CUresult cuEventSynchronize(CUevent) { return wait(); }
CUresult cuEventElapsedTime(float* milliseconds, CUevent start, CUevent end) {
  return answer(milliseconds, start < end ? 1.5f : -1.5f);
}

CUresult cuModuleLoadData(CUmodule* module, const void* image) {
  record("load", static_cast<const char*>(image));
  return create(module);
}
CUresult cuModuleUnload(CUmodule) { return destroy(); }
CUresult cuModuleGetFunction(CUfunction* function, CUmodule module, const char* name) {
  record("find", name);
  return answer(function, reinterpret_cast<CUfunction>(module));
}
CUresult cuFuncSetAttribute(CUfunction, CUfunction_attribute, int value) {
  return record("opt in to", value);
}

CUresult cuTensorMapEncodeTiled(CUtensorMap*, CUtensorMapDataType type, cuuint32_t rank, void*,
                                const cuuint64_t* sizes, const cuuint64_t*, const cuuint32_t*,
                                const cuuint32_t*, CUtensorMapInterleave,
                                CUtensorMapSwizzle swizzle, CUtensorMapL2promotion promotion,
                                CUtensorMapFloatOOBfill) {
  return record("map", sizes[rank - 1], "type", type, "swizzle", swizzle, "promotion", promotion);
}

CUresult cuTensorMapEncodeIm2col(CUtensorMap*, CUtensorMapDataType type, cuuint32_t, void*,
                                 const cuuint64_t*, const cuuint64_t*, const int* lower,
                                 const int* upper, cuuint32_t channels, cuuint32_t pixels,
                                 const cuuint32_t* steps, CUtensorMapInterleave, CUtensorMapSwizzle,
                                 CUtensorMapL2promotion, CUtensorMapFloatOOBfill) {
  return record("im2col type", type, "from", *lower, "to", *upper, "by", steps[1], "box", channels,
                pixels);
}

CUresult cuLaunchKernel(CUfunction, unsigned blocks, unsigned, unsigned, unsigned threads, unsigned,
                        unsigned, unsigned shared_bytes, CUstream stream, void**, void**) {
  if (state.is_recording) state.launch_context = current_context;
  return record("launch", blocks, "x", threads, "shared", shared_bytes, "on", stream);
}
CUresult cuLaunchKernelEx(const CUlaunchConfig* config, CUfunction, void**, void**) {
  const bool is_dependent =
      config->numAttrs == 1 &&
      config->attrs->id == CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION &&
      config->attrs->value.programmaticStreamSerializationAllowed;
  return record(is_dependent ? "dependent launch" : "launch", config->gridDimX, "x",
                config->blockDimX, "shared", config->sharedMemBytes, "on", config->hStream);
}
