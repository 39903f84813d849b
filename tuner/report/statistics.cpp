#include "tuner/report/statistics.h"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <vector>

#include "support/error.h"

namespace kgen::report {
namespace {

double quantile(std::vector<double> values, double fraction) {
  std::sort(values.begin(), values.end());
  const double rank = fraction * static_cast<double>(values.size() - 1);
  const auto below = static_cast<size_t>(rank);
  const size_t above = std::min(below + 1, values.size() - 1);
  return std::lerp(values[below], values[above], rank - static_cast<double>(below));
}

}  // namespace

Summary summarize(std::span<const double> samples) {
  KGEN_CHECK(!samples.empty(), "a summary needs at least one sample");
  const std::vector<double> values(samples.begin(), samples.end());
  const auto count = static_cast<double>(values.size());
  const double mean = std::accumulate(values.begin(), values.end(), 0.0) / count;
  const double median = quantile(values, 0.5);

  double squares = 0;
  std::vector<double> distances;
  for (double value : values) {
    squares += (value - mean) * (value - mean);
    distances.push_back(std::abs(value - median));
  }
  const double deviation = std::sqrt(squares / std::max(count - 1, 1.0));
  return {.mean = mean,
          .deviation = deviation,
          .mean_margin = 1.96 * deviation / std::sqrt(count),
          .minimum = quantile(values, 0),
          .p05 = quantile(values, 0.05),
          .median = median,
          .p95 = quantile(values, 0.95),
          .maximum = quantile(values, 1),
          .median_deviation = quantile(distances, 0.5)};
}

double noise(std::span<const double> samples) {
  const Summary summary = summarize(samples);
  return summary.mean > 0 ? summary.mean_margin / summary.mean : 0;
}

bool is_noisy(std::span<const double> samples) {
  constexpr double kMostNoise = 0.02;
  return noise(samples) > kMostNoise;
}

}  // namespace kgen::report
