// The limits of an H100 and of an A100, which the real driver enforces.
#pragma once

#include <array>
#include <cstdint>

#include "emulator/base/arithmetic.h"
#include "emulator/code/kernel.h"

struct CUfunc_st;

namespace kgen::emulator {

inline constexpr uint32_t kMaxBlockThreads = 1024;
inline constexpr std::array<uint32_t, 3> kMaxBlock = {1024, 1024, 64};
inline constexpr std::array<uint32_t, 3> kMaxGrid = {2147483647, 65535, 65535};
inline constexpr uint32_t kMaxClusterBlocks = 8;  // the portable size
inline constexpr uint32_t kMaxThreadsPerSm = 2048;
inline constexpr uint32_t kMaxBlocksPerSm = 32;
inline constexpr uint32_t kRegistersPerSm = 65536;
inline constexpr uint32_t kMaxRegisters = 255;

constexpr uint32_t shared_bytes_per_sm(int capability) {
  return (capability == 90 ? 228 : 164) << 10;
}
constexpr uint32_t max_shared_bytes(int capability) {
  return shared_bytes_per_sm(capability) - kSharedBase;
}

// What a client has said, or else the most that the kernel's launch bounds allow.
uint32_t registers_of(const CUfunc_st& function);
// How many warps of that many registers a thread fit in an SM's four register files.
constexpr uint32_t max_warps(uint32_t registers) {
  return kRegistersPerSm / 4 / (round_up(registers, 8) * kWarpSize) * 4;
}
uint32_t max_block_threads(const CUfunc_st& function);

}  // namespace kgen::emulator
