// mbarrier.* (PTX ISA 9.7.13.15). The state that an arrival returns is the number of its phase.
#include <utility>

#include "emulator/isa/instruction_set.h"
#include "emulator/machine/access.h"
#include "emulator/machine/block.h"
#include "emulator/machine/cluster.h"

namespace kgen::emulator {
namespace {

struct MbarrierOptions {
  Displacement address;
  bool releases = false;
  bool expects_bytes = false;  // then the count is of bytes, and one thread arrives
  bool drops = false;
  bool reaches_peers = false;
  bool adds_arrival = false;  // cp.async.mbarrier.arrive without .noinc awaits its own arrival
};

// The operand at `index` is the address.
uint64_t address_of(const Actor& actor, int index) {
  return shared_address(*actor.warp, actor.instruction->operands[index],
                        actor.instruction->options<MbarrierOptions>().address, actor.lane);
}

// Calls action(actor, home, barrier, is_first) for each lane, where `home` holds the barrier. Lanes
// mostly share their barrier, and then only the first looks it up.
template <typename Action>
void for_each_barrier(Warp& warp, const Instruction& instruction, int address_index, Mask active,
                      Action action) {
  const bool reaches_peers = instruction.options<MbarrierOptions>().reaches_peers;
  Block* home = nullptr;
  Mbarrier* barrier = nullptr;
  uint64_t last_address = 0;
  for (int lane : Lanes{active}) {
    const Actor actor{&warp, lane, &instruction};
    const uint64_t address = address_of(actor, address_index);
    const bool is_first = !barrier || address != last_address;
    if (is_first) {
      Block* peer = reaches_peers ? warp.block.peer_at(address) : nullptr;
      home = peer ? peer : &warp.block;
      barrier = &home->mbarriers.find(actor, peer ? peer->address_in(*peer, address) : address);
      last_address = address;
    }
    action(actor, home->mbarriers, *barrier, is_first);
  }
}

Mask initialize(Warp& warp, const Instruction& instruction, Mask active) {
  for (int lane : Lanes{active}) {
    const Actor actor{&warp, lane, &instruction};
    warp.block.mbarriers.initialize(actor, address_of(actor, 0),
                                    warp.word(instruction.operands[1], lane));
  }
  return kDone;
}

Mask invalidate(Warp& warp, const Instruction& instruction, Mask active) {
  for_each_barrier(
      warp, instruction, 0, active,
      [&](const Actor&, Mbarriers& home, Mbarrier& barrier, bool) { home.invalidate(barrier); });
  return kDone;
}

Mask expect_bytes(Warp& warp, const Instruction& instruction, Mask active) {
  for_each_barrier(warp, instruction, 0, active,
                   [&](const Actor& actor, Mbarriers& home, Mbarrier& barrier, bool) {
                     home.expect_bytes(actor, barrier,
                                       warp.word(instruction.operands[1], actor.lane));
                   });
  return kDone;
}

// Operands: the state, the address, the count.
Mask arrive(Warp& warp, const Instruction& instruction, Mask active) {
  const auto& options = instruction.options<MbarrierOptions>();
  Block& block = warp.block;
  for_each_barrier(warp, instruction, 1, active,
                   [&](const Actor& actor, Mbarriers& home, Mbarrier& barrier, bool is_first) {
                     uint32_t count = warp.word(instruction.operands[2], actor.lane);
                     if (is_first && block.checks()) {
                       options.releases
                           ? block.order.release(warp.index, barrier.gathering)
                           : block.order.release_progress(warp.index, barrier.gathering);
                     }
                     home.prepare_arrival(actor, barrier);
                     warp.set_bits(instruction.operands[0], actor.lane, barrier.phase);
                     if (options.expects_bytes)
                       home.expect_bytes(actor, barrier, std::exchange(count, 1));
                     if (options.drops) barrier.count -= count;
                     home.arrive(actor, barrier, count);
                   });
  return kDone;
}

// Operands: the result, the address, the state or parity. Rather than fail and be tried again, it
// waits, as try_wait may for a time. It fails when the cluster has nothing else to do, and at
// random under a seed, which shows up code that does not look at the result.
Mask wait(Warp& warp, const Instruction& instruction, Mask active) {
  Mask passed = 0;
  uint64_t last_parity = 0;
  bool passes = false;
  for_each_barrier(warp, instruction, 1, active,
                   [&](const Actor& actor, Mbarriers& home, Mbarrier& barrier, bool is_first) {
                     const uint64_t parity = warp.bits(instruction.operands[2], actor.lane) & 1;
                     if (is_first || parity != last_parity)
                       passes = home.try_pass(actor, barrier, parity);
                     last_parity = parity;
                     if (passes) passed |= kLaneBit[actor.lane];
                   });
  const Mask failing = active & ~passed;
  const Mask giving_up =
      failing && warp.block.cluster.fails_waits_early() ? failing : failing & warp.timing_out;
  warp.timing_out &= ~giving_up;
  warp.set_predicate(instruction.operands[0], passed, passed | giving_up);
  return failing & ~giving_up;
}

// The copies are complete by the time that anyone can tell.
Mask arrive_after_copies(Warp& warp, const Instruction& instruction, Mask active) {
  Block& block = warp.block;
  const Time time = warp.copies.hand_over();
  for_each_barrier(warp, instruction, 0, active,
                   [&](const Actor& actor, Mbarriers& home, Mbarrier& barrier, bool is_first) {
                     if (is_first && block.checks()) {
                       block.order.release_progress(warp.index, barrier.gathering);
                       block.order.raise(barrier.gathering, block.order.copies(warp.index), time);
                     }
                     if (!instruction.options<MbarrierOptions>().adds_arrival)
                       home.arrive(actor, barrier, 1);
                   });
  return kDone;
}

void decode_mbarrier(Decoder& decoder) {
  enum { kInit, kInvalidate, kArrive, kArriveDrop, kExpect, kTestWait, kTryWait };
  const int operation = decoder.expect_one_of(
      {"init", "inval", "arrive", "arrive_drop", "expect_tx", "test_wait", "try_wait"});
  const Ordering ordering = take_ordering(decoder);
  const bool signals = operation == kArrive || operation == kArriveDrop || operation == kExpect;
  const bool in_cluster = decoder.take("shared::cluster");
  if (in_cluster && !signals) decoder.refuse("only arrivals and expect_tx take .shared::cluster");
  const Space space = in_cluster ? Space::kShared : decoder.take_space();
  if (space != Space::kShared && space != Space::kGeneric) decoder.refuse("needs shared memory");
  decoder.expect("b64");
  Instruction& instruction = decoder.instruction;
  // An arrival at a peer's barrier cannot return its state.
  const bool returns_state = operation != kExpect && decoder.peek() && !decoder.peek()->is_sink();
  if (in_cluster && returns_state) decoder.refuse("with .shared::cluster the result must be _");
  MbarrierOptions options{.reaches_peers = in_cluster ||
                                           (signals && !returns_state && space == Space::kGeneric)};

  if (operation == kArrive || operation == kArriveDrop) {
    options.releases = ordering.releases || !ordering.is_strong;
    options.expects_bytes = decoder.take("expect_tx");
    options.drops = operation == kArriveDrop;
    decoder.take("noComplete");
    decoder.write(ptx::kB64);
    options.address = decoder.address(space);
    decoder.peek() || options.expects_bytes ? decoder.read(ptx::kB32)
                                            : decoder.read_constant(1, ptx::kB32);
    instruction.handler = arrive;
  } else if (operation == kTestWait || operation == kTryWait) {
    decoder.write(ptx::kPred);
    options.address = decoder.address(space);
    decoder.read(decoder.take("parity") ? ptx::kB32 : ptx::kB64);
    if (operation == kTryWait && decoder.peek()) decoder.read(ptx::kB32);  // how long it may wait
    instruction.role = Role::kMbarrierWait;
    instruction.handler = wait;
  } else {
    options.address = decoder.address(space);
    if (operation != kInvalidate) decoder.read(ptx::kB32);
    instruction.handler = operation == kInit     ? initialize
                          : operation == kExpect ? expect_bytes
                                                 : invalidate;
  }
  if (operation == kExpect || operation == kTryWait || options.expects_bytes || in_cluster)
    decoder.require_sm(90);
  instruction.set_options(options);
}

}  // namespace

void decode_arrival_after_copies(Decoder& decoder) {
  decoder.expect("arrive");
  decoder.expect("b64");
  decoder.instruction.set_options(MbarrierOptions{.address = decoder.address(decoder.take_space()),
                                                  .adds_arrival = !decoder.take("noinc")});
  decoder.instruction.handler = arrive_after_copies;
}

void add_mbarriers(InstructionTable& table) { table.emplace("mbarrier", decode_mbarrier); }

}  // namespace kgen::emulator
