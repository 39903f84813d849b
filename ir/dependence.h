// What nodes are made from.
#pragma once

#include <optional>
#include <vector>

#include "ir/graph.h"

namespace kgen::ir {

// By node: whether it changes from launch to launch, with an input or with the batch.
std::vector<bool> find_varying(const Graph& graph);

// By node: whether it follows from positions and constants alone, so that any kernel can work out
// an element where it needs one. A causal mask is such a node.
std::vector<bool> find_generated(const Graph& graph);

// By node: whether an output is made from it.
std::vector<bool> find_live(const Graph& graph);

// By node: the operands and outputs that name it.
std::vector<int> count_uses(const Graph& graph);

// The node and all that it is computed from, in order.
std::vector<NodeId> ancestors(const Graph& graph, NodeId id);

// The fewest rows among the tables whose indices are computed from the node.
std::optional<int64_t> smallest_table(const Graph& graph, NodeId id);

}  // namespace kgen::ir
