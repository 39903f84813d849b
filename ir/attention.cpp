#include "ir/attention.h"

#include <llvm/ADT/STLExtras.h>

#include <algorithm>
#include <limits>
#include <set>

#include "ir/map_ops.h"

namespace kgen::ir {
namespace {

constexpr double kMinusInfinity = -std::numeric_limits<double>::infinity();
constexpr int kMaxLeadingAxes = 3;  // a tensor map has five axes
constexpr size_t kMaxScoreNodes = 24;

// Walks back from the second product's first operand.
class Matcher {
 public:
  Matcher(const Graph& graph, NodeId product)
      : graph_(graph), product_(product), shape_(graph[graph[product].operands[0]].shape) {}

  std::optional<Attention> run() && {
    NodeId weights = before_conversions(operand(product_, 0));
    std::optional<NodeId> row_maximum;
    if (is_fill(weights, 0) && is_map(graph_[operand(weights, 1)], "eq")) {
      const NodeId is_masked = operand(weights, 1);
      if (!is_constant(operand(is_masked, 1), kMinusInfinity)) return std::nullopt;
      inner_.insert({weights, is_masked});
      row_maximum = operand(is_masked, 0);
      weights = operand(weights, 0);
    }
    const std::optional<NodeId> logits = logits_of_softmax(weights, row_maximum);
    if (!logits) return std::nullopt;

    found_.zeroes_masked_rows = row_maximum.has_value();
    found_.is_causal = is_fill(*logits, kMinusInfinity) && is_above_diagonal(operand(*logits, 1));
    if (found_.is_causal) inner_.insert(*logits);
    found_.logits = found_.is_causal ? operand(*logits, 0) : *logits;
    if (!follows_scores(found_.logits, kMaxScoreNodes) || is_read_elsewhere()) return std::nullopt;

    found_.query = operand(*scores_, 0);
    found_.keys = operand(*scores_, 1);
    found_.values = operand(product_, 1);
    found_.scores = *scores_;
    found_.inner = {inner_.begin(), inner_.end()};
    return std::move(found_);
  }

 private:
  NodeId operand(NodeId id, int number) const { return graph_[id].operands[number]; }

  bool is_constant(NodeId id, double value) const {
    return graph_[id].is<Constant>() && graph_[id].as<Constant>()->value == value;
  }

  bool is_fill(NodeId id, double value) const {
    return is_map(graph_[id], "masked_fill") && graph_[id].as<Map>()->parameters[0] == value;
  }

  bool has_the_rows(NodeId id) const {
    const Shape& shape = graph_[id].shape;
    return shape.size() >= 2 && element_count(shape) == element_count(shape_) &&
           std::equal(shape.end() - 2, shape.end(), shape_.end() - 2);
  }

  bool is_row_reduction(NodeId id, Reducer reducer, NodeId of) const {
    const auto* reduce = graph_[id].as<Reduce>();
    return reduce && reduce->reducer == reducer && operand(id, 0) == of &&
           reduce->axes.front() + 1 == std::ssize(graph_[of].shape);
  }

  NodeId before_conversions(NodeId id) {
    const auto converts = [](const Node& node) {
      return node.is_reshape() || is_map(node, "identity") ||
             (node.is<Map>() && is_rounding(*node.as<Map>()->op));
    };
    for (; converts(graph_[id]); id = operand(id, 0)) inner_.insert(id);
    return id;
  }

  // exp(logits - max) * (1 / sum)
  std::optional<NodeId> logits_of_softmax(NodeId id, std::optional<NodeId> known_maximum) {
    if (!is_map(graph_[id], "mul") || !has_the_rows(id)) return std::nullopt;
    const NodeId powers = operand(id, 0), scale = operand(id, 1);
    if (!is_map(graph_[powers], "exp") || !is_map(graph_[scale], "reciprocal")) return std::nullopt;
    const NodeId shifted = operand(powers, 0), sum = operand(scale, 0);
    if (!is_map(graph_[shifted], "sub")) return std::nullopt;
    const NodeId logits = operand(shifted, 0), maximum = operand(shifted, 1);
    if (!is_row_reduction(maximum, Reducer::kMax, logits) ||
        !is_row_reduction(sum, Reducer::kSumExp, logits) ||
        known_maximum.value_or(maximum) != maximum) {
      return std::nullopt;
    }
    inner_.insert({id, powers, scale, shifted, sum, maximum});
    return logits;
  }

  // column > row
  bool is_above_diagonal(NodeId mask) const {
    const auto counts_along = [&](NodeId id, int from_end) {
      const Shape& shape = graph_[id].shape;
      return graph_[id].is<Iota>() && element_count(shape) == shape_.end()[-from_end] &&
             shape.end()[-from_end] == shape_.end()[-from_end];
    };
    return is_map(graph_[mask], "gt") && counts_along(operand(mask, 0), 1) &&
           counts_along(operand(mask, 1), 2);
  }

  // Whether maps and reshapes lead from the first product to this node, element by element.
  bool follows_scores(NodeId id, size_t most_nodes) {
    const Node& node = graph_[id];
    if (inner_.contains(id)) return true;
    if (most_nodes == 0 || !has_the_rows(id) || !visited_.insert(id).second) return false;
    if (node.is<Matmul>()) {
      if (scores_ || node.shape != shape_) return false;
      scores_ = id;
    } else {
      if (!node.is<Map>() && !node.is_reshape()) return false;
      std::vector<NodeId> sides;
      for (const NodeId each : node.operands) {
        if (!follows_scores(each, most_nodes - 1)) sides.push_back(each);
      }
      if (sides.size() == node.operands.size()) return false;
      llvm::append_range(found_.sides, sides);
    }
    inner_.insert(id);
    return true;
  }

  bool is_read_elsewhere() const {
    std::vector<bool> is_live(graph_.size());
    for (const Output& output : graph_.outputs) {
      if (inner_.contains(output.node)) return true;
      is_live[output.node] = true;
    }
    for (NodeId id = graph_.size() - 1; id > *scores_; --id) {
      if (!is_live[id]) continue;
      for (const NodeId each : graph_[id].operands) {
        is_live[each] = true;
        if (inner_.contains(each) && !inner_.contains(id) && id != product_) return true;
      }
    }
    return inner_.contains(operand(product_, 1));
  }

  const Graph& graph_;
  const NodeId product_;
  const Shape& shape_;  // of the scores
  std::set<NodeId> inner_, visited_;
  std::optional<NodeId> scores_;
  Attention found_;
};

}  // namespace

std::vector<NodeId> Attention::operands() const {
  std::vector<NodeId> all = {query, keys, values};
  llvm::append_range(all, sides);
  return all;
}

std::optional<Attention> find_attention(const Graph& graph, NodeId product) {
  if (!graph[product].is<Matmul>()) return std::nullopt;
  const Shape& weights = graph[graph[product].operands[0]].shape;
  if (!std::equal(weights.begin(), weights.end() - 1, graph[product].shape.begin()))
    return std::nullopt;
  return Matcher(graph, product).run();
}

std::optional<Attention> find_fusable_attention(const Graph& graph, NodeId product) {
  std::optional<Attention> attention = find_attention(graph, product);
  if (!attention) return std::nullopt;
  if (!is_16_bit(operand_type(graph, *attention)) && graph.precision != Precision::kTf32)
    return std::nullopt;  // it would take three products for each term
  const Node& result = graph[product];
  const ElementType values = graph[attention->values].type;
  int leading_axes = 0;
  for (int axis = 0; axis + 2 < std::ssize(result.shape); ++axis) {
    leading_axes += result.shape[axis] > 1 || result.batch_axis == axis;
  }
  const bool fits =
      leading_axes <= kMaxLeadingAxes &&
      std::max(graph[attention->query].shape.back(), result.shape.back()) <=
          Attention::kMaxHeadSize &&
      (values == operand_type(graph, *attention) ||
       (!is_16_bit(values) && narrowest_type(graph.precision) == operand_type(graph, *attention)));
  return fits ? attention : std::nullopt;
}

ElementType operand_type(const Graph& graph, const Attention& attention) {
  const ElementType own = graph[attention.query].type;
  return is_16_bit(own) ? own : narrowest_type(graph.precision);
}

bool reads_values_transposed(const Graph& graph, const Attention& attention) {
  return !is_16_bit(operand_type(graph, attention));
}

}  // namespace kgen::ir
