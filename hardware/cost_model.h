// The one cost model: it picks the tiles that are offered, ranks variants and prices profiles.
// docs/cost-model.md explains it, and its limits.
#pragma once

#include <array>

#include "hardware/gpu.h"
#include "hardware/work.h"

namespace kgen::hardware {

enum Pipe { kTensor, kDram, kL2, kShared, kSpecial, kIssue, kPipeCount };
inline constexpr Pipe kPipes[] = {kTensor, kDram, kL2, kShared, kSpecial, kIssue};
inline constexpr Pipe kSmPipes[] = {kTensor, kShared, kSpecial, kIssue};
const char* name_of(Pipe pipe);

// One launch's load in the units of Work: on the busiest SM, or for kDram and kL2 the whole chip's.
using PipeLoads = std::array<double, kPipeCount>;

// The time for which one launch keeps each pipe busy.
struct PipeTimes {
  std::array<double, kPipeCount> ms{};

  Pipe busiest() const;
  double busiest_ms() const { return ms[busiest()]; }
};

PipeTimes price(const PipeLoads& loads, const Gpu& gpu);
// The tensor pipe is also charged for the time in which it must wait.
PipeTimes price(const Work& work, const Gpu& gpu);

// With what is read again after it has left the L2.
double dram_bytes(const Work& work, const Gpu& gpu);

inline bool has_dependent_launch(const Gpu& gpu) { return gpu.compute_capability >= kHopper; }

// What a launch costs less if it is not its program's first.
double dependent_saving_ms(const Gpu& gpu);

// busiest pipe / best_utilisation + exposed_share * the other pipes + the launch, for each pass
double estimate_ms(const Work& work, const Gpu& gpu);

// What no implementation beats: the larger of the FLOPs and the bytes, each at its full rate.
double floor_ms(double flops, double bytes, const Gpu& gpu);

}  // namespace kgen::hardware
