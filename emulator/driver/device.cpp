// Initialisation, and what the one device says about itself.
#include <cstdio>
#include <cstring>

#include "emulator/driver/limits.h"
#include "emulator/driver/state.h"

using namespace kgen::emulator;

namespace {

int64_t attribute_value(CUdevice_attribute attribute, const Settings& settings) {
  const bool is_hopper = settings.capability == 90;
  switch (attribute) {
    case CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR: return settings.capability / 10;
    case CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR: return settings.capability % 10;
    case CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT: return static_cast<int64_t>(settings.num_sms);
    case CU_DEVICE_ATTRIBUTE_WARP_SIZE: return kWarpSize;
    case CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_BLOCK: return kMaxBlockThreads;
    case CU_DEVICE_ATTRIBUTE_MAX_BLOCK_DIM_X: return kMaxBlock[0];
    case CU_DEVICE_ATTRIBUTE_MAX_BLOCK_DIM_Y: return kMaxBlock[1];
    case CU_DEVICE_ATTRIBUTE_MAX_BLOCK_DIM_Z: return kMaxBlock[2];
    case CU_DEVICE_ATTRIBUTE_MAX_GRID_DIM_X: return kMaxGrid[0];
    case CU_DEVICE_ATTRIBUTE_MAX_GRID_DIM_Y: return kMaxGrid[1];
    case CU_DEVICE_ATTRIBUTE_MAX_GRID_DIM_Z: return kMaxGrid[2];
    case CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_MULTIPROCESSOR: return kMaxThreadsPerSm;
    case CU_DEVICE_ATTRIBUTE_MAX_BLOCKS_PER_MULTIPROCESSOR: return kMaxBlocksPerSm;
    case CU_DEVICE_ATTRIBUTE_MAX_REGISTERS_PER_BLOCK:
    case CU_DEVICE_ATTRIBUTE_MAX_REGISTERS_PER_MULTIPROCESSOR: return kRegistersPerSm;
    case CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK: return kDefaultSharedBytes;
    case CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN:
      return max_shared_bytes(settings.capability);
    case CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_MULTIPROCESSOR:
      return shared_bytes_per_sm(settings.capability);
    case CU_DEVICE_ATTRIBUTE_RESERVED_SHARED_MEMORY_PER_BLOCK: return kSharedBase;
    case CU_DEVICE_ATTRIBUTE_TOTAL_CONSTANT_MEMORY: return 64 << 10;
    case CU_DEVICE_ATTRIBUTE_L2_CACHE_SIZE: return (is_hopper ? 50 : 40) << 20;
    case CU_DEVICE_ATTRIBUTE_CLOCK_RATE: return is_hopper ? 1980000 : 1410000;
    case CU_DEVICE_ATTRIBUTE_MEMORY_CLOCK_RATE: return is_hopper ? 2619000 : 1593000;
    case CU_DEVICE_ATTRIBUTE_GLOBAL_MEMORY_BUS_WIDTH: return 5120;
    case CU_DEVICE_ATTRIBUTE_UNIFIED_ADDRESSING: return 1;
    case CU_DEVICE_ATTRIBUTE_CLUSTER_LAUNCH:
    case CU_DEVICE_ATTRIBUTE_TENSOR_MAP_ACCESS_SUPPORTED: return is_hopper;
    default:
      require_value(attribute > 0 && attribute < CU_DEVICE_ATTRIBUTE_MAX,
                    "there is no such attribute");
      return 0;  // a feature that it lacks
  }
}

}  // namespace

CUresult cuInit(unsigned int flags) {
  return api_call(Needs::kNothing, [&] {
    require_value(flags == 0, "the flags of cuInit must be 0");
    driver().settings();
    driver().is_initialized = true;
  });
}

CUresult cuDriverGetVersion(int* version) {
  return api_call(Needs::kNothing, [&] { out(version) = CUDA_VERSION; });
}

CUresult cuDeviceGetCount(int* count) {
  return api_call(Needs::kInit, [&] { out(count) = 1; });
}

CUresult cuDeviceGet(CUdevice* device, int ordinal) {
  return api_call(Needs::kInit, [&] {
    check_device(ordinal);
    out(device) = 0;
  });
}

CUresult cuDeviceGetName(char* name, int length, CUdevice device) {
  return api_call(Needs::kInit, [&] {
    check_device(device);
    require_value(length > 0, "the buffer for the name is empty");
    std::snprintf(&out(name), length, "kgen emulator");
  });
}

CUresult cuDeviceGetUuid(CUuuid* uuid, CUdevice device) {
  return api_call(Needs::kInit, [&] {
    check_device(device);
    std::memcpy(out(uuid).bytes, "kgen-emulator-00", sizeof uuid->bytes);
  });
}

CUresult cuDeviceTotalMem(size_t* bytes, CUdevice device) {
  return api_call(Needs::kInit, [&] {
    check_device(device);
    out(bytes) = kDeviceMemoryBytes;
  });
}

CUresult cuDeviceGetAttribute(int* value, CUdevice_attribute attribute, CUdevice device) {
  return api_call(Needs::kInit, [&] {
    check_device(device);
    out(value) = static_cast<int>(attribute_value(attribute, driver().settings()));
  });
}
