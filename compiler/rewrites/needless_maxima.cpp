// exp(x - max) / sumexp(x) and its logarithm are the same with any other number in the maximum's
// place. The maximum only keeps exp within range, and a bound on x does that too.
#include <algorithm>

#include "compiler/rewrites/passes.h"
#include "compiler/rewrites/rewriter.h"
#include "ir/ranges.h"

namespace kgen::compiler {
namespace {

// exp then stays within 4 decades of 1, and the rounding of its argument costs under 1e-6.
constexpr double kLargestExponent = 8;

// The sumexp(x) of `finish(sumexp(x))`, if `shifted` is x less its maximum over the same axes.
const ir::Node* matching_sum(const ir::Graph& graph, ir::NodeId shifted, ir::NodeId finished,
                             std::string_view finish) {
  if (!is_map(graph[finished], finish)) return nullptr;
  const ir::Node* sum = reduction_at(graph, graph[finished].operands[0], ir::Reducer::kSumExp);
  const bool match =
      sum && less_its_maximum(graph, shifted, sum->as<ir::Reduce>()->axes) == sum->operands[0];
  return match ? sum : nullptr;
}

// The reduction that takes a maximum for the sake of this node, which is one of
//   exp(x - max(x)) * (1 / sumexp(x)),   (x - max(x)) - log(sumexp(x)),   logsumexp(x).
const ir::Node* exponential_sum_in(const ir::Graph& graph, ir::NodeId id) {
  const ir::Node& node = graph[id];
  if (is_map(node, "mul") && is_map(graph[node.operands[0]], "exp")) {
    return matching_sum(graph, graph[node.operands[0]].operands[0], node.operands[1], "reciprocal");
  }
  if (is_map(node, "sub")) return matching_sum(graph, node.operands[0], node.operands[1], "log");
  return reduction_at(graph, id, ir::Reducer::kLogSumExp);
}

// What to subtract from x in the maximum's place.
std::optional<double> shift_for(ir::Range x) {
  if (std::max(-x.low, x.high) <= kLargestExponent) return 0;
  if (x.high - x.low <= 2 * kLargestExponent) return static_cast<float>((x.low + x.high) / 2);
  return std::nullopt;
}

}  // namespace

ir::Graph drop_needless_maxima(const ir::Graph& graph) {
  const std::vector<ir::Range> ranges = ir::infer_ranges(graph);
  return Rewriter::apply(graph, [&](Rewriter& out, ir::NodeId id) -> std::optional<ir::NodeId> {
    const ir::Node* reduction = exponential_sum_in(graph, id);
    if (!reduction) return std::nullopt;
    const std::optional<double> shift = shift_for(ranges[reduction->operands[0]]);
    if (!shift) return std::nullopt;

    ir::NodeId x = out.copy_of(reduction->operands[0]);
    if (*shift != 0) x = out.map("sub", x, *shift);
    const ir::NodeId exp = out.map("exp", x);
    const ir::NodeId sum = out.reduce(ir::Reducer::kSum, exp, reduction->as<ir::Reduce>()->axes);
    if (is_map(graph[id], "mul")) return out.map("mul", exp, out.map("reciprocal", sum));
    const ir::NodeId log = out.map("log", sum);
    if (is_map(graph[id], "sub")) return out.map("sub", x, log);
    return *shift != 0 ? out.map("add", log, *shift) : log;
  });
}

}  // namespace kgen::compiler
