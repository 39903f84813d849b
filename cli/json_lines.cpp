#include "cli/json_lines.h"

#include <cmath>
#include <nlohmann/json.hpp>

#include "compiler/lowering/filled_in.h"
#include "ir/cost.h"
#include "ir/print.h"
#include "support/json.h"
#include "tuner/base/identity.h"
#include "tuner/report/statistics.h"
#include "tuner/store/linking.h"
#include "tuner/store/record_json.h"

namespace kgen::cli {
namespace {

using Json = nlohmann::ordered_json;

// A path or a name need not be valid UTF-8.
std::string line(const Json& object) { return json_text(object) + "\n"; }

Json about(const tuner::Workload& workload) {
  return {{"name", workload.spec.name},
          {"precision", ir::name_of(workload.graph.precision)},
          {"dtype", name_of(workload.spec.dtype)},
          {"memory_format", name_of(workload.spec.memory_format)},
          {"batch", workload.graph.batch},
          {"kernels", Json::array()}};
}

Json segments(const std::vector<report::LayerTime>& times) {
  Json list = Json::array();
  for (const report::LayerTime& time : times) {
    list.push_back(tuner::to_json(time));
    list.back()["cache_hit"] = time.is_from_cache;
  }
  return list;
}

Json about(const tuner::Workload& workload, const tuner::Tuned& tuned) {
  const runtime::Program& program = tuned.program;
  Json object = about(workload);
  const std::vector<std::string> names = tuner::kernel_names(program);
  for (size_t i = 0; i < names.size(); ++i) {
    object["kernels"].push_back(
        {{"name", names[i]}, {"product", name_of(program.launches[i].product)}});
    if (const std::optional<int>& passes = program.launches[i].passes)
      object["kernels"].back()["passes"] = *passes;
  }
  object["architecture"] = program.architecture;
  object["variant"] = tuned.record.variant;
  object["segments"] = segments(tuned.record.layer_times());
  return object;
}

Json about(const tuner::Workload& workload, const tuner::Choice& choice) {
  Json object = about(workload, static_cast<const tuner::Tuned&>(choice));
  object["chosen_by"] = name_of(choice.source);
  return object;
}

Json pipes(const hardware::PipeTimes& times) {
  Json object;
  for (const hardware::Pipe pipe : hardware::kPipes) {
    object[name_of(pipe)] = times.ms[pipe];
  }
  return object;
}

Json parameters(const std::vector<std::pair<std::string, int64_t>>& pairs) {
  Json object = Json::object();
  for (const auto& [name, value] : pairs) object[name] = value;
  return object;
}

template <typename Tensor>
Json shapes(const std::vector<Tensor>& tensors) {
  Json list = Json::array();
  for (const Tensor& tensor : tensors) {
    list.push_back({{"name", tensor.name},
                    {"shape", std::vector(tensor.shape.begin(), tensor.shape.end())},
                    {"dtype", name_of(tensor.type)}});
  }
  return list;
}

Json baselines(const std::vector<report::PublishedTime>& published) {
  Json list = Json::array();
  for (const report::PublishedTime& baseline : published) {
    list.push_back({{"implementation", baseline.implementation},
                    {"gpu", baseline.gpu},
                    {"evidence", "published"},
                    {"mean_ms", baseline.mean_ms},
                    {"source", baseline.source}});
    if (baseline.speedup) list.back()["speedup"] = *baseline.speedup;
  }
  return list;
}

Json about(const tuner::Workload& workload, const tuner::Device& device,
           const tuner::Result& result) {
  const tuner::Record& record = result.tuned.record;
  const tuner::CandidateCounts counts = record.counts();
  Json object = about(workload, result.tuned);
  object["parameters"] = parameters(record.parameters);
  object["precision"] = result.tuned.program.precision;
  object["device"] = device.name();
  object["evidence"] = name_of(result.tuned.evidence());
  object["time_ms"] = result.tuned.time_ms();
  if (const auto& measurement = record.measurement) {
    object["gpu"] = measurement->gpu_name;
    const report::Summary time = report::summarize(measurement->samples_ms);
    object["uncertainty_ms"] = time.mean_margin;
    object["median_ms"] = time.median;
    object["noisy"] = record.is_noisy();
  }
  object["priced_for"] = record.priced_for.name;
  object["estimated_ms"] = record.estimated_ms;
  object["floor_ms"] = record.floor_ms;
  object["check"] = tuner::to_json(record.check);
  object["manifest"] = result.manifest.string();
  object["candidates"] = {{"generated", counts.generated},
                          {"compiled", counts.compiled},
                          {"checked", counts.checked},
                          {"rejected", counts.rejected},
                          {"failed", counts.failed}};
  object["baselines"] = baselines(result.baselines);
  return object;
}

}  // namespace

std::string tune_json(const tuner::Workload& workload, const tuner::Device& device,
                      const tuner::Result& result, bool cache_hit, const judge::Shard& shard) {
  Json object = about(workload, device, result);
  object["cache_hit"] = cache_hit;
  if (!shard.is_whole()) object["shard"] = shard.text();
  return line(object);
}

std::string bench_json(const tuner::Workload& workload, const tuner::Device& device,
                       const tuner::Result& result) {
  Json object = about(workload, device, result);
  for (const tuner::PeerTime& peer : result.peers) {
    const report::Summary time = report::summarize(peer.samples_ms);
    object["against"].push_back({{"implementation", peer.implementation},
                                 {"version", peer.version},
                                 {"mean_ms", time.mean},
                                 {"uncertainty_ms", time.mean_margin},
                                 {"speedup", time.mean / result.tuned.time_ms()}});
  }
  return line(object);
}

std::string run_json(const tuner::Workload& workload, const tuner::Device& device,
                     const tuner::RunResult& result, const std::string& output_file) {
  Json object = result.choice ? about(workload, *result.choice) : about(workload);
  object["device"] = device.name();
  object["output"] = output_file;
  object["outputs"] = shapes(result.outputs);
  return line(object);
}

std::string explain_json(const tuner::Workload& workload, const tuner::Choice& choice,
                         const tuner::Explanation& explanation) {
  Json object = about(workload, choice);
  for (size_t i = 0; i < explanation.kernels.size(); ++i) {
    const tuner::KernelExplanation& kernel = explanation.kernels[i];
    object["kernels"][i].update({{"description", kernel.description},
                                 {"copy", kernel.is_copy},
                                 {"floor_ms", kernel.pipes.busiest_ms()},
                                 {"estimated_ms", kernel.estimated_ms},
                                 {"dram_bytes", std::llround(kernel.dram_bytes)},
                                 {"pipes_ms", pipes(kernel.pipes)}});
  }
  object["parameters"] = parameters(explanation.parameters);
  object["segments"] = segments(explanation.segments);
  const auto& merged = choice.program.merged_binds;
  object["bind_launches"] = merged ? merged->launches.size() : choice.program.bind_launches.size();
  object["gpu"] = explanation.gpu.name;
  object["floor_ms"] = explanation.floor_ms;
  object["layer_floor_ms"] = explanation.layer_floor_ms;
  object["estimated_ms"] = explanation.estimated_ms;
  object["least_dram_bytes"] = std::llround(explanation.least_dram_bytes);
  object["dram_bytes"] = std::llround(explanation.dram_bytes);
  object["inputs"] = shapes(explanation.inputs);
  object["weights"] = shapes(explanation.weights);
  object["ops"] = shapes(explanation.ops);
  object["outputs"] = shapes(explanation.outputs);
  object["spec"] = compiler::filled_in(workload.spec);
  for (const tuner::Attempt& attempt : explanation.variants) {
    object["variants"].push_back({{"name", attempt.variant},
                                  {"estimated_ms", attempt.estimated_ms},
                                  {"outcome", name_of(attempt.outcome)}});
  }
  object["rejected"] = Json::array();
  for (const auto& [name, reason] : explanation.rejected) {
    object["rejected"].push_back({{"name", name}, {"reason", reason}});
  }
  return line(object);
}

std::string emit_json(const tuner::Workload& workload, const tuner::Choice& choice,
                      const std::vector<std::filesystem::path>& files) {
  Json object = about(workload, choice);
  if (const auto& evidence = choice.program.evidence) object["evidence"] = name_of(*evidence);
  for (const std::filesystem::path& file : files) object["files"].push_back(file.string());
  return line(object);
}

std::string profile_json(const tuner::Workload& workload, const tuner::Choice& choice,
                         const tuner::Profile& profile, const hardware::Gpu& gpu) {
  Json object = about(workload, choice);
  for (size_t i = 0; i < profile.kernels.size(); ++i) {
    const tuner::KernelProfile& kernel = profile.kernels[i];
    object["kernels"][i].update({{"pipes_ms", pipes(kernel.pipes)},
                                 {"dram_bytes", std::llround(kernel.loads[hardware::kDram])}});
  }
  object["gpu"] = gpu.name;
  object["floor_ms"] = tuner::floor_ms(workload.graph, gpu);
  object["counted_ms"] = profile.counted_ms();
  object["least_dram_bytes"] = std::llround(ir::least_dram_bytes(workload.graph));
  object["dram_bytes"] = std::llround(profile.dram_bytes());
  object["counted_batches"] = profile.counted_batches;
  if (const auto& large = profile.large) {
    object["large"] = {{"reduced_shapes", large->reduced_shapes},
                       {"blocks", large->blocks},
                       {"blocks_run", large->blocks_run}};
  }
  return line(object);
}

std::string doctor_json(const std::vector<tuner::Finding>& findings) {
  Json object = {{"version", tuner::kgen_version()}, {"generator", tuner::generator_identity()}};
  for (const tuner::Finding& finding : findings) {
    object["findings"].push_back({{"topic", finding.topic},
                                  {"ok", finding.is_ok},
                                  {"needed", finding.is_needed},
                                  {"detail", finding.detail}});
  }
  return line(object);
}

std::string regress_json(const report::GateResult& result) {
  Json object = {{"name", result.name},
                 {"verdict", result.outcome()},
                 {"passed", result.passes()},
                 {"threshold", result.threshold}};
  if (result.failure) {
    object["message"] = result.message;
    return line(object);
  }
  object.update({{"evidence", result.is_static ? "counted" : "measured"},
                 {"ratio", result.ratio.value},
                 {"interval", {result.ratio.low, result.ratio.high}},
                 {"pairs", result.pairs},
                 {"baseline_variant", result.old_variant},
                 {"variant", result.new_variant},
                 {"notes", result.notes}});
  for (const report::Figure& figure : result.figures) {
    object["figures"][figure.name] = {
        {"baseline", figure.before}, {"new", figure.after}, {"verdict", name_of(figure.verdict)}};
  }
  for (const auto& [layers, ratio, verdict] : result.segments) {
    object["segments"].push_back(
        {{"layers", layers}, {"ratio", ratio}, {"verdict", name_of(verdict)}});
  }
  return line(object);
}

std::string update_json(const tuner::Workload& workload, const std::string& manifest) {
  return line({{"name", workload.spec.name}, {"manifest", manifest}});
}

std::string replay_json(const report::RunView& run, const judge::Replay& replay) {
  Json object = {{"name", run.name},
                 {"races", judge::Replay::kRaces},
                 {"near_best_share", replay.near_best_share},
                 {"mean_loss", replay.mean_loss},
                 {"mean_trials", replay.mean_trials}};
  for (size_t i = 0; i < run.sweep.size(); ++i) {
    if (replay.wins[i] > 0) object["wins"][run.sweep[i].name] = replay.wins[i];
  }
  return line(object);
}

std::string cache_item_json(const tuner::CacheItem& item) {
  Json object = {{"kind", name_of(item.kind)}, {"file", item.file.string()}, {"bytes", item.bytes}};
  if (!item.problem.empty()) {
    object["problem"] = item.problem;
    return line(object);
  }
  object.update({{"name", item.name},
                 {"dtype", name_of(item.numerics.dtype)},
                 {"memory_format", name_of(item.numerics.memory_format)},
                 {"workload", item.key.workload},
                 {"key", item.key.fields}});
  if (!item.variant.empty()) {
    object.update({{"variant", item.variant},
                   {"evidence", name_of(item.evidence)},
                   {"time_ms", item.time_ms},
                   {"noisy", item.is_noisy}});
  }
  return line(object);
}

std::string verify_json(size_t whole, const std::vector<tuner::CacheItem>& faulty) {
  Json object = {{"whole", whole}, {"faulty", Json::array()}};
  for (const tuner::CacheItem& item : faulty) {
    object["faulty"].push_back(
        {{"kind", name_of(item.kind)}, {"file", item.file.string()}, {"problem", item.problem}});
  }
  return line(object);
}

std::string merge_json(const tuner::Merge& merge) {
  Json object = {{"copied", merge.copied},
                 {"kept", merge.kept},
                 {"unreadable", merge.unreadable},
                 {"sweeps", Json::array()}};
  for (const tuner::Join& join : merge.joins) {
    const bool is_joined = join.is_joined();
    object["sweeps"].push_back(
        {{"name", join.name},
         {"gpu", join.gpu},
         {"shards", join.shard_count},
         {"missing", join.missing},
         {"joined", is_joined},
         {is_joined ? "variant" : "problem", is_joined ? join.variant : join.problem}});
  }
  return line(object);
}

std::string prune_json(const std::vector<tuner::Removal>& removals, bool dry_run) {
  Json object = {{"dry_run", dry_run}, {"removed", Json::array()}};
  for (const auto& [file, bytes, reason] : removals) {
    object["removed"].push_back({{"file", file.string()}, {"bytes", bytes}, {"reason", reason}});
  }
  return line(object);
}

std::string export_json(const std::vector<tuner::Tuned>& winners, const std::string& output_file) {
  Json object = {{"output", output_file}};
  for (const tuner::Tuned& winner : winners) {
    const runtime::Program& program = winner.program;
    object["programs"].push_back({{"name", program.name},
                                  {"precision", program.precision},
                                  {"dtype", name_of(program.dtype())},
                                  {"memory_format", name_of(program.numerics().memory_format)},
                                  {"batch", program.batch},
                                  {"architecture", program.architecture},
                                  {"variant", winner.record.variant},
                                  {"evidence", name_of(winner.evidence())}});
  }
  return line(object);
}

}  // namespace kgen::cli
