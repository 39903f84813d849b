// Rounding and hashing of whole numbers.
#pragma once

#include <cstdint>

namespace kgen::emulator {

constexpr uint64_t ceil_div(uint64_t value, uint64_t unit) { return (value + unit - 1) / unit; }
constexpr uint64_t round_up(uint64_t value, uint64_t unit) { return ceil_div(value, unit) * unit; }

// The output function of SplitMix64.
constexpr uint64_t scramble(uint64_t x) {
  x = (x + 0x9e3779b97f4a7c15);
  x = (x ^ (x >> 30)) * 0xbf58476d1ce4e5b9;
  x = (x ^ (x >> 27)) * 0x94d049bb133111eb;
  return x ^ (x >> 31);
}

}  // namespace kgen::emulator
