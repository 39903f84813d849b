#include "emulator/isa/instruction_set.h"

namespace kgen::emulator {
namespace {

struct Tables {
  InstructionTable floating;
  InstructionTable half;
  InstructionTable general;

  Tables() {
    add_floating_point(floating);
    add_half_arithmetic(half);
    for (auto add :
         {add_integer, add_bitwise, add_comparisons, add_conversions, add_moves,
          add_loads_and_stores, add_atomics, add_control, add_coordination, add_collectives,
          add_barriers, add_mbarriers, add_copies, add_warp_matrices, add_wgmma}) {
      add(general);
    }
  }
};

}  // namespace

void decode_instruction(Decoder& decoder) {
  static const Tables& tables = *new Tables;
  const auto half = tables.half.find(decoder.mnemonic());
  if (half != tables.half.end() && ends_with_half_type(decoder)) return half->second(decoder);
  const auto floating = tables.floating.find(decoder.mnemonic());
  const auto general = tables.general.find(decoder.mnemonic());
  const bool has_general = general != tables.general.end();
  if (floating != tables.floating.end() &&
      (!has_general || decoder.peek_type().value_or(ptx::kB32).is_float())) {
    return floating->second(decoder);
  }
  if (!has_general) decoder.refuse("unknown or unsupported instruction");
  general->second(decoder);
}

Ordering take_ordering(Decoder& decoder) {
  enum { kWeak, kVolatile, kRelaxed, kAcquire, kRelease, kBoth };
  const int order =
      decoder.take_one_of({"weak", "volatile", "relaxed", "acquire", "release", "acq_rel"})
          .value_or(kWeak);
  decoder.take_one_of({"cta", "cluster", "gpu", "sys"});
  return {order != kWeak, order == kAcquire || order == kBoth, order == kRelease || order == kBoth};
}

uint8_t take_vector_length(Decoder& decoder) {
  return 1 << (decoder.take_one_of({"v2", "v4", "v8"}).value_or(-1) + 1);
}

bool ends_with_half_type(const Decoder& decoder) {
  const std::string_view last = decoder.last_modifier();
  return last == "f16" || last == "bf16" || last == "f16x2" || last == "bf16x2";
}

HalfType take_half_type(Decoder& decoder) {
  const int choice = decoder.expect_one_of({"f16", "bf16", "f16x2", "bf16x2"});
  return {choice % 2 ? ptx::kBf16 : ptx::kF16, choice >= 2};
}

bool take_cache_hints(Decoder& decoder) {
  decoder.take_one_of({"L1::evict_normal", "L1::evict_unchanged", "L1::evict_first",
                       "L1::evict_last", "L1::no_allocate"});
  decoder.take_one_of({"L2::64B", "L2::128B", "L2::256B"});
  return decoder.take("L2::cache_hint");
}

}  // namespace kgen::emulator
