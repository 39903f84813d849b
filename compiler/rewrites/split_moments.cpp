#include <algorithm>
#include <iterator>
#include <map>

#include "compiler/rewrites/passes.h"
#include "compiler/rewrites/rewriter.h"
#include "ir/view.h"

namespace kgen::compiler {
namespace {

// From this size on, the statistics of the planes are small beside the tensor itself.
constexpr int64_t kLeastPlaneSize = 256;
constexpr int kFirstSpatialAxis = 2;

// A reduction of x, or of a reshape of it, as two.
struct Split {
  ir::Axes inner;  // of x
  ir::Axes plane;  // the same, in the reduction's own operand
  ir::Axes outer;  // the reduction's other axes
};

std::optional<Split> split_at(const ir::Graph& graph, const ir::Node& node, const ir::Axes& inner) {
  const ir::NodeId operand = node.operands[0];
  const ir::Axes& axes = node.as<ir::Reduce>()->axes;
  const auto plane =
      matching_axes(graph[ir::before_reshapes(graph, operand)], inner, graph[operand]);
  if (!plane || !std::ranges::includes(axes, *plane)) return std::nullopt;
  Split split{inner, *plane};
  std::ranges::set_difference(axes, *plane, std::back_inserter(split.outer));
  return split;
}

// The axes of the means that the graph takes of each tensor.
using Means = std::multimap<ir::NodeId, ir::Axes>;

std::optional<Split> choose_split(const ir::Graph& graph, const ir::Node& node,
                                  const Means& means) {
  const ir::NodeId x = ir::before_reshapes(graph, node.operands[0]);
  const bool is_reshaped = x != node.operands[0];

  // A finer mean that is taken anyway serves this one too.
  for (auto [mean, end] = means.equal_range(x); mean != end; ++mean) {
    const std::optional<Split> split = split_at(graph, node, mean->second);
    if (split && (is_reshaped || !split->outer.empty())) return split;
  }

  // Planes that lie apart, or that a reshape has grouped, are easier to reduce one by one.
  const ir::Shape& shape = graph[x].shape;
  ir::Axes spatial;
  for (int axis = kFirstSpatialAxis; axis < std::ssize(shape); ++axis) {
    if (shape[axis] > 1 && graph[x].batch_axis != axis) spatial.push_back(axis);
  }
  if (ir::extent_of(shape, spatial) < kLeastPlaneSize) return std::nullopt;
  const ir::Axes& axes = node.as<ir::Reduce>()->axes;
  const bool lie_apart = axes.front() == 0 && std::ranges::count(axes, 1) == 0;
  return is_reshaped || lie_apart ? split_at(graph, node, spatial) : std::nullopt;
}

}  // namespace

ir::Graph split_moments(const ir::Graph& graph) {
  using enum ir::Reducer;
  Means means;
  for (const ir::Node& node : graph.nodes) {
    const auto* reduce = node.as<ir::Reduce>();
    if (reduce && reduce->reducer == kMean) means.emplace(node.operands[0], reduce->axes);
  }

  return Rewriter::apply(graph, [&](Rewriter& out, ir::NodeId id) -> std::optional<ir::NodeId> {
    const ir::Node& node = graph[id];
    const auto* reduce = node.as<ir::Reduce>();
    if (!reduce || (reduce->reducer != kMean && reduce->reducer != kVariance)) return std::nullopt;
    const std::optional<Split> split = choose_split(graph, node, means);
    if (!split) return std::nullopt;

    const ir::NodeId x = out.copy_of(ir::before_reshapes(graph, node.operands[0]));
    ir::Node planes = graph[node.operands[0]];
    for (const int axis : split->plane) planes.shape[axis] = 1;
    const auto per_plane = [&](ir::Reducer reducer) {
      return out.reshape_like(out.reduce(reducer, x, split->inner), planes);
    };
    if (split->outer.empty()) return per_plane(reduce->reducer);

    // The law of total variance: that within the planes, and that between them.
    const ir::NodeId within = out.reduce(kMean, per_plane(reduce->reducer), split->outer);
    if (reduce->reducer == kMean) return within;
    return out.map("add", within, out.reduce(kVariance, per_plane(kMean), split->outer));
  });
}

}  // namespace kgen::compiler
