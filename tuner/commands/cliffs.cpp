#include "tuner/commands/cliffs.h"

#include <algorithm>

#include "compiler/plan/policy.h"
#include "compiler/segments.h"
#include "support/format.h"
#include "tuner/report/markup.h"
#include "tuner/search/sweep.h"

namespace kgen::tuner {
namespace {

constexpr double kLeastMs = 0.02;
constexpr double kLeastRatio = 5;

bool is_cliff(const report::LayerTime& time) {
  return time.estimated_ms > std::max(kLeastMs, kLeastRatio * time.floor_ms);
}

std::string first_line(const std::string& text) { return text.substr(0, text.find('\n')); }

std::string why_not_on_tensor_cores(const ir::Graph& graph, const Record& record,
                                    const codegen::Variant& variant, const ir::Kernel& kernel) {
  if (!compiler::takes_tensor_cores(variant.plan->graph, kernel.root(), {.tensor_cores = true}))
    return "a depthwise layer has no sum over channels to give them";
  if (record.chosen_by_hand) return "--variant chose so";
  for (const Attempt& attempt : record.sweep) {
    if (!attempt.reason.empty() && attempt.estimated_ms < record.estimated_ms)
      return kgen::format("{} was passed over: {}", attempt.variant, first_line(attempt.reason));
  }
  const Sweep sweep(graph, record.priced_for);
  if (!sweep.unbuildable().empty()) return sweep.unbuildable().front().reason;
  return "every tile would be slower still";
}

std::string what_binds(const hardware::Work& work, double floor_ms, const hardware::Gpu& gpu) {
  const hardware::PipeTimes times = price(work, gpu);
  if (work.pieces < gpu.sm_count / 2 && times.busiest() != hardware::kDram)
    return kgen::format("has work for only {} of the {} SMs", work.pieces, gpu.sm_count);
  switch (times.busiest()) {
    case hardware::kTensor:
      return "is bound by the tensor cores, where it waits or multiplies padding";
    case hardware::kDram:
      return times.busiest_ms() > floor_ms
                 ? "is bound by DRAM, through which it passes more than the inputs and results"
                 : "is bound by DRAM";
    case hardware::kL2: return "is bound by the L2, which it reads again or writes in part";
    case hardware::kShared: return "is bound by loads from shared memory and L1";
    case hardware::kSpecial: return "is bound by exponentials and other special functions";
    default: return "is bound by the number of its instructions";
  }
}

std::string reason_for_cliff(const ir::Graph& graph, const Record& record) {
  const hardware::Gpu& gpu = record.priced_for;
  const codegen::Variant variant = variant_of(record, graph);
  const auto time_of = [&](const codegen::KernelSummary& each) {
    return estimate_ms(each.work, gpu);
  };
  const codegen::KernelSummary& slowest = *std::ranges::max_element(variant.kernels, {}, time_of);

  std::string text =
      variant.kernels.size() == 1
          ? "Its kernel"
          : kgen::format("It takes {} kernels, of which the slowest, {} at {},",
                         variant.kernels.size(), slowest.name, report::time_text(time_of(slowest)));
  text += " " + what_binds(slowest.work, record.floor_ms, gpu);
  if (slowest.product != runtime::Product::kFfma) return text;
  return text + ". It does not run on tensor cores: " +
         why_not_on_tensor_cores(graph, record, variant, variant.plan->kernels[slowest.number]);
}

}  // namespace

void warn_of_cliffs(const ir::Graph& graph, const Record& record, Progress& progress) {
  const std::vector<report::LayerTime> times = record.layer_times();
  if (std::ranges::none_of(times, is_cliff)) return;
  const compiler::Segments segments = compiler::cut_into_segments(graph);
  for (size_t i = 0; i < times.size(); ++i) {
    if (!is_cliff(times[i])) continue;
    progress.warn(kgen::format(
        "{} is estimated at {}, {:.0f} times its floor of {}. {}",
        report::layers_text(times[i].layers), report::time_text(times[i].estimated_ms),
        times[i].estimated_ms / times[i].floor_ms, report::time_text(times[i].floor_ms),
        reason_for_cliff(segments.distinct.at(i).graph, record.of_segment(i))));
  }
}

}  // namespace kgen::tuner
