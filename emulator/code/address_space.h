// Where each state space appears among generic addresses. None of these is a valid host address,
// so mixing up host and device pointers fails as it does on a GPU.
#pragma once

#include <cstdint>

#include "emulator/ptx/syntax.h"

namespace kgen::emulator {

inline constexpr uint64_t kGlobalWindow = uint64_t{1} << 56;

// What cvta adds. Global and constant addresses are generic already.
constexpr uint64_t window_of(ptx::Space space) {
  switch (space) {
    case ptx::Space::kShared: return uint64_t{2} << 56;
    case ptx::Space::kLocal: return uint64_t{3} << 56;
    case ptx::Space::kParam: return uint64_t{4} << 56;
    default: return 0;
  }
}

constexpr ptx::Space space_of(uint64_t generic_address) {
  for (ptx::Space space : {ptx::Space::kShared, ptx::Space::kLocal, ptx::Space::kParam}) {
    if (generic_address >> 32 == window_of(space) >> 32) return space;
  }
  return ptx::Space::kGlobal;
}

}  // namespace kgen::emulator
