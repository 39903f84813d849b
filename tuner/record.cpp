#include "tuner/record.h"

#include <nlohmann/json.hpp>

#include "support/error.h"

namespace kgen::tuner {
namespace {

using Json = nlohmann::ordered_json;

constexpr const char* kOutcomeNames[] = {"untried", "compiled", "rejected", "failed", "passed"};

Json encode(const Attempt& attempt) {
  Json item = {{"variant", attempt.variant},
               {"estimated_ms", attempt.estimated_ms},
               {"outcome", name_of(attempt.outcome)}};
  if (!attempt.reason.empty()) item["reason"] = attempt.reason;
  if (attempt.median_ms) item["median_ms"] = *attempt.median_ms;
  return item;
}

Attempt decode_attempt(const Json& item) {
  Attempt attempt{.variant = item.at("variant"),
                  .estimated_ms = item.at("estimated_ms"),
                  .reason = item.value("reason", "")};
  for (size_t i = 0; i < std::size(kOutcomeNames); ++i) {
    if (item.at("outcome") == kOutcomeNames[i]) attempt.outcome = static_cast<Outcome>(i);
  }
  if (item.contains("median_ms")) attempt.median_ms = item.at("median_ms").get<double>();
  return attempt;
}

Record decode(const Json& json) {
  const Json& check = json.at("check");
  Record record{.variant = json.at("variant"),
                .chosen_by_hand = json.at("chosen_by_hand"),
                .estimated_ms = json.at("estimated_ms"),
                .floor_ms = json.at("floor_ms"),
                .check = {check.at("batch"), check.at("tolerance"), check.at("error"),
                          check.at("max_absolute_error")},
                .unix_time_s = json.at("unix_time_s")};
  for (const auto& parameter : json.at("parameters").items()) {
    record.parameters.emplace_back(parameter.key(), parameter.value());
  }
  for (const Json& item : json.at("sweep")) record.sweep.push_back(decode_attempt(item));
  if (const auto found = json.find("measurement"); found != json.end()) {
    record.measurement = report::Measurement{found->at("gpu"), found->at("compute_capability"),
                                             found->at("memory_bytes"), found->at("driver_version"),
                                             found->at("samples_ms")};
  }
  return record;
}

}  // namespace

CandidateCounts Record::counts() const {
  CandidateCounts counts;
  for (const Attempt& attempt : sweep) {
    using enum Outcome;
    counts.generated += 1;
    counts.compiled += attempt.outcome != kUntried;
    counts.checked += attempt.outcome == kFailed || attempt.outcome == kPassed;
    counts.rejected += attempt.outcome == kRejected || attempt.outcome == kFailed;
  }
  return counts;
}

const char* name_of(Outcome outcome) { return kOutcomeNames[static_cast<int>(outcome)]; }

std::string encode_record(const Record& record) {
  Json json = {{"variant", record.variant},
               {"parameters", Json::object()},
               {"chosen_by_hand", record.chosen_by_hand},
               {"estimated_ms", record.estimated_ms},
               {"floor_ms", record.floor_ms},
               {"check",
                {{"batch", record.check.batch},
                 {"tolerance", record.check.tolerance},
                 {"error", record.check.error},
                 {"max_absolute_error", record.check.max_absolute_error}}},
               {"unix_time_s", record.unix_time_s},
               {"sweep", Json::array()}};
  for (const auto& [name, value] : record.parameters) json["parameters"][name] = value;
  for (const Attempt& attempt : record.sweep) json["sweep"].push_back(encode(attempt));
  if (const auto& measurement = record.measurement) {
    json["measurement"] = {{"gpu", measurement->gpu_name},
                           {"compute_capability", measurement->compute_capability},
                           {"memory_bytes", measurement->memory_bytes},
                           {"driver_version", measurement->driver_version},
                           {"samples_ms", measurement->samples_ms}};
  }
  return json.dump(-1, ' ', false, Json::error_handler_t::replace);
}

std::optional<Record> decode_record(const std::string& text) {
  try {
    return decode(Json::parse(text));
  } catch (const Json::exception&) {
    return std::nullopt;
  }
}

}  // namespace kgen::tuner
