// The instructions that a warp's lanes execute together wait for each other.
#pragma once

#include "emulator/base/text.h"
#include "emulator/machine/block.h"

namespace kgen::emulator {

// The live lanes that the active ones name in their member masks.
inline Mask members_of(Warp& warp, const Instruction& instruction, const Operand& masks,
                       Mask active) {
  if (masks.is_constant && warp.word(masks, 0) == kAllLanes) return warp.live_lanes();
  Mask members = 0;
  for (int lane : Lanes{active}) {
    const Mask mask = warp.word(masks, lane);
    if (!has_lane(mask, lane)) {
      warp.block.fail(Hazard::kIllegalOperand, "a thread is missing from its own member mask",
                      {warp.party(lane, concat("gives ", Hex{mask}), instruction)});
    }
    members |= mask;
  }
  return members & warp.live_lanes();
}

// For the .aligned matrix instructions. Returns whether all 32 lanes have come.
inline bool gather_whole_warp(Warp& warp, const Instruction& instruction, Mask active) {
  if (warp.live_lanes() != kAllLanes) {
    warp.block.fail(
        Hazard::kIllegalOperand, "this instruction needs all 32 threads of a warp",
        {warp.party(-1, concat("has only lanes ", Hex{warp.live_lanes()}), instruction)});
  }
  if (active != kAllLanes) return false;
  warp.block.order.converge(warp.index);
  return true;
}

}  // namespace kgen::emulator
