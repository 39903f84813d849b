#include <cmath>

#include "compiler/rewrites/passes.h"
#include "compiler/rewrites/rewriter.h"

namespace kgen::compiler {
namespace {

ir::NodeId reduce_longer_axes(Rewriter& out, const ir::Reduce& reduce, ir::NodeId x) {
  ir::Axes axes;
  for (const int axis : reduce.axes) {
    if (out.shape(x)[axis] > 1) axes.push_back(axis);
  }
  if (!axes.empty()) return out.reduce(reduce.reducer, x, axes);

  // x - x is the deviation of a lone value: zero, or NaN if the value is not finite.
  if (reduce.reducer == ir::Reducer::kVariance) return out.map("sub", x, x);
  if (reduce.reducer == ir::Reducer::kSumExp) return out.map("exp", out.map("sub", x, x));
  return x;
}

// The constant that a map multiplies its first operand by, if that is all it does.
std::optional<double> factor_of(const ir::Graph& graph, const ir::Node& node) {
  const auto* map = node.as<ir::Map>();
  const bool divides = map && map->op == &ir::map_op("div");  // its exact twin stays a division
  if (!divides && !is_map(node, "mul")) return std::nullopt;
  const auto* constant = graph[node.operands[1]].as<ir::Constant>();
  if (!constant) return std::nullopt;
  const double factor = divides ? 1 / constant->value : constant->value;
  return std::isnormal(static_cast<float>(factor)) ? std::optional(factor) : std::nullopt;
}

}  // namespace

ir::Graph simplify(const ir::Graph& graph) {
  return Rewriter::apply(graph, [&](Rewriter& out, ir::NodeId id) -> std::optional<ir::NodeId> {
    const ir::Node& node = graph[id];
    if (const auto* reduce = node.as<ir::Reduce>()) {
      return reduce_longer_axes(out, *reduce, out.copy_of(node.operands[0]));
    }
    const std::optional<double> factor = factor_of(graph, node);
    if (!factor) return std::nullopt;
    const ir::NodeId x = out.copy_of(node.operands[0]);
    return *factor == 1 ? x : out.map("mul", x, *factor);
  });
}

}  // namespace kgen::compiler
