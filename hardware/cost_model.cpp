#include "hardware/cost_model.h"

#include <algorithm>
#include <numeric>

namespace kgen::hardware {
namespace {

double cycles_per_ms(const Gpu& gpu) { return gpu.clock_ghz * 1e6; }

// Of the whole launch. A last, ragged wave takes as long as a full one.
double share_of_busiest_sm(const Work& work, const Gpu& gpu) {
  const int64_t busy_sms = std::max(gpu.sm_count / work.group * work.group, 1);
  const int64_t waves = (work.pieces + busy_sms - 1) / busy_sms;
  return static_cast<double>(waves) / static_cast<double>(work.pieces);
}

double tensor_cycles_with_waits(const Work& work, const Gpu& gpu) {
  return std::max({work.tensor_macs / gpu.tf32_macs_per_cycle, work.wgmmas * gpu.wgmma_issue_cycles,
                   work.refills * gpu.refill_cycles}) +
         std::max(work.exposed_issue_slots / gpu.issue_slots_per_cycle,
                  work.exposed_special_results / gpu.special_results_per_cycle);
}

// Between the two sizes, the misses are taken to grow evenly.
double miss_share(double distance_bytes, const Gpu& gpu) {
  const double distance_mb = distance_bytes / 1e6;
  if (distance_mb <= gpu.l2_kept_mb) return 0;
  if (distance_mb >= gpu.l2_mb) return 1;
  return (distance_mb - gpu.l2_kept_mb) / (gpu.l2_mb - gpu.l2_kept_mb);
}

// Pipes never overlap perfectly. Of two variants with one bottleneck, the exposed share also puts
// first the one with less other work.
double one_launch_ms(const Work& work, const Gpu& gpu) {
  const PipeTimes times = price(work, gpu);
  const double others_ms = std::accumulate(times.ms.begin(), times.ms.end(), -times.busiest_ms());
  return times.busiest_ms() / gpu.best_utilisation + gpu.exposed_share * others_ms +
         gpu.launch_us / 1e3;
}

}  // namespace

const char* name_of(Pipe pipe) {
  constexpr const char* kNames[kPipeCount] = {"tensor", "dram", "l2", "shared", "special", "issue"};
  return kNames[pipe];
}

Pipe PipeTimes::busiest() const {
  return static_cast<Pipe>(std::max_element(ms.begin(), ms.end()) - ms.begin());
}

PipeTimes price(const PipeLoads& loads, const Gpu& gpu) {
  PipeLoads per_ms;
  per_ms[kTensor] = gpu.tf32_macs_per_cycle * cycles_per_ms(gpu);
  per_ms[kShared] = gpu.wavefronts_per_cycle * cycles_per_ms(gpu);
  per_ms[kSpecial] = gpu.special_results_per_cycle * cycles_per_ms(gpu);
  per_ms[kIssue] = gpu.issue_slots_per_cycle * cycles_per_ms(gpu);
  per_ms[kDram] = gpu.dram_tb_per_s * 1e9;
  per_ms[kL2] = gpu.l2_tb_per_s * 1e9;
  PipeTimes times;
  for (const Pipe pipe : kPipes) times.ms[pipe] = loads[pipe] / per_ms[pipe];
  return times;
}

PipeTimes price(const Work& work, const Gpu& gpu) {
  const double share = share_of_busiest_sm(work, gpu);
  PipeLoads loads;
  loads[kTensor] = tensor_cycles_with_waits(work, gpu) * gpu.tf32_macs_per_cycle * share;
  loads[kShared] = work.wavefronts * share;
  loads[kSpecial] = work.special_results * share;
  loads[kIssue] = work.issue_slots * share;
  loads[kDram] = dram_bytes(work, gpu);
  loads[kL2] = work.l2_bytes;
  return price(loads, gpu);
}

double dram_bytes(const Work& work, const Gpu& gpu) {
  double bytes = work.dram_bytes;
  for (const Reread& again : work.rereads) {
    bytes += again.bytes * miss_share(again.distance_bytes, gpu);
  }
  return bytes;
}

double dependent_saving_ms(const Gpu& gpu) {
  constexpr double kHiddenShare = 0.5;
  return has_dependent_launch(gpu) ? kHiddenShare * gpu.launch_us / 1e3 : 0;
}

double estimate_ms(const Work& work, const Gpu& gpu) {
  double total_ms = work.passes.empty() ? one_launch_ms(work, gpu) : 0;
  for (const Work& pass : work.passes) total_ms += estimate_ms(pass, gpu);
  return total_ms - (work.is_dependent ? dependent_saving_ms(gpu) : 0);
}

double floor_ms(double flops, double bytes, const Gpu& gpu) {
  return std::max(flops / (gpu.tf32_tflops * 1e9), bytes / (gpu.dram_tb_per_s * 1e9));
}

}  // namespace kgen::hardware
