#include "codegen/fusion/epilogue.h"

#include <llvm/ADT/STLExtras.h>

#include <bit>
#include <numeric>

#include "codegen/base/arithmetic.h"
#include "codegen/fusion/lane_trades.h"
#include "ir/strides.h"
#include "ir/view.h"

namespace kgen::codegen {
namespace {

using ir::Index;
using ir::NodeId;
using ir::Position;
using ir::VariableSet;
using Kind = Value::Kind;

VariableSet reduced_factors(const ir::Graph& graph, const ir::Kernel& kernel, const Layout& layout,
                            NodeId reduction) {
  return layout.factors_of(kernel.domain.reduced_dims(graph[reduction]));
}

// How many neighbouring elements one thread holds of an access.
int64_t contiguous_elements(const Layout& layout, const Index& offset) {
  int64_t contiguous = 1;
  for (const auto& [coefficient, atom] : llvm::reverse(offset.terms())) {
    if (coefficient == contiguous && !atom.dividend &&
        layout.factors()[atom.variable].level == Level::kRegister) {
      contiguous *= atom.size;
    }
  }
  return contiguous;
}

VariableSet variables_of(const std::vector<Bound>& bounds) {
  VariableSet variables;
  for (const Bound& bound : bounds) variables |= bound.index.variables();
  return variables;
}

class Builder {
 public:
  Builder(const ir::Graph& graph, const ir::Kernel& kernel, const Layout& layout)
      : graph_(graph), kernel_(kernel), layout_(layout) {}

  Epilogue run() && {
    for (const NodeId id : kernel_.stores) {
      const std::optional<ir::Shape> repeats = ir::repeats_of(graph_, id);
      if (repeats && id != kernel_.root()) {
        store_repeats(id, *repeats);
      } else {
        add_store(unrounded(own(id)), access(id, position(id)), edges(id, position(id)));
      }
    }
    for (const NodeId id : kernel_.partials) {
      if (ir::state_of(graph_, id).owner == id) store_partials(id);
    }
    return std::move(epilogue_);
  }

  Epilogue update(NodeId held, std::vector<Bound> mask) && {
    const int accumulator = add(
        {.kind = Kind::kAccumulator, .node = held, .factors = layout_.at_level(Level::kRegister)});
    held_ = {held, accumulator};
    const int value = fetch(kernel_.root(), position(kernel_.root()));
    if (!mask.empty())
      add({.kind = Kind::kSelect,
           .node = kernel_.root(),
           .operands = {value},
           .mask = std::move(mask)});
    return std::move(epilogue_);
  }

 private:
  const Position& position(NodeId id) const { return kernel_.domain.positions.at(id); }

  std::vector<Bound> edges(NodeId id, const Position& at) const {
    return layout_.edges(at, graph_.sample_shape(id));
  }

  int add(Value value) {
    for (const int operand : value.operands) value.factors |= epilogue_.values[operand].factors;
    value.factors = (value.factors | value.access.offset.variables()) & ~value.reduced;
    epilogue_.values.push_back(std::move(value));
    return static_cast<int>(epilogue_.values.size()) - 1;
  }

  // The bounds keep the access inside the tensor. A load needs no more: whatever it finds past
  // another edge is masked before it is merged or stored.
  Access access_in_sample(const Tensor& tensor, const Index& offset, int64_t sample_span) const {
    Access access{tensor, offset, {{offset, sample_span}}};
    if (graph_[tensor.node].batch_axis) {
      access.offset = (offset + layout_.axis(Layout::kSample).index * sample_span).rejoined();
      llvm::append_range(access.bounds, layout_.batch_edge());
    }
    return access;
  }

  Access access(NodeId id, const Position& at) const {
    const int64_t span = ir::sample_span(graph_, id);
    const NodeId storage = ir::storage_of(graph_, id);
    const Index start(graph_[id].offset - graph_[storage].offset);
    Access access = access_in_sample(
        {storage}, layout_.locate(ir::offset_at(at, graph_[id].strides)) + start, span);
    access.element_bytes = kgen::element_bytes(graph_[id].type);
    access.vector_elements = std::gcd(std::gcd(contiguous_elements(layout_, access.offset), span),
                                      widest_vector(graph_[id].type));
    return access;
  }

  Access partials_access(NodeId owner, const Position& at, const Index& slot, int64_t slots) const {
    const ir::Shape shape = graph_.sample_shape(owner);
    const int64_t results = ir::element_count(shape);
    Access access =
        access_in_sample({owner, /*is_partials=*/true},
                         slot * results + layout_.locate(ir::flatten(at, shape)), slots * results);
    access.offset = access.offset * field_count(ir::state_of(graph_, owner).state);
    access.element_bytes = kFloatBytes;
    return access;
  }

  void add_store(int value, Access to, std::vector<Bound> bounds) {
    const VariableSet spanned = to.offset.variables();
    llvm::append_range(bounds, layout_.batch_edge());
    const VariableSet copies = layout_.at_level(Level::kBlock) & ~spanned;
    for (int id = 0; id < std::ssize(layout_.factors()); ++id) {
      if (copies[id]) bounds.push_back({Index::variable(id, layout_.factors()[id].extent), 1});
    }
    to.bounds = std::move(bounds);
    epilogue_.stores.push_back(
        {.value = value,
         .access = to,
         .idle_threads = ((1u << bits_for(layout_.threads)) - 1) & ~layout_.thread_mask(spanned),
         .held_offset = to.offset});
  }

  void store_repeats(NodeId id, const ir::Shape& repeats) {
    const int value = unrounded(own(graph_[id].operands[0]));
    for (int64_t number = 0; number < ir::element_count(repeats); ++number) {
      Position at = position(id);
      int64_t rest = number;
      for (size_t axis = at.size(); axis-- > 0; rest /= repeats[axis])
        at[axis] += Index(rest % repeats[axis]);
      add_store(value, access(id, at), edges(id, position(id)));
    }
  }

  void store_partials(NodeId id) {
    const VariableSet blocks =
        reduced_factors(graph_, kernel_, layout_, id) & layout_.at_level(Level::kBlock);
    Index slot;
    for (int factor = static_cast<int>(layout_.factors().size()); factor-- > 0;) {
      const int64_t extent = layout_.factors()[factor].extent;
      if (blocks[factor]) slot = slot * extent + Index::variable(factor, extent);
    }
    Position kept = position(graph_[id].operands[0]);
    for (const int axis : graph_[id].as<ir::Reduce>()->axes) kept[axis] = {};
    add_store(state(id), partials_access(id, kept, slot, layout_.count(blocks)), edges(id, kept));
  }

  // A node of the domain, at its own position.
  int own(NodeId id) {
    if (const auto known = own_.find(id); known != own_.end()) return known->second;
    return own_[id] = as_stored(id, make_own(id));
  }

  int as_stored(NodeId id, int value) {
    if (!llvm::is_contained(kernel_.rounded, id) || epilogue_.values[value].kind == Kind::kRounded)
      return value;
    return add({Kind::kRounded, id, {value}});
  }

  // A store rounds by itself.
  int unrounded(int value) const {
    const Value& seen = epilogue_.values[value];
    return seen.kind == Kind::kRounded ? seen.operands[0] : value;
  }

  int make_own(NodeId id) {
    const ir::Node& node = graph_[id];
    if (id == kernel_.root() && kernel_.source == ir::Source::kLoads)
      return fetch(id, position(id));
    if (node.is<ir::View>()) return own(node.operands[0]);
    if (node.is<ir::Reduce>()) return add({Kind::kFinish, id, {state(id)}});
    if (!node.is<ir::Map>()) {
      const VariableSet spanned = layout_.factors_of(ir::variables_of(position(id))) |
                                  layout_.axis(Layout::kSample).index.variables();
      return add({.kind = Kind::kAccumulator, .node = id, .factors = spanned});
    }
    Value map{Kind::kMap, id};
    for (const NodeId operand : node.operands) {
      map.operands.push_back(kernel_.domain.contains(operand)
                                 ? own(operand)
                                 : fetch(operand, broadcast(position(id), id, operand)));
    }
    return add(std::move(map));
  }

  Position broadcast(Position at, NodeId user, NodeId operand) const {
    const ir::Shape from = graph_.sample_shape(operand), to = graph_.sample_shape(user);
    for (size_t axis = 0; axis < at.size(); ++axis) {
      if (from[axis] != to[axis]) at[axis] = {};
    }
    return at;
  }

  // A node that is stored, or a map or view of such nodes, at any position.
  int fetch(NodeId id, const Position& at) {
    if (held_ && id == held_->first) return held_->second;
    for (const auto& [known_at, value] : fetched_[id]) {
      if (known_at == at) return value;
    }
    const int value = as_stored(id, make_fetched(id, at));
    fetched_[id].emplace_back(at, value);
    return value;
  }

  int make_fetched(NodeId id, const Position& at) {
    const ir::Node& node = graph_[id];
    if (llvm::is_contained(kernel_.loads, ir::storage_of(graph_, id))) return add(load(id, at));
    if (node.is<ir::Constant>()) return add({Kind::kConstant, id});
    if (node.is<ir::Iota>()) {
      return add({.kind = Kind::kPosition,
                  .node = id,
                  .access = {.offset = layout_.locate(ir::flatten(at, node.shape))}});
    }
    if (node.is<ir::Concat>()) return fetch_part(id, node.operands, at);
    if (node.is<ir::Gather>()) return gather(id, at);
    // A view leaves its operand only past its own edge, where the value is masked.
    if (node.is<ir::View>()) return fetch(node.operands[0], ir::source_of(graph_, id, at).position);
    KGEN_CHECK(node.is<ir::Map>(), "node {} is neither stored nor in the kernel's domain", id);
    Value map{Kind::kMap, id};
    for (const NodeId operand : node.operands) {
      map.operands.push_back(fetch(operand, broadcast(at, id, operand)));
    }
    return add(std::move(map));
  }

  // Beside a slice or a part of a joined tensor lies memory that others write, maybe at the same
  // time.
  Value load(NodeId id, const Position& at, bool keeps_to_edges = false) const {
    Value value{.kind = Kind::kLoad, .node = id, .access = access(id, at)};
    const bool has_gaps = graph_[ir::before_reshapes(graph_, id)].is<ir::View>() ||
                          ir::element_count(graph_.sample_shape(id)) < ir::sample_span(graph_, id);
    if (keeps_to_edges || has_gaps || parts_entered_ > 0) {
      const std::vector<Bound> bounds = edges(id, at);
      value.factors = variables_of(bounds);
      llvm::append_range(value.access.bounds, bounds);
    }
    return value;
  }

  // `at` counts from the first of these parts of a Concat.
  int fetch_part(NodeId concat, llvm::ArrayRef<NodeId> parts, Position at) {
    const int axis = graph_[concat].as<ir::Concat>()->axis;
    const int64_t length = graph_[parts.front()].shape[axis];
    const Index index = at[axis];
    std::optional<int> inside;
    if (parts.size() == 1 || index.min() < length) {
      ++parts_entered_;
      inside = fetch(parts.front(), at);
      --parts_entered_;
    }
    if (parts.size() == 1 || index.max() < length) return *inside;
    at[axis] += Index(-length);
    const int later = fetch_part(concat, parts.drop_front(), at);
    if (!inside) return later;
    const Bound within{layout_.locate(index), length, std::min<int64_t>(index.min(), 0)};
    return add({.kind = Kind::kSelect,
                .node = concat,
                .operands = {*inside, later},
                .factors = within.index.variables(),
                .mask = {within}});
  }

  int gather(NodeId id, const Position& at) {
    const ir::Node& node = graph_[id];
    const auto& axes = node.as<ir::Gather>()->axes;
    const ir::Node& table = graph_[node.operands[0]];
    Position start = broadcast(at, id, node.operands[0]);
    for (const int axis : axes) start[axis] = {};
    Value value = load(node.operands[0], start, /*keeps_to_edges=*/true);
    for (size_t i = 0; i < axes.size(); ++i) {
      const NodeId indices = node.operands[1 + i];
      value.operands.push_back(fetch(indices, broadcast(at, id, indices)));
      value.access.indexed_axes.push_back({table.shape[axes[i]], table.strides[axes[i]]});
      value.access.vector_elements = std::gcd(value.access.vector_elements, table.strides[axes[i]]);
    }
    return add(std::move(value));
  }

  int state(NodeId reduction) {
    const auto [kind, owner] = ir::state_of(graph_, reduction);
    if (const auto known = states_.find(owner); known != states_.end()) return known->second;

    Value state =
        kernel_.source == ir::Source::kPartials && llvm::is_contained(kernel_.roots, reduction)
            ? merged_state(owner, position(reduction))
            : lifted_state(owner);
    const unsigned threads = layout_.thread_mask(state.reduced);
    const int value = states_[owner] = add(std::move(state));
    const int64_t registers = field_count(kind) * layout_.count(epilogue_.values[value].factors &
                                                                layout_.at_level(Level::kRegister));
    epilogue_.state_registers = std::max(epilogue_.state_registers, registers);
    if (threads >= kWarpLanes) {
      const int64_t writers = layout_.threads >> std::popcount(threads % kWarpLanes);
      epilogue_.scratch_bytes =
          std::max(epilogue_.scratch_bytes, writers * registers * kFloatBytes);
    }
    return value;
  }

  Value merged_state(NodeId owner, const Position& at) const {
    const LogicalAxis& slots = layout_.axis(Layout::kSlot);
    return {.kind = Kind::kState,
            .node = owner,
            .access = partials_access(owner, at, slots.index, slots.extent),
            .reduced = slots.index.variables()};
  }

  Value lifted_state(NodeId owner) {
    const NodeId operand = graph_[owner].operands[0];
    Position along(position(operand).size());
    for (const int axis : graph_[owner].as<ir::Reduce>()->axes)
      along[axis] = position(operand)[axis];
    return {.kind = Kind::kState,
            .node = owner,
            .operands = {own(operand)},
            .reduced =
                reduced_factors(graph_, kernel_, layout_, owner) & ~layout_.at_level(Level::kBlock),
            .mask = edges(operand, along)};
  }

  const ir::Graph& graph_;
  const ir::Kernel& kernel_;
  const Layout& layout_;
  Epilogue epilogue_;
  std::optional<std::pair<NodeId, int>> held_;  // in an update: a node, and its value
  int parts_entered_ = 0;  // of Concats, where a position may lie before a tensor or far beyond it
  std::map<NodeId, int> own_;
  std::map<NodeId, int> states_;
  std::map<NodeId, std::vector<std::pair<Position, int>>> fetched_;
};

}  // namespace

std::string Tensor::name() const {
  return kgen::format("{}{}", is_partials ? "partials" : "t", node);
}

VariableSet LaneTrade::register_set() const {
  VariableSet set;
  for (const int id : registers) set.set(id);
  return set;
}

int field_count(ir::State state) {
  return state == ir::State::kMoments ? 3 : state == ir::State::kSumExp ? 2 : 1;
}

int64_t sample_partials_bytes(const ir::Graph& graph, NodeId owner, int64_t slots) {
  return ir::element_count(graph.sample_shape(owner)) * slots *
         field_count(ir::state_of(graph, owner).state) * kFloatBytes;
}

std::optional<std::string> why_unfit(const ir::Graph& graph, const ir::Kernel& kernel,
                                     const Layout& layout) {
  for (const NodeId id : kernel.nodes) {
    const ir::Node& node = graph[id];
    if (!node.is<ir::Reduce>() || !kernel.domain.contains(node.operands[0])) continue;
    const VariableSet dims = kernel.domain.reduced_dims(node);
    const VariableSet spanned = ir::variables_of(kernel.domain.positions.at(node.operands[0]));
    const VariableSet reduced = layout.factors_of(dims);
    const std::string& op = graph.origins[node.origin].op;
    const VariableSet kept =
        layout.factors_of(spanned & ~dims) | layout.axis(Layout::kSample).index.variables();
    // Warps merge by the bits of their numbers.
    const bool spans_three_warpgroups =
        layout.thread_mask(reduced) >= kWarpLanes && !std::has_single_bit<unsigned>(layout.threads);
    if ((reduced & kept).any() || spans_three_warpgroups) {
      return "the tile does not line up with " + op;
    }
    if (kernel.domain.contains(id) && (reduced & layout.at_level(Level::kBlock)).any()) {
      return "the tile does not hold all that " + op + " reduces";
    }
  }
  return std::nullopt;
}

Epilogue make_epilogue(const ir::Graph& graph, const ir::Kernel& kernel, const Layout& layout) {
  Epilogue epilogue = Builder(graph, kernel, layout).run();
  trade_with_lanes(graph, layout, epilogue);
  return epilogue;
}

Epilogue make_update(const ir::Graph& graph, const ir::Kernel& kernel, const Layout& layout,
                     NodeId held, std::vector<Bound> mask) {
  return Builder(graph, kernel, layout).update(held, std::move(mask));
}

ir::Kernel maps_kernel(const ir::Graph& graph, NodeId root, std::vector<NodeId> loads) {
  ir::Kernel kernel{.roots = {root}, .loads = std::move(loads)};
  Position& position = kernel.domain.positions[root];
  for (const int64_t size : graph.sample_shape(root)) {
    position.push_back(Index::variable(static_cast<int>(kernel.domain.dims.size()), size));
    if (size > 1) kernel.domain.dims.push_back({static_cast<int>(position.size()) - 1, 1, size});
  }
  return kernel;
}

SlotCounts slot_counts(const ir::Graph& graph, const ir::Kernel& kernel, const Layout& layout) {
  SlotCounts counts;
  for (const NodeId id : kernel.partials) {
    counts[ir::state_of(graph, id).owner] =
        layout.count(reduced_factors(graph, kernel, layout, id) & layout.at_level(Level::kBlock));
  }
  return counts;
}

}  // namespace kgen::codegen
