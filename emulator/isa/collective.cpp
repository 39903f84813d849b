// Exchanges within a warp: shfl, vote, match, redux and elect (PTX ISA 9.7.9 and 9.7.13).
// They order no memory accesses. In each, the member mask is the last operand.
#include <algorithm>

#include "emulator/isa/convergence.h"
#include "emulator/isa/instruction_set.h"
#include "emulator/isa/lanewise.h"

namespace kgen::emulator {
namespace {

const Operand& member_masks(const Instruction& instruction) {
  return instruction.operands[instruction.num_operands - 1];
}

template <void (*kExecute)(Warp&, const Instruction&, Mask)>
Mask together(Warp& warp, const Instruction& instruction, Mask active) {
  if (members_of(warp, instruction, member_masks(instruction), active) & ~active) return active;
  kExecute(warp, instruction, active);
  return kDone;
}

enum class Shuffle { kUp, kDown, kButterfly, kIndex };

// Operands: d, p, a, b, c. A value taken from a lane that is not there is undefined: here, NaN.
void shuffle(Warp& warp, const Instruction& instruction, Mask active) {
  const Operand* operands = instruction.operands;
  const auto mode = instruction.options<Shuffle>();
  alignas(64) uint32_t results[kWarpSize];
  Mask in_range = 0;
  for (int lane = 0; lane < kWarpSize; ++lane) {
    const int b = static_cast<int>(warp.word(operands[3], lane) & 31);
    const int c = static_cast<int>(warp.word(operands[4], lane) & 0x1f1f);
    const int segment = c >> 8;
    const int bound = (lane & segment) | (c & 31 & ~segment);
    const int wanted = mode == Shuffle::kUp          ? lane - b
                       : mode == Shuffle::kDown      ? lane + b
                       : mode == Shuffle::kButterfly ? lane ^ b
                                                     : (lane & segment) | (b & ~segment);
    const bool is_valid = mode == Shuffle::kUp ? wanted >= bound : wanted <= bound;
    const int source = is_valid ? wanted : lane;
    results[lane] = warp.word(operands[2], source) | ((active >> source & 1) - 1);
    in_range |= Mask{is_valid} << lane;
  }
  warp.set_row(operands[0], results, active);
  warp.set_predicate(operands[1], in_range, active);
  ++warp.block.meter.counters.access_wavefronts;
}

void decode_shuffle(Decoder& decoder) {
  decoder.expect("sync");
  decoder.instruction.set_options(
      static_cast<Shuffle>(decoder.expect_one_of({"up", "down", "bfly", "idx"})));
  decoder.expect("b32");
  decoder.write_with_predicate(ptx::kB32);
  for (int i = 0; i < 4; ++i) decoder.read(ptx::kB32);
  decoder.instruction.handler = vectorized<together<shuffle>>();
}

enum class Vote { kAll, kAny, kUniform, kBallot };

void vote(Warp& warp, const Instruction& instruction, Mask active) {
  const auto mode = instruction.options<Vote>();
  const Mask votes = warp.predicate(instruction.operands[1]);
  for (int lane : Lanes{active}) {
    const Mask voters = warp.word(member_masks(instruction), lane) & active;
    const Mask ayes = votes & voters;
    if (mode == Vote::kBallot) {
      warp.set_bits(instruction.operands[0], lane, ayes);
      continue;
    }
    const bool holds =
        mode == Vote::kAny ? ayes != 0 : ayes == voters || (mode == Vote::kUniform && !ayes);
    warp.set_predicate(instruction.operands[0], holds ? kAllLanes : 0, kLaneBit[lane]);
  }
}

void decode_vote(Decoder& decoder) {
  decoder.expect("sync");
  const auto mode = static_cast<Vote>(decoder.expect_one_of({"all", "any", "uni", "ballot"}));
  decoder.expect(mode == Vote::kBallot ? "b32" : "pred");
  decoder.write(mode == Vote::kBallot ? ptx::kB32 : ptx::kPred);
  decoder.read(ptx::kPred);
  decoder.read(ptx::kB32);
  decoder.instruction.set_options(mode);
  decoder.instruction.handler = together<vote>;
}

// Operands: d, p, a. The option says whether it is match.all.
void match(Warp& warp, const Instruction& instruction, Mask active) {
  const Operand* operands = instruction.operands;
  uint32_t results[kWarpSize] = {};
  Mask unanimous = 0;
  for (int lane : Lanes{active}) {
    const Mask members = warp.word(member_masks(instruction), lane) & active;
    const Mask equal = members & lanes_where([&](int other) {
                         return warp.bits(operands[2], other) == warp.bits(operands[2], lane);
                       });
    if (equal == members) unanimous |= kLaneBit[lane];
    results[lane] = equal == members || !instruction.options<bool>() ? equal : 0;
  }
  warp.set_row(operands[0], results, active);
  warp.set_predicate(operands[1], unanimous, active);
}

void decode_match(Decoder& decoder) {
  decoder.expect("sync");
  decoder.instruction.set_options<bool>(decoder.expect_one_of({"any", "all"}));
  decoder.write_with_predicate(ptx::kB32);
  decoder.read(decoder.expect_one_of({"b32", "b64"}) ? ptx::kB64 : ptx::kB32);
  decoder.read(ptx::kB32);
  decoder.instruction.handler = together<match>;
}

struct Reduction {
  enum Operation { kAdd, kMin, kMax, kAnd, kOr, kXor } operation;
  Type type;

  int64_t operator()(int64_t a, int64_t b) const {
    switch (operation) {
      case kAdd: return a + b;
      case kMin: return std::min(a, b);
      case kMax: return std::max(a, b);
      case kAnd: return a & b;
      case kOr: return a | b;
      default: return a ^ b;
    }
  }
};

void reduce(Warp& warp, const Instruction& instruction, Mask active) {
  const auto& reduction = instruction.options<Reduction>();
  const auto value = [&](int lane) {
    return static_cast<int64_t>(extend(warp.word(instruction.operands[1], lane), reduction.type));
  };
  for (Mask rest = active; rest;) {
    const int leader = first_lane(rest);
    const Mask members = warp.word(member_masks(instruction), leader) & rest;
    int64_t total = value(leader);
    for (int lane : Lanes{members & ~kLaneBit[leader]}) total = reduction(total, value(lane));
    for (int lane : Lanes{members}) warp.set_bits(instruction.operands[0], lane, total);
    rest &= ~members;
  }
}

void decode_reduce(Decoder& decoder) {
  decoder.expect("sync");
  const int operation = decoder.expect_one_of({"add", "min", "max", "and", "or", "xor"});
  const Type type = decoder.take_type();
  same_typed_operands(decoder, type, 2);
  decoder.instruction.set_options(Reduction{static_cast<Reduction::Operation>(operation), type});
  if (type.is_integer() && type.bytes == 4) decoder.instruction.handler = together<reduce>;
}

void elect(Warp& warp, const Instruction& instruction, Mask active) {
  Mask leaders = 0;
  for (int lane : Lanes{active}) {
    const int leader = first_lane(warp.word(member_masks(instruction), lane) & active);
    leaders |= kLaneBit[leader];
    warp.set_bits(instruction.operands[0], lane, leader);
  }
  warp.set_predicate(instruction.operands[1], leaders, active);
}

void decode_elect(Decoder& decoder) {
  decoder.require_sm(90);
  decoder.expect("sync");
  decoder.write_with_predicate(ptx::kB32);
  decoder.read(ptx::kB32);
  decoder.instruction.handler = together<elect>;
}

Mask active_mask(Warp& warp, const Instruction& instruction, Mask active) {
  for (int lane : Lanes{active}) warp.set_bits(instruction.operands[0], lane, active);
  return kDone;
}

void decode_active_mask(Decoder& decoder) {
  decoder.expect("b32");
  decoder.write(ptx::kB32);
  decoder.instruction.handler = active_mask;
}

}  // namespace

void add_collectives(InstructionTable& table) {
  table.insert({
      {"shfl", decode_shuffle},
      {"vote", decode_vote},
      {"match", decode_match},
      {"redux", decode_reduce},
      {"elect", decode_elect},
      {"activemask", decode_active_mask},
  });
}

}  // namespace kgen::emulator
