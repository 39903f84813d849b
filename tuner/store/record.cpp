#include "tuner/store/record.h"

#include <algorithm>

#include "tuner/report/statistics.h"

namespace kgen::tuner {

const Record& Record::of_segment(size_t segment) const {
  const std::optional<Record>& own = segments.at(segment).tuning;
  return own ? *own : *this;
}

std::vector<report::LayerTime> Record::layer_times() const {
  std::vector<report::LayerTime> times;
  for (size_t i = 0; i < segments.size(); ++i) {
    const Record& own = of_segment(i);
    times.push_back(
        {segments[i].layers, own.variant, own.floor_ms,
         estimate_in_model_ms(own.estimated_ms, i, segments[i].layers.size(), priced_for),
         own.measurement ? std::optional(own.time_ms()) : std::nullopt, own.is_from_cache});
  }
  return times;
}

CandidateCounts Record::counts() const {
  CandidateCounts counts;
  const auto count = [&](const Record& record) {
    for (const Attempt& attempt : record.sweep) {
      using enum Outcome;
      counts.generated += 1;
      counts.compiled += attempt.outcome != kUntried && attempt.outcome != kPruned;
      counts.checked += attempt.outcome == kFailed || attempt.outcome == kPassed;
      counts.rejected += attempt.outcome == kRejected || attempt.outcome == kFailed;
      counts.failed += attempt.outcome == kFailed;
    }
  };
  count(*this);
  for (const SegmentRecord& segment : segments) {
    if (segment.tuning) count(*segment.tuning);
  }
  return counts;
}

bool Record::is_noisy() const { return measurement && report::is_noisy(measurement->samples_ms); }

bool Record::is_measured() const {
  const auto is_timed = [](const SegmentRecord& each) {
    return each.tuning && each.tuning->measurement;
  };
  return measurement || (!segments.empty() && std::ranges::all_of(segments, is_timed));
}

double Record::time_ms() const {
  if (measurement) return report::summarize(measurement->samples_ms).mean;
  if (!is_measured()) return estimated_ms;
  double total_ms = 0;
  for (size_t i = 0; i < segments.size(); ++i) {
    total_ms += of_segment(i).time_ms() * segments[i].layers.size();
  }
  return total_ms;
}

double estimate_in_model_ms(double alone_ms, size_t segment, size_t repeats,
                            const hardware::Gpu& gpu) {
  const double share_of_first = segment == 0 ? 1 / static_cast<double>(repeats) : 0;
  return alone_ms - (1 - share_of_first) * hardware::dependent_saving_ms(gpu);
}

std::string reference_text(const Record& record) {
  if (record.measurement) {
    return "the plain variant on the GPU, itself checked against fp64 at a small batch or, if "
           "that is too large, at a reduced shape";
  }
  if (record.check.is_of_segment) return "fp64 evaluation, of each segment by itself";
  if (record.check.large) return "fp64 evaluation, on the emulator: " + record.check.large->text();
  return "fp64 evaluation, at a small batch on the emulator";
}

}  // namespace kgen::tuner
