// The fast forms flush subnormal numbers to zero. That error is too small to see until something
// magnifies it: log(2e-40) is -91.4, and log(0) is -infinity.
#include <llvm/ADT/STLExtras.h>

#include <cmath>
#include <limits>

#include "compiler/rewrites/passes.h"
#include "compiler/rewrites/rewriter.h"
#include "ir/ranges.h"

namespace kgen::compiler {
namespace {

constexpr double kFlushed = std::numeric_limits<float>::min();  // the most that a flush loses
constexpr double kTiny = kFlushed * 0x1p26;  // beside anything larger, that is below rounding

bool may_be_tiny(ir::Range range) { return range.low < kTiny && range.high > -kTiny; }

// A map's result with `value` for one operand, and the other at 1 unless it is a constant.
double probe(const ir::Graph& graph, const ir::Node& node, size_t operand, double value) {
  double operands[] = {1, 1};
  for (size_t i = 0; i < node.operands.size(); ++i) {
    if (const auto* known = graph[node.operands[i]].as<ir::Constant>()) operands[i] = known->value;
  }
  operands[operand] = value;
  const ir::Map& map = *node.as<ir::Map>();
  return map.op->evaluate(operands[0], operands[1], map.arguments());
}

// Whether a map gives something else, and more than a tiny amount, if an operand is flushed.
bool magnifies(const ir::Graph& graph, const ir::Node& node, const std::vector<ir::Range>& ranges) {
  if (!node.is<ir::Map>()) return false;
  return llvm::any_of(llvm::enumerate(node.operands), [&](const auto& operand) {
    const auto at = [&](double value) { return probe(graph, node, operand.index(), value); };
    return may_be_tiny(ranges[operand.value()]) && std::abs(at(kFlushed) - at(0)) > kTiny;
  });
}

// Whether a node's tiny results may come from tiny operands. They are not followed through a layer.
bool passes_tiny_values(const ir::Graph& graph, const ir::Node& node) {
  const bool is_unary = node.is<ir::Map>() && node.operands.size() == 1;
  return is_unary ? std::abs(probe(graph, node, 0, 0)) < kTiny : !node.is_product();
}

}  // namespace

ir::Graph keep_tiny_values(const ir::Graph& graph) {
  if (graph.precision == ir::Precision::kFp32) return graph;
  const std::vector<ir::Range> ranges = ir::infer_ranges(graph);
  std::vector<bool> is_magnified(graph.size());
  ir::Graph result = graph;
  for (ir::NodeId id = graph.size() - 1; id >= 0; --id) {
    const ir::Node& node = graph[id];
    const bool is_steep = magnifies(graph, node, ranges);
    if (is_steep || (is_magnified[id] && passes_tiny_values(graph, node))) {
      for (const ir::NodeId operand : node.operands) {
        if (may_be_tiny(ranges[operand])) is_magnified[operand] = true;
      }
    }

    // Of the maps that magnify, only the reciprocal flushes its own operand.
    if (!is_magnified[id] && !(is_steep && is_map(node, "reciprocal"))) continue;
    auto* map = std::get_if<ir::Map>(&result.nodes[id].op);
    if (map && !map->op->cuda_fast.empty() && map->op->error.absolute > 0) {
      map->op = &ir::exact_twin(*map->op);
    }
  }
  return result;
}

}  // namespace kgen::compiler
