#include "tuner/commands/calibrate/file.h"

#include <cmath>
#include <nlohmann/json.hpp>

#include "codegen/nvrtc/library.h"
#include "hardware/json.h"
#include "support/json.h"
#include "tuner/base/identity.h"

namespace kgen::calibrate {
namespace {

using hardware::Json;
using enum Result::Outcome;

constexpr const char* kOutcomes[] = {"left out", "failed", "rehearsed", "measured"};
// Of figure_of, for each Unit.
constexpr const char* kUnits[] = {"multiply-adds/cycle",
                                  "wavefronts/cycle",
                                  "results/cycle",
                                  "issue slots/cycle",
                                  "polls/cycle",
                                  "TB/s",
                                  "us"};

Json encode(const Result& result) {
  const Benchmark& benchmark = result.benchmark;
  Json item = {{"name", benchmark.name}, {"outcome", kOutcomes[static_cast<int>(result.outcome)]}};
  if (benchmark.sets) item["sets"] = rate_at(benchmark.sets).name;
  if (result.outcome == kFailed) item["reason"] = result.reason;
  if (result.outcome != kMeasured) return item;

  item["figure"] = figure_of(result);
  item["unit"] = kUnits[static_cast<int>(benchmark.unit)];
  item["rounds"] = result.timings.rounds;
  item["per_round"] = benchmark.per_round;
  if (benchmark.footprint_bytes > 0) item["footprint_bytes"] = benchmark.footprint_bytes;
  const auto rounded = [](double value) { return std::round(value * 1e6) / 1e6; };
  for (const Trial& trial : result.timings.trials) {
    item["cycles"].push_back(std::llround(trial.cycles));
    item["ns"].push_back(std::llround(trial.ns));
    item["clock_ghz"].push_back(rounded(trial.clock_ghz));
    item["event_ms"].push_back(rounded(trial.event_ms));
  }
  return item;
}

Json encode(const Score& score) {
  return {{"error", score.error}, {"first_choice_loss", score.first_choice_loss}};
}

Json encode(const Judgement& judgement) {
  return {{"name", judgement.name},
          {"variants", judgement.variants},
          {"before", encode(judgement.before)},
          {"rates", encode(judgement.rates)},
          {"after", encode(judgement.after)}};
}

Json encode_device(const Calibration& calibration) {
  const tuner::Device& device = calibration.device;
  Json item = {{"name", device.gpu.name},
               {"memory_bytes", device.gpu.memory_bytes},
               {"cuda_version", runtime::cuda_version_text(device.driver_version)}};
  for (const Result& result : calibration.results) {
    const std::optional<Power>& power = result.timings.power;
    if (!power) continue;
    if (!power->driver_release.empty()) item["driver"] = power->driver_release;
    if (power->limit_w > 0) item["power_limit_w"] = power->limit_w;
    if (power->drawn_w > 0) item["power_w"] = power->drawn_w;
    item["throttle_reasons"] = power->throttle_reasons;
  }
  return item;
}

Json encode_summary(const Calibration& calibration) {
  Json object = {{"format_version", 1}, {"evidence", "rehearsal"}};
  if (calibration.device.is_gpu()) {
    const auto& [gpu, sources, unmeasured] = calibration.description;
    object["evidence"] = unmeasured.empty() ? "measured" : "partly measured";
    object.update(to_json(gpu));
    object["sources"] = sources;
    object["unmeasured"] = unmeasured;
    object["device"] = encode_device(calibration);
  }
  object["kgen_version"] = tuner::kgen_version();
  object["nvrtc_version"] = codegen::nvrtc::library().version();
  if (!calibration.judgements.empty()) {
    Json& held_out = object["held_out"] = encode(mean_of(calibration.judgements));
    held_out.erase("name");
    for (const Judgement& each : calibration.judgements) held_out["sweeps"].push_back(encode(each));
  }
  object["passed"] =
      calibration.with_outcome(calibration.device.is_gpu() ? kMeasured : kRehearsed).size();
  object["failed"] = object["left_out"] = Json::array();
  for (const Result* result : calibration.with_outcome(kFailed)) {
    object["failed"].push_back({{"name", result->benchmark.name}, {"reason", result->reason}});
  }
  for (const Result* result : calibration.with_outcome(kLeftOut)) {
    object["left_out"].push_back(result->benchmark.name);
  }
  return object;
}

}  // namespace

// Each benchmark takes one line, and not one for each of its hundreds of numbers.
std::string file_text(const Calibration& calibration) {
  const std::string summary = json_text(encode_summary(calibration), 2);
  return kgen::format("{},\n  \"benchmarks\": [\n    {}\n  ]\n}}\n",
                      summary.substr(0, summary.rfind('\n')),
                      join(calibration.results, ",\n    ",
                           [](const Result& result) { return json_text(encode(result)); }));
}

std::string summary_line(const Calibration& calibration, const std::string& output) {
  Json object = {{"output", output}};
  object.update(encode_summary(calibration));
  return json_text(object) + "\n";
}

}  // namespace kgen::calibrate
