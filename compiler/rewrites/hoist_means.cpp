// The maps between y and the mean are applied to mean(y) as they stand, not multiplied out: a norm
// stays (mean(y) - m) * r, which does not cancel as mean(y) * r - m * r would.
#include <set>

#include "compiler/rewrites/passes.h"
#include "compiler/rewrites/rewriter.h"
#include "ir/view.h"

namespace kgen::compiler {
namespace {

// A node on the way from a mean's operand back to y.
struct Step {
  ir::NodeId id = 0;
  ir::Axes axes;    // the mean's, in this node's shape
  int operand = 0;  // the one that leads on
};

// Collects the tensors whose reductions a coefficient is computed from.
class ReducedTensors {
 public:
  explicit ReducedTensors(const ir::Graph& graph) : graph_(graph) {}

  void add_sources_of(ir::NodeId coefficient) {
    std::vector<ir::NodeId> pending = {coefficient};
    while (!pending.empty()) {
      const ir::Node& node = graph_[pending.back()];
      const bool is_new = visited_.insert(pending.back()).second;
      pending.pop_back();
      if (!is_new) continue;
      if (node.is<ir::Reduce>()) {
        reduced_.insert(ir::before_reshapes(graph_, node.operands[0]));
      } else {
        pending.insert(pending.end(), node.operands.begin(), node.operands.end());
      }
    }
  }

  bool contains(ir::NodeId id) const { return reduced_.contains(ir::before_reshapes(graph_, id)); }

 private:
  const ir::Graph& graph_;
  std::set<ir::NodeId> visited_;
  std::set<ir::NodeId> reduced_;
};

// The steps from `x` back to the earliest y that is reduced anyway, both included. None if there is
// no such y.
std::vector<Step> path_to_reduced_tensor(const ir::Graph& graph,
                                         const std::vector<ir::Range>& ranges, ir::NodeId x,
                                         ir::Axes axes) {
  std::vector<Step> path = {{x, std::move(axes)}};
  ReducedTensors reduced(graph);
  size_t useful_steps = 0;
  while (true) {
    Step& step = path.back();
    const ir::Node& node = graph[step.id];
    if (reduced.contains(step.id)) useful_steps = path.size();

    std::optional<ir::Axes> next_axes;
    if (node.is_reshape()) {
      next_axes = matching_axes(node, step.axes, graph[node.operands[0]]);
    } else if (const std::optional<int> operand =
                   affine_operand(graph, ranges, step.id, step.axes)) {
      step.operand = *operand;
      next_axes = step.axes;
      if (node.operands.size() == 2) reduced.add_sources_of(node.operands[1 - *operand]);
    }
    if (!next_axes) break;
    path.push_back({node.operands[step.operand], *next_axes});
  }
  path.resize(useful_steps);
  return path;
}

ir::NodeId mean_along(Rewriter& out, const ir::Graph& graph, const std::vector<Step>& path) {
  ir::NodeId mean = out.reduce(ir::Reducer::kMean, out.copy_of(path.back().id), path.back().axes);
  for (auto step = path.rbegin() + 1; step != path.rend(); ++step) {
    ir::Node node = graph[step->id];
    if (node.is_reshape()) {
      for (const int axis : step->axes) node.shape[axis] = 1;
      mean = out.reshape_like(mean, node);
    } else {
      for (ir::NodeId& operand : node.operands) operand = out.copy_of(operand);
      node.operands[step->operand] = mean;
      mean = out.map(*node.as<ir::Map>(), node.operands);
    }
  }
  return mean;
}

}  // namespace

ir::Graph hoist_means(const ir::Graph& graph) {
  const std::vector<ir::Range> ranges = ranges_with_finite_weights(graph);
  return Rewriter::apply(graph, [&](Rewriter& out, ir::NodeId id) -> std::optional<ir::NodeId> {
    const auto* reduce = graph[id].as<ir::Reduce>();
    if (!reduce) return std::nullopt;
    const bool is_sum = reduce->reducer == ir::Reducer::kSum;
    if (!is_sum && reduce->reducer != ir::Reducer::kMean) return std::nullopt;

    // Where a coefficient varies along the first axes, those are left for a second, small
    // reduction.
    const ir::NodeId x = graph[id].operands[0];
    for (auto middle = reduce->axes.begin(); middle != reduce->axes.end(); ++middle) {
      const ir::Axes outer(reduce->axes.begin(), middle);
      const ir::Axes inner(middle, reduce->axes.end());
      const std::vector<Step> path = path_to_reduced_tensor(graph, ranges, x, inner);
      if (path.empty()) continue;
      ir::NodeId result = mean_along(out, graph, path);
      if (is_sum) {
        result = out.map("mul", result, static_cast<double>(ir::extent_of(graph[x].shape, inner)));
      }
      return outer.empty() ? result : out.reduce(reduce->reducer, result, outer);
    }
    return std::nullopt;
  });
}

}  // namespace kgen::compiler
