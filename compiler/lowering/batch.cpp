#include "compiler/lowering/batch.h"

#include <llvm/ADT/ArrayRef.h>

#include <algorithm>
#include <utility>

namespace kgen::compiler {
namespace {

constexpr ir::NodeId kFirstInput = 0;

// Why an op with one data operand cannot take another size along `axis`, if it cannot.
std::optional<std::string> why_mixed(const ir::Node& node, int axis) {
  if (const auto* reduce = node.as<ir::Reduce>()) {
    if (std::ranges::count(reduce->axes, axis) > 0) return "it reduces over the batch";
  } else if (const auto* window = node.as<ir::Window>()) {
    if (axis + window->axes.size() >= node.shape.size()) return "it pools over the batch";
  } else if (node.is<ir::Contraction>()) {
    if (axis != 0) return "it sums products over the batch";
  }
  return std::nullopt;
}

}  // namespace

ir::NodeId BatchRule::family_of(ir::NodeId id) const {
  while (families_[id].tied_to != id) id = families_[id].tied_to;
  return id;
}

void BatchRule::pin(const ir::Graph& graph, ir::NodeId id, int origin, const std::string& reason) {
  std::optional<ir::FixedBatch>& pinned = families_[family_of(id)].pinned;
  if (graph[id].batch_axis && !pinned) pinned = {origin, reason};
}

void BatchRule::follow(ir::Graph& graph) {
  const ir::NodeId id = graph.size() - 1;
  ir::Node& node = graph.nodes.back();
  families_.push_back({id});
  if (node.is<ir::Input>() && !node.shape.empty()) node.batch_axis = 0;
  if (node.operands.empty()) return;

  const ir::NodeId source = node.operands[0];
  families_[id].tied_to = family_of(source);
  if (node.is<ir::Map>()) return follow_map(graph, id);
  if (node.is<ir::View>()) return;

  node.batch_axis = graph[source].batch_axis;
  if (!node.batch_axis) return;
  if (const std::optional<std::string> reason = why_mixed(node, *node.batch_axis)) {
    pin(graph, source, node.origin, *reason);
    node.batch_axis.reset();
  }
}

void BatchRule::follow_map(ir::Graph& graph, ir::NodeId id) {
  ir::Node& node = graph.nodes[id];
  ir::NodeId x = node.operands.front();
  ir::NodeId y = node.operands.back();
  if (family_of(y) < family_of(x)) std::swap(x, y);

  const std::optional<int> axis = graph[x].batch_axis;
  const bool meet =
      axis && axis == graph[y].batch_axis && graph[x].shape[*axis] == graph[y].shape[*axis];
  // A pinned axis of size 1 can still broadcast.
  if (meet && (node.shape[*axis] > 1 || !families_[family_of(y)].pinned)) {
    Family& later = families_[family_of(y)];
    if (later.pinned) pin(graph, x, later.pinned->origin, later.pinned->reason);
    later.tied_to = families_[id].tied_to = family_of(x);
    node.batch_axis = axis;
    return;
  }

  node.batch_axis.reset();
  for (const auto& [operand, other] : {std::pair(x, y), std::pair(y, x)}) {
    const std::optional<int> own = graph[operand].batch_axis;
    if (!own) continue;
    const auto shared = llvm::ArrayRef<int64_t>(graph[other].shape).take_front(*own + 1);
    if (node.batch_axis || std::ranges::any_of(shared, [](int64_t size) { return size > 1; })) {
      pin(graph, operand, node.origin, "its other operand has a fixed size where the batch lies");
    } else {
      node.batch_axis = own;
      families_[id].tied_to = family_of(operand);
    }
  }
}

void BatchRule::finish(ir::Graph& graph) {
  const ir::Shape& first = graph[kFirstInput].shape;
  graph.batch = first.empty() ? 1 : first[0];
  for (ir::NodeId id = 0; id < graph.size(); ++id) {
    ir::Node& node = graph.nodes[id];
    if (family_of(id) != kFirstInput) node.batch_axis.reset();
    if (node.batch_axis && node.shape[*node.batch_axis] % graph.batch != 0) {
      pin(graph, id, node.origin, "its first axis does not hold whole samples");
    }
  }

  graph.fixed_batch = families_[kFirstInput].pinned;
  if (first.empty()) graph.fixed_batch = {-1, "the first input is a scalar"};
  if (!graph.fixed_batch) return;
  for (ir::Node& node : graph.nodes) node.batch_axis.reset();
}

}  // namespace kgen::compiler
