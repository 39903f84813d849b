#include "compiler/plan/fuse.h"

#include <llvm/ADT/STLExtras.h>

#include <algorithm>
#include <set>

#include "compiler/plan/grow.h"
#include "compiler/plan/input_maps.h"
#include "compiler/plan/runs.h"
#include "ir/attention.h"
#include "ir/dependence.h"
#include "ir/map_ops.h"

namespace kgen::compiler {
namespace {

using ir::NodeId;
using ir::Source;

// A source that computes more than its own node reads the operands of all that it computes.
std::vector<NodeId> operands_from_outside(const ir::Graph& graph, NodeId id, const Policy& policy) {
  if (const auto attention = ir::find_attention(graph, id)) return attention->operands();
  std::vector<NodeId> operands(graph[id].operands.begin(), graph[id].operands.end());
  if (const auto maps = policy.maps_inputs ? find_input_maps(graph, id) : std::nullopt) {
    operands[0] = maps->input;
    llvm::append_range(operands, maps->sides);
  }
  return operands;
}

// Lays kernels down one after another until a set of tensors is in memory.
class Scheduler {
 public:
  Scheduler(const ir::Graph& graph, const Policy& policy)
      : graph_(graph), generated_(ir::find_generated(graph)), begun_(graph.size()) {
    progress_.run_ends = find_run_ends(graph);
    for (const ir::Node& node : graph.nodes) {
      progress_.stored.push_back(node.is<ir::Input>() || node.is<ir::Weight>());
      operands_.push_back(operands_from_outside(graph, graph.id_of(node), policy));
    }
  }

  bool is_stored(NodeId id) const { return progress_.stored[id]; }

  std::vector<ir::Kernel> store(const std::set<NodeId>& goals, const Policy& policy) {
    std::vector<ir::Kernel> kernels;
    while (find_needed(goals)) {
      const auto [source, roots] = next_source();
      ir::Kernel& kernel =
          kernels.emplace_back(grow_kernel(graph_, progress_, policy, source, roots));
      if (source == Source::kContraction &&
          operands_[roots[0]][0] != graph_[roots[0]].operands[0]) {
        kernel.mapped_input = operands_[roots[0]][0];
      }
      KGEN_CHECK(!kernel.stores.empty() || !kernel.partials.empty(),
                 "the kernel at node {} writes nothing", kernel.root());
      if (source == Source::kPartials) {
        std::erase_if(unmerged_, [&](NodeId id) { return llvm::is_contained(kernel.roots, id); });
      }
      unmerged_.insert(unmerged_.end(), kernel.partials.begin(), kernel.partials.end());
      for (const NodeId id : kernel.nodes) begun_[id] = true;
      for (const NodeId id : kernel.stores) progress_.stored[id] = true;
    }
    return kernels;
  }

 private:
  bool reads_from_memory(NodeId id, size_t operand) const {
    const ir::Node& node = graph_[id];
    const size_t multiplied = node.is<ir::Matmul>() ? 3 : 2;  // the others are for maps
    if (node.is_product()) return operand < multiplied || !generated_[operands_[id][operand]];
    return reads_stored_operands(node) || (node.is<ir::Gather>() && operand == 0);
  }

  bool has_its_operands(NodeId id) const {
    for (size_t i = 0; i < operands_[id].size(); ++i) {
      if (reads_from_memory(id, i) && !is_stored(ir::storage_of(graph_, operands_[id][i])))
        return false;
    }
    return true;
  }

  // Returns whether anything is left to do.
  bool find_needed(const std::set<NodeId>& goals) {
    std::vector<bool>& needed = progress_.needed;
    needed.assign(graph_.size(), false);
    progress_.must_store.assign(graph_.size(), false);
    for (const NodeId id : goals) needed[id] = progress_.must_store[id] = !is_stored(id);
    for (NodeId id = graph_.size() - 1; id >= 0; --id) {
      if (!needed[id] || llvm::is_contained(unmerged_, id)) continue;
      for (size_t i = 0; i < operands_[id].size(); ++i) {
        const NodeId operand = operands_[id][i], storage = ir::storage_of(graph_, operand);
        needed[operand] = !is_stored(operand);
        if (reads_from_memory(id, i) || id > progress_.run_ends[operand]) {
          progress_.must_store[storage] = !is_stored(storage);
        }
      }
    }
    return llvm::is_contained(needed, true);
  }

  std::pair<Source, std::vector<NodeId>> next_source() const {
    if (!unmerged_.empty()) return {Source::kPartials, siblings_of_first_unmerged()};

    // A layer that has run once runs again last, when all that its followers wait for is there.
    const std::vector<bool> available = find_available(graph_, progress_);
    for (const bool again : {false, true}) {
      for (NodeId id = 0; id < graph_.size(); ++id) {
        const ir::Node& node = graph_[id];
        if (!progress_.needed[id]) continue;
        if (reads_stored_operands(node)) {
          if (begun_[id] != again || !has_its_operands(id)) continue;
          if (node.is<ir::Matmul>()) return {Source::kAttention, {id}};
          return {node.is<ir::Window>() ? Source::kWindow : Source::kContraction, {id}};
        }
        if (node.is<ir::Reduce>() && available[node.operands[0]]) {
          return {Source::kLoads, {node.operands[0]}};
        }
        if (progress_.must_store[id] && available[id]) return {Source::kLoads, {id}};
      }
    }
    KGEN_BUG("no kernel can run next");
  }

  std::vector<NodeId> siblings_of_first_unmerged() const {
    const ir::Node& first = graph_[unmerged_.front()];
    std::vector<NodeId> siblings;
    for (const NodeId id : unmerged_) {
      if (graph_[id].operands == first.operands && graph_[id].shape == first.shape) {
        siblings.push_back(id);
      }
    }
    return siblings;
  }

  const ir::Graph& graph_;
  const std::vector<bool> generated_;
  std::vector<std::vector<NodeId>> operands_;  // by node
  Progress progress_;
  std::vector<bool> begun_;
  std::vector<NodeId> unmerged_;  // reductions that exist as partials
};

// The tensors made of weights alone that the rest of the graph reads.
std::set<NodeId> bind_time_results(const ir::Graph& graph) {
  const std::vector<bool> varies = ir::find_varying(graph), generated = ir::find_generated(graph);
  std::set<NodeId> results;
  for (NodeId id = 0; id < graph.size(); ++id) {
    if (!varies[id]) continue;
    for (const NodeId operand : graph[id].operands) {
      const NodeId storage = ir::storage_of(graph, operand);
      if (!varies[storage] && !generated[storage]) results.insert(storage);
    }
  }
  return results;
}

// An extreme is one of its operand's elements. If it is rounded, their other readers must see them
// rounded too, or `x - amin(x)` could be negative.
std::set<NodeId> with_sources_of_extremes(const ir::Graph& graph, const std::set<NodeId>& stored) {
  std::vector<int> readers(graph.size());
  for (const ir::Node& node : graph.nodes) {
    for (const NodeId operand : node.operands) ++readers[operand];
  }
  std::set<NodeId> all = stored;
  for (NodeId id : stored) {
    if (!is_16_bit(graph[id].type)) continue;
    for (bool is_picked = false;;) {
      const auto* reduce = graph[id].as<ir::Reduce>();
      const bool picks = reduce && reduce->is_extreme();
      if (!picks && !graph[id].is<ir::View>() && !is_map(graph[id], "identity")) break;
      is_picked |= picks;
      id = graph[id].operands[0];
      if (is_picked && readers[id] > 1) all.insert(ir::storage_of(graph, id));
    }
  }
  return all;
}

void mark_rounded_nodes(const ir::Graph& graph, std::vector<ir::Kernel>& kernels) {
  std::set<NodeId> stored;
  for (const ir::Kernel& kernel : kernels)
    stored.insert(kernel.stores.begin(), kernel.stores.end());
  const std::set<NodeId> rounded = with_sources_of_extremes(graph, stored);
  for (ir::Kernel& kernel : kernels) {
    for (const NodeId id : kernel.nodes) {
      const bool is_loaded = llvm::is_contained(kernel.loads, id);
      if (is_16_bit(graph[id].type) && rounded.contains(id) && !is_loaded) {
        kernel.rounded.push_back(id);
      }
    }
  }
}

}  // namespace

ir::Plan fuse(const ir::Graph& graph, const Policy& policy) {
  ir::Plan plan{.graph = graph};
  Scheduler scheduler(graph, policy);
  plan.bind_kernels = scheduler.store(bind_time_results(graph), Policy{});

  std::set<NodeId> outputs, copies;
  for (const ir::Output& output : graph.outputs) {
    const NodeId storage = ir::storage_of(graph, output.node);
    (scheduler.is_stored(storage) ? copies : outputs).insert(storage);
  }
  plan.kernels = scheduler.store(outputs, policy);
  for (const NodeId id : copies) plan.kernels.push_back(copy_kernel(graph, id));
  const std::vector<bool> varies = ir::find_varying(graph), generated = ir::find_generated(graph);
  for (ir::Kernel& kernel : plan.kernels) {
    if (kernel.source != Source::kContraction) continue;
    const NodeId filter = graph[kernel.root()].operands[1];
    kernel.packs_at_launch = varies[filter] || generated[filter];
  }
  mark_rounded_nodes(graph, plan.bind_kernels);
  mark_rounded_nodes(graph, plan.kernels);
  return plan;
}

}  // namespace kgen::compiler
