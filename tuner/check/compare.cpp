#include "tuner/check/compare.h"

#include <algorithm>
#include <cmath>
#include <vector>

#include "runtime/program/program.h"
#include "support/error.h"
#include "support/parallel.h"

namespace kgen::tuner {
namespace {

class HostPairing : public Pairing {
 public:
  HostPairing(std::span<const float> actual, std::span<const float> expected)
      : actual_(actual), expected_(expected) {
    KGEN_CHECK(actual.size() == expected.size(), "{} values are compared with {}", actual.size(),
               expected.size());
  }

  Moments expected_moments(double pivot) const override {
    return sum<Moments>([&](Moments& part, int64_t i) { part.add(expected_[i], pivot); });
  }
  Differences differences(double scale) const override {
    return sum<Differences>(
        [&](Differences& part, int64_t i) { part.add(i, actual_[i], expected_[i], scale); });
  }
  std::pair<float, float> at(int64_t index) const override {
    return {actual_[index], expected_[index]};
  }

 private:
  // Chunks are merged in order, so that the sums do not depend on timing.
  template <typename Sums, typename Add>
  Sums sum(Add add) const {
    const int64_t count = std::ssize(expected_);
    std::vector<Sums> parts((count + kChunkElements - 1) / kChunkElements);
    parallel_chunks(count, [&](int64_t begin, int64_t end) {
      Sums part{};
      for (int64_t i = begin; i < end; ++i) add(part, i);
      parts[begin / kChunkElements] = part;
    });
    Sums all{};
    for (const Sums& part : parts) all.merge(part);
    return all;
  }

  std::span<const float> actual_;
  std::span<const float> expected_;
};

std::string position_text(std::span<const int64_t> shape, MemoryFormat format, int64_t index) {
  runtime::Shape position = strides_in(format, shape);
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    position[axis] = index / position[axis] % shape[axis];
  }
  return runtime::shape_text(position);
}

std::string describe(const std::string& name, std::span<const int64_t> shape, MemoryFormat format,
                     const Pairing& pairing, const Deviation& deviation,
                     const Tolerance& tolerance) {
  const int64_t elements = runtime::element_count(shape), at = deviation.worst_index();
  if (deviation.unwritten.count > 0) return unwritten_text(name, elements, deviation.unwritten);
  const auto [actual, expected] = pairing.at(at);
  const std::string element = kgen::format("{}{} is {}, expected {}", name,
                                           position_text(shape, format, at), actual, expected);
  if (deviation.misplaced.count > 0) {
    return kgen::format("{}; NaN or infinity differs in {} of {} elements", element,
                        deviation.misplaced.count, elements);
  }
  return kgen::format("{}; error {:.2g}, worst element {:.2g}, tolerance {:.2g}", element,
                      deviation.rms, deviation.pointwise, tolerance.rms);
}

}  // namespace

double scale_of(const Pairing& pairing) {
  const Moments about_zero = pairing.expected_moments(0);
  if (about_zero.count == 0) return 1;
  const double pivot = about_zero.sum / about_zero.count;
  const Moments all = pairing.expected_moments(pivot);

  const double offset = all.sum / all.count;
  const double spread = std::sqrt(std::max(0.0, all.sum_of_squares / all.count - offset * offset));
  const double rms = std::hypot(spread, pivot + offset);
  if (rms < 1e-12) return 1;
  return spread > 1e-9 * rms ? spread : rms;
}

double scale_of(std::span<const float> expected) {
  return scale_of(HostPairing(expected, expected));
}

int64_t Deviation::worst_index() const {
  if (unwritten.count > 0) return unwritten.first;
  return misplaced.count > 0 ? misplaced.first : pointwise_index;
}

Deviation measure_deviation(const Pairing& pairing) {
  const double scale = scale_of(pairing);
  const Differences all = pairing.differences(scale);
  return {all, all.count > 0 ? std::sqrt(all.sum_of_squares / all.count) / scale : 0};
}

Deviation measure_deviation(std::span<const float> actual, std::span<const float> expected) {
  return measure_deviation(HostPairing(actual, expected));
}

bool Tolerance::allows(const Deviation& deviation) const {
  return deviation.unwritten.count == 0 && deviation.misplaced.count == 0 && deviation.rms <= rms &&
         deviation.pointwise <= kPointwiseFactor * rms;
}

void Comparison::add(const std::string& name, std::span<const int64_t> shape,
                     const Pairing& pairing, const Tolerance& tolerance, MemoryFormat format) {
  const Deviation deviation = measure_deviation(pairing);
  error = std::max(error, deviation.rms);
  max_absolute_error = std::max(max_absolute_error, deviation.max_absolute);
  unstable_share = std::max(unstable_share, static_cast<double>(deviation.unstable.count) /
                                                static_cast<double>(runtime::element_count(shape)));
  if (!failure && !tolerance.allows(deviation)) {
    failure = describe(name, shape, format, pairing, deviation, tolerance);
  }
}

Comparison compare(const Tensors& actual, const Tensors& expected, const Tolerance& tolerance) {
  Comparison comparison;
  for (const HostTensor& wanted : expected) {
    const HostTensor& given = find_tensor(actual, wanted.name);
    if (given.shape != wanted.shape) {
      return {kgen::format("{} has the shape {}, expected {}", wanted.name,
                           runtime::shape_text(given.shape), runtime::shape_text(wanted.shape))};
    }
    comparison.add(wanted.name, wanted.shape, HostPairing(given.values, wanted.values), tolerance);
  }
  return comparison;
}

std::string unwritten_text(const std::string& name, int64_t elements, const Tally& unwritten) {
  return kgen::format(
      "{} of the {} elements of {} were never written, or come from memory that was not; the "
      "first is element {}",
      unwritten.count, elements, name, unwritten.first);
}

}  // namespace kgen::tuner
