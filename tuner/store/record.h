// What a tuning found. The cache keeps it beside the program, and the manifest is made from it.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "codegen/variants.h"
#include "hardware/catalog.h"
#include "hardware/cost_model.h"
#include "tuner/judge/protocol.h"
#include "tuner/report/layers.h"
#include "tuner/store/attempt.h"
#include "tuner/store/check.h"

namespace kgen::tuner {

struct CandidateCounts {
  int generated = 0;
  int compiled = 0;
  int checked = 0;
  int rejected = 0;  // by the compiler or a check
  int failed = 0;    // of those, the ones that faulted, hung or were wrong
};

struct KernelLoad {
  std::string kernel;
  hardware::PipeTimes pipes;  // by the cost model
};

struct SegmentRecord;

struct Record {
  std::string variant;
  std::optional<codegen::Recipe> recipe;  // of a segment, or of a chain that is one
  std::vector<std::pair<std::string, int64_t>> parameters;
  bool chosen_by_hand = false;
  // The description behind the estimates, the floor and the choice of variants.
  hardware::Gpu priced_for = hardware::default_gpu();
  double estimated_ms = 0;
  double floor_ms = 0;
  Check check;
  std::vector<Attempt> sweep;
  std::optional<judge::Measurement> measurement;
  int64_t unix_time_s = 0;
  std::vector<KernelLoad> loads;
  std::string anchor;     // the variant that the sweep was timed beside; empty without a GPU
  double ratio = 1;       // the winner's time over the anchor's
  bool is_retry = false;  // of a tuning whose result was noisy
  std::vector<SegmentRecord> segments;  // none in a segment's own record, or in one of format 1
  bool is_from_cache = false;           // nothing was tuned or compiled for it; not stored

  const Record& of_segment(size_t segment) const;
  std::vector<report::LayerTime> layer_times() const;
  CandidateCounts counts() const;  // over all segments
  bool is_noisy() const;
  bool is_checked() const { return check.batch > 0; }
  // On a GPU: as a whole, or else each of its segments.
  bool is_measured() const;
  double time_ms() const;  // the mean of the samples; else the segments' times, or the estimate
};

struct SegmentRecord {
  std::vector<std::string> layers;
  std::string workload;          // as its key has it
  std::optional<Record> tuning;  // none if it is the whole chain
};

// The mean estimate of a segment's repeats in a model, from its estimate alone. Of all launches,
// only the first segment's first is not a dependent one.
double estimate_in_model_ms(double alone_ms, size_t segment, size_t repeats,
                            const hardware::Gpu& gpu);

// What the winner was checked against, in words.
std::string reference_text(const Record& record);

}  // namespace kgen::tuner
