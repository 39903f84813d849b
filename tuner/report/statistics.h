// What a manifest says about a series of timed trials.
#pragma once

#include <span>

namespace kgen::report {

// In the unit of the samples.
struct Summary {
  double mean = 0;
  double deviation = 0;    // the sample standard deviation; 0 for one sample
  double mean_margin = 0;  // half the width of the mean's 95% interval: 1.96 deviation / sqrt(n)
  double minimum = 0;
  double p05 = 0;  // percentiles interpolate linearly between samples
  double median = 0;
  double p95 = 0;
  double maximum = 0;
  double median_deviation = 0;  // the median distance from the median
};

// Needs at least one sample.
Summary summarize(std::span<const double> samples);

// The mean's margin, as a share of the mean.
double noise(std::span<const double> samples);
// Whether that is more than an undisturbed GPU gives.
bool is_noisy(std::span<const double> samples);

}  // namespace kgen::report
