#include "compiler/plan/reduce_first.h"

#include <llvm/ADT/STLExtras.h>

#include <algorithm>
#include <cmath>
#include <map>
#include <vector>

#include "compiler/rewrites/rewriter.h"
#include "ir/map_ops.h"

namespace kgen::compiler {
namespace {

using ir::NodeId;
using enum ir::Reducer;

// What lies between a reduction and the node that it is to reduce instead, the last first.
struct Path {
  std::vector<NodeId> views;  // a pool's crop and reshape
  std::vector<NodeId> maps;   // each of its first operand
  bool may_fall = false;      // so both extremes are needed
};

// Of a map, in its first operand.
struct Trend {
  bool is_affine = false;
  bool may_fall = false;
};

class PathFinder {
 public:
  explicit PathFinder(const ir::Graph& graph)
      : graph_(graph), ranges_(ranges_with_finite_weights(graph)), uses_(graph.size()) {
    for (const ir::Node& node : graph.nodes) {
      for (const NodeId operand : node.operands) ++uses_[operand];
    }
    for (const ir::Output& output : graph.outputs) ++uses_[output.node];
  }

  // The one that saves the most instructions. It has no maps if none saves any.
  Path best_path(const ir::Kernel& kernel, const ir::Node& reduction) const {
    const ir::Reduce& reduce = *reduction.as<ir::Reduce>();
    const auto is_passing = [&](NodeId id) {
      return kernel.domain.contains(id) && uses_[id] == 1 && !llvm::is_contained(kernel.stores, id);
    };
    Path path, best;
    ir::Axes touched = reduce.axes;
    NodeId id = reduction.operands[0];
    const auto count = static_cast<double>(ir::extent_of(graph_[id].shape, reduce.axes));
    for (; is_passing(id) && keeps_order(graph_[id]); id = graph_[id].operands[0]) {
      const ir::Shape& from = graph_[graph_[id].operands[0]].shape;
      const auto same = std::ranges::mismatch(from, graph_[id].shape).in1 - from.begin();
      touched =
          ir::axis_range(std::min(touched.empty() ? 0 : touched.front(), static_cast<int>(same)),
                         static_cast<int>(from.size()));
      path.views.push_back(id);
    }

    double slots = 0, most_saved = 0;
    for (; is_passing(id) && graph_[id].is<ir::Map>(); id = graph_[id].operands[0]) {
      const std::optional<Trend> trend = trend_of(graph_[id], touched);
      if (!trend || (reduce.reducer == kMean && !trend->is_affine)) break;
      path.maps.push_back(id);
      path.may_fall |= trend->may_fall && reduce.is_extreme();
      slots += graph_[id].as<ir::Map>()->op->issue_slots;
      const double saved = slots - slots / count - (path.may_fall ? 1 + (slots + 1) / count : 0);
      if (saved > most_saved) std::tie(most_saved, best) = std::pair(saved, path);
    }
    return best;
  }

 private:
  static bool keeps_order(const ir::Node& node) {
    return node.is_reshape() || (node.is<ir::View>() && node.as<ir::View>()->is_crop());
  }

  // None unless the map is monotonic, and the same function all along these axes.
  std::optional<Trend> trend_of(const ir::Node& node, const ir::Axes& axes) const {
    if (graph_[node.operands[0]].shape != node.shape || !is_float(node.type)) return std::nullopt;
    if (node.operands.size() == 1)
      return ir::never_falls(*node.as<ir::Map>()) ? std::optional(Trend{}) : std::nullopt;
    const auto [low, high] = ranges_[node.operands[1]];
    const ir::Node& other = graph_[node.operands[1]];
    if (ir::extent_of(other.shape, axes) > 1 || other.batch_axis || !std::isfinite(low) ||
        !std::isfinite(high))
      return std::nullopt;
    if (is_map(node, "add") || is_map(node, "sub")) return Trend{.is_affine = true};
    if (is_map(node, "mul")) return Trend{.is_affine = true, .may_fall = low <= 0};
    return std::nullopt;
  }

  const ir::Graph& graph_;
  const std::vector<ir::Range> ranges_;
  std::vector<int> uses_;
};

NodeId reduce_first(Rewriter& out, const ir::Graph& graph, const ir::Reduce& reduce,
                    const Path& path) {
  NodeId x = out.copy_of(graph[path.maps.back()].operands[0]);
  for (const NodeId id : llvm::reverse(path.views))
    x = graph[id].is_reshape() ? out.reshape_like(x, graph[id]) : out.crop(x, graph[id].shape);

  const auto mapped = [&](ir::Reducer reducer) {
    NodeId y = out.reduce(reducer, x, reduce.axes);
    for (const NodeId id : llvm::reverse(path.maps)) {
      llvm::SmallVector<NodeId, 2> operands = {y};
      for (const NodeId other : llvm::drop_begin(graph[id].operands)) {
        ir::Shape shape = graph[other].shape;
        shape.resize(out.rank(y), 1);  // it has only ones where the views change the axes
        operands.push_back(out.reshape(out.copy_of(other), shape, std::nullopt));
      }
      y = out.map(*graph[id].as<ir::Map>(), operands);
    }
    return y;
  };
  if (!path.may_fall) return mapped(reduce.reducer);
  const NodeId of_largest = mapped(kMax);
  return out.map(reduce.reducer == kMax ? "maximum" : "minimum", of_largest, mapped(kMin));
}

}  // namespace

std::optional<ir::Graph> with_reductions_first(const ir::Plan& plan) {
  const ir::Graph& graph = plan.graph;
  const PathFinder finder(graph);
  std::map<NodeId, Path> paths;
  for (const ir::Kernel& kernel : plan.kernels) {
    if (!kernel.tensor_cores || kernel.source != ir::Source::kContraction) continue;
    for (const NodeId id : kernel.nodes) {
      const auto* reduce = graph[id].as<ir::Reduce>();
      if (!reduce || !(reduce->is_extreme() || reduce->reducer == kMean)) continue;
      if (Path path = finder.best_path(kernel, graph[id]); !path.maps.empty())
        paths[id] = std::move(path);
    }
  }
  if (paths.empty()) return std::nullopt;
  return Rewriter::apply(graph, [&](Rewriter& out, NodeId id) -> std::optional<NodeId> {
    if (!paths.contains(id)) return std::nullopt;
    return reduce_first(out, graph, *graph[id].as<ir::Reduce>(), paths.at(id));
  });
}

}  // namespace kgen::compiler
