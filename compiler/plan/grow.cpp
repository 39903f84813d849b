#include "compiler/plan/grow.h"

#include <llvm/ADT/STLExtras.h>

#include <map>
#include <set>

#include "compiler/plan/domain.h"
#include "compiler/plan/runs.h"
#include "ir/map_ops.h"

namespace kgen::compiler {
namespace {

using ir::NodeId;

// Whether the operand belongs to an earlier run than its user, and is not yet in memory.
bool awaits_store(const ir::Graph& graph, const Progress& progress, NodeId user, NodeId operand) {
  return user > progress.run_ends[operand] && !progress.stored[ir::storage_of(graph, operand)];
}

class Grower {
 public:
  Grower(const ir::Graph& graph, const Progress& progress, const Policy& policy, ir::Kernel kernel)
      : graph_(graph),
        progress_(progress),
        policy_(policy),
        available_(find_available(graph, progress)),
        kernel_(std::move(kernel)) {}

  ir::Kernel run() && {
    absorb_followers(/*may_add_dims=*/false);
    if (kernel_.source == ir::Source::kLoads || kernel_.source == ir::Source::kPartials) {
      try_broadcast();
    }
    choose_stores();
    keep_what_is_used();
    kernel_.cut = explain_cut();
    return std::move(kernel_);
  }

 private:
  bool contains(NodeId id) const { return kernel_.domain.contains(id); }

  void absorb_followers(bool may_add_dims) {
    for (NodeId id = kernel_.root() + 1; id < graph_.size(); ++id) {
      const bool follows = llvm::any_of(graph_[id].operands, [&](NodeId n) { return contains(n); });
      if (!follows || !progress_.needed[id] || contains(id)) continue;
      if (llvm::is_contained(kernel_.partials, id)) continue;
      const std::string refusal = absorb(id, may_add_dims && added_dims(kernel_.domain).none());
      if (!refusal.empty()) refusals_[id] = refusal;
    }
  }

  // A layer's kernel upsamples by storing each result several times.
  bool can_store_repeats(NodeId id) const {
    constexpr int64_t kMaxRepeats = 8;
    const std::optional<ir::Shape> repeats = ir::repeats_of(graph_, id);
    return kernel_.source == ir::Source::kContraction && progress_.must_store[id] && repeats &&
           ir::element_count(*repeats) <= kMaxRepeats;
  }

  // What a slice leaves out of a transposed layer's own result is computed in vain in any case.
  bool is_padding(NodeId slice) const {
    const auto* layer = graph_[kernel_.root()].as<ir::Contraction>();
    NodeId source = slice;
    while (ir::only_moves(graph_[source])) source = graph_[source].operands[0];
    return kernel_.tensor_cores && layer && layer->transposed && source == kernel_.root();
  }

  // Returns why the node stays outside, or nothing.
  std::string absorb(NodeId id, bool may_add_dims) {
    const ir::Node& node = graph_[id];
    if (node.is_product()) return "is a layer, which reads a stored tensor";
    const auto is_repeated = [&](NodeId operand) {
      return contains(operand) && graph_[operand].is<ir::Gather>() && operand != kernel_.root();
    };
    if (llvm::any_of(node.operands, is_repeated)) return "reads an upsampled result";
    if (node.is<ir::Concat>() || (node.is<ir::Gather>() && !can_store_repeats(id)))
      return "takes its elements from other places";
    if (const auto* view = node.as<ir::View>();
        view && view->is_crop() && kernel_.source == ir::Source::kAttention) {
      return "takes a part of the result";
    }
    if (const auto* view = node.as<ir::View>();
        view && view->kind == ir::View::Kind::kSlice && !view->is_crop() && !is_padding(id)) {
      return "does not fit this kernel's axes";
    }
    if (node.is<ir::Window>())
      return "has overlapping or padded windows, which read a stored tensor";
    for (const NodeId operand : node.operands) {
      if (awaits_store(graph_, progress_, id, operand)) return "follows a long run of ops";
      if (!contains(operand) && !available_[operand]) return "needs a result that comes later";
    }
    if (node.is<ir::Reduce>()) {
      const Placement placement = judge_reduction(graph_, kernel_, id, policy_);
      if (placement.kind == Placement::Kind::kOutside) return placement.reason;
      if (placement.kind == Placement::Kind::kAcrossBlocks) {
        kernel_.partials.push_back(id);
        return "";
      }
    }
    return place(graph_, kernel_, id, may_add_dims) ? "" : "does not fit this kernel's axes";
  }

  // A small result may be broadcast over a large tensor here, but only if the outcome has to be
  // stored in any case. Otherwise it is cheaper to store the small one.
  void try_broadcast() {
    const ir::Kernel before = kernel_;
    absorb_followers(/*may_add_dims=*/true);
    for (const NodeId id : frontier()) {
      if (!before.domain.contains(id) && !progress_.must_store[id]) {
        kernel_ = before;
        return;
      }
    }
  }

  // The tensors in the kernel that are wanted outside it.
  std::set<NodeId> frontier() const {
    std::set<NodeId> wanted;
    for (NodeId id = kernel_.root(); id < graph_.size(); ++id) {
      if (!progress_.needed[id] || llvm::is_contained(kernel_.partials, id)) continue;
      if (contains(id)) {
        if (progress_.must_store[id]) wanted.insert(id);
        continue;
      }
      for (const NodeId operand : graph_[id].operands) {
        const NodeId storage = ir::storage_of(graph_, operand);
        if (contains(operand) && contains(storage)) wanted.insert(storage);
      }
    }
    return wanted;
  }

  void choose_stores() {
    recomputes_ = policy_.recompute && kernel_.tensor_cores && !kernel_.partials.empty();
    Progress after = progress_;
    for (const NodeId id : frontier()) {
      if (!progress_.must_store[id] && (recomputes_ || find_available(graph_, after)[id])) continue;
      after.stored[id] = true;
      kernel_.stores.push_back(id);
    }
  }

  void keep_what_is_used() {
    std::vector<bool> used(graph_.size());
    for (const NodeId id : kernel_.stores) used[id] = true;
    for (const NodeId id : kernel_.partials) used[id] = true;
    for (NodeId id = graph_.size() - 1; id >= 0; --id) {
      const bool is_root = llvm::is_contained(kernel_.roots, id);
      if (!used[id] && !is_root) {
        kernel_.domain.positions.erase(id);
      } else if (progress_.stored[id]) {
        kernel_.loads.insert(kernel_.loads.begin(), id);
      } else {
        kernel_.nodes.insert(kernel_.nodes.begin(), id);
        if (is_root && kernel_.source == ir::Source::kPartials) continue;
        for (const NodeId operand : graph_[id].operands) used[operand] = true;
      }
    }
  }

  std::string op_name(NodeId id) const { return graph_.origins[graph_[id].origin].op; }

  std::string explain_cut() const {
    if (!kernel_.partials.empty()) {
      const bool waits = llvm::any_of(refusals_, [&](const auto& entry) {
        return !llvm::is_contained(kernel_.nodes, entry.first);
      });
      return op_name(kernel_.partials.front()) + " reduces across blocks" +
             (!waits        ? ""
              : recomputes_ ? "; what waits for it is computed again"
                            : "; what waits for it reads a stored tensor");
    }
    for (const auto& [id, refusal] : refusals_) {
      if (!contains(id)) return op_name(id) + " " + refusal;
    }
    return "";
  }

  const ir::Graph& graph_;
  const Progress& progress_;
  const Policy& policy_;
  const std::vector<bool> available_;
  ir::Kernel kernel_;
  std::map<NodeId, std::string> refusals_;
  bool recomputes_ = false;
};

}  // namespace

std::vector<bool> find_available(const ir::Graph& graph, const Progress& progress) {
  std::vector<bool> available = progress.stored;
  for (NodeId id = 0; id < graph.size(); ++id) {
    const ir::Node& node = graph[id];
    if (available[id] || node.tensor_name() || node.is<ir::Reduce>() || reads_stored_operands(node))
      continue;
    if (node.is<ir::Gather>() && !progress.stored[ir::storage_of(graph, node.operands[0])])
      continue;
    available[id] = llvm::all_of(node.operands, [&](NodeId operand) {
      return available[operand] && !awaits_store(graph, progress, id, operand);
    });
  }
  return available;
}

ir::Kernel grow_kernel(const ir::Graph& graph, const Progress& progress, const Policy& policy,
                       ir::Source source, const std::vector<NodeId>& roots) {
  ir::Kernel kernel{
      .source = source,
      .tensor_cores = graph[roots.front()].is_product() && source != ir::Source::kLoads &&
                      takes_tensor_cores(graph, roots.front(), policy),
      .roots = roots,
      .domain = root_domain(graph, roots),
  };
  return Grower(graph, progress, policy, std::move(kernel)).run();
}

ir::Kernel copy_kernel(const ir::Graph& graph, NodeId id) {
  return {.roots = {id}, .domain = root_domain(graph, {id}), .loads = {id}, .stores = {id}};
}

}  // namespace kgen::compiler
