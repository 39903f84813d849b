// Floating-point arithmetic (PTX ISA 9.7.3).
#include <algorithm>
#include <cmath>
#include <functional>

#include "emulator/base/arithmetic.h"
#include "emulator/isa/floatwise.h"
#include "emulator/isa/instruction_set.h"
#include "emulator/machine/block.h"

namespace kgen::emulator {
namespace {

// An approximate instruction gives the correctly rounded result, unless it is perturbed: then one
// anywhere within the error that the ISA allows, which is the largest of these three.
struct ErrorBound {
  std::string_view mnemonic;
  int ulps;
  float relative;
  float absolute;
};

constexpr ErrorBound kErrorBounds[] = {
    {"div", 2, 0, 0},
    {"rcp", 1, 0, 0},
    {"ex2", 2, 0, 0},
    {"sqrt", 0, 0x1p-23, 0},
    {"rsqrt", 0, 0x1.1p-23, 0},
    {"tanh", 0, 0x1p-11, 0},
    {"lg2", 0, 0x1p-22, 0x1p-22},
    {"sin", 0, 0, 0x1.6p-21},
    {"cos", 0, 0, 0x1.6p-21},
};

// The bound is on the distance from the exact value, and `result` is up to half an ulp off already.
// Like the hardware, the outcome is a fixed function of the result and the seed.
float perturb(float result, const ErrorBound& bound, uint64_t seed) {
  const float size = std::fabs(result);
  const bool is_limit = size == 1 && (bound.mnemonic == "tanh" || bound.mnemonic == "ex2");
  if (!std::isnormal(result) || is_limit) return result;
  const double ulp = std::ldexp(1.0, std::ilogb(size) - 23);
  const double error =
      std::max({bound.ulps * ulp, double{bound.relative} * size, double{bound.absolute}});
  const auto reach = static_cast<int64_t>(error / ulp - (bound.ulps ? 0 : 0.5));
  const uint64_t random = scramble(seed ^ scramble(std::bit_cast<uint32_t>(result)));
  const auto steps = static_cast<int64_t>(random % (2 * reach + 1)) - reach;
  const auto moved = static_cast<float>(result + static_cast<double>(steps) * ulp);
  if (!std::isnormal(moved)) return result;
  return bound.mnemonic == "tanh" ? std::clamp(moved, -1.0f, 1.0f) : moved;
}

Mask approximate(Warp& warp, const Instruction& instruction, Mask active) {
  const auto& options = instruction.options<FloatOptions>();
  options.unrounded(warp, instruction, active);
  if (const uint64_t seed = warp.block.settings().perturb) {
    uint32_t* results = warp.row<uint32_t>(instruction.operands[0]);
    for (int lane : Lanes{active}) {
      const float exact = from_storage<float>(results[lane]);
      results[lane] = to_storage(perturb(exact, kErrorBounds[options.error_bound], seed));
    }
  }
  return kDone;
}

// What an instruction allows. kScalarF32: only .f32, and not worth vectorising.
enum Modifiers { kNone = 0, kRounds = 1, kSaturates = 2, kApproximates = 4, kScalarF32 = 8 };

template <size_t kArity, int kModifiers, typename Op>
void decode_arithmetic(Decoder& decoder, Op, bool is_approximate = false) {
  const Type type = decoder.take_type();
  FloatOptions options;
  options.flushes = decoder.take("ftz");
  if (kModifiers & kSaturates) options.saturates = decoder.take("sat");
  if (kModifiers & kApproximates) is_approximate |= decoder.take("approx");
  if ((kModifiers & kRounds) && !is_approximate) {
    options.rounding = kRoundingModes[decoder.take_one_of({"rn", "rz", "rm", "rp"}).value_or(0)];
  }
  same_typed_operands(decoder, type, kArity);

  Handler handler = nullptr;
  if constexpr (kModifiers & kScalarF32) {
    if (type == ptx::kF32) handler = floatwise<Op, float, float, kArity>;
  } else {
    if (type == ptx::kF32) handler = vectorized<floatwise<Op, float, float, kArity>>();
    if (type == ptx::kF64) handler = vectorized<floatwise<Op, double, double, kArity>>();
  }
  Instruction& instruction = decoder.instruction;
  if (kModifiers & kApproximates) {
    instruction.uses_special_function_unit = true;  // IEEE division and square root start there too
    while (kErrorBounds[options.error_bound].mnemonic != decoder.mnemonic()) ++options.error_bound;
  }
  set_float_handler(instruction, handler, options);
  if (is_approximate && type == ptx::kF32) instruction.handler = approximate;
}

template <size_t kArity, int kModifiers, typename Op>
InstructionTable::mapped_type arithmetic(Op) {
  return [](Decoder& decoder) { decode_arithmetic<kArity, kModifiers>(decoder, Op{}); };
}

// These become modifiers of the operand in the instruction that uses them.
template <typename Op>
InstructionTable::mapped_type sign_change(Op) {
  return [](Decoder& decoder) {
    decode_arithmetic<1, kNone>(decoder, Op{});
    decoder.instruction.issue_slots = 0;
  };
}

void decode_divide(Decoder& decoder) {
  if (decoder.take("approx")) {
    // It multiplies by a reciprocal, which is flushed to zero for the largest divisors.
    const auto op = []<typename T>(T a, T b) {
      return std::fabs(b) > T{0x1p126} ? a * (0 / b) : a / b;
    };
    return decode_arithmetic<2, kApproximates>(decoder, op, true);
  }
  decode_arithmetic<2, kRounds | kApproximates>(decoder, std::divides<>{}, decoder.take("full"));
}

// .xorsign.abs compares magnitudes, and gives the result the sign of the product.
template <typename Op>
void decode_extreme_as(Decoder& decoder, Op op) {
  if (!decoder.take("xorsign")) return decode_arithmetic<2, kNone>(decoder, op);
  decoder.expect("abs");
  decode_arithmetic<2, kScalarF32>(decoder, [](float a, float b) {
    const float size = Op{}(std::fabs(a), std::fabs(b));
    return std::signbit(a) != std::signbit(b) ? -size : size;
  });
}

template <bool kIsMax>
void decode_extreme(Decoder& decoder) {
  if (decoder.take("NaN")) return decode_extreme_as(decoder, Extreme<kIsMax, true>{});
  decode_extreme_as(decoder, Extreme<kIsMax, false>{});
}

}  // namespace

void add_floating_point(InstructionTable& table) {
  constexpr int kBasic = kRounds | kSaturates;
  constexpr int kTranscendental = kApproximates | kScalarF32;
  const auto fused =
      arithmetic<3, kBasic>([](auto a, auto b, auto c) { return std::fma(a, b, c); });
  table.insert({
      {"add", arithmetic<2, kBasic>(std::plus<>{})},
      {"sub", arithmetic<2, kBasic>(std::minus<>{})},
      {"mul", arithmetic<2, kBasic>(std::multiplies<>{})},
      {"fma", fused},
      {"mad", fused},
      {"div", decode_divide},
      {"min", decode_extreme<false>},
      {"max", decode_extreme<true>},
      {"abs", sign_change([](auto a) { return std::fabs(a); })},
      {"neg", sign_change(std::negate<>{})},
      {"copysign", arithmetic<2, kNone>([](auto a, auto b) { return std::copysign(b, a); })},
      {"rcp", arithmetic < 1, kRounds | kApproximates > ([](auto a) { return 1 / a; })},
      {"sqrt", arithmetic < 1, kRounds | kApproximates > ([](auto a) { return std::sqrt(a); })},
      {"rsqrt", arithmetic<1, kApproximates>([](double a) { return 1 / std::sqrt(a); })},
      {"ex2", arithmetic<1, kTranscendental>([](float a) { return std::exp2(a); })},
      {"lg2", arithmetic<1, kTranscendental>([](float a) { return std::log2(a); })},
      {"sin", arithmetic<1, kTranscendental>([](float a) { return std::sin(a); })},
      {"cos", arithmetic<1, kTranscendental>([](float a) { return std::cos(a); })},
      {"tanh", arithmetic<1, kTranscendental>([](double a) { return std::tanh(a); })},
  });
}

}  // namespace kgen::emulator
