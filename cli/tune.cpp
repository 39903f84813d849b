#include "tuner/tune.h"

#include "cli/console.h"
#include "cli/file_guard.h"
#include "cli/json_lines.h"
#include "cli/result_text.h"
#include "cli/shared_options.h"
#include "tuner/commands/cliffs.h"

namespace kgen::cli {
namespace {

constexpr Option kForce{"force", nullptr, "tune again, whatever the cache holds"};
constexpr Option kVariants{"variant", "NAME...", "tune again, among these variants alone"};
constexpr Option kShard{"shard", "I/N",
                        "do part I of N of each sweep; `kgen cache merge` joins the parts"};

tuner::TuneOptions tune_options(const Arguments& arguments) {
  tuner::TuneOptions options;
  options.budget_s = arguments.seconds(kBudget).value_or(options.budget_s);
  options.force = arguments.has(kForce);
  if (const auto shard = arguments.value(kShard)) options.shard = judge::parse_shard(*shard);
  return options;
}

ExitStatus tune(const Arguments& arguments) {
  const tuner::TuneOptions options = tune_options(arguments);
  const tuner::ManifestPlace place = manifest_place(arguments);
  if (place.file) FileGuard(arguments, cache_directory(arguments)).writes(*place.file);
  const std::vector<tuner::Workload> workloads = load_workloads(arguments);
  Console console;
  const tuner::Setup setup = make_setup(arguments, console);
  announce_device(arguments, setup);
  ExitStatus status = kDone;
  for (const tuner::Workload& workload : workloads) {
    const auto [tuned, cache_hit, is_cached] = tuner::tune(workload, setup, options);
    const tuner::Result result = tuner::write_result(workload, tuned, place, console);
    std::string remark = options.shard.is_whole() ? "" : ", shard " + options.shard.text();
    if (cache_hit) remark += ", from the cache";
    console.print(arguments.has(kJson)
                      ? tune_json(workload, setup.device, result, cache_hit, options.shard)
                      : heading(workloads, workload, arguments) +
                            result_text(workload, result, remark));
    tuner::warn_of_cliffs(workload.graph, tuned.record, console);
    if (!is_cached || result.manifest.empty()) status = kMissingFromMachine;
  }
  return status;
}

}  // namespace

Command tune_command() {
  return {"tune",
          "Find the best variant of each spec, cache it and write its manifest",
          "specs/conv2d_mul_lrelu_gelu.yaml --budget 60s",
          Command::Specs::kSeveral,
          with_shared_options(
              {kBatches, kBudget, kForce, kVariants, kShard, kManifest, kOut, kTimeLimit}),
          tune};
}

}  // namespace kgen::cli
