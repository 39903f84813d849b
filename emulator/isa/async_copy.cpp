// cp.async, and the groups of both it and the bulk copies (PTX ISA 9.7.9.25).
#include <cstring>

#include "emulator/base/arithmetic.h"
#include "emulator/base/text.h"
#include "emulator/isa/instruction_set.h"
#include "emulator/machine/access.h"
#include "emulator/machine/block.h"

namespace kgen::emulator {
namespace {

struct CopyOptions {
  int64_t to_offset;
  int64_t from_offset;
  uint32_t bytes;
};

// Operands: to, from, how many bytes to read, and whether to read none. The rest become zero.
Mask copy(Warp& warp, const Instruction& instruction, Mask active) {
  const auto [to_offset, from_offset, bytes] = instruction.options<CopyOptions>();
  const Operand* operands = instruction.operands;
  Block& block = warp.block;
  const Time time = warp.copies.issue(instruction);
  block.meter.begin_copy();
  block.meter.counters.copy_wavefronts += ceil_div(std::popcount(active) * bytes, kWavefrontBytes);
  for (int lane : Lanes{active}) {
    const uint32_t to = locate_shared(
        warp, instruction, lane, lane_address(warp, operands[0], to_offset, lane), bytes, bytes);
    const uint32_t read =
        has_lane(warp.predicate(operands[3]), lane) ? 0 : warp.word(operands[2], lane);
    if (read > bytes) {
      block.fail(Hazard::kIllegalOperand, concat("the copy is of ", bytes, " bytes"),
                 {warp.party(lane, concat("asks to read ", read), instruction)});
    }
    std::memset(block.shared() + to, 0, bytes);
    if (read != 0) {
      const Range from = locate_global(
          warp, instruction, lane, lane_address(warp, operands[1], from_offset, lane), read, bytes);
      observe(warp, instruction, lane, from, Direction::kRead);
      std::memcpy(block.shared() + to, from.data(), read);
    }
    if (block.checks()) {
      block.shared_checker.async_access(
          {{&warp, lane, &instruction}, block.order.copies(warp.index), time}, Direction::kWrite,
          {&to, 1}, bytes);
    }
  }
  return kDone;
}

void decode_plain_copy(Decoder& decoder) {
  const bool bypasses_l1 = decoder.expect_one_of({"ca", "cg"});
  decoder.expect_one_of({"shared", "shared::cta"});
  decoder.expect("global");
  const bool has_policy = take_cache_hints(decoder);
  const int64_t to_offset = decoder.address(Space::kShared).offset;
  const int64_t from_offset = decoder.address(Space::kGlobal).offset;
  const uint64_t bytes = decoder.immediate();
  if (bytes != 16 && (bypasses_l1 || (bytes != 4 && bytes != 8))) {
    decoder.refuse("copies 16 bytes, or with .ca also 4 or 8");
  }
  const bool is_partial = decoder.num_operands_left() > size_t{has_policy};
  const bool by_predicate = is_partial && decoder.next_is_predicate();
  is_partial && !by_predicate ? decoder.read(ptx::kB32) : decoder.read_constant(bytes, ptx::kB32);
  by_predicate ? decoder.read(ptx::kPred) : decoder.read_constant(0, ptx::kPred);
  if (has_policy) decoder.read(ptx::kB64);
  decoder.instruction.set_options(
      CopyOptions{to_offset, from_offset, static_cast<uint32_t>(bytes)});
  decoder.instruction.handler = copy;
}

struct GroupOptions {
  bool is_bulk;
  bool commits;
  bool waits;
  uint64_t spared;
};

Mask commit_or_wait(Warp& warp, const Instruction& instruction, Mask active) {
  const auto& options = instruction.options<GroupOptions>();
  Order& order = warp.block.order;
  CommitQueue& queue = options.is_bulk ? warp.bulk_stores : warp.copies;
  if (options.commits) queue.commit(active);
  if (options.waits) {
    order.learn(warp.index,
                options.is_bulk ? order.bulk_stores(warp.index) : order.copies(warp.index),
                queue.wait(active, options.spared));
  }
  return kDone;
}

void decode_copy(Decoder& decoder) {
  decoder.expect("async");
  const bool is_bulk = decoder.take("bulk");
  if (is_bulk) decoder.require_sm(90);
  enum { kCommit, kWait, kWaitAll };
  if (const auto action = decoder.take_one_of({"commit_group", "wait_group", "wait_all"})) {
    if (is_bulk && action == kWait) decoder.take("read");
    decoder.instruction.set_options(GroupOptions{is_bulk, action != kWait, action != kCommit,
                                                 action == kWait ? decoder.immediate() : 0});
    decoder.instruction.handler = commit_or_wait;
  } else if (is_bulk) {
    decode_bulk_copy(decoder);
  } else if (decoder.take("mbarrier")) {
    decode_arrival_after_copies(decoder);
  } else {
    decode_plain_copy(decoder);
  }
}

}  // namespace

void add_copies(InstructionTable& table) { table.emplace("cp", decode_copy); }

}  // namespace kgen::emulator
