// The stopwatch: the `cuda_events` protocol.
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

}  // namespace kgen::tuner
