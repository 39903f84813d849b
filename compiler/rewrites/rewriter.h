// Copies a graph node by node, letting a rule put something else in a node's place.
#pragma once

#include <functional>
#include <optional>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "ir/builder.h"
#include "ir/map_ops.h"

namespace kgen::compiler {

// Whatever it builds is tidy: equal nodes are one, a reshape of a reshape is one reshape or none,
// and no node is dead but an input or a weight.
class Rewriter : public ir::Builder {
 public:
  // Takes a node of the old graph. Returns its replacement in the new one, or nothing to keep it.
  // The replacement may have any type.
  using Rule = std::function<std::optional<ir::NodeId>(Rewriter&, ir::NodeId old)>;

  static ir::Graph apply(const ir::Graph& graph, const Rule& rule);

  // What stands for an earlier node of the old graph.
  ir::NodeId copy_of(ir::NodeId old) const { return copies_[old]; }

  // `x` under the shape of `like`, a node of the old graph.
  ir::NodeId reshape_like(ir::NodeId x, const ir::Node& like);

 private:
  ir::NodeId append(ir::Node node) override;

  std::vector<ir::NodeId> copies_;
  std::unordered_multimap<size_t, ir::NodeId> by_hash_;
};

// ---- Questions that rules ask ----

// Null if the node is no such reduction.
const ir::Node* reduction_at(const ir::Graph& graph, ir::NodeId id, ir::Reducer reducer);

// x, if the node is x - max(x) over these axes.
std::optional<ir::NodeId> less_its_maximum(const ir::Graph& graph, ir::NodeId id,
                                           const ir::Axes& axes);

// An infinite factor does not commute with a reduction, since it turns some values into NaN.
std::vector<ir::Range> ranges_with_finite_weights(const ir::Graph& graph);

// The one operand that varies along the axes, if the node is a map that is affine in it, with a
// finite slope.
std::optional<int> affine_operand(const ir::Graph& graph, const std::vector<ir::Range>& ranges,
                                  ir::NodeId id, const ir::Axes& axes);

// The axes of `other`, a reshape of `node` or the reverse, that run over the same elements as
// `axes` of `node` do. None if a reshape has merged one of them with an axis outside.
std::optional<ir::Axes> matching_axes(const ir::Node& node, llvm::ArrayRef<int> axes,
                                      const ir::Node& other);

}  // namespace kgen::compiler
