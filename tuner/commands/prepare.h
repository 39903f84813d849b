// A program for another process to run, had as quickly as is safe.
#pragma once

#include <filesystem>
#include <span>
#include <vector>

#include "tuner/choice.h"

namespace kgen::tuner {

// Writes what `run` would use at each workload's batch, with the same check before a first use on a
// GPU. It never tunes. The cache keeps the model's first choice, apart from the winners, so that
// only the first call compiles.
std::vector<Choice> prepare(std::span<const Workload> workloads, const Setup& setup,
                            const std::filesystem::path& file);

}  // namespace kgen::tuner
