#include "emulator/machine/barriers.h"

#include <utility>

#include "emulator/base/text.h"
#include "emulator/machine/block.h"

namespace kgen::emulator {

void Barriers::reset() {
  for (Barrier& barrier : barriers_) barrier.arrived = 0;
}

void Barriers::arrive(Warp& warp, const Instruction& instruction, uint32_t id, uint32_t threads,
                      bool waits) {
  const uint32_t block_threads = block_.num_warps() * kWarpSize;
  const auto arrival = [&](const Warp& who, uint32_t count, const Instruction& where) {
    return who.party(-1, concat("expects ", count ? count : block_threads, " threads"), where);
  };
  if (id >= kCount || threads % kWarpSize != 0 || threads > block_threads) {
    block_.fail(
        Hazard::kBarrierMisuse,
        concat("barrier ", id, ": barriers are 0 to 15, and count whole warps of the block"),
        {arrival(warp, threads, instruction)});
  }
  Barrier& barrier = barriers_[id];
  if (barrier.arrived == 0) {
    barrier.threads = threads;
    barrier.waiting_warps = barrier.tally = barrier.voters = 0;
    barrier.first_warp = warp.index;
    barrier.first_arrival = &instruction;
    barrier.clock.clear();
  } else if ((threads ? threads : block_threads) !=
             (barrier.threads ? barrier.threads : block_threads)) {
    block_.fail(
        Hazard::kBarrierMisuse, concat("warps disagree on the count of barrier ", id),
        {arrival(warp, threads, instruction),
         arrival(block_.warp(barrier.first_warp), barrier.threads, *barrier.first_arrival)});
  }
  barrier.arrived += kWarpSize;
  barrier.tally += std::popcount(std::exchange(warp.barrier_votes, 0));
  barrier.voters += std::popcount(warp.live_lanes());
  if (waits) barrier.waiting_warps |= kLaneBit[warp.index];
  if (block_.checks()) block_.order.release(warp.index, barrier.clock);
  release_if_complete(barrier);
}

void Barriers::note_exit() {
  for (Barrier& barrier : barriers_) {
    if (barrier.arrived != 0) release_if_complete(barrier);
  }
}

void Barriers::release_if_complete(Barrier& barrier) {
  const uint32_t needed =
      barrier.threads == kWholeBlock ? block_.num_live_warps() * kWarpSize : barrier.threads;
  if (barrier.arrived < needed) return;
  for (int index : Lanes{barrier.waiting_warps}) {
    Warp& warp = block_.warp(index);
    warp.block_barrier = {.released = warp.block_barrier.arrived};
    warp.counted_at_barrier = false;
    warp.barrier_tally = barrier.tally;
    warp.barrier_voters = barrier.voters;
    block_.order.acquire(index, barrier.clock);
  }
  barrier.arrived = 0;
  block_.note_progress();
}

}  // namespace kgen::emulator
