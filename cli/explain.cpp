#include "tuner/commands/explain.h"

#include "cli/console.h"
#include "cli/json_lines.h"
#include "cli/shared_options.h"
#include "ir/print.h"
#include "support/format.h"
#include "support/spelling.h"
#include "tuner/commands/cliffs.h"

namespace kgen::cli {
namespace {

constexpr Option kAll{"all", nullptr, "list every variant and rejection, not the first few"};
constexpr size_t kFewRows = 8;

std::string section(const std::string& title, Rows rows, bool show_all = true) {
  if (rows.empty()) return "";
  if (const size_t count = rows.size(); !show_all && count > kFewRows + 1) {
    rows.resize(kFewRows);
    rows.push_back({kgen::format("and {} more, which --all lists", count - kFewRows)});
  }
  return kgen::format("\n{}\n{}", title, table(rows));
}

Rows shape_rows(const std::vector<tuner::NamedShape>& tensors) {
  Rows rows;
  for (const auto& [name, shape, type] : tensors) {
    rows.push_back({name, ir::to_string(shape)});
    if (type != ElementType::kFp32) rows.back().emplace_back(name_of(type));
  }
  return rows;
}

Rows cost_rows(const tuner::Explanation& explanation) {
  Rows rows = {{"kernel", "product", "busiest pipe", "floor", "estimated", "DRAM"}};
  for (const tuner::KernelExplanation& kernel : explanation.kernels) {
    rows.push_back({kernel.name, name_of(kernel.product), name_of(kernel.pipes.busiest()),
                    time_text(kernel.pipes.busiest_ms()), time_text(kernel.estimated_ms),
                    bytes_text(kernel.dram_bytes)});
  }
  rows.push_back({"whole chain", "", "", time_text(explanation.floor_ms),
                  time_text(explanation.estimated_ms),
                  kgen::format("{}, of at least {}", bytes_text(explanation.dram_bytes),
                               bytes_text(explanation.least_dram_bytes))});
  return rows;
}

Rows variant_rows(const tuner::Explanation& explanation) {
  Rows rows;
  for (const tuner::Attempt& attempt : explanation.variants) {
    rows.push_back({attempt.variant, time_text(attempt.estimated_ms), name_of(attempt.outcome)});
    if (attempt.median_ms) rows.back().push_back("measured " + time_text(*attempt.median_ms));
  }
  return rows;
}

Rows rejection_rows(const tuner::Explanation& explanation) {
  Rows rows;
  for (const auto& [name, reason] : explanation.rejected) {
    rows.push_back({name, reason.substr(0, reason.find('\n'))});
  }
  return rows;
}

std::string summary(const tuner::Choice& choice, const tuner::Explanation& explanation,
                    bool show_all) {
  const runtime::Program& program = choice.program;
  return kgen::format("{} ({}, {})\n", program.name, program.numerics().text(),
                      program.architecture) +
         section("Inputs", shape_rows(explanation.inputs)) +
         section("Weights", shape_rows(explanation.weights)) +
         section("Ops", shape_rows(explanation.ops)) +
         section("Outputs", shape_rows(explanation.outputs)) +
         kgen::format("\nPlan of {}\n{}", choice_text(choice), explanation.plan) +
         section("Costs on the " + explanation.gpu.title, cost_rows(explanation)) +
         section("Layers", program.linkage ? report::layer_rows(explanation.segments) : Rows()) +
         section("Variants, by their estimates", variant_rows(explanation), show_all) +
         section("Rejected", rejection_rows(explanation), show_all);
}

ExitStatus explain(const Arguments& arguments) {
  const std::vector<tuner::Workload> workloads = load_workloads(arguments);
  Console console;
  const tuner::Setup setup = make_setup(arguments, console);
  for (const tuner::Workload& workload : workloads) {
    const tuner::Choice choice = tuner::choose_program(workload, setup);
    const tuner::Explanation explanation = tuner::explain(workload, choice, setup.device.target);
    console.print(arguments.has(kJson) ? explain_json(workload, choice, explanation)
                                       : heading(workloads, workload, arguments) +
                                             summary(choice, explanation, arguments.has(kAll)));
    tuner::warn_of_cliffs(workload.graph, choice.record, console);
  }
  return kDone;
}

}  // namespace

Command explain_command() {
  return {"explain",
          "Show a spec's tensors, what was fused and why not more, and what each kernel costs",
          "specs/conv2d_mul_lrelu_gelu.yaml",
          Command::Specs::kOne,
          with_shared_options({kAll, kBatches, kVariant}),
          explain};
}

}  // namespace kgen::cli
