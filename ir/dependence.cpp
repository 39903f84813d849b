#include "ir/dependence.h"

#include <algorithm>
#include <set>

namespace kgen::ir {

std::vector<bool> find_varying(const Graph& graph) {
  std::vector<bool> varies;
  for (const Node& node : graph.nodes) {
    varies.push_back(
        node.is<Input>() || node.batch_axis ||
        std::ranges::any_of(node.operands, [&](NodeId id) -> bool { return varies[id]; }));
  }
  return varies;
}

std::vector<bool> find_generated(const Graph& graph) {
  std::vector<bool> generated;
  for (const Node& node : graph.nodes) {
    const bool is_elementwise =
        node.is<Constant>() || node.is<Iota>() || node.is<Map>() || node.is<View>();
    generated.push_back(
        is_elementwise &&
        std::ranges::all_of(node.operands, [&](NodeId id) -> bool { return generated[id]; }));
  }
  return generated;
}

std::vector<bool> find_live(const Graph& graph) {
  std::vector<bool> is_live(graph.size());
  for (const Output& output : graph.outputs) is_live[output.node] = true;
  for (NodeId id = graph.size() - 1; id >= 0; --id) {
    if (!is_live[id]) continue;
    for (const NodeId operand : graph[id].operands) is_live[operand] = true;
  }
  return is_live;
}

std::vector<int> count_uses(const Graph& graph) {
  std::vector<int> uses(graph.size());
  for (const Node& node : graph.nodes) {
    for (const NodeId operand : node.operands) ++uses[operand];
  }
  for (const Output& output : graph.outputs) ++uses[output.node];
  return uses;
}

std::vector<NodeId> ancestors(const Graph& graph, NodeId id) {
  std::set<NodeId> found = {id};
  for (auto next = found.rbegin(); next != found.rend(); ++next) {
    found.insert(graph[*next].operands.begin(), graph[*next].operands.end());
  }
  return {found.begin(), found.end()};
}

std::optional<int64_t> smallest_table(const Graph& graph, NodeId id) {
  std::optional<int64_t> fewest;
  for (const Node& node : graph.nodes) {
    const auto* gather = node.as<Gather>();
    for (size_t i = 0; gather && i < gather->axes.size(); ++i) {
      if (!std::ranges::binary_search(ancestors(graph, node.operands[1 + i]), id)) continue;
      const int64_t rows = graph[node.operands[0]].shape[gather->axes[i]];
      fewest = std::min(fewest.value_or(rows), rows);
    }
  }
  return fewest;
}

}  // namespace kgen::ir
