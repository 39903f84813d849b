// bar, barrier, bar.warp.sync and barrier.cluster (PTX ISA 9.7.13).
#include "emulator/isa/convergence.h"
#include "emulator/isa/instruction_set.h"
#include "emulator/machine/cluster.h"

namespace kgen::emulator {
namespace {

// Lets go those of `active` that were released, and returns them.
Mask leave(Warp::Rendezvous& rendezvous, Mask active) {
  const Mask leaving = active & rendezvous.released;
  rendezvous.released &= ~leaving;
  return leaving;
}

Mask warp_barrier(Warp& warp, const Instruction& instruction, Mask active) {
  Warp::Rendezvous& barrier = warp.warp_barrier;
  if (const Mask arriving = active & ~barrier.released) {
    barrier.arrived |= arriving;
    const Mask members = members_of(warp, instruction, instruction.operands[0], arriving);
    if ((members & ~barrier.arrived) == 0) {
      barrier.arrived &= ~members;
      barrier.released |= members;
      warp.block.order.converge(warp.index);
    }
  }
  return active & ~leave(barrier, active);
}

enum class Mode { kSync, kArrive, kCount, kAll, kAny };

// Operands: for bar.red its result; the barrier, the thread count; for bar.red the vote.
Mask block_barrier(Warp& warp, const Instruction& instruction, Mask active) {
  const auto mode = instruction.options<Mode>();
  const bool reduces = mode >= Mode::kCount;
  const Operand* operands = instruction.operands + reduces;
  Warp::Rendezvous& barrier = warp.block_barrier;
  const Mask arriving = active & ~barrier.released;
  if (arriving && !warp.counted_at_barrier) {
    barrier.arrived |= arriving;
    if (reduces) warp.barrier_votes |= warp.predicate(operands[2]) & arriving;
    if (barrier.arrived == warp.live_lanes()) {
      const int lane = first_lane(arriving);
      warp.counted_at_barrier = mode != Mode::kArrive;
      if (mode == Mode::kArrive) barrier = {.released = barrier.arrived};
      warp.block.barriers.arrive(warp, instruction, warp.word(operands[0], lane),
                                 warp.word(operands[1], lane), mode != Mode::kArrive);
    }
  }

  const Mask leaving = leave(barrier, active);
  if (mode == Mode::kCount) {
    for (int lane : Lanes{leaving})
      warp.set_bits(instruction.operands[0], lane, warp.barrier_tally);
  } else if (reduces) {
    const bool holds =
        mode == Mode::kAll ? warp.barrier_tally == warp.barrier_voters : warp.barrier_tally != 0;
    warp.set_predicate(instruction.operands[0], holds ? kAllLanes : 0, leaving);
  }
  return active & ~leaving;
}

struct ClusterOptions {
  bool waits;
  bool releases;
  bool is_aligned;  // otherwise the lanes may come to different instructions
};

Mask cluster_barrier(Warp& warp, const Instruction& instruction, Mask active) {
  const auto [waits, releases, is_aligned] = instruction.options<ClusterOptions>();
  if (is_aligned && active != warp.live_lanes()) return active;
  Warp::Rendezvous& lanes = warp.cluster_barrier;
  const Mask arriving = active & ~lanes.released;
  lanes.arrived |= arriving;
  if (arriving && lanes.arrived == warp.live_lanes()) {
    ClusterBarrier& barrier = warp.block.cluster.barrier;
    if (!waits) barrier.arrive(warp, instruction, releases);
    if (!waits || barrier.try_pass(warp, instruction)) lanes = {.released = lanes.arrived};
  }
  return active & ~leave(lanes, active);
}

void decode_cluster_barrier(Decoder& decoder) {
  decoder.require_sm(90);
  const bool waits = decoder.expect_one_of({"arrive", "wait"});
  const bool is_relaxed = !waits && decoder.take("relaxed");
  if (!is_relaxed) decoder.take(waits ? "acquire" : "release");
  decoder.instruction.set_options(ClusterOptions{waits, !is_relaxed, decoder.take("aligned")});
  decoder.instruction.handler = cluster_barrier;
}

void decode_barrier(Decoder& decoder) {
  if (decoder.take("cluster")) return decode_cluster_barrier(decoder);
  if (decoder.take("warp")) {
    decoder.expect("sync");
    decoder.read(ptx::kB32);
    decoder.instruction.issue_slots = 0;  // dropped where the warp is known to be converged
    decoder.instruction.handler = warp_barrier;
    return;
  }
  decoder.take("cta");
  decoder.take("aligned");
  auto mode = static_cast<Mode>(decoder.expect_one_of({"sync", "arrive", "red"}));
  const bool reduces = mode == Mode::kCount;
  if (reduces) {
    mode = static_cast<Mode>(static_cast<int>(Mode::kCount) +
                             decoder.expect_one_of({"popc", "and", "or"}));
    decoder.expect(mode == Mode::kCount ? "u32" : "pred");
    decoder.write(mode == Mode::kCount ? ptx::kB32 : ptx::kPred);
  }
  decoder.read(ptx::kB32);
  if (decoder.num_operands_left() > size_t{reduces} || mode == Mode::kArrive) {
    decoder.read(ptx::kB32);
  } else {
    decoder.read_constant(Barriers::kWholeBlock, ptx::kB32);
  }
  if (reduces) decoder.read(ptx::kPred);
  decoder.instruction.set_options(mode);
  decoder.instruction.handler = block_barrier;
}

}  // namespace

void add_barriers(InstructionTable& table) {
  table.insert({{"bar", decode_barrier}, {"barrier", decode_barrier}});
}

}  // namespace kgen::emulator
