// A kernel's attributes and occupancy.
#include <algorithm>

#include "emulator/base/arithmetic.h"
#include "emulator/driver/limits.h"
#include "emulator/driver/state.h"

namespace kgen::emulator {
namespace {

// 0 if the kernel does not say.
uint32_t declared_threads(const ptx::LaunchBounds& bounds) {
  const auto& required = bounds.required_block;
  return required[0] ? required[0] * required[1] * required[2] : bounds.max_threads;
}

int64_t attribute_value(CUfunction_attribute attribute, const CUfunc_st& function) {
  const Kernel& kernel = *function.kernel;
  switch (attribute) {
    case CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK: return max_block_threads(function);
    case CU_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES: return kernel.static_shared_bytes;
    case CU_FUNC_ATTRIBUTE_LOCAL_SIZE_BYTES: return kernel.local_bytes;
    case CU_FUNC_ATTRIBUTE_NUM_REGS: return registers_of(function);
    case CU_FUNC_ATTRIBUTE_PTX_VERSION: return kernel.sm;
    case CU_FUNC_ATTRIBUTE_BINARY_VERSION: return driver().settings().capability;
    case CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES: return function.max_dynamic_shared_bytes;
    case CU_FUNC_ATTRIBUTE_PREFERRED_SHARED_MEMORY_CARVEOUT: return function.shared_carveout;
    case CU_FUNC_ATTRIBUTE_CLUSTER_SIZE_MUST_BE_SET: return kernel.bounds.needs_cluster;
    case CU_FUNC_ATTRIBUTE_REQUIRED_CLUSTER_WIDTH: return kernel.bounds.required_cluster[0];
    case CU_FUNC_ATTRIBUTE_REQUIRED_CLUSTER_HEIGHT: return kernel.bounds.required_cluster[1];
    case CU_FUNC_ATTRIBUTE_REQUIRED_CLUSTER_DEPTH: return kernel.bounds.required_cluster[2];
    default:
      require_value(attribute >= 0 && attribute < CU_FUNC_ATTRIBUTE_MAX,
                    "there is no such attribute");
      return 0;
  }
}

}  // namespace

uint32_t registers_of(const CUfunc_st& function) {
  if (const int told = function.registers) return told;
  const ptx::LaunchBounds& bounds = function.kernel->bounds;
  const uint32_t threads = declared_threads(bounds) ? declared_threads(bounds) : kMaxBlockThreads;
  const uint64_t warps = ceil_div(threads, kWarpSize) * std::max(bounds.min_blocks_per_sm, 1u);
  uint32_t registers =
      std::min(bounds.max_registers ? bounds.max_registers : kMaxRegisters, kMaxRegisters);
  if (bounds.max_registers && !declared_threads(bounds)) return registers;
  while (registers > 24 && max_warps(registers) < warps) --registers;
  return registers;
}

uint32_t max_block_threads(const CUfunc_st& function) {
  const uint32_t declared = declared_threads(function.kernel->bounds);
  return std::min({declared ? declared : kMaxBlockThreads, kMaxBlockThreads,
                   max_warps(registers_of(function)) * kWarpSize});
}

}  // namespace kgen::emulator

using namespace kgen::emulator;

CUresult cuFuncGetAttribute(int* value, CUfunction_attribute attribute, CUfunction function) {
  return api_call(Needs::kInit, [&] {
    out(value) = static_cast<int>(attribute_value(attribute, *driver().functions.find(function)));
  });
}

CUresult cuFuncSetAttribute(CUfunction handle, CUfunction_attribute attribute, int value) {
  return api_call(Needs::kInit, [&] {
    const auto function = driver().functions.find(handle);
    if (attribute == CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES) {
      const int most =
          max_shared_bytes(driver().settings().capability) - function->kernel->static_shared_bytes;
      require_value(value >= 0 && value <= most, function->kernel->name, " can have up to ", most,
                    " bytes of dynamic shared memory, not ", value);
      function->max_dynamic_shared_bytes = value;
    } else if (attribute == CU_FUNC_ATTRIBUTE_PREFERRED_SHARED_MEMORY_CARVEOUT) {
      require_value(value >= -1 && value <= 100, "the carveout is a percentage, or -1");
      function->shared_carveout = value;
    } else {
      require_value(attribute == CU_FUNC_ATTRIBUTE_NON_PORTABLE_CLUSTER_SIZE_ALLOWED,
                    "this attribute cannot be set");
    }
  });
}

CUresult cuFuncSetCacheConfig(CUfunction function, CUfunc_cache) {
  return api_call(Needs::kInit, [&] { driver().functions.find(function); });
}

CUresult cuOccupancyMaxActiveBlocksPerMultiprocessor(int* blocks, CUfunction handle, int threads,
                                                     size_t dynamic_shared_bytes) {
  return api_call(Needs::kInit, [&] {
    const auto function = driver().functions.find(handle);
    require_value(threads > 0, "a block needs threads");
    out(blocks) = 0;
    if (static_cast<uint32_t>(threads) > max_block_threads(*function) ||
        dynamic_shared_bytes > static_cast<size_t>(function->max_dynamic_shared_bytes)) {
      return;
    }
    const uint64_t warps = ceil_div(threads, kWarpSize);
    const uint64_t shared_bytes =
        round_up(kSharedBase + function->kernel->static_shared_bytes + dynamic_shared_bytes, 128);
    *blocks = static_cast<int>(
        std::min<uint64_t>({kMaxBlocksPerSm, kMaxThreadsPerSm / kWarpSize / warps,
                            max_warps(registers_of(*function)) / warps,
                            shared_bytes_per_sm(driver().settings().capability) / shared_bytes}));
  });
}

CUresult cuOccupancyMaxActiveBlocksPerMultiprocessorWithFlags(int* blocks, CUfunction function,
                                                              int threads,
                                                              size_t dynamic_shared_bytes,
                                                              unsigned int) {
  return cuOccupancyMaxActiveBlocksPerMultiprocessor(blocks, function, threads,
                                                     dynamic_shared_bytes);
}
