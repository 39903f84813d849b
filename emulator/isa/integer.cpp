// Integer arithmetic (PTX ISA 9.7.1 and 9.7.2).
#include <algorithm>
#include <functional>

#include "emulator/isa/instruction_set.h"
#include "emulator/isa/lanewise.h"

namespace kgen::emulator {
namespace {

template <typename T>
using Doubled = std::conditional_t<sizeof(T) == 8,
                                   std::conditional_t<std::is_signed_v<T>, __int128_t, __uint128_t>,
                                   std::conditional_t<std::is_signed_v<T>, int64_t, uint64_t>>;

constexpr auto kHighProduct = []<typename T>(T a, T b) {
  return static_cast<T>((Doubled<T>{a} * b) >> (8 * sizeof(T)));
};

// Only 32-bit operations, and those of address arithmetic, are worth vectorising by hand.
template <typename Op>
Handler binary(Type type, Op op) {
  return for_integer(type, [&]<typename T>(T) {
    if constexpr (sizeof(T) == 4) {
      return fast<T, T, T>(op);
    } else {
      return plain<T, T, T>(op);
    }
  });
}

Type take_integer_type(Decoder& decoder) {
  const Type type = decoder.take_type();
  if (!type.is_integer()) decoder.refuse("the type is not supported");
  return type;
}

// add.cc, addc, sub.cc, subc, mad.cc and madc: d, a, b, c, then the carry to read and to write.
struct CarryOptions {
  enum Operation : uint8_t { kAdd, kSubtract, kLowProduct, kHighProduct } operation;
  Type type;
};

Mask with_carry(Warp& warp, const Instruction& instruction, Mask active) {
  const auto [operation, type] = instruction.options<CarryOptions>();
  const Operand* operands = instruction.operands;
  const int width = 8 * type.bytes;
  const Mask carries_in = warp.predicate(operands[4]);
  Mask carries_out = 0;
  for (int lane : Lanes{active}) {
    __uint128_t a = warp.bits(operands[1], lane);
    __uint128_t b = warp.bits(operands[2], lane);
    if (operation >= CarryOptions::kLowProduct) {
      const auto widen = [&, type = type](uint64_t bits) -> __uint128_t {
        return type.kind == Type::kSigned ? __int128_t{static_cast<int64_t>(extend(bits, type))}
                                          : bits;
      };
      const __uint128_t product = widen(a) * widen(b);
      a = extend(operation == CarryOptions::kHighProduct ? product >> width : product,
                 {Type::kBits, type.bytes});
      b = warp.bits(operands[3], lane);
    }
    const bool carry = has_lane(carries_in, lane);
    const __uint128_t result = operation == CarryOptions::kSubtract ? a - b - carry : a + b + carry;
    warp.set_bits(operands[0], lane, static_cast<uint64_t>(result));
    if (result >> width) carries_out |= kLaneBit[lane];
  }
  warp.set_predicate(operands[5], carries_out, active);
  return kDone;
}

void decode_with_carry(Decoder& decoder, bool writes_carry) {
  const std::string_view name = decoder.mnemonic();
  const bool is_product = name.starts_with("mad");
  auto operation = name.starts_with("sub") ? CarryOptions::kSubtract : CarryOptions::kAdd;
  if (is_product) {
    operation = decoder.expect_one_of({"lo", "hi"}) ? CarryOptions::kHighProduct
                                                    : CarryOptions::kLowProduct;
  }
  const Type type = take_integer_type(decoder);
  same_typed_operands(decoder, type, is_product ? 3 : 2);
  if (!is_product) decoder.read_constant(0, type);
  const ptx::Operand carry{.kind = ptx::Operand::Kind::kName, .name = kCarryFlag};
  decoder.read(name.ends_with('c') ? carry : ptx::Operand{}, ptx::kPred);
  decoder.write(writes_carry ? carry : ptx::Operand::sink(), ptx::kPred);
  decoder.instruction.set_options(CarryOptions{operation, type});
  if (type.bytes >= 4) decoder.instruction.handler = with_carry;
}

template <typename Op>
void decode_add_or_subtract(Decoder& decoder) {
  if (decoder.take("cc")) return decode_with_carry(decoder, true);
  const bool saturates = decoder.take("sat");
  const Type type = take_integer_type(decoder);
  same_typed_operands(decoder, type, 2);
  // A constant goes into the address or the instruction that uses the sum.
  if (decoder.decoded(2).is_constant) decoder.instruction.issue_slots = 0;
  if (!saturates) {
    decoder.instruction.handler =
        for_storage(type, []<typename T>(T) { return fast<T, T, T>(Op{}); });
  } else if (type == Type{Type::kSigned, 4}) {
    decoder.instruction.handler = plain<int32_t, int32_t, int32_t>(
        [](int64_t a, int64_t b) { return std::clamp<int64_t>(Op{}(a, b), INT32_MIN, INT32_MAX); });
  }
}

// mul is mad with nothing added.
void decode_multiply(Decoder& decoder) {
  const bool adds = decoder.mnemonic() == "mad";
  if (adds && decoder.take("cc")) return decode_with_carry(decoder, true);
  enum { kLow, kHigh, kWide };
  const int part = decoder.expect_one_of({"lo", "hi", "wide"});
  const Type type = take_integer_type(decoder);
  if (part == kWide && type.bytes == 8) decoder.refuse("there is no wider type");
  const Type result{type.kind, static_cast<uint8_t>(part == kWide ? 2 * type.bytes : type.bytes)};
  decoder.write(result);
  decoder.read(type);
  decoder.read(type);
  adds ? decoder.read(result) : decoder.read_constant(0, result);

  Instruction& instruction = decoder.instruction;
  if (part == kLow) {
    instruction.handler = for_storage(type, []<typename T>(T) {
      return fast<T, T, T, T>([](T a, T b, T c) { return a * b + c; });
    });
  } else if (part == kHigh) {
    instruction.handler = for_integer(type, []<typename T>(T) {
      const auto op = [](T a, T b, Storage<T> c) { return to_storage(kHighProduct(a, b)) + c; };
      return sizeof(T) == 4 ? fast<T, T, T, Storage<T>>(op) : plain<T, T, T, Storage<T>>(op);
    });
  } else {
    instruction.issue_slots = adds;  // with the add that follows, it is one IMAD.WIDE
    instruction.handler = for_integer(type, []<typename T>(T) {
      using Wide = std::conditional_t<sizeof(T) == 2, uint32_t, uint64_t>;
      const auto op = [](Doubled<T> a, Doubled<T> b, Wide c) {
        return static_cast<Wide>(a * b) + c;
      };
      if constexpr (sizeof(T) == 4) {
        return fast<Wide, T, T, Wide>(op);
      } else {
        return plain<Wide, T, T, Wide>(op);
      }
    });
  }
}

void decode_multiply24(Decoder& decoder) {
  const bool adds = decoder.mnemonic() == "mad24";
  decoder.expect("lo");
  const Type type = take_integer_type(decoder);
  same_typed_operands(decoder, type, adds ? 3 : 2);
  if (!adds) decoder.read_constant(0, type);
  if (type.bytes != 4) return;
  decoder.instruction.handler = for_integer(type, []<typename T>(T) {
    return plain<T, T, T, T>([](T a, T b, T c) {
      constexpr Type kLow24{std::is_signed_v<T> ? Type::kSigned : Type::kUnsigned, 3};
      return extend(a, kLow24) * extend(b, kLow24) + c;
    });
  });
}

// dp4a multiplies four bytes by four bytes, and dp2a two half-words by two of the four. Compilers
// use them for index arithmetic on small numbers.
struct DotOptions {
  uint8_t count;
  uint8_t first_byte;  // of b
  Type a;              // of one element
  Type b;
};

Mask dot_product(Warp& warp, const Instruction& instruction, Mask active) {
  const auto [count, first_byte, a, b] = instruction.options<DotOptions>();
  const Operand* operands = instruction.operands;
  for (int lane : Lanes{active}) {
    uint64_t sum = warp.bits(operands[3], lane);
    for (int i = 0; i < count; ++i) {
      sum += extend(warp.bits(operands[1], lane) >> (8 * a.bytes * i), a) *
             extend(warp.bits(operands[2], lane) >> (8 * (first_byte + i)), b);
    }
    warp.set_bits(operands[0], lane, static_cast<uint32_t>(sum));
  }
  return kDone;
}

void decode_dot_product(Decoder& decoder) {
  const bool is_two_way = decoder.mnemonic() == "dp2a";
  const bool is_high = is_two_way && decoder.expect_one_of({"lo", "hi"});
  const Type a = take_integer_type(decoder);
  const Type b = take_integer_type(decoder);
  same_typed_operands(decoder, a, 3);
  decoder.instruction.set_options(
      is_two_way ? DotOptions{2, static_cast<uint8_t>(is_high ? 2 : 0), {a.kind, 2}, {b.kind, 1}}
                 : DotOptions{4, 0, {a.kind, 1}, {b.kind, 1}});
  if (a.bytes == 4 && b.bytes == 4) decoder.instruction.handler = dot_product;
}

// The ISA leaves division by zero unspecified; hardware gives all ones.
constexpr auto kQuotient = []<typename T>(T a, T b) -> T {
  if (b == 0) return static_cast<T>(-1);
  if (std::is_signed_v<T> && b == static_cast<T>(-1)) return static_cast<T>(0 - to_storage(a));
  return a / b;
};
constexpr auto kRemainder = []<typename T>(T a, T b) -> T {
  if (b == 0) return static_cast<T>(-1);
  return std::is_signed_v<T> && b == static_cast<T>(-1) ? 0 : a % b;
};

template <const auto& kOp>
void decode_divide(Decoder& decoder) {
  const Type type = take_integer_type(decoder);
  same_typed_operands(decoder, type, 2);
  decoder.instruction.handler =
      for_integer(type, []<typename T>(T) { return plain<T, T, T>(kOp); });
}

void decode_extreme(Decoder& decoder) {
  const Type type = take_integer_type(decoder);
  same_typed_operands(decoder, type, 2);
  decoder.instruction.handler = decoder.mnemonic() == "min"
                                    ? binary(type, [](auto a, auto b) { return a < b ? a : b; })
                                    : binary(type, [](auto a, auto b) { return a > b ? a : b; });
}

void decode_sign(Decoder& decoder) {
  const Type type = take_integer_type(decoder);
  same_typed_operands(decoder, type, 1);
  decoder.instruction.issue_slots = decoder.mnemonic() == "abs";
  decoder.instruction.handler = for_integer(type, [&]<typename T>(T) {
    return decoder.mnemonic() == "neg"
               ? plain<T, T>([](T a) { return 0 - to_storage(a); })
               : plain<T, T>([](T a) { return a > 0 ? to_storage(a) : 0 - to_storage(a); });
  });
}

}  // namespace

void add_integer(InstructionTable& table) {
  constexpr auto kCarrying = [](Decoder& decoder) {
    decode_with_carry(decoder, decoder.take("cc"));
  };
  table.insert({
      {"add", decode_add_or_subtract<std::plus<>>},
      {"sub", decode_add_or_subtract<std::minus<>>},
      {"addc", kCarrying},
      {"subc", kCarrying},
      {"madc", kCarrying},
      {"mul", decode_multiply},
      {"mad", decode_multiply},
      {"mul24", decode_multiply24},
      {"mad24", decode_multiply24},
      {"dp2a", decode_dot_product},
      {"dp4a", decode_dot_product},
      {"div", decode_divide<kQuotient>},
      {"rem", decode_divide<kRemainder>},
      {"min", decode_extreme},
      {"max", decode_extreme},
      {"abs", decode_sign},
      {"neg", decode_sign},
  });
}

}  // namespace kgen::emulator
