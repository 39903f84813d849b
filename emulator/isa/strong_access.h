// What an atomic, volatile or ordered access tells the hazard checks, besides the access itself.
#pragma once

#include "emulator/isa/instruction_set.h"
#include "emulator/machine/block.h"

namespace kgen::emulator {

inline void memory_fence(Warp& warp) {
  Block& block = warp.block;
  block.order.memory_fence(warp.index);
  block.is_ordered_with_other_blocks |= block.has_read_global_flag;
}

inline void after_strong_read(Warp& warp, Space space, Ordering ordering) {
  warp.is_polling = true;
  warp.block.order.read_flag(warp.index);
  warp.block.has_read_global_flag |= space == Space::kGlobal;
  if (ordering.acquires) memory_fence(warp);
}

inline void before_strong_write(Warp& warp, Ordering ordering) {
  if (ordering.releases) memory_fence(warp);
  warp.block.order.write_flag(warp.index);
}

}  // namespace kgen::emulator
