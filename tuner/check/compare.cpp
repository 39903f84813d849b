#include "tuner/check/compare.h"

#include <algorithm>
#include <cmath>
#include <vector>

#include "runtime/program/program.h"
#include "support/error.h"
#include "support/parallel.h"

namespace kgen::tuner {
namespace {

constexpr int64_t kChunkElements = 1 << 18;

// What `summarise(begin, end)` makes of each chunk, in order, so that sums do not depend on timing.
template <typename Summarise>
auto summarise_chunks(int64_t count, Summarise summarise) {
  std::vector<decltype(summarise(0, 0))> summaries((count + kChunkElements - 1) / kChunkElements);
  parallel_for(std::ssize(summaries), [&](int64_t chunk) {
    const int64_t begin = chunk * kChunkElements;
    summaries[chunk] = summarise(begin, std::min(count, begin + kChunkElements));
  });
  return summaries;
}

struct Moments {
  double count = 0;
  double sum = 0;
  double sum_of_squares = 0;
};

double scale_of(std::span<const float> values) {
  const auto first =
      std::find_if(values.begin(), values.end(), [](float v) { return std::isfinite(v); });
  if (first == values.end()) return 1;
  const double pivot = *first;  // the mean may dwarf the spread

  const auto about_pivot = [&](int64_t begin, int64_t end) {
    Moments part;
    for (int64_t i = begin; i < end; ++i) {
      if (!std::isfinite(values[i])) continue;
      const double offset = values[i] - pivot;
      part.count += 1;
      part.sum += offset;
      part.sum_of_squares += offset * offset;
    }
    return part;
  };
  Moments all;
  for (const Moments& part : summarise_chunks(std::ssize(values), about_pivot)) {
    all.count += part.count;
    all.sum += part.sum;
    all.sum_of_squares += part.sum_of_squares;
  }

  const double offset = all.sum / all.count;
  const double spread = std::sqrt(std::max(0.0, all.sum_of_squares / all.count - offset * offset));
  const double magnitude = std::hypot(spread, pivot + offset);
  if (magnitude < 1e-12) return 1;
  return spread > 1e-9 * magnitude ? spread : magnitude;
}

struct Differences {
  double count = 0;
  double sum_of_squares = 0;
  double max_absolute = 0;
  double pointwise = 0;
  int64_t pointwise_index = 0;
  int64_t misplaced = 0;
  int64_t misplaced_index = 0;

  void merge(const Differences& later) {
    count += later.count;
    sum_of_squares += later.sum_of_squares;
    max_absolute = std::max(max_absolute, later.max_absolute);
    if (later.pointwise > pointwise) pointwise_index = later.pointwise_index;
    pointwise = std::max(pointwise, later.pointwise);
    if (misplaced == 0) misplaced_index = later.misplaced_index;
    misplaced += later.misplaced;
  }
};

Differences difference_at(int64_t index, double actual, double expected, double scale) {
  if (std::isfinite(actual) && std::isfinite(expected)) {
    const double distance = std::abs(actual - expected);
    return {.count = 1,
            .sum_of_squares = distance * distance,
            .max_absolute = distance,
            .pointwise = distance / (scale + std::abs(expected)),
            .pointwise_index = index};
  }
  if (actual == expected || (std::isnan(actual) && std::isnan(expected))) return {};
  return {.misplaced = 1, .misplaced_index = index};
}

std::string position_text(std::span<const int64_t> shape, int64_t index) {
  runtime::Shape position = runtime::contiguous_strides(shape);
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    position[axis] = index / position[axis] % shape[axis];
  }
  return runtime::shape_text(position);
}

std::string describe(const Deviation& deviation, const Tolerance& tolerance,
                     const HostTensor& actual, const HostTensor& expected) {
  const int64_t at = deviation.worst_index;
  const std::string element =
      kgen::format("{}{} is {}, expected {}", expected.name, position_text(expected.shape, at),
                   actual.values[at], expected.values[at]);
  if (deviation.misplaced > tolerance.misplaced) {
    return kgen::format("{}; NaN or infinity differs in {} of {} elements", element,
                        deviation.misplaced, expected.values.size());
  }
  return kgen::format("{}; error {:.2g}, worst element {:.2g}, tolerance {:.2g}", element,
                      deviation.rms, deviation.pointwise, tolerance.rms);
}

}  // namespace

Deviation measure_deviation(std::span<const float> actual, std::span<const float> expected) {
  KGEN_CHECK(actual.size() == expected.size(), "{} values are compared with {}", actual.size(),
             expected.size());
  const double scale = scale_of(expected);
  const auto differences = [&](int64_t begin, int64_t end) {
    Differences part;
    for (int64_t i = begin; i < end; ++i)
      part.merge(difference_at(i, actual[i], expected[i], scale));
    return part;
  };
  Differences all;
  for (const Differences& part : summarise_chunks(std::ssize(expected), differences))
    all.merge(part);
  return {.rms = all.count > 0 ? std::sqrt(all.sum_of_squares / all.count) / scale : 0,
          .pointwise = all.pointwise,
          .max_absolute = all.max_absolute,
          .misplaced = all.misplaced,
          .worst_index = all.misplaced > 0 ? all.misplaced_index : all.pointwise_index};
}

bool Tolerance::allows(const Deviation& deviation) const {
  return deviation.misplaced <= misplaced && deviation.rms <= rms &&
         deviation.pointwise <= kPointwiseFactor * rms;
}

Verdict compare(const Tensors& actual, const Tensors& expected, const Tolerance& tolerance) {
  Verdict verdict;
  for (const HostTensor& wanted : expected) {
    const HostTensor& given = find_tensor(actual, wanted.name);
    if (given.shape != wanted.shape) {
      return {kgen::format("{} has the shape {}, expected {}", wanted.name,
                           runtime::shape_text(given.shape), runtime::shape_text(wanted.shape))};
    }
    const Deviation deviation = measure_deviation(given.values, wanted.values);
    verdict.error = std::max(verdict.error, deviation.rms);
    verdict.max_absolute_error = std::max(verdict.max_absolute_error, deviation.max_absolute);
    if (!verdict.failure && !tolerance.allows(deviation)) {
      verdict.failure = describe(deviation, tolerance, given, wanted);
    }
  }
  return verdict;
}

}  // namespace kgen::tuner
