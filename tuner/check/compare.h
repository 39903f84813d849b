// The comparison of outputs with expected ones. Errors count in units of the expected values' own
// spread, so an all-zero output fails however small the true values are.
#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>

#include "tuner/check/tensors.h"

namespace kgen::tuner {

// The scale is the standard deviation of the finite expected values; their RMS if they are
// constant, and 1 if they are zero.
struct Deviation {
  double rms = 0;        // RMS(difference) / scale
  double pointwise = 0;  // the largest |difference| / (scale + |expected|)
  double max_absolute = 0;
  int64_t misplaced = 0;    // elements where NaN or an infinity stands on one side only
  int64_t worst_index = 0;  // the first misplaced element, or else the one that gives `pointwise`
};

Deviation measure_deviation(std::span<const float> actual, std::span<const float> expected);

struct Tolerance {
  static constexpr double kPointwiseFactor = 20;

  double rms = 0;
  // Above 0 only where rounding alone moves values across the edge of a function's domain.
  int64_t misplaced = 0;

  bool allows(const Deviation& deviation) const;
};

struct Verdict {
  std::optional<std::string> failure;  // what went wrong, and where
  double error = 0;                    // the largest Deviation::rms among the outputs
  double max_absolute_error = 0;
};

// Every expected tensor must be among the actual ones.
Verdict compare(const Tensors& actual, const Tensors& expected, const Tolerance& tolerance);

}  // namespace kgen::tuner
