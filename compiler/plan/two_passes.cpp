#include "compiler/plan/two_passes.h"

#include <limits>
#include <set>

#include "compiler/rewrites/rewriter.h"
#include "ir/map_ops.h"

namespace kgen::compiler {
namespace {

using ir::NodeId;
using enum ir::Reducer;

NodeId in_two_passes(Rewriter& out, const ir::Reduce& reduce, NodeId x) {
  const auto over = [&](ir::Reducer reducer, NodeId y) {
    return out.reduce(reducer, y, reduce.axes);
  };
  if (reduce.reducer == kVariance) {
    const NodeId deviation = out.map("sub", x, over(kMean, x));
    return over(kMean, out.map("mul", deviation, deviation));
  }
  const auto sum_below = [&](NodeId top) {
    return over(kSum, out.map("exp", out.map("sub", x, top)));
  };
  if (reduce.reducer == kSumExp) return sum_below(over(kMax, x));

  // An infinite maximum is not subtracted, since it is the result.
  constexpr double kLargest = std::numeric_limits<float>::max();
  const NodeId top = out.map({&ir::map_op("clamp"), {-kLargest, kLargest}}, {over(kMax, x)});
  return out.map("add", out.map("log", sum_below(top)), top);
}

}  // namespace

std::optional<ir::Graph> with_two_passes_in_tiles(const ir::Plan& plan) {
  const ir::Graph& graph = plan.graph;
  std::set<NodeId> chosen;
  for (const ir::Kernel& kernel : plan.kernels) {
    if (!kernel.tensor_cores) continue;
    for (const auto& [id, position] : kernel.domain.positions) {
      const auto* reduce = graph[id].as<ir::Reduce>();
      if (reduce && (reduce->reducer == kVariance || reduce->reducer == kSumExp ||
                     reduce->reducer == kLogSumExp)) {
        chosen.insert(id);
      }
    }
  }
  if (chosen.empty()) return std::nullopt;
  return Rewriter::apply(graph, [&](Rewriter& out, NodeId id) -> std::optional<NodeId> {
    if (!chosen.contains(id)) return std::nullopt;
    return in_two_passes(out, *graph[id].as<ir::Reduce>(), out.copy_of(graph[id].operands[0]));
  });
}

}  // namespace kgen::compiler
