#include "cli/result_text.h"

#include "cli/console.h"
#include "support/format.h"
#include "support/spelling.h"
#include "tuner/report/statistics.h"

namespace kgen::cli {
namespace {

std::string check_text(const tuner::Check& check) {
  return kgen::format("{}error {:.2g} at batch {}, tolerance {:.2g}{}",
                      check.is_of_segment ? "each segment by itself; the worst has " : "",
                      check.error, check.batch, check.tolerance,
                      check.large ? ": " + check.large->text() : "");
}

std::string evidence_text(const tuner::Record& record) {
  const auto& measurement = record.measurement;
  if (!measurement && record.is_measured()) return "the sum of its segments' measured times";
  if (!measurement) {
    return kgen::format("estimated for the {}; checked on the emulator, never run on a GPU",
                        record.priced_for.title);
  }
  return kgen::format("measured on the {}, +-{}", measurement->gpu_name,
                      time_text(report::summarize(measurement->samples_ms).mean_margin));
}

}  // namespace

std::string result_text(const tuner::Workload& workload, const tuner::Result& result,
                        const std::string& remark) {
  const auto& [program, record] = result.tuned;
  Rows times = {{"kgen", time_text(result.tuned.time_ms()), evidence_text(record)},
                {"floor", time_text(record.floor_ms), "of the " + record.priced_for.title}};
  for (const tuner::PeerTime& peer : result.peers) {
    const report::Summary time = report::summarize(peer.samples_ms);
    times.push_back(
        {peer.implementation, time_text(time.mean),
         kgen::format("measured there with PyTorch {}, +-{}; {:.2f}x kgen's time", peer.version,
                      time_text(time.mean_margin), time.mean / result.tuned.time_ms())});
  }
  for (const report::PublishedTime& baseline : result.baselines) {
    std::string origin = kgen::format("published for {} ({})", baseline.gpu, baseline.source);
    if (baseline.speedup) origin += kgen::format("; {:.2f}x kgen's time", *baseline.speedup);
    times.push_back({baseline.implementation, time_text(baseline.mean_ms), origin});
  }

  const tuner::CandidateCounts counts = record.counts();
  const auto kernel_text = [](const runtime::Launch& launch) {
    return kgen::format("{} ({}{})", launch.kernel, name_of(launch.product),
                        launch.passes ? kgen::format(", in {} passes", *launch.passes) : "");
  };
  Rows facts = {
      {"winner", record.variant + (record.chosen_by_hand ? ", chosen by hand" : "")},
      {"kernels",
       program.linkage
           ? kgen::format("{}, in {}", counted(program.kernel_count(), "launch", "launches"),
                          counted(program.linkage->segments.size(), "distinct segment"))
           : join(program.launches, ", ", kernel_text)}};
  if (counts.generated > 0) {
    facts.push_back({"variants", kgen::format("{} generated, {} compiled, {} checked, {} rejected",
                                              counts.generated, counts.compiled, counts.checked,
                                              counts.rejected)});
  }
  facts.push_back({"check", check_text(record.check)});
  facts.push_back({"manifest", result.manifest.string()});
  const bool has_layers = program.linkage && !record.segments.empty();
  const std::string layers =
      has_layers ? table(report::layer_rows(record.layer_times())) + "\n" : "";
  return kgen::format("{} ({}, {}){}\n{}\n{}{}", workload.spec.name, program.numerics().text(),
                      program.architecture, remark, table(facts), layers, table(times));
}

}  // namespace kgen::cli
