#include "ir/ranges.h"

#include <algorithm>
#include <cmath>

namespace kgen::ir {
namespace {

Range range_of(Reducer reducer, Range x, double count) {
  switch (reducer) {
    case Reducer::kSum: return {x.low * count, x.high * count};
    case Reducer::kMean:
    case Reducer::kMax:
    case Reducer::kMin: return x;
    case Reducer::kVariance: return {.low = 0};
    case Reducer::kSumExp: return {1, count};
    case Reducer::kLogSumExp: return {x.low, x.high + std::log(count)};
  }
  KGEN_BUG("reducer {} has no range", static_cast<int>(reducer));
}

Range range_of(const Graph& graph, const Node& node, const std::vector<Range>& known) {
  if (const Constant* constant = node.as<Constant>()) {
    return std::isnan(constant->value) ? Range{} : Range{constant->value, constant->value};
  }
  if (node.is<Iota>()) return {0, static_cast<double>(element_count(node.shape) - 1)};
  if (node.operands.empty() || node.is_product()) return {};

  Range x = known[node.operands.front()];
  if (node.is<Concat>()) {
    for (const NodeId part : node.operands) {
      x = {std::min(x.low, known[part].low), std::max(x.high, known[part].high)};
    }
  }
  if (const Map* map = node.as<Map>()) {
    if (!map->op->range) return {};
    return map->op->range(*map->op, x, known[node.operands.back()], map->arguments());
  }
  if (const Reduce* reduce = node.as<Reduce>()) {
    const int64_t count = element_count(graph[node.operands[0]].shape) / element_count(node.shape);
    return range_of(reduce->reducer, x, static_cast<double>(count));
  }
  if (const Window* window = node.as<Window>()) {
    if (window->counts_padding) return {std::min(x.low, 0.0), std::max(x.high, 0.0)};
    // A dilated window can miss the operand altogether, and its maximum is then -infinity.
    const auto may_miss = [](const WindowAxis& axis) { return axis.dilation > 1; };
    if (std::ranges::any_of(window->axes, may_miss)) return {.high = x.high};
  }
  return x;
}

}  // namespace

std::vector<Range> infer_ranges(const Graph& graph) {
  std::vector<Range> ranges;
  for (const Node& node : graph.nodes) ranges.push_back(range_of(graph, node, ranges));
  return ranges;
}

}  // namespace kgen::ir
