#include "support/element_type.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <cstring>
#include <limits>

#include "support/bytes.h"

namespace kgen {
namespace {

struct TypeRow {
  std::array<std::string_view, 3> names;  // ours, and then PyTorch's
  double unit_roundoff;
  double largest_finite;
};

// In the order of ElementType.
constexpr TypeRow kTypes[] = {
    {{"fp32", "float32", "float"}, 0x1p-24, std::numeric_limits<float>::max()},
    {{"fp16", "float16", "half"}, 0x1p-11, 65504},
    {{"bf16", "bfloat16", "bfloat16"}, 0x1p-8, 0x1.fep127},
    {{"int64", "long", "long"}, 0, 0x1p63},
    {{"int32", "int", "int"}, 0, 0x1p31},
    {{"bool", "bool", "bool"}, 0, 1},
};

const TypeRow& row_of(ElementType type) { return kTypes[static_cast<int>(type)]; }

// As a GPU converts (PTX ISA, `cvt`): what is out of range gives the nearest end, and NaN gives 0,
// but the least value if the integer has 64 bits.
template <typename Integer>
Integer to_integer(float value) {
  using Limits = std::numeric_limits<Integer>;
  if (std::isnan(value)) return sizeof(Integer) == 8 ? Limits::min() : 0;
  if (value >= static_cast<float>(Limits::max())) return Limits::max();
  return static_cast<Integer>(std::max(value, static_cast<float>(Limits::min())));
}

template <typename Convert>
std::string encode_each(std::span<const float> values, Convert convert) {
  std::string bytes(values.size() * sizeof(convert(0.0f)), '\0');
  for (size_t i = 0; i < values.size(); ++i) {
    const auto element = convert(values[i]);
    std::memcpy(&bytes[i * sizeof element], &element, sizeof element);
  }
  return bytes;
}

float decode(std::string_view bytes, size_t offset, ElementType type) {
  switch (type) {
    case ElementType::kFp32: return load_bytes<float>(bytes, offset);
    case ElementType::kInt64: return static_cast<float>(load_bytes<int64_t>(bytes, offset));
    case ElementType::kInt32: return static_cast<float>(load_bytes<int32_t>(bytes, offset));
    case ElementType::kBool: return bytes[offset] != 0 ? 1 : 0;
    default: return widen(load_bytes<uint16_t>(bytes, offset), type);
  }
}

}  // namespace

std::string_view name_of(ElementType type) { return row_of(type).names.front(); }

std::optional<ElementType> find_element_type(std::string_view name) {
  constexpr std::string_view kModule = "torch.";
  if (name.starts_with(kModule)) name.remove_prefix(kModule.size());
  for (const ElementType type : kElementTypes) {
    if (std::ranges::count(row_of(type).names, name) > 0) return type;
  }
  return std::nullopt;
}

std::optional<ElementType> find_float_type(std::string_view name) {
  const std::optional<ElementType> type = find_element_type(name);
  return type && is_float(*type) ? type : std::nullopt;
}

double unit_roundoff(ElementType type) { return row_of(type).unit_roundoff; }
double largest_finite(ElementType type) { return row_of(type).largest_finite; }

// A bf16 number is the upper half of an fp32 one.
uint16_t narrow(float value, ElementType type) {
  if (type == ElementType::kFp16) return std::bit_cast<uint16_t>(static_cast<_Float16>(value));
  const auto bits = std::bit_cast<uint32_t>(value);
  if (std::isnan(value)) return bits >> 16 | 0x40;
  return (bits + 0x7fff + (bits >> 16 & 1)) >> 16;
}

float widen(uint16_t bits, ElementType type) {
  if (type == ElementType::kFp16) return static_cast<float>(std::bit_cast<_Float16>(bits));
  return std::bit_cast<float>(uint32_t{bits} << 16);
}

float round_to(ElementType type, float value) {
  if (type == ElementType::kBool) return value != 0 ? 1 : 0;
  if (!is_float(type)) return std::trunc(value);
  return is_16_bit(type) ? widen(narrow(value, type), type) : value;
}

std::string encode_elements(std::span<const float> values, ElementType type) {
  switch (type) {
    case ElementType::kFp32:
      return {reinterpret_cast<const char*>(values.data()), values.size_bytes()};
    case ElementType::kInt64: return encode_each(values, to_integer<int64_t>);
    case ElementType::kInt32: return encode_each(values, to_integer<int32_t>);
    case ElementType::kBool: return encode_each(values, [](float value) { return value != 0; });
    default: return encode_each(values, [type](float value) { return narrow(value, type); });
  }
}

std::vector<float> decode_elements(std::string_view bytes, ElementType type) {
  std::vector<float> values(bytes.size() / element_bytes(type));
  for (size_t i = 0; i < values.size(); ++i) {
    values[i] = decode(bytes, i * element_bytes(type), type);
  }
  return values;
}

}  // namespace kgen
