#include "compiler/assignment.h"

#include <llvm/ADT/STLExtras.h>

#include <algorithm>

#include "ir/attention.h"
#include "ir/dependence.h"
#include "ir/plan.h"

namespace kgen::compiler {

using ir::NodeId;

Assignment::Assignment(const ir::Graph& graph, const std::set<NodeId>& joined)
    : graph_(graph), nodes_(graph.size()) {
  const std::vector<bool> is_live = ir::find_live(graph), varies = ir::find_varying(graph);
  for (NodeId id = 0; id < graph.size(); ++id) {
    nodes_[id].is_live = is_live[id];
    if (!is_live[id]) continue;
    nodes_[id].varies = varies[id];
    nodes_[id].is_joined = joined.contains(id);
    if (const std::optional<ir::Attention> attention = ir::find_fusable_attention(graph, id)) {
      for (const NodeId inner : attention->inner) nodes_[inner].is_inside_attention = true;
    }
  }
  for (NodeId id = 0; id < graph.size(); ++id) {
    if (nodes_[id].is_live) follow_operands(id);
  }
  join_readers();
}

bool Assignment::is_computed(NodeId id) const {
  return nodes_[id].varies && !graph_[id].is<ir::Input>() && !graph_[id].is<ir::View>();
}

// A node comes no earlier than its latest operand.
void Assignment::follow_operands(NodeId id) {
  const ir::Node& node = graph_[id];
  Facts& facts = nodes_[id];

  for (const NodeId operand : node.operands) {
    facts.step = std::max(facts.step, nodes_[operand].step);
  }
  if (facts.is_inside_attention || facts.is_joined) return;
  if (facts.varies && node.is_product()) {
    facts.step = static_cast<int>(layers_.size());
    facts.follows_layer = true;
    layers_.push_back(id);
    return;
  }
  facts.follows_layer = llvm::any_of(node.operands, [&](NodeId operand) {
    const bool is_broadcast = node.is<ir::Map>() && graph_[operand].shape != node.shape;
    return nodes_[operand].step == facts.step && nodes_[operand].follows_layer && !is_broadcast;
  });
}

// What follows no layer goes with its first reader: a norm of the input, or a tensor's product
// with its squeeze-and-excite scale.
void Assignment::join_readers() {
  const int no_reader = static_cast<int>(layers_.size());
  std::vector<int> first_reader(graph_.size(), no_reader);
  for (NodeId id = graph_.size() - 1; id >= 0; --id) {
    if (!is_computed(id)) continue;
    int& step = nodes_[id].step;
    if (nodes_[id].is_joined) {
      step = std::max(step, 0);
    } else if (!nodes_[id].follows_layer) {
      step = first_reader[id] == no_reader ? std::max(step, 0) : first_reader[id];
    }
    for (const NodeId operand : graph_[id].operands) {
      int& reader = first_reader[ir::storage_of(graph_, operand)];
      reader = std::min(reader, step);
    }
  }
}

}  // namespace kgen::compiler
