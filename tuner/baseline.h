// What a regression gate compares with: NAME.json, a manifest, and NAME.kgen, its program.
#pragma once

#include <filesystem>

#include "tuner/report/view.h"
#include "tuner/winners.h"
#include "tuner/workload.h"

namespace kgen::tuner {

struct Baseline {
  report::RunView run;
  runtime::Program program;
};

// Throws InputError if it is missing or damaged, or has other tensors than the workload.
Baseline read_baseline(const std::filesystem::path& folder, const Workload& workload);

// Gives the manifest's path. Throws InputError if an estimate would replace a measurement.
std::filesystem::path write_baseline(const std::filesystem::path& folder, const Workload& workload,
                                     const Tuned& tuned);

}  // namespace kgen::tuner
