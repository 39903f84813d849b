// ld, st and prefetch (PTX ISA 9.7.9).
#include <cstring>

#include "emulator/isa/instruction_set.h"
#include "emulator/isa/lanewise.h"
#include "emulator/isa/strong_access.h"
#include "emulator/machine/access.h"
#include "emulator/machine/launch.h"

namespace kgen::emulator {
namespace {

struct AccessOptions {
  Displacement address;
  Type type;
  uint8_t length;  // of the vector
  Ordering ordering;
};

// Memory holds `Stored`, which is zero-extended to the register's `Bits`.
template <typename Bits, typename Stored = Bits>
void gather(Warp& warp, const Operand& to, const Span& span, size_t skip) {
  const auto read = [&](int lane) {
    Stored value;
    std::memcpy(&value, span.at(lane) + skip, sizeof value);
    return value;
  };
  alignas(64) Bits values[kWarpSize];
  if (span.is_uniform) {
    const Bits value = read(0);
    for (Bits& lane : values) lane = value;
  } else if (sizeof(Stored) == sizeof(Bits) && span.is_dense && span.bytes == sizeof(Bits)) {
    std::memcpy(values, span.at(0), sizeof values);
  } else {
    for (int lane = 0; lane < kWarpSize; ++lane) values[lane] = read(lane);
  }
  warp.set_row(to, values, span.lanes);
}

// Operands: the vector's elements, then the address.
Mask load(Warp& warp, const Instruction& instruction, Mask active) {
  const auto& [address, type, length, ordering] = instruction.options<AccessOptions>();
  while (active) {
    const Span span = locate(warp, instruction, instruction.operands[length], address.offset,
                             address.space, active, type.bytes * length);
    active &= ~span.lanes;
    if (warp.block.observes()) observe(warp, instruction, span, Direction::kRead);
    for (size_t i = 0; i < length; ++i) {
      const Operand& to = instruction.operands[i];
      if (to.bytes == type.bytes) {
        to.bytes == 4 ? gather<uint32_t>(warp, to, span, 4 * i)
                      : gather<uint64_t>(warp, to, span, 8 * i);
        continue;
      }
      if (to.bytes == 4 && type.bytes == 2 && type.kind != Type::kSigned) {
        gather<uint32_t, uint16_t>(warp, to, span, 2 * i);
        continue;
      }
      for (int lane : Lanes{span.lanes}) {
        uint64_t bits = 0;
        std::memcpy(&bits, span.at(lane) + i * type.bytes, type.bytes);
        warp.set_bits(to, lane, extend(bits, type));
      }
    }
    if (ordering.is_strong) after_strong_read(warp, span.space, ordering);
  }
  return kDone;
}

// A whole parameter, at a place that was checked when the kernel was decoded.
template <typename Bits>
Mask load_parameter(Warp& warp, const Instruction& instruction, Mask active) {
  Bits value;
  const int64_t offset = instruction.options<AccessOptions>().address.offset;
  std::memcpy(&value, warp.block.launch().parameters() + offset, sizeof value);
  alignas(64) Bits values[kWarpSize];
  for (Bits& lane : values) lane = value;
  warp.set_row(instruction.operands[0], values, active);
  return kDone;
}

// Returns the lanes that changed what was there.
template <typename Bits>
Mask scatter(const Warp& warp, const Operand& from, const Span& span, size_t skip) {
  if (span.is_dense && span.bytes == from.bytes && span.bytes == sizeof(Bits)) {
    const Bits* values = warp.row<Bits>(from);
    auto* memory = reinterpret_cast<Bits*>(span.at(0));
    const Mask changed = lanes_where([&](int lane) { return memory[lane] != values[lane]; });
    std::memcpy(memory, values, sizeof(Bits) * kWarpSize);
    return changed;
  }
  Mask changed = 0;
  const std::byte* values = warp.row<std::byte>(from);
  const size_t stride = from.bytes;
  std::byte* base = span.base + skip;
  for (int lane : Lanes{span.lanes}) {
    std::byte* place = base + span.offsets[lane];
    Bits value;
    std::memcpy(&value, values + lane * stride, sizeof value);
    Bits old;
    std::memcpy(&old, place, sizeof old);
    std::memcpy(place, &value, sizeof value);
    changed |= Mask{old != value} << lane;
  }
  return changed;
}

// Operands: the address, then the vector's elements.
Mask store(Warp& warp, const Instruction& instruction, Mask active) {
  const auto& [address, type, length, ordering] = instruction.options<AccessOptions>();
  static const auto scatter_words = vectorized<scatter<uint32_t>>();
  const auto write = type.bytes == 4   ? scatter_words
                     : type.bytes == 8 ? scatter<uint64_t>
                     : type.bytes == 2 ? scatter<uint16_t>
                                       : scatter<uint8_t>;
  if (ordering.is_strong) before_strong_write(warp, ordering);
  while (active) {
    const Span span = locate(warp, instruction, instruction.operands[0], address.offset,
                             address.space, active, type.bytes * length);
    active &= ~span.lanes;
    if (span.space == Space::kParam) {
      warp.block.fail(Hazard::kIllegalOperand, "kernel parameters are read-only",
                      {warp.party(first_lane(span.lanes), "writes one", instruction)});
    }
    Mask changed = 0;
    for (size_t i = 0; i < length; ++i) {
      changed |= write(warp, instruction.operands[1 + i], span, i * type.bytes);
    }
    observe(warp, instruction, span, Direction::kWrite, ~changed);
  }
  return kDone;
}

void decode_access(Decoder& decoder) {
  const bool is_store = decoder.mnemonic() == "st";
  AccessOptions options{.ordering = take_ordering(decoder)};
  const Space space = decoder.take_space();
  if (is_store) {
    decoder.take_one_of({"wb", "cg", "cs", "wt"});
  } else {
    decoder.take_one_of({"ca", "cg", "cs", "lu", "cv"});
    if (space == Space::kGlobal) decoder.take("nc");
  }
  const bool has_policy = take_cache_hints(decoder);
  options.length = take_vector_length(decoder);
  options.type = decoder.take_type();
  const uint32_t bytes = options.type.bytes * options.length;
  if (bytes == 0 || bytes > 16) decoder.refuse("an access is of 1 to 16 bytes");
  if (options.length > 4) decoder.refuse("a vector has 2 or 4 elements");

  if (!is_store) decoder.write_vector(options.type, options.length, Width::kAtLeast);
  options.address = decoder.address(space);
  if (is_store) decoder.read_vector(options.type, options.length, Width::kAtLeast);
  if (has_policy) decoder.read(ptx::kB64);

  Instruction& instruction = decoder.instruction;
  instruction.set_options(options);
  instruction.handler = is_store ? store : vectorized<load>();
  if (options.ordering.is_strong) instruction.role = Role::kStrongAccess;
  if (space != Space::kParam && space != Space::kConst) return;

  // Instructions take constants as operands, with no load.
  instruction.issue_slots = !is_store && !decoder.decoded(options.length).is_constant;
  const auto offset = static_cast<uint64_t>(options.address.offset);
  if (options.address.space == Space::kParam && !is_store && !instruction.issue_slots &&
      decoder.decoded(0).bytes == bytes && options.length == 1 && offset % bytes == 0 &&
      offset / bytes < decoder.builder().kernel().parameter_bytes / bytes) {
    instruction.handler = bytes == 4 ? vectorized<load_parameter<uint32_t>>()
                                     : vectorized<load_parameter<uint64_t>>();
  }
}

// A prefetch of a bad address does nothing either.
void decode_prefetch(Decoder& decoder) {
  const Space space = decoder.take_space();
  if (decoder.take("tensormap")) {
    decoder.require_sm(90);
  } else {
    decoder.expect_one_of({"L1", "L2", "L2::evict_last", "L2::evict_normal"});
  }
  decoder.address(space);
  decoder.instruction.handler = do_nothing;
}

}  // namespace

void add_loads_and_stores(InstructionTable& table) {
  table.insert({
      {"ld", decode_access},
      {"ldu", decode_access},
      {"st", decode_access},
      {"prefetch", decode_prefetch},
      {"prefetchu", decode_prefetch},
  });
}

}  // namespace kgen::emulator
