#include "tuner/store/record_json.h"

#include <algorithm>
#include <cmath>
#include <nlohmann/json.hpp>
#include <stdexcept>

#include "hardware/json.h"
#include "support/json.h"
#include "support/json_integer.h"
#include "support/nesting.h"

namespace kgen::tuner {
namespace {

using Json = nlohmann::ordered_json;
using Parameters = decltype(Record::parameters);

// The format itself: the stored name of each member, for writing and for reading alike. One that
// is `kOptional` is not written while it is empty or zero, and keeps its default if it is absent.

enum Presence { kRequired, kOptional };

void members(Is<Attempt> auto& attempt, auto&& visit) {
  visit("variant", attempt.variant, kRequired);
  visit("estimated_ms", attempt.estimated_ms, kRequired);
  visit("outcome", attempt.outcome, kRequired);
  visit("reason", attempt.reason, kOptional);
  visit("median_ms", attempt.median_ms, kOptional);
  visit("ratios", attempt.ratios, kOptional);
  visit("work", attempt.work, kOptional);
}

void members(Is<hardware::PipeTimes> auto& times, auto&& visit) {
  for (const hardware::Pipe pipe : hardware::kPipes)
    visit(name_of(pipe), times.ms[pipe], kRequired);
}

void members(Is<KernelLoad> auto& load, auto&& visit) {
  visit("name", load.kernel, kRequired);
  visit("pipes_ms", load.pipes, kRequired);
}

void members(Is<LargeCheck> auto& large, auto&& visit) {
  visit("reduced_shapes", large.reduced_shapes, kRequired);
  visit("blocks", large.sampled.blocks, kRequired);
  visit("blocks_run", large.sampled.blocks_run, kRequired);
  visit("values_compared", large.sampled.values_compared, kRequired);
  visit("uncompared_kernels", large.sampled.uncompared_kernels, kRequired);
}

void members(Is<Check> auto& check, auto&& visit) {
  visit("batch", check.batch, kRequired);
  visit("tolerance", check.tolerance, kRequired);
  visit("error", check.error, kRequired);
  visit("max_absolute_error", check.max_absolute_error, kRequired);
  visit("unstable_share", check.unstable_share, kOptional);
  visit("large", check.large, kOptional);
  visit("of_one_segment", check.is_of_segment, kOptional);
}

void members(Is<judge::Measurement> auto& measurement, auto&& visit) {
  visit("gpu", measurement.gpu_name, kRequired);
  visit("compute_capability", measurement.compute_capability, kRequired);
  visit("memory_bytes", measurement.memory_bytes, kRequired);
  visit("driver_version", measurement.driver_version, kRequired);
  visit("samples_ms", measurement.samples_ms, kRequired);
}

void members(Is<SegmentRecord> auto& segment, auto&& visit) {
  visit("layers", segment.layers, kRequired);
  visit("workload", segment.workload, kRequired);
  visit("tuning", segment.tuning, kOptional);
}

void members(Is<Record> auto& record, auto&& visit) {
  visit("variant", record.variant, kRequired);
  visit("recipe", record.recipe, kOptional);
  visit("parameters", record.parameters, kRequired);
  visit("chosen_by_hand", record.chosen_by_hand, kRequired);
  visit("priced_for", record.priced_for, kOptional);  // if absent, the H100 SXM
  visit("estimated_ms", record.estimated_ms, kRequired);
  visit("floor_ms", record.floor_ms, kRequired);
  visit("check", record.check, kRequired);
  visit("unix_time_s", record.unix_time_s, kRequired);
  visit("sweep", record.sweep, kRequired);
  visit("kernels", record.loads, kOptional);
  visit("anchor", record.anchor, kOptional);
  if (!record.anchor.empty()) visit("ratio", record.ratio, kOptional);
  visit("is_retry", record.is_retry, kOptional);
  visit("measurement", record.measurement, kOptional);
  visit("segments", record.segments, kOptional);
}

template <typename T>
bool is_blank(const T& value) {
  if constexpr (requires { value.empty(); }) {
    return value.empty();
  } else if constexpr (requires { static_cast<bool>(value); }) {
    return !static_cast<bool>(value);
  } else {
    return false;
  }
}

// The overloads call each other, so they are members of a class.
struct Writer {
  template <typename T>
  static Json write(const T& value) {
    if constexpr (std::is_arithmetic_v<T> || std::is_same_v<T, std::string>) {
      return value;
    } else {
      Json object = Json::object();
      members(value, [&](const char* key, const auto& member, Presence presence) {
        if (presence == kRequired || !is_blank(member)) object[key] = write(member);
      });
      return object;
    }
  }

  template <typename T>
  static Json write(const std::optional<T>& value) {
    return value ? write(*value) : Json();
  }

  template <typename T>
  static Json write(const std::vector<T>& values) {
    Json array = Json::array();
    for (const T& value : values) array.push_back(write(value));
    return array;
  }

  static Json write(const Parameters& parameters) {
    Json object = Json::object();
    for (const auto& [name, value] : parameters) object[name] = value;
    return object;
  }

  static Json write(Outcome outcome) { return name_of(outcome); }
  static Json write(const hardware::Gpu& gpu) { return hardware::to_json(gpu); }
  static Json write(const hardware::Work& work) { return hardware::to_json(work); }
  static Json write(const codegen::Recipe& recipe) { return codegen::to_json(recipe); }
};

// Throws Json::exception or std::out_of_range where the text breaks the format.
struct Reader {
  template <typename T>
  static void read(const Json& node, T& value) {
    if constexpr (std::is_integral_v<T> && !std::is_same_v<T, bool>) {
      value = json_integer<T>(node);
    } else if constexpr (std::is_arithmetic_v<T> || std::is_same_v<T, std::string>) {
      node.get_to(value);
    } else {
      members(value, [&](const char* key, auto& member, Presence presence) {
        if (presence == kRequired || node.contains(key)) read(node.at(key), member);
      });
    }
  }

  template <typename T>
  static void read(const Json& node, std::optional<T>& value) {
    read(node, value.emplace());
  }

  template <typename T>
  static void read(const Json& node, std::vector<T>& values) {
    for (const Json& item : node.get_ref<const Json::array_t&>()) read(item, values.emplace_back());
  }

  static void read(const Json& node, Parameters& parameters) {
    for (const auto& item : node.items()) {
      parameters.emplace_back(item.key(), json_integer(item.value()));
    }
  }

  // An outcome from a later version counts as untried.
  static void read(const Json& node, Outcome& outcome) {
    const auto* name = std::ranges::find(kOutcomeNames, node.get<std::string>());
    if (name != kOutcomeNames.end()) outcome = static_cast<Outcome>(name - kOutcomeNames.begin());
  }

  static void read(const Json& node, hardware::Gpu& gpu) { gpu = hardware::gpu_from(node); }
  static void read(const Json& node, hardware::Work& work) { work = hardware::work_from(node); }
  static void read(const Json& node, codegen::Recipe& recipe) {
    recipe = codegen::recipe_from(node);
  }
};

// Refuses what no manifest can be made of, and marks the rest as read.
void accept(Record& record) {
  constexpr int64_t kLatestTimeS = int64_t{1} << 33;  // the system clock's end is near
  constexpr double kLongestMs = 1e9;
  const auto require = [](bool holds) {
    if (!holds) throw std::out_of_range("the record makes no sense");
  };
  require(record.unix_time_s >= 0 && record.unix_time_s <= kLatestTimeS);
  if (record.measurement) {
    require(!record.measurement->samples_ms.empty());
    for (const double ms : record.measurement->samples_ms) require(ms >= 0 && ms <= kLongestMs);
  }
  for (SegmentRecord& segment : record.segments) {
    require(!segment.layers.empty());
    if (segment.tuning) accept(*segment.tuning);
  }
  record.is_from_cache = true;
}

// Finer digits are below what a GPU's clock resolves, and would treble a manifest's size.
void round_ratios(Record& record) {
  for (Attempt& attempt : record.sweep) {
    for (double& ratio : attempt.ratios) ratio = std::round(ratio * 1e6) / 1e6;
  }
  for (SegmentRecord& segment : record.segments) {
    if (segment.tuning) round_ratios(*segment.tuning);
  }
}

}  // namespace

Json to_json(const Check& check) { return Writer::write(check); }

Json to_json(const report::LayerTime& time) {
  Json object = {{"name", time.layers.front()},   {"layers", time.layers},
                 {"repeats", time.layers.size()}, {"variant", time.variant},
                 {"floor_ms", time.floor_ms},     {"estimated_ms", time.estimated_ms}};
  if (time.measured_ms) object["time_ms"] = *time.measured_ms;
  return object;
}

std::string encode_record(Record record) {
  round_ratios(record);
  Json json = Writer::write(record);
  // For the readers of a manifest, each segment starts with its figures.
  size_t segment = 0;
  for (const report::LayerTime& time : record.layer_times()) {
    Json& stored = json["segments"][segment++];
    Json figures = to_json(time);
    figures.update(stored);
    stored = std::move(figures);
  }
  return json_text(json);
}

std::optional<Record> decode_record(const std::string& text) {
  if (nests_too_deeply(text)) return std::nullopt;
  try {
    Record record;
    Reader::read(Json::parse(text), record);
    accept(record);
    return record;
  } catch (const std::out_of_range&) {
    return std::nullopt;
  } catch (const Json::exception&) {
    return std::nullopt;
  }
}

}  // namespace kgen::tuner
