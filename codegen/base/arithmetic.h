// The sizes and the integer arithmetic that all of codegen shares.
#pragma once

#include <bit>
#include <cstdint>
#include "support/element_type.h"

namespace kgen::codegen {

// Registers, scratch, partials and packed weights hold floats. A tensor has its node's type.
inline constexpr int64_t kFloatBytes = 4;
inline constexpr int64_t kVectorBytes = 16;  // the widest load or store
inline constexpr int64_t kVectorFloats = kVectorBytes / kFloatBytes;
inline constexpr int kLaneBits = 5;
inline constexpr int kWarpLanes = 1 << kLaneBits;
inline constexpr int kWarpgroupThreads = 4 * kWarpLanes;
inline constexpr int kBlockBits = 8;  // a plain kernel's block has up to 256 threads

// In elements. Indices and masks go one by one.
constexpr int64_t widest_vector(ElementType type) {
  return is_float(type) ? kVectorBytes / element_bytes(type) : 1;
}

constexpr int64_t ceil_div(int64_t a, int64_t b) { return (a + b - 1) / b; }
constexpr int64_t round_up(int64_t a, int64_t unit) { return ceil_div(a, unit) * unit; }
constexpr int64_t round_down(int64_t a, int64_t unit) { return a - (a % unit + unit) % unit; }

// The size of the fewest equal parts, of up to `most` each, that cover the extent.
constexpr int64_t even_share(int64_t extent, int64_t most) {
  return ceil_div(extent, ceil_div(extent, most));
}

constexpr bool is_power_of_two_up_to(int64_t value, int64_t most) {
  return value > 0 && value <= most && std::has_single_bit(static_cast<uint64_t>(value));
}

// The bits that number `count` things.
constexpr int bits_for(int64_t count) { return std::bit_width(static_cast<uint64_t>(count - 1)); }

}  // namespace kgen::codegen
