// From a workload to a cached winner and its manifest.
#pragma once

#include <filesystem>
#include <optional>
#include <vector>

#include "tuner/setup.h"
#include "tuner/winners.h"
#include "tuner/workload.h"

namespace kgen::tuner {

struct TuneOptions {
  double budget_s = 300;
  bool force = false;  // tune again, whatever the cache holds
  std::optional<std::filesystem::path> manifest;
  std::filesystem::path manifest_directory = "kgen-runs";  // used without `manifest`
};

// A baseline of the spec, beside our result.
struct Comparison {
  compiler::Baseline baseline;
  std::optional<double> speedup;  // only if we measured, on that GPU at that shape and precision
};

struct TuneResult {
  Tuned tuned;
  bool cache_hit = false;
  std::filesystem::path manifest;
  std::vector<Comparison> comparisons;
};

TuneResult tune(const Workload& workload, const Setup& setup, const TuneOptions& options);

}  // namespace kgen::tuner
