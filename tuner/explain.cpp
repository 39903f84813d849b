#include "tuner/explain.h"

#include "ir/cost.h"
#include "support/error.h"
#include "tuner/sweep.h"

namespace kgen::tuner {
namespace {

void add_shapes(const ir::Graph& graph, Explanation& explanation) {
  std::vector<const ir::Node*> results(graph.origins.size());  // the last node of each op
  for (const ir::Node& node : graph.nodes) {
    if (const auto* input = node.as<ir::Input>()) {
      explanation.inputs.push_back({input->name, node.shape});
    } else if (const auto* weight = node.as<ir::Weight>()) {
      explanation.weights.push_back({weight->name, node.shape});
    } else if (node.origin >= 0) {
      results[node.origin] = &node;
    }
  }
  for (size_t op = 0; op < results.size(); ++op) {
    if (results[op]) explanation.ops.push_back({graph.origins[op].op, results[op]->shape});
  }
  for (const ir::Output& output : graph.outputs) {
    explanation.outputs.push_back({output.name, graph[output.node].shape});
  }
}

void add_kernels(const codegen::Variant& variant, const runtime::Program& program,
                 Explanation& explanation) {
  KGEN_CHECK(variant.kernels.size() == program.launches.size(), "{} has {} kernels but {} launches",
             variant.name, variant.kernels.size(), program.launches.size());
  for (int i = 0; i < std::ssize(variant.kernels); ++i) {
    const codegen::Work& work = variant.kernels[i].work;
    explanation.kernels.push_back({program.launches[i].kernel, program.launches[i].product,
                                   ir::describe_kernel(*variant.plan, i), price(work),
                                   estimate_ms(work), work.dram_bytes});
    explanation.dram_bytes += work.dram_bytes;
  }
}

}  // namespace

Explanation explain(const Workload& workload, const Choice& choice, const codegen::Target& target) {
  Sweep sweep(workload.graph, target);
  for (const Attempt& attempt : choice.attempts) {
    static_cast<Attempt&>(sweep.find(attempt.variant)) = attempt;
  }
  const codegen::Variant& variant = sweep.find(choice.variant).definition;
  Explanation explanation{.parameters = variant.parameters,
                          .plan = ir::describe(*variant.plan),
                          .floor_ms = floor_ms(workload.graph),
                          .estimated_ms = estimate_ms(variant),
                          .least_dram_bytes = ir::least_dram_bytes(workload.graph),
                          .variants = sweep.attempts(),
                          .rejected = sweep.unbuildable()};
  add_shapes(workload.graph, explanation);
  add_kernels(variant, choice.program, explanation);
  for (const Attempt& attempt : explanation.variants) {
    if (!attempt.reason.empty()) explanation.rejected.push_back({attempt.variant, attempt.reason});
  }
  return explanation;
}

}  // namespace kgen::tuner
