#include "compiler/rewrites/rewriter.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <string>
#include <utility>

#include "ir/dependence.h"
#include "ir/geometry.h"
#include "ir/map_ops.h"
#include "ir/print.h"
#include "ir/ranges.h"
#include "ir/strides.h"
#include "ir/view.h"

namespace kgen::compiler {
namespace {

ir::Graph without_dead_nodes(ir::Graph graph) {
  const std::vector<bool> is_live = ir::find_live(graph);
  std::vector<ir::NodeId> new_ids(graph.size());
  std::vector<ir::Node> nodes = std::exchange(graph.nodes, {});
  for (size_t id = 0; id < nodes.size(); ++id) {
    if (!is_live[id] && !nodes[id].tensor_name()) continue;
    for (ir::NodeId& operand : nodes[id].operands) operand = new_ids[operand];
    new_ids[id] = graph.size();
    graph.nodes.push_back(std::move(nodes[id]));
  }
  for (ir::Output& output : graph.outputs) output.node = new_ids[output.node];
  return graph;
}

// Alike for equal nodes. It need only tell most others apart.
size_t hash_of(const ir::Node& node) {
  if (const std::string* name = node.tensor_name()) return std::hash<std::string>{}(*name);
  if (const auto* constant = node.as<ir::Constant>()) return std::hash<double>{}(constant->value);
  return node.operands.empty() ? 0 : node.operands.front();
}

// From the axis's row-major stride to that of the axis before it.
ir::Interval strides_of(const ir::Shape& shape, int axis) {
  const int64_t stride = ir::row_major_strides(shape)[axis];
  return {stride, stride * shape[axis]};
}

}  // namespace

ir::Graph Rewriter::apply(const ir::Graph& graph, const Rule& rule) {
  Rewriter rewriter;
  rewriter.graph_ = graph;
  rewriter.graph_.nodes.clear();
  for (ir::NodeId old = 0; old < graph.size(); ++old) {
    ir::Node node = graph[old];
    for (ir::NodeId& operand : node.operands) operand = rewriter.copy_of(operand);
    // A plan's graph has strides, which would hide that a new node equals this one.
    if (node.is<ir::Reduce>() || (node.is<ir::Map>() && !ir::only_moves(node))) {
      node.strides.clear();
      node.offset = 0;
    }
    rewriter.set_origin(node.origin);
    const std::optional<ir::NodeId> replacement = rule(rewriter, old);
    const ir::NodeId copy = replacement ? rewriter.stored_as(node.type, *replacement)
                                        : rewriter.append(std::move(node));
    KGEN_CHECK(rewriter.shape(copy) == graph[old].shape &&
                   rewriter.batch_axis(copy) == graph[old].batch_axis,
               "`{}` cannot stand for `{}`", ir::print(rewriter.graph_, copy),
               ir::print(graph, old));
    rewriter.copies_.push_back(copy);
  }
  for (ir::Output& output : rewriter.graph_.outputs) output.node = rewriter.copy_of(output.node);
  return without_dead_nodes(std::move(rewriter.graph_));
}

ir::NodeId Rewriter::reshape_like(ir::NodeId x, const ir::Node& like) {
  return reshape(x, like.shape, like.batch_axis);
}

ir::NodeId Rewriter::append(ir::Node node) {
  if (node.is_reshape() && graph_[node.operands[0]].is_reshape()) {
    return reshape_like(ir::before_reshapes(graph_, node.operands[0]), node);
  }
  const size_t hash = hash_of(node);
  for (auto [other, end] = by_hash_.equal_range(hash); other != end; ++other) {
    if (ir::same_definition(graph_[other->second], node)) return other->second;
  }
  return by_hash_.emplace(hash, Builder::append(std::move(node)))->second;
}

const ir::Node* reduction_at(const ir::Graph& graph, ir::NodeId id, ir::Reducer reducer) {
  const auto* reduce = graph[id].as<ir::Reduce>();
  return reduce && reduce->reducer == reducer ? &graph[id] : nullptr;
}

std::optional<ir::NodeId> less_its_maximum(const ir::Graph& graph, ir::NodeId id,
                                           const ir::Axes& axes) {
  if (!is_map(graph[id], "sub")) return std::nullopt;
  const ir::NodeId x = graph[id].operands[0];
  const ir::Node* max = reduction_at(graph, graph[id].operands[1], ir::Reducer::kMax);
  if (!max || max->operands[0] != x || max->as<ir::Reduce>()->axes != axes) return std::nullopt;
  return x;
}

std::vector<ir::Range> ranges_with_finite_weights(const ir::Graph& graph) {
  std::vector<ir::Range> ranges = ir::infer_ranges(graph);
  for (ir::NodeId id = 0; id < graph.size(); ++id) {
    constexpr double kLargest = std::numeric_limits<float>::max();
    if (graph[ir::before_reshapes(graph, id)].is<ir::Weight>()) ranges[id] = {-kLargest, kLargest};
  }
  return ranges;
}

std::optional<int> affine_operand(const ir::Graph& graph, const std::vector<ir::Range>& ranges,
                                  ir::NodeId id, const ir::Axes& axes) {
  const ir::Node& node = graph[id];
  if (is_map(node, "neg") || is_map(node, "identity")) return 0;
  if (node.operands.size() != 2 || !node.is<ir::Map>()) return std::nullopt;
  for (const int varying : {0, 1}) {
    const ir::NodeId other = node.operands[1 - varying];
    if (ir::extent_of(graph[other].shape, axes) > 1) continue;
    const auto [low, high] = ranges[other];
    if (is_map(node, "add") || is_map(node, "sub") ||
        (is_map(node, "mul") && std::isfinite(low) && std::isfinite(high)) ||
        (is_map(node, "div") && varying == 0 && (low > 0 || high < 0))) {
      return varying;
    }
  }
  return std::nullopt;
}

std::optional<ir::Axes> matching_axes(const ir::Node& node, llvm::ArrayRef<int> axes,
                                      const ir::Node& other) {
  llvm::SmallVector<ir::Interval, 4> spans;  // of neighbouring axes
  for (const int axis : axes) {
    const ir::Interval strides = strides_of(node.shape, axis);
    if (!spans.empty() && spans.back().begin == strides.end) {
      spans.back().begin = strides.begin;
    } else {
      spans.push_back(strides);
    }
  }

  ir::Axes matching;
  for (int axis = 0; axis < std::ssize(other.shape); ++axis) {
    if (other.shape[axis] == 1 || other.batch_axis == axis) continue;
    const ir::Interval strides = strides_of(other.shape, axis);
    const auto covers = [&](ir::Interval span) {
      return span.begin <= strides.begin && strides.end <= span.end;
    };
    if (std::ranges::any_of(spans, covers)) matching.push_back(axis);
  }
  if (ir::extent_of(other.shape, matching) != ir::extent_of(node.shape, axes)) return std::nullopt;
  return matching;
}

}  // namespace kgen::compiler
