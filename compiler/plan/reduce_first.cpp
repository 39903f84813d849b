#include "compiler/plan/reduce_first.h"

#include <llvm/ADT/STLExtras.h>

#include <algorithm>
#include <cmath>
#include <map>
#include <vector>

#include "compiler/rewrites/rewriter.h"
#include "ir/dependence.h"
#include "ir/map_ops.h"

namespace kgen::compiler {
namespace {

using ir::NodeId;
using enum ir::Reducer;

// What lies between a reduction and the node that it is to reduce instead, the last first.
struct Path {
  std::vector<NodeId> views;           // a pool's crop and reshape
  std::vector<NodeId> maps;            // each of its first operand
  std::optional<size_t> last_to_fall;  // up to this map, both extremes are needed
};

// Of a map, in its first operand.
struct Trend {
  bool is_affine = false;
  bool may_fall = false;
};

class PathFinder {
 public:
  explicit PathFinder(const ir::Graph& graph)
      : graph_(graph), ranges_(ranges_with_finite_weights(graph)), uses_(ir::count_uses(graph)) {}

  // The one that saves the most instructions. It has no maps if none saves any.
  Path best_path(const ir::Kernel& kernel, const ir::Node& reduction) const {
    const ir::Reduce& reduce = *reduction.as<ir::Reduce>();
    const auto is_passing = [&](NodeId id) {
      const bool is_own = kernel.source == ir::Source::kLoads ? llvm::is_contained(kernel.nodes, id)
                                                              : kernel.domain.contains(id);
      return is_own && uses_[id] == 1 && !llvm::is_contained(kernel.stores, id);
    };
    Path path, best;
    ir::Axes touched = reduce.axes;
    NodeId id = reduction.operands[0];
    const auto count = static_cast<double>(ir::extent_of(graph_[id].shape, reduce.axes));
    for (; is_passing(id) && keeps_order(graph_[id]); id = graph_[id].operands[0]) {
      const ir::Node& operand = graph_[graph_[id].operands[0]];
      const ir::Shape& from = operand.shape;
      const auto same = operand.batch_axis != graph_[id].batch_axis
                            ? 0
                            : std::ranges::mismatch(from, graph_[id].shape).in1 - from.begin();
      touched =
          ir::axis_range(std::min(touched.empty() ? 0 : touched.front(), static_cast<int>(same)),
                         static_cast<int>(from.size()));
      path.views.push_back(id);
    }

    double slots = 0, paired_slots = 0, most_saved = 0;
    for (; is_passing(id) && graph_[id].is<ir::Map>(); id = graph_[id].operands[0]) {
      const std::optional<Trend> trend = trend_of(id, touched);
      if (!trend || (reduce.reducer == kMean && !trend->is_affine)) break;
      if (trend->may_fall && reduce.is_extreme() && !path.last_to_fall)
        path.last_to_fall = path.maps.size();
      path.maps.push_back(id);
      const double own_slots = graph_[id].as<ir::Map>()->op->issue_slots;
      slots += own_slots;
      if (path.last_to_fall) paired_slots += own_slots;
      const double saved =
          slots - slots / count - (path.last_to_fall ? 1 + (paired_slots + 1) / count : 0);
      if (saved > most_saved) std::tie(most_saved, best) = std::pair(saved, path);
    }
    return best;
  }

 private:
  static bool keeps_order(const ir::Node& node) {
    return node.is_reshape() || (node.is<ir::View>() && node.as<ir::View>()->is_crop());
  }

  // None unless the map is monotonic, and the same function all along these axes.
  std::optional<Trend> trend_of(NodeId id, const ir::Axes& axes) const {
    const ir::Node& node = graph_[id];
    const ir::Node& from = graph_[node.operands[0]];
    if (from.shape != node.shape || from.batch_axis != node.batch_axis || !is_float(from.type) ||
        !is_float(node.type))
      return std::nullopt;
    if (node.operands.size() == 1)
      return ir::never_falls(*node.as<ir::Map>()) ? std::optional(Trend{}) : std::nullopt;
    const std::optional<int> batch_axis = graph_[node.operands[1]].batch_axis;
    if (affine_operand(graph_, ranges_, id, axes) != 0 ||
        (batch_axis && llvm::is_contained(axes, *batch_axis)))
      return std::nullopt;
    // An infinite term turns the opposite extreme into NaN.
    const auto [low, high] = ranges_[node.operands[1]];
    const bool is_shift = is_map(node, "add") || is_map(node, "sub");
    return Trend{.is_affine = true,
                 .may_fall = is_shift ? std::isinf(low) || std::isinf(high) : low <= 0};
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

  const auto mapped = [&](NodeId y, llvm::ArrayRef<NodeId> maps) {
    for (const NodeId id : llvm::reverse(maps)) {
      llvm::SmallVector<NodeId, 2> operands = {y};
      for (const NodeId other : llvm::drop_begin(graph[id].operands)) {
        ir::Shape shape = graph[other].shape;
        shape.resize(out.rank(y), 1);  // it has only ones where the views change the axes
        operands.push_back(out.reshape(out.copy_of(other), shape, graph[other].batch_axis));
      }
      y = out.map(*graph[id].as<ir::Map>(), operands);
    }
    return y;
  };
  const llvm::ArrayRef<NodeId> maps = path.maps;
  if (!path.last_to_fall) return mapped(out.reduce(reduce.reducer, x, reduce.axes), maps);
  const auto of_extreme = [&](ir::Reducer reducer) {
    return mapped(out.reduce(reducer, x, reduce.axes), maps.drop_front(*path.last_to_fall));
  };
  const NodeId of_largest = of_extreme(kMax);
  return mapped(
      out.map(reduce.reducer == kMax ? "maximum" : "minimum", of_largest, of_extreme(kMin)),
      maps.take_front(*path.last_to_fall));
}

}  // namespace

std::optional<ir::Graph> with_reductions_first(const ir::Plan& plan) {
  const ir::Graph& graph = plan.graph;
  std::optional<PathFinder> finder;
  std::map<NodeId, Path> paths;
  for (const ir::Kernel& kernel : plan.kernels) {
    const bool is_tile = kernel.tensor_cores && kernel.source == ir::Source::kContraction;
    if (!is_tile && kernel.source != ir::Source::kLoads) continue;
    for (const NodeId id : kernel.nodes) {
      const auto* reduce = graph[id].as<ir::Reduce>();
      if (!reduce || !(reduce->is_extreme() || reduce->reducer == kMean)) continue;
      if (!finder) finder.emplace(graph);
      if (Path path = finder->best_path(kernel, graph[id]); !path.maps.empty())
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
