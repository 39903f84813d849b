#include "tuner/base/workload.h"

#include <utility>

#include "compiler/lowering/lower.h"
#include "hardware/cost_model.h"
#include "ir/cost.h"
#include "ir/print.h"
#include "support/error.h"
#include "support/hash.h"

namespace kgen::tuner {
Workload load_workload(const std::filesystem::path& spec_path,
                       const compiler::Overrides& overrides) {
  compiler::Spec spec = with_overrides(compiler::read_spec(spec_path), overrides);
  ir::Graph graph = compiler::lower(spec);
  return {std::move(spec), std::move(graph)};
}

ir::Graph at_batch(const Workload& workload, int64_t batch, const std::string& subject,
                   const std::string& remedy) {
  const ir::Graph& graph = workload.graph;
  const compiler::TensorDeclaration& input = workload.spec.inputs.front();
  if (batch == graph.batch) return graph;
  if (!graph.fixed_batch) return ir::with_batch(graph, batch);

  const int origin = graph.fixed_batch->origin;
  throw InputError(
      origin >= 0 ? graph.origins[origin].where : input.where,
      kgen::format("{} {}, but this chain takes only {}: {}. {}, or write the spec for {}", subject,
                   batch, graph.batch, graph.fixed_batch->reason, remedy, batch));
}

Workload with_batch(Workload workload, int64_t batch) {
  workload.graph = at_batch(workload, batch, "--batch is", "Leave it out");
  auto input = workload.spec.inputs.begin();
  for (const ir::Node& node : workload.graph.nodes) {
    if (node.is<ir::Input>()) (input++)->shape = node.shape;
  }
  return workload;
}

void label(runtime::Program& program, const Workload& workload) {
  program.name = workload.spec.name;
  if (const auto& fixed = workload.graph.fixed_batch) {
    program.fixed_batch = {fixed->reason, fixed->origin};
  } else {
    program.chain_digest = fingerprint(ir::print(ir::with_batch(workload.graph, 1)));
  }
}

double floor_ms(const ir::Graph& graph, const hardware::Gpu& gpu) {
  return hardware::floor_ms(ir::tf32_equivalent_flops(graph), ir::least_dram_bytes(graph), gpu);
}

}  // namespace kgen::tuner
