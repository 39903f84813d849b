// barrier.cluster, at which every warp of a cluster that has not exited arrives, and later waits.
#pragma once

#include <cstdint>

#include "emulator/check/order.h"
#include "emulator/machine/warp.h"

namespace kgen::emulator {

class ClusterBarrier {
 public:
  void reset(uint32_t num_warps);
  // An arrival that does not release publishes only the mbarrier.inits that the warp has fenced.
  void arrive(Warp& warp, const Instruction& instruction, bool releases);
  // Whether all have arrived; if so, the warp learns what they published.
  bool try_pass(Warp& warp, const Instruction& instruction);
  void note_exit(const Warp& warp);

 private:
  void count_off();

  uint32_t phase_ = 1;
  uint32_t num_live_warps_ = 0;
  uint32_t num_awaited_ = 0;
  Clock gathering_;
  Clock released_;
};

}  // namespace kgen::emulator
