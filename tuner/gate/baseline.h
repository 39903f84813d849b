// What a regression gate compares with: NAME.json, a manifest, and NAME.kgen, its program.
#pragma once

#include <filesystem>

#include "tuner/base/workload.h"
#include "tuner/report/view.h"
#include "tuner/store/winners.h"

namespace kgen::tuner {

struct Baseline {
  report::RunView run;
  runtime::Program program;
};

struct BaselineFiles {
  std::filesystem::path manifest;
  std::filesystem::path program;
};

// Those that are written; and those that are read, which may have an older name.
BaselineFiles baseline_files(const std::filesystem::path& folder, const Workload& workload);
BaselineFiles stored_baseline_files(const std::filesystem::path& folder, const Workload& workload);

// Whether the manifest beside the file vouches for it.
bool is_baseline_program(const std::filesystem::path& file);

// Throws InputError if it is missing or damaged, or has other tensors than the workload.
Baseline read_baseline(const std::filesystem::path& folder, const Workload& workload);

// Gives the manifest's path. Throws InputError if an estimate would replace a measurement, or if a
// file of that name is no baseline.
std::filesystem::path write_baseline(const std::filesystem::path& folder, const Workload& workload,
                                     const Tuned& tuned);

}  // namespace kgen::tuner
