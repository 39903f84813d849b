#pragma once

#include <cstdint>

namespace kgen::codegen {

inline constexpr int64_t kFloatBytes = 4;
inline constexpr int kWarpLanes = 32;

constexpr int64_t ceil_div(int64_t a, int64_t b) { return (a + b - 1) / b; }
constexpr int64_t round_up(int64_t a, int64_t unit) { return ceil_div(a, unit) * unit; }
constexpr int64_t round_down(int64_t a, int64_t unit) { return a - (a % unit + unit) % unit; }

}  // namespace kgen::codegen
