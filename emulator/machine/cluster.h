// The blocks that run together, and the order in which their warps take turns. Without clusters
// that is one block. A host thread has one Cluster, and reuses it for one after another.
#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <vector>

#include "emulator/machine/block.h"
#include "emulator/machine/cluster_barrier.h"

namespace kgen::emulator {

class Launch;

class Cluster {
 public:
  void attach(Launch& launch);
  void run(uint64_t index);  // throws Report

  uint32_t size() const { return size_; }
  Block& block(uint32_t rank) const { return *blocks_[rank]; }
  std::span<const std::unique_ptr<Block>> blocks() const { return {blocks_.data(), size_}; }

  // Something happened that a waiting thread may have been waiting for.
  void note_progress() { fruitless_timeouts_ = 0; }
  // Now and then under a schedule seed, but not so often that the blocks never come to a stall.
  bool fails_waits_early() { return fruitless_timeouts_ == 0 && by_chance(2 * num_warps_); }

  ClusterBarrier barrier;

 private:
  // Under a schedule seed, true about once in `odds` calls; otherwise never.
  bool by_chance(uint32_t odds);
  bool is_running() const;
  bool run_round(bool may_overtake);
  bool run_warps(const Block& block, bool may_overtake);
  bool land_copies();
  void time_out_waits(Mask lanes);
  void break_stall();
  [[noreturn]] void fail_stalled();

  Launch* launch_ = nullptr;
  std::vector<std::unique_ptr<Block>> blocks_;  // by rank
  uint32_t size_ = 0;
  uint32_t num_warps_ = 0;  // of all the blocks
  uint64_t seed_ = 0;
  uint64_t random_ = 0;
  int fruitless_timeouts_ = 0;
};

}  // namespace kgen::emulator
