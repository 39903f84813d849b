#include "emulator/machine/cluster_barrier.h"

#include "emulator/machine/block.h"

namespace kgen::emulator {

void ClusterBarrier::reset(uint32_t num_warps) {
  phase_ = 1;
  num_live_warps_ = num_awaited_ = num_warps;
  gathering_.clear();
  released_.clear();
}

void ClusterBarrier::arrive(Warp& warp, const Instruction& instruction, bool releases) {
  Block& block = warp.block;
  if (warp.cluster_phase != 0) {
    block.fail(Hazard::kBarrierMisuse, "the cluster's barrier takes one arrival before each wait",
               {warp.party(-1, "arrives again", instruction)});
  }
  warp.cluster_phase = phase_;
  if (block.checks()) {
    releases ? block.order.release(warp.index, gathering_)
             : block.order.release_own_progress(warp.index, gathering_);
  }
  count_off();
  block.note_progress();
}

bool ClusterBarrier::try_pass(Warp& warp, const Instruction& instruction) {
  if (warp.cluster_phase == 0) {
    warp.block.fail(Hazard::kBarrierMisuse,
                    "the cluster's barrier takes one arrival before each wait",
                    {warp.party(-1, "waits without having arrived", instruction)});
  }
  if (warp.cluster_phase == phase_) return false;
  warp.cluster_phase = 0;
  warp.block.order.acquire(warp.index, released_);
  return true;
}

void ClusterBarrier::note_exit(const Warp& warp) {
  --num_live_warps_;
  if (warp.cluster_phase != phase_) count_off();
}

void ClusterBarrier::count_off() {
  if (--num_awaited_ != 0) return;
  released_ = gathering_;
  num_awaited_ = num_live_warps_;
  ++phase_;
}

}  // namespace kgen::emulator
