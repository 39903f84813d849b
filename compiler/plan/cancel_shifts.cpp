#include "compiler/plan/cancel_shifts.h"

#include <map>
#include <vector>

#include "compiler/rewrites/rewriter.h"
#include "ir/dependence.h"
#include "ir/map_ops.h"

namespace kgen::compiler {
namespace {

using ir::NodeId;

// The additions that lead to x, the last first, if the node is x less its mean and
// nothing else needs them.
std::vector<NodeId> shifts_under(const ir::Graph& graph, const std::vector<int>& uses,
                                 const ir::Node& node) {
  if (!is_map(node, "sub")) return {};
  const NodeId x = node.operands[0], centre = node.operands[1];
  const auto* reduce = graph[centre].as<ir::Reduce>();
  if (!reduce || reduce->reducer != ir::Reducer::kMean || graph[centre].operands[0] != x ||
      uses[centre] > 1)
    return {};
  std::vector<NodeId> shifts;
  for (NodeId id = x; uses[id] == (id == x ? 2 : 1); id = graph[id].operands[0]) {
    const ir::Node& shift = graph[id];
    if ((!is_map(shift, "add") && !is_map(shift, "sub")) ||
        !is_float(graph[shift.operands[1]].type) || graph[shift.operands[0]].shape != shift.shape ||
        graph[shift.operands[0]].batch_axis != shift.batch_axis ||
        ir::extent_of(graph[shift.operands[1]].shape, reduce->axes) > 1)
      break;
    shifts.push_back(id);
  }
  return shifts;
}

}  // namespace

std::optional<ir::Graph> with_shifts_cancelled(const ir::Plan& plan) {
  const ir::Graph& graph = plan.graph;
  const std::vector<int> uses = ir::count_uses(graph);
  std::map<NodeId, std::vector<NodeId>> found;
  for (const ir::Kernel& kernel : plan.kernels) {
    if (!kernel.tensor_cores || kernel.source != ir::Source::kContraction) continue;
    for (const NodeId id : kernel.nodes) {
      std::vector<NodeId> shifts = shifts_under(graph, uses, graph[id]);
      if (!shifts.empty() && kernel.domain.contains(shifts.back())) found[id] = std::move(shifts);
    }
  }
  if (found.empty()) return std::nullopt;
  return Rewriter::apply(graph, [&](Rewriter& out, NodeId id) -> std::optional<NodeId> {
    if (!found.contains(id)) return std::nullopt;
    std::optional<NodeId> zero;
    for (const NodeId shift : found.at(id)) {
      const NodeId b = out.copy_of(graph[shift].operands[1]), own = out.map("sub", b, b);
      zero = zero ? out.map("add", *zero, own) : own;
    }
    const ir::Reduce& reduce = *graph[graph[id].operands[1]].as<ir::Reduce>();
    const NodeId y = out.copy_of(graph[found.at(id).back()].operands[0]);
    return out.map("sub", y, out.map("add", out.reduce(reduce.reducer, y, reduce.axes), *zero));
  });
}

}  // namespace kgen::compiler
