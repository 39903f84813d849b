// Sets of a warp's lanes.
#pragma once

#include <array>
#include <bit>
#include <cstdint>

namespace kgen::emulator {

inline constexpr int kWarpSize = 32;
inline constexpr int kWarpsPerGroup = 4;

using Mask = uint32_t;
inline constexpr Mask kAllLanes = ~Mask{0};

// A table rather than a shift, because loops over it vectorise on every target.
alignas(64) inline constexpr std::array<Mask, kWarpSize> kLaneBit = [] {
  std::array<Mask, kWarpSize> bits{};
  for (int lane = 0; lane < kWarpSize; ++lane) bits[lane] = Mask{1} << lane;
  return bits;
}();

inline bool has_lane(Mask mask, int lane) { return (mask & kLaneBit[lane]) != 0; }
inline int first_lane(Mask mask) { return std::countr_zero(mask); }

// for (int lane : Lanes{mask})
struct Lanes {
  Mask rest;

  Lanes begin() const { return *this; }
  Lanes end() const { return {0}; }
  int operator*() const { return first_lane(rest); }
  void operator++() { rest &= rest - 1; }
  bool operator==(const Lanes&) const = default;
};

template <typename Test>
Mask lanes_where(Test test) {
  Mask mask = 0;
  for (int lane = 0; lane < kWarpSize; ++lane) mask |= kLaneBit[lane] & -Mask{test(lane)};
  return mask;
}

}  // namespace kgen::emulator
