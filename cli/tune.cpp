#include "tuner/tune.h"

#include "cli/console.h"
#include "cli/json_lines.h"
#include "cli/shared_options.h"
#include "support/error.h"
#include "tuner/report/statistics.h"

namespace kgen::cli {
namespace {

constexpr Option kBudget{"budget", "TIME",
                         "start no more candidates for a spec after this long (default: 5m)"};
constexpr Option kForce{"force", nullptr, "tune again, whatever the cache holds"};
constexpr Option kVariants{"variant", "NAME...", "tune again, among these variants alone"};
constexpr Option kManifest{"manifest", "FILE", "the manifest's file, for one spec"};
constexpr Option kOut{"out", "DIR", "the folder for manifests (default: kgen-runs)"};

std::string evidence_text(const tuner::Record& record) {
  const auto& measurement = record.measurement;
  if (!measurement) {
    return kgen::format("estimated for an {}; checked on the emulator, never run on a GPU",
                        tuner::kModelGpu);
  }
  return kgen::format("measured on the {}, +-{}", measurement->gpu_name,
                      time_text(report::summarize(measurement->samples_ms).mean_margin));
}

std::string summary(const tuner::Workload& workload, const tuner::TuneResult& result) {
  const auto& [program, record] = result.tuned;
  Rows times = {{"kgen", time_text(result.tuned.time_ms()), evidence_text(record)},
                {"floor", time_text(record.floor_ms), kgen::format("of an {}", tuner::kModelGpu)}};
  for (const auto& [baseline, speedup] : result.comparisons) {
    std::string remark = kgen::format("published for {} ({})", baseline.gpu, baseline.source);
    if (speedup) remark += kgen::format("; {:.2f}x kgen's time", *speedup);
    times.push_back({baseline.implementation, time_text(baseline.mean_ms), remark});
  }

  const tuner::CandidateCounts counts = record.counts();
  const auto kernel_text = [](const runtime::Launch& launch) {
    return kgen::format("{} ({})", launch.kernel, name_of(launch.product));
  };
  return kgen::format(
      "{} ({}, {}){}\n{}\n{}", workload.spec.name, program.precision, program.architecture,
      result.cache_hit ? ", from the cache" : "",
      table(
          {{"winner", record.variant + (record.chosen_by_hand ? ", chosen by hand" : "")},
           {"kernels", join(program.launches, ", ", kernel_text)},
           {"variants",
            kgen::format("{} generated, {} compiled, {} checked, {} rejected", counts.generated,
                         counts.compiled, counts.checked, counts.rejected)},
           {"check", kgen::format("error {:.2g} at batch {}, tolerance {:.2g}", record.check.error,
                                  record.check.batch, record.check.tolerance)},
           {"manifest", result.manifest.string()}}),
      table(times));
}

tuner::TuneOptions tune_options(const Arguments& arguments) {
  if (arguments.has(kManifest) && (arguments.specs.size() > 1 || arguments.has(kOut))) {
    throw InputError(
        "--manifest names the file of one spec; for several, give --out DIR in its place");
  }
  if (arguments.has(kManifest)) refuse_to_replace(*arguments.value(kManifest), arguments.specs);
  tuner::TuneOptions options;
  options.budget_s = arguments.seconds(kBudget).value_or(options.budget_s);
  options.force = arguments.has(kForce);
  options.manifest = arguments.value(kManifest);
  if (arguments.has(kOut)) options.manifest_directory = *arguments.value(kOut);
  return options;
}

ExitStatus tune(const Arguments& arguments) {
  const tuner::TuneOptions options = tune_options(arguments);
  const std::vector<tuner::Workload> workloads = load_workloads(arguments);
  Console console;
  const tuner::Setup setup = make_setup(arguments, console);
  announce_device(arguments, setup);
  for (const tuner::Workload& workload : workloads) {
    const tuner::TuneResult result = tuner::tune(workload, setup, options);
    const char* gap = &workload == &workloads.front() ? "" : "\n";
    console.print(arguments.has(kJson) ? tune_json(workload, setup.device, result)
                                       : gap + summary(workload, result));
  }
  return kDone;
}

}  // namespace

Command tune_command() {
  return {"tune",
          "Find the best variant of each spec, cache it and write its manifest",
          "specs/conv2d_mul_lrelu_gelu.yaml --budget 60s",
          Command::Specs::kSeveral,
          with_shared_options({kBudget, kForce, kVariants, kManifest, kOut, kTimeLimit}),
          tune};
}

}  // namespace kgen::cli
