// The sum in log_softmax is 1 for the largest value, plus the rest. Where one value is nearly
// certain, that 1 rounds the rest away, and its log-probability of -3e-8 comes out as 0.
#include "compiler/rewrites/passes.h"
#include "compiler/rewrites/rewriter.h"

namespace kgen::compiler {
namespace {

// The x of sumexp(x), or of sum(exp(x - max(x))) as a model may spell it.
std::optional<ir::NodeId> logits_of(const ir::Graph& graph, ir::NodeId total) {
  if (const ir::Node* sum = reduction_at(graph, total, ir::Reducer::kSumExp))
    return sum->operands[0];
  const ir::Node* sum = reduction_at(graph, total, ir::Reducer::kSum);
  if (!sum || !is_map(graph[sum->operands[0]], "exp")) return std::nullopt;
  return less_its_maximum(graph, graph[sum->operands[0]].operands[0], sum->as<ir::Reduce>()->axes);
}

}  // namespace

ir::Graph keep_near_certainty(const ir::Graph& graph) {
  if (graph.precision != ir::Precision::kFp32) return graph;
  return Rewriter::apply(graph, [&](Rewriter& out, ir::NodeId id) -> std::optional<ir::NodeId> {
    if (!is_map(graph[id], "log")) return std::nullopt;
    const ir::NodeId total = graph[id].operands[0];
    const std::optional<ir::NodeId> logits = logits_of(graph, total);
    if (!logits) return std::nullopt;

    const ir::Axes& axes = graph[total].as<ir::Reduce>()->axes;
    const auto only_where = [&](ir::NodeId mask, ir::NodeId x) {
      return out.map({&ir::map_op("where"), {0.0}}, {x, mask});
    };
    const ir::NodeId x = out.copy_of(*logits), whole = out.copy_of(total);
    const ir::NodeId shifted = out.map("sub", x, out.reduce(ir::Reducer::kMax, x, axes));
    const ir::NodeId smaller = only_where(out.map("lt", shifted, 0.0), out.map("exp", shifted));
    const ir::NodeId rest = out.reduce(ir::Reducer::kSum, smaller, axes);

    // The two add up to 2 or more if the largest values tie, and also if a kernel has computed the
    // largest again, a last bit lower, and so counts it among the rest.
    const ir::NodeId is_near = out.map("lt", out.map("add", whole, rest), 1.5);
    return out.map("add", only_where(is_near, out.map("log1p", rest)),
                   only_where(out.map("logical_not", is_near), out.map("log", whole)));
  });
}

}  // namespace kgen::compiler
