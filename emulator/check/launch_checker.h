// Finds races between a launch and those before it in its stream, which it may overlap if it has
// CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION. Memory is tracked by whole allocations.
#pragma once

#include <array>
#include <cstdint>

#include "emulator/check/order.h"
#include "emulator/machine/access.h"
#include "emulator/machine/warp.h"

namespace kgen::emulator {

// One block's part: which of its threads are past a griddepcontrol.wait.
class LaunchChecker {
 public:
  explicit LaunchChecker(Block& block) : block_(block) {}

  void reset();
  void wait(const Warp& warp, Mask lanes);
  void launch_dependents(const Warp& warp, Mask lanes);
  void access(const Warp& warp, const Instruction& instruction, Mask lanes, Region& region,
              Direction direction);

  bool has_waited() const { return waited_warps_ != 0; }
  // Whether the next launch cannot start until a wait of this block is over. The first thread to
  // execute launch_dependents speaks for the block, as does the block's exit.
  bool holds_dependents() const { return has_waited() && !has_launched_early_; }

 private:
  // Those of `lanes` that no thread's wait comes before.
  Mask early_lanes(const Warp& warp, Mask lanes);
  void report_race(const Warp& warp, const Instruction& instruction, int lane, const Region& region,
                   Direction direction, bool is_early);

  Block& block_;
  Mask waited_warps_ = 0;
  std::array<Time, kWarpSize> wait_times_{};  // of each such warp's first wait
  std::array<Mask, kWarpSize> lanes_past_wait_{};
  bool has_launched_early_ = false;
};

}  // namespace kgen::emulator
