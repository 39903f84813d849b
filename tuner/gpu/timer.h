// The stopwatch: the `cuda_events` protocol, and the statistics of its samples.
#pragma once

#include <functional>
#include <span>
#include <vector>

#include "runtime/context.h"
#include "tuner/check/runner.h"

namespace kgen::tuner {

using Samples = std::vector<double>;  // milliseconds, in the order taken

// Gives `trials` samples for each runner. Their trials alternate, so a drifting clock treats them
// alike. `on_trial` is called after each one.
std::vector<Samples> time_runners(const runtime::Context& context,
                                  std::span<const Runner* const> runners, int trials,
                                  const std::function<void()>& on_trial);

double mean(const Samples& samples);
double median(Samples samples);
// Half the width of the mean's 95% interval.
double mean_uncertainty(const Samples& samples);

}  // namespace kgen::tuner
