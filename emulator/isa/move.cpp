// mov, and the conversions between addresses (PTX ISA 9.7.9). ptxas folds nearly all of them away.
#include <functional>

#include "emulator/base/text.h"
#include "emulator/code/address_space.h"
#include "emulator/isa/instruction_set.h"
#include "emulator/isa/lanewise.h"
#include "emulator/machine/block.h"
#include "emulator/machine/cluster.h"

namespace kgen::emulator {
namespace {

using Kind = ptx::Operand::Kind;

Handler copy(Type type) {
  return for_storage(type, []<typename T>(T) { return fast<T, T>(std::identity{}); });
}

Mask copy_predicate(Warp& warp, const Instruction& instruction, Mask active) {
  warp.set_predicate(instruction.operands[0], warp.predicate(instruction.operands[1]), active);
  return kDone;
}

// In both, the options are the type of a piece.
Mask pack(Warp& warp, const Instruction& instruction, Mask active) {
  const Type piece = instruction.options<Type>();
  for (int lane : Lanes{active}) {
    uint64_t whole = 0;
    for (int i = instruction.num_operands - 1; i >= 1; --i) {
      whole = whole << (8 * piece.bytes) | extend(warp.word(instruction.operands[i], lane), piece);
    }
    warp.set_bits(instruction.operands[0], lane, whole);
  }
  return kDone;
}

Mask unpack(Warp& warp, const Instruction& instruction, Mask active) {
  const Type piece = instruction.options<Type>();
  const int count = instruction.num_operands - 1;
  for (int lane : Lanes{active}) {
    const uint64_t whole = warp.bits(instruction.operands[count], lane);
    for (int i = 0; i < count; ++i) {
      warp.set_bits(instruction.operands[i], lane, whole >> (8 * piece.bytes * i));
    }
  }
  return kDone;
}

Mask unpack_halves(Warp& warp, const Instruction& instruction, Mask active) {
  const Row whole = *warp.row<Row>(instruction.operands[2]);
  alignas(64) uint32_t high[kWarpSize];
  for (int lane = 0; lane < kWarpSize; ++lane) high[lane] = whole.lanes[lane] >> 16;
  warp.set_row(instruction.operands[0], whole.lanes, active);
  warp.set_row(instruction.operands[1], high, active);
  return kDone;
}

Handler pick_packing(Type whole, Type piece) {
  if (piece.bytes == 4) {
    return fast<uint64_t, uint32_t, uint32_t>(
        [](uint64_t low, uint64_t high) { return high << 32 | low; });
  }
  if (whole.bytes != 4 || piece.bytes != 2) return pack;
  return fast<uint32_t, uint16_t, uint32_t>(
      [](uint32_t low, uint32_t high) { return high << 16 | low; });
}

// Time stands nearly still, so a kernel's own time limit never hides the emulator's report.
Mask read_clock(Warp& warp, const Instruction& instruction, Mask active) {
  const uint64_t now = warp.block.read_clock();
  for (int lane : Lanes{active}) warp.set_bits(instruction.operands[0], lane, now);
  return kDone;
}

// The type of each piece, if the next operand is a vector of several.
std::optional<Type> next_piece(const Decoder& decoder, Type whole) {
  if (!decoder.next_is(Kind::kVector) || decoder.peek()->items.size() == 1) return std::nullopt;
  const size_t count = decoder.peek()->items.size();
  if ((count != 2 && count != 4) || whole.bytes < count) decoder.refuse("bad vector length");
  return Type{Type::kBits, static_cast<uint8_t>(whole.bytes / count)};
}

void decode_move(Decoder& decoder) {
  Instruction& instruction = decoder.instruction;
  instruction.issue_slots = 0;
  const Type type = decoder.take_type();
  if (const auto piece = next_piece(decoder, type)) {
    decoder.write_vector(*piece, type.bytes / piece->bytes);
    decoder.read(type);
    instruction.set_options(*piece);
    instruction.handler =
        type.bytes == 4 && piece->bytes == 2 ? vectorized<unpack_halves>() : unpack;
    return;
  }
  decoder.write_vector(type, 1);
  const std::string_view name = decoder.peek() ? decoder.peek()->name : "";
  if (const auto piece = next_piece(decoder, type)) {
    decoder.read_vector(*piece, type.bytes / piece->bytes);
    instruction.set_options(*piece);
    instruction.handler = pick_packing(type, *piece);
  } else if (type != ptx::kPred && (name == "%clock" || name == "%clock64" ||
                                    name == "%globaltimer" || name == "%globaltimer_lo")) {
    decoder.next();
    instruction.handler = read_clock;
  } else {
    decoder.read_vector(type, 1);
    instruction.handler = type == ptx::kPred ? copy_predicate : copy(type);
    if (storage_bytes(type) == 4) instruction.role = Role::kMove;
  }
}

void decode_convert_address(Decoder& decoder) {
  const bool to_space = decoder.take("to");
  const uint64_t window = window_of(decoder.take_space());
  decoder.expect("u64");
  same_typed_operands(decoder, ptx::kB64, 1);
  decoder.read_constant(to_space ? 0 - window : window, ptx::kB64);
  decoder.instruction.issue_slots = 0;
  decoder.instruction.handler = fast<uint64_t, uint64_t, uint64_t>(std::plus<>{});
}

Mask is_in_space(Warp& warp, const Instruction& instruction, Mask active) {
  const Mask inside = lanes_where([&](int lane) {
    return space_of(warp.bits(instruction.operands[1], lane)) == instruction.options<Space>();
  });
  warp.set_predicate(instruction.operands[0], inside, active);
  return kDone;
}

void decode_is_in_space(Decoder& decoder) {
  const Space space = decoder.take_space();
  if (space == Space::kGeneric || space == Space::kConst)
    decoder.refuse("this space is not supported");
  decoder.write(ptx::kPred);
  decoder.read(ptx::kB64);
  decoder.instruction.set_options(space);
  decoder.instruction.handler = is_in_space;
}

Mask map_to_rank(Warp& warp, const Instruction& instruction, Mask active) {
  Block& block = warp.block;
  for (int lane : Lanes{active}) {
    const uint32_t rank = warp.word(instruction.operands[2], lane);
    if (rank >= block.cluster.size()) {
      block.fail(Hazard::kIllegalOperand,
                 concat("the cluster's last rank is ", block.cluster.size() - 1),
                 {warp.party(lane, concat("addresses rank ", rank), instruction)});
    }
    const uint64_t address = warp.bits(instruction.operands[1], lane);
    warp.set_bits(instruction.operands[0], lane,
                  block.address_in(block.cluster.block(rank), address));
  }
  return kDone;
}

void decode_map_to_rank(Decoder& decoder) {
  decoder.require_sm(90);
  decoder.take("shared::cluster");
  same_typed_operands(decoder, decoder.expect_one_of({"u32", "u64"}) ? ptx::kB64 : ptx::kB32, 1);
  decoder.read(ptx::kB32);
  decoder.instruction.handler = map_to_rank;
}

// Cache policies change no result, so any value serves as one.
void decode_create_policy(Decoder& decoder) {
  decoder.expect("fractional");
  while (decoder.take_one_of(
      {"L2::evict_last", "L2::evict_normal", "L2::evict_first", "L2::evict_unchanged"})) {
  }
  decoder.expect("b64");
  decoder.write(ptx::kB64);
  decoder.read_constant(0, ptx::kB64);
  if (decoder.peek()) decoder.read(ptx::kF32);
  decoder.instruction.issue_slots = 0;
  decoder.instruction.handler = copy(ptx::kB64);
}

}  // namespace

void add_moves(InstructionTable& table) {
  table.insert({
      {"mov", decode_move},
      {"cvta", decode_convert_address},
      {"isspacep", decode_is_in_space},
      {"mapa", decode_map_to_rank},
      {"createpolicy", decode_create_policy},
  });
}

}  // namespace kgen::emulator
