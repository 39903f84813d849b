// 32 threads: their registers, and where each of them is in the code.
#pragma once

#include <array>
#include <cstdint>
#include <string>
#include <vector>

#include "emulator/base/arithmetic.h"
#include "emulator/check/order.h"
#include "emulator/check/product_registers.h"
#include "emulator/code/kernel.h"
#include "emulator/machine/commit_queue.h"

namespace kgen::emulator {

class Block;

// One side of a hazard: who did what, and at which instruction.
struct Party {
  std::string action;
  const Instruction* where;
};

class Warp {
 public:
  // Lanes that are at the same instruction.
  struct Path {
    const Instruction* at;
    Mask lanes;
  };

  // Lanes arrive at a barrier, perhaps at different instructions, and later leave it.
  struct Rendezvous {
    Mask arrived = 0;
    Mask released = 0;
  };

  // The state of this warp's wgmma groups, which are numbered from 1.
  struct Products {
    uint32_t committed = 0;
    uint32_t completed = 0;
    uint32_t last_group = 0;  // of `last_issue`
    const Instruction* last_issue = nullptr;
    Time last_issue_time = 0;
    std::array<Time, 16> issue_times{};

    // When the warp issued the last product of one of its latest groups.
    Time& issue_time(uint32_t group) { return issue_times[group % issue_times.size()]; }
  };

  Warp(Block& block, uint32_t index);

  Block& block;
  const uint32_t index;

  void start();
  // Runs until every lane waits, or `branches` are taken. Lanes that wait for an mbarrier hold up
  // those further on, unless they may be overtaken. Returns whether any instruction ran.
  bool take_turn(int branches, bool may_overtake);

  Mask live_lanes() const { return live_; }
  const Clock& clock() const { return order_.clock(index); }
  const std::vector<Path>& paths() const { return paths_; }
  // The lanes' local memories follow each other, each aligned for any access.
  static uint64_t local_stride(uint64_t local_bytes) { return round_up(local_bytes, 16); }
  std::byte* local() { return reinterpret_cast<std::byte*>(local_.data()); }
  std::string thread_name(int lane) const;  // "thread 33 (warp 1)"
  Party party(int lane, std::string_view action, const Instruction& where) const;  // -1: all lanes

  template <typename Bits>
  Bits* row(const Operand& operand) const {
    return reinterpret_cast<Bits*>(banks_[operand.is_constant] + operand.offset);
  }
  uint64_t bits(const Operand& operand, int lane) const {
    return operand.bytes == 8 ? row<uint64_t>(operand)[lane] : row<uint32_t>(operand)[lane];
  }
  uint32_t word(const Operand& operand, int lane) const { return row<uint32_t>(operand)[lane]; }
  Mask predicate(const Operand& operand) const {
    return *row<Mask>(operand) ^ (operand.negated ? kAllLanes : 0);
  }

  void set_bits(const Operand& operand, int lane, uint64_t bits) {
    if (operand.bytes == 8) {
      row<uint64_t>(operand)[lane] = bits;
    } else {
      row<uint32_t>(operand)[lane] = static_cast<uint32_t>(bits);
    }
  }
  void set_predicate(const Operand& operand, Mask value, Mask lanes) {
    Mask& predicate = *row<Mask>(operand);
    predicate = (predicate & ~lanes) | (value & lanes);
  }
  template <typename Bits>
  void set_row(const Operand& operand, const Bits (&values)[kWarpSize], Mask lanes) {
    Bits* __restrict to = row<Bits>(operand);
    if (lanes == kAllLanes) {
      for (int lane = 0; lane < kWarpSize; ++lane) to[lane] = values[lane];
      return;
    }
    for (int lane = 0; lane < kWarpSize; ++lane) {
      const Bits keep = has_lane(lanes, lane) ? 0 : ~Bits{0};
      to[lane] = (to[lane] & keep) | (values[lane] & ~keep);
    }
  }

  // What the instructions that wait keep between their tries.
  Rendezvous warp_barrier;
  Rendezvous block_barrier;
  Rendezvous cluster_barrier;
  uint32_t cluster_phase = 0;  // in which it has arrived there; 0 again once it has waited
  bool counted_at_barrier = false;
  Mask barrier_votes = 0;       // going into bar.red
  uint32_t barrier_tally = 0;   // coming out of it: the threads that voted true,
  uint32_t barrier_voters = 0;  // and all that took part
  Mask timing_out = 0;          // lanes whose next failed try_wait returns false instead of waiting
  bool is_polling = false;  // it read a flag or slept, so may be waiting for its own other lanes

  CommitQueue copies;
  CommitQueue bulk_stores;
  Products products;
  ProductRegisters product_registers;
  uint32_t register_limit = 0;

 private:
  template <bool kObserved>
  bool run(Path path, uint32_t rank_limit);
  void add_path(const Instruction* at, Mask lanes);
  void fill(const SpecialRegister& special);

  const Order& order_;
  std::byte* banks_[2] = {};  // registers, constants
  std::vector<Row> registers_;
  std::vector<Row> local_;
  std::vector<Path> paths_;  // by rank
  Mask live_ = 0;
  int branches_left_ = 0;
};

// The thread that performs an operation.
struct Actor {
  Warp* warp = nullptr;
  int lane = 0;
  const Instruction* instruction = nullptr;

  Party party(std::string_view action) const { return warp->party(lane, action, *instruction); }
};

}  // namespace kgen::emulator
