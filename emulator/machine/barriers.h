// The block's named barriers: bar.sync, bar.arrive and bar.red.
#pragma once

#include <array>
#include <cstdint>

#include "emulator/check/order.h"
#include "emulator/code/kernel.h"

namespace kgen::emulator {

class Block;

class Barriers {
 public:
  static constexpr uint32_t kCount = 16;
  static constexpr uint32_t kWholeBlock = 0;

  explicit Barriers(Block& block) : block_(block) {}

  void reset();
  // A warp counts as 32 threads. One that waits is released through its `block_barrier`.
  void arrive(Warp& warp, const Instruction& instruction, uint32_t id, uint32_t threads,
              bool waits);
  // Barriers for the whole block do not wait for warps that have exited.
  void note_exit();

 private:
  struct Barrier {
    uint32_t threads = kWholeBlock;
    uint32_t arrived = 0;
    Mask waiting_warps = 0;
    uint32_t tally = 0;
    uint32_t voters = 0;
    uint32_t first_warp = 0;
    const Instruction* first_arrival = nullptr;
    Clock clock;
  };

  void release_if_complete(Barrier& barrier);

  Block& block_;
  std::array<Barrier, kCount> barriers_;
};

}  // namespace kgen::emulator
