#include "compiler/plan/domain.h"

#include <algorithm>
#include <optional>

#include "ir/view.h"

namespace kgen::compiler {
namespace {

using ir::Dim;
using ir::Domain;
using ir::Index;
using ir::Position;
using ir::Shape;

// Each dim becomes a few of codegen's variables, and both kinds must fit a VariableSet.
constexpr size_t kMaxDims = 24;

Index add_dim(Domain& domain, const Dim& dim) {
  if (dim.extent == 1) return {};
  domain.dims.push_back(dim);
  return Index::variable(static_cast<int>(domain.dims.size()) - 1, dim.extent);
}

// A dim may be rounded up only where that carries indices past the end of their axis, since there
// the edge catches them.
bool may_round_up(const Domain& domain, int dim) {
  for (const auto& [id, position] : domain.positions) {
    for (const Index& index : position) {
      if (index.variables()[dim] && index.terms().front().atom.variable != dim) return false;
    }
  }
  return true;
}

// Replaces a dim by an outer one, which keeps its number, and an inner one of `inner_extent`.
bool split_dim(Domain& domain, int dim, int64_t inner_extent) {
  const Dim old = domain.dims[dim];
  if (domain.dims.size() >= kMaxDims) return false;
  if (old.extent % inner_extent != 0 && !may_round_up(domain, dim)) return false;

  const int64_t outer_extent = (old.extent + inner_extent - 1) / inner_extent;
  domain.dims[dim] = {old.axis, old.stride * inner_extent, outer_extent};
  const Index sum = Index::variable(dim, outer_extent) * inner_extent +
                    add_dim(domain, {old.axis, old.stride, inner_extent});
  for (auto& [id, position] : domain.positions) {
    for (Index& index : position) {
      index = index.substitute(
          [&](const Index::Atom& atom) { return atom.variable == dim ? sum : Index({1, atom}); });
    }
  }
  return true;
}

// Splits dims until each lies within one axis of the view.
std::optional<Position> viewed(const ir::Graph& graph, Domain& domain, ir::NodeId id) {
  const ir::View& view = *graph[id].as<ir::View>();
  if (std::ranges::any_of(view.steps, [](int64_t step) { return step != 1; })) return std::nullopt;
  const ir::NodeId operand = graph[id].operands[0];
  const Shape from = graph.sample_shape(operand), to = graph.sample_shape(id);
  const Position& position = domain.positions.at(operand);  // follows the splits
  const auto groups = ir::axis_groups(view, from, to);
  for (const ir::AxisGroup& group : groups) {
    int64_t boundary = 1;
    for (size_t axis = group.to_end - 1; axis > group.to_begin; --axis) {
      boundary *= to[axis];
      Index offset;
      for (size_t i = group.from_begin; i < group.from_end; ++i) {
        offset = offset * from[i] + position[i];
      }
      for (const auto& [stride, dim] : offset.terms()) {
        if (stride >= boundary || stride * dim.size <= boundary) continue;
        if (boundary % stride != 0 || !split_dim(domain, dim.variable, boundary / stride)) {
          return std::nullopt;
        }
      }
    }
  }

  // Only the first axis of a group keeps its edge through the view.
  for (size_t axis = 0; axis < from.size(); ++axis) {
    const auto begins_here = [&](const ir::AxisGroup& group) { return group.from_begin == axis; };
    if ((position[axis].min() < 0 || position[axis].max() >= from[axis]) &&
        std::none_of(groups.begin(), groups.end(), begins_here)) {
      return std::nullopt;
    }
  }
  Position result = ir::image_of(graph, id, position);
  for (const Index& index : result) {
    if (!index.is_linear()) return std::nullopt;
  }
  return result;
}

std::optional<Position> mapped(const ir::Graph& graph, ir::Kernel& kernel, ir::NodeId id,
                               bool may_add_dims) {
  Domain& domain = kernel.domain;
  const Shape shape = graph.sample_shape(id);
  std::vector<std::optional<Index>> indices(shape.size());
  for (const ir::NodeId operand : graph[id].operands) {
    if (!domain.contains(operand)) continue;
    const Shape operand_shape = graph.sample_shape(operand);
    for (size_t axis = 0; axis < shape.size(); ++axis) {
      const Index& index = domain.positions.at(operand)[axis];
      if (operand_shape[axis] != shape[axis]) {
        if (!index.is_zero()) return std::nullopt;
      } else if (indices[axis].value_or(index) != index) {
        return std::nullopt;
      } else {
        indices[axis] = index;
      }
    }
  }

  ir::VariableSet used;
  for (const std::optional<Index>& index : indices) {
    if (!index) continue;
    if ((used & index->variables()).any()) return std::nullopt;
    used |= index->variables();
  }

  // An axis that only other operands span is the root's own again, or else a new dim.
  const Shape root_shape = graph.sample_shape(kernel.root());
  const Position& root = domain.positions.at(kernel.root());
  bool adds_dims = false;
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    if (indices[axis]) continue;
    if (root_shape.size() == shape.size() && root_shape[axis] == shape[axis] &&
        (used & root[axis].variables()).none()) {
      indices[axis] = root[axis];
    } else {
      adds_dims = true;
    }
  }
  if (adds_dims && (!may_add_dims || domain.dims.size() + shape.size() > kMaxDims)) {
    return std::nullopt;
  }

  // Added dims count as digits of one long axis, in row-major order.
  Position position(shape.size());
  int64_t stride = 1;
  for (size_t axis = shape.size(); axis-- > 0;) {
    if (indices[axis]) {
      position[axis] = *indices[axis];
    } else {
      position[axis] = add_dim(domain, {Dim::kAdded, stride, shape[axis]});
      stride *= shape[axis];
    }
  }
  return position;
}

std::optional<Position> position_of(const ir::Graph& graph, ir::Kernel& kernel, ir::NodeId id,
                                    bool may_add_dims) {
  const ir::Node& node = graph[id];
  if (node.is<ir::Map>()) return mapped(graph, kernel, id, may_add_dims);
  if (node.is<ir::View>()) return viewed(graph, kernel.domain, id);

  Position position = kernel.domain.positions.at(node.operands[0]);
  if (const std::optional<Shape> repeats = ir::repeats_of(graph, id)) {
    for (size_t axis = 0; axis < position.size(); ++axis)
      position[axis] = position[axis] * (*repeats)[axis];
    return position;
  }
  for (const int axis : node.as<ir::Reduce>()->axes) position[axis] = {};
  return position;
}

}  // namespace

Domain root_domain(const ir::Graph& graph, const std::vector<ir::NodeId>& roots) {
  Domain domain;
  Position position;
  for (const int64_t size : graph.sample_shape(roots.front())) {
    position.push_back(add_dim(domain, {static_cast<int>(position.size()), 1, size}));
  }
  for (const ir::NodeId root : roots) domain.positions[root] = position;

  // Tiles never span the groups of a layer, so the group is a dim of its own.
  if (const auto* layer = graph[roots.front()].as<ir::Contraction>(); layer && layer->groups > 1) {
    const int64_t group_channels = graph[roots.front()].shape[1] / layer->groups;
    if (group_channels > 1) split_dim(domain, position[1].terms()[0].atom.variable, group_channels);
  }
  return domain;
}

bool place(const ir::Graph& graph, ir::Kernel& kernel, ir::NodeId id, bool may_add_dims) {
  if (graph[id].batch_axis.has_value() != graph[kernel.root()].batch_axis.has_value()) return false;
  const std::optional<Position> position = position_of(graph, kernel, id, may_add_dims);
  if (position) kernel.domain.positions[id] = *position;
  return position.has_value();
}

ir::VariableSet added_dims(const Domain& domain) {
  ir::VariableSet added;
  for (size_t dim = 0; dim < domain.dims.size(); ++dim) {
    added[dim] = domain.dims[dim].axis == Dim::kAdded;
  }
  return added;
}

}  // namespace kgen::compiler
