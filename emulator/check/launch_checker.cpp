#include "emulator/check/launch_checker.h"

#include <atomic>

#include "emulator/base/text.h"
#include "emulator/check/in_flight.h"
#include "emulator/machine/cluster.h"
#include "emulator/machine/launch.h"

namespace kgen::emulator {
namespace {

bool conflicts(const Users* earlier, Direction direction) {
  return earlier && (direction == Direction::kWrite || !earlier->writer.empty());
}

}  // namespace

void LaunchChecker::reset() {
  waited_warps_ = 0;
  lanes_past_wait_ = {};
  has_launched_early_ = false;
}

void LaunchChecker::wait(const Warp& warp, Mask lanes) {
  lanes_past_wait_[warp.index] |= lanes;
  if (waited_warps_ & kLaneBit[warp.index]) return;
  waited_warps_ |= kLaneBit[warp.index];
  wait_times_[warp.index] = block_.order.now(warp.index);
}

void LaunchChecker::launch_dependents(const Warp& warp, Mask lanes) {
  has_launched_early_ |= early_lanes(warp, lanes) != 0;
}

void LaunchChecker::access(const Warp& warp, const Instruction& instruction, Mask lanes,
                           Region& region, Direction direction) {
  std::atomic<bool>& is_used = direction == Direction::kRead ? region.is_read : region.is_written;
  if (!is_used.load(std::memory_order_relaxed)) is_used.store(true, std::memory_order_relaxed);
  if (!conflicts(region.users_until_wait, direction)) return;
  if (const Mask early = early_lanes(warp, lanes)) {
    report_race(warp, instruction, first_lane(early), region, direction, true);
  } else if (conflicts(region.users_past_wait, direction)) {
    report_race(warp, instruction, first_lane(lanes), region, direction, false);
  }
}

Mask LaunchChecker::early_lanes(const Warp& warp, Mask lanes) {
  Mask& past_wait = lanes_past_wait_[warp.index];
  if ((lanes & ~past_wait) == 0) return 0;
  const Clock& clock = block_.order.clock(warp.index);
  for (const auto& block : block_.cluster.blocks()) {
    const LaunchChecker& other = block->launch_checker;
    for (int waiter : Lanes{other.waited_warps_}) {
      if (block->order.shows_progress(clock, waiter, other.wait_times_[waiter]))
        past_wait = kAllLanes;
    }
  }
  return lanes & ~past_wait;
}

[[gnu::cold]] void LaunchChecker::report_race(const Warp& warp, const Instruction& instruction,
                                              int lane, const Region& region, Direction direction,
                                              bool is_early) {
  if (!block_.wants(Hazard::kLaunchRace, instruction)) return;
  const Users& users = is_early ? *region.users_until_wait : *region.users_past_wait;
  const Allocation& allocation = *region.allocation;
  block_.report(
      Hazard::kLaunchRace,
      concat("a launch that uses the ", allocation.bytes, " bytes at ", Hex{allocation.address},
             " may still be running, since ",
             is_early ? "no griddepcontrol.wait comes before this access"
                      : "a dependent launch in between never waits for it"),
      {warp.party(lane, direction == Direction::kRead ? "reads them" : "writes them", instruction),
       {users.writer.empty() ? concat("an earlier launch of ", users.reader, " reads them")
                             : concat("an earlier launch of ", users.writer, " writes them"),
        nullptr}});
}

}  // namespace kgen::emulator
