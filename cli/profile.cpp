#include "tuner/profile/profile.h"

#include "cli/console.h"
#include "cli/json_lines.h"
#include "cli/shared_options.h"
#include "ir/cost.h"
#include "support/format.h"
#include "support/spelling.h"

namespace kgen::cli {
namespace {

Rows pipe_rows(const tuner::Profile& profile) {
  Rows rows = {{"kernel"}};
  for (const hardware::Pipe pipe : hardware::kPipes) {
    rows.back().emplace_back(name_of(pipe));
  }
  rows.back().emplace_back("busiest");
  for (const tuner::KernelProfile& kernel : profile.kernels) {
    rows.push_back({kernel.name});
    for (const double ms : kernel.pipes.ms) rows.back().push_back(kgen::format("{:.4f}", ms));
    rows.back().emplace_back(name_of(kernel.pipes.busiest()));
  }
  return rows;
}

std::string method_text(const tuner::Profile& profile) {
  const auto& large = profile.large;
  if (!large) return "at batch " + join(profile.counted_batches, " and ");
  return kgen::format("on {} sampled blocks of {}\nDRAM bytes are scaled from a reduced shape: {}",
                      large->blocks_run, large->blocks, large->reduced_shapes);
}

std::string summary(const ir::Graph& graph, const tuner::Choice& choice,
                    const tuner::Profile& profile, const hardware::Gpu& gpu) {
  const Rows totals = {{"counted", time_text(profile.counted_ms()),
                        "each launch's busiest pipe: a bound, not a time"},
                       {"floor", time_text(tuner::floor_ms(graph, gpu))},
                       {"DRAM", bytes_text(profile.dram_bytes()),
                        "of at least " + bytes_text(ir::least_dram_bytes(graph))}};
  return kgen::format("{}: {}\n\nLoad in ms on the {} at batch {}, counted {}\n{}\n{}",
                      choice.program.name, choice_text(choice), gpu.title, graph.batch,
                      method_text(profile), table(pipe_rows(profile)), table(totals));
}

ExitStatus profile(const Arguments& arguments) {
  const std::vector<tuner::Workload> workloads = load_workloads(arguments);
  Console console;
  const tuner::Setup setup = make_setup(arguments, console);
  const hardware::Gpu& gpu = setup.device.target;
  for (const tuner::Workload& workload : workloads) {
    const tuner::Choice choice = tuner::choose_program(workload, setup);
    const tuner::Profile profile = tuner::profile(choice, setup);
    console.print(arguments.has(kJson) ? profile_json(workload, choice, profile, gpu)
                                       : heading(workloads, workload, arguments) +
                                             summary(workload.graph, choice, profile, gpu));
  }
  return kDone;
}

}  // namespace

Command profile_command() {
  return {"profile",
          "Count, on the emulator, the load that a spec's kernels put on each hardware pipe",
          "specs/conv2d_mul_lrelu_gelu.yaml",
          Command::Specs::kOne,
          with_shared_options({kBatches, kVariant}),
          profile};
}

}  // namespace kgen::cli
