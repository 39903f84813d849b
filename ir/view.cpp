#include "ir/view.h"

#include <llvm/ADT/STLExtras.h>

#include <algorithm>
#include <bit>
#include <functional>
#include "ir/map_ops.h"
#include "ir/strides.h"

namespace kgen::ir {
namespace {

llvm::SmallVector<AxisGroup> reshape_groups(const Shape& from, const Shape& to) {
  llvm::SmallVector<AxisGroup> groups;
  size_t i = 0, j = 0;
  while (true) {
    while (i < from.size() && from[i] == 1) ++i;
    while (j < to.size() && to[j] == 1) ++j;
    if (i == from.size()) return groups;
    const size_t from_begin = i, to_begin = j;
    int64_t from_count = from[i++], to_count = to[j++];
    while (from_count != to_count) {
      if (from_count < to_count) {
        from_count *= from[i++];
      } else {
        to_count *= to[j++];
      }
    }
    groups.push_back({from_begin, i, to_begin, j});
  }
}

// Carries a position from either side of a reshape to the other.
Position carry(const Position& position, const Shape& from, const Shape& to) {
  auto groups = reshape_groups(from, to);
  // Dividing what has been divided before would double the indices with each reshape. All axes
  // together give back the offset that they were split from.
  if (!groups.empty() && !llvm::all_of(position, std::mem_fn(&Index::is_linear))) {
    groups = {{0, from.size(), groups.front().to_begin, to.size()}};
  }
  Position result(to.size());
  for (const AxisGroup& group : groups) {
    Index number;
    for (size_t axis = group.from_begin; axis < group.from_end; ++axis) {
      number = number * from[axis] + position[axis];
    }
    number = number.rejoined();
    for (size_t axis = group.to_end - 1; axis > group.to_begin; --axis) {
      result[axis] = number % to[axis];
      number = number / to[axis];
    }
    result[group.to_begin] = number;
  }
  return result;
}

}  // namespace

llvm::SmallVector<AxisGroup> axis_groups(const View& view, const Shape& from, const Shape& to) {
  if (view.kind == View::Kind::kReshape) return reshape_groups(from, to);
  llvm::SmallVector<AxisGroup> groups;
  for (size_t axis = 0; axis < to.size(); ++axis) {
    const size_t paired = view.kind == View::Kind::kPermute ? view.axes[axis] : axis;
    groups.push_back({paired, paired + 1, axis, axis + 1});
  }
  return groups;
}

ViewSource source_of(const Graph& graph, NodeId id, const Position& position) {
  const View& view = *graph[id].as<View>();
  const Shape operand = graph.sample_shape(graph[id].operands[0]);
  Position source =
      graph[id].is_reshape() ? carry(position, graph.sample_shape(id), operand) : position;
  for (size_t axis = 0; axis < view.axes.size(); ++axis) source[view.axes[axis]] = position[axis];
  for (size_t axis = 0; axis < view.steps.size(); ++axis) {
    source[axis] = position[axis] * view.steps[axis] + Index(view.starts[axis]);
  }
  return {source, bounds_of(source, operand)};
}

Position image_of(const Graph& graph, NodeId id, const Position& in_operand) {
  const View& view = *graph[id].as<View>();
  if (graph[id].is_reshape()) {
    return carry(in_operand, graph.sample_shape(graph[id].operands[0]), graph.sample_shape(id));
  }
  Position image = in_operand;
  for (size_t axis = 0; axis < view.axes.size(); ++axis) image[axis] = in_operand[view.axes[axis]];
  for (size_t axis = 0; axis < view.steps.size(); ++axis) {
    KGEN_CHECK(view.steps[axis] == 1, "slice {} has no inverse", id);
    image[axis] += Index(-view.starts[axis]);
  }
  return image;
}

std::optional<Node> placed_in_operand(const Graph& graph, NodeId id) {
  constexpr int64_t kOpen = -1;
  Node node = graph[id];
  const View& view = *node.as<View>();
  const Node& operand = graph[node.operands[0]];
  node.strides.assign(node.shape.size(), kOpen);
  node.offset = operand.offset;
  for (const AxisGroup& group : axis_groups(view, operand.shape, node.shape)) {
    const int64_t innermost = operand.strides[group.from_end - 1];
    int64_t stride = innermost;
    for (size_t axis = group.from_end; axis-- > group.from_begin; stride *= operand.shape[axis]) {
      if (operand.shape[axis] > 1 && operand.strides[axis] != stride) return std::nullopt;
    }
    stride = innermost;
    for (size_t axis = group.to_end; axis-- > group.to_begin; stride *= node.shape[axis]) {
      node.strides[axis] = stride;
    }
  }
  for (size_t axis = 0; axis < view.steps.size(); ++axis) {
    node.offset += view.starts[axis] * node.strides[axis];
    node.strides[axis] *= view.steps[axis];
  }

  // An axis outside the groups steps over all that follow it, as it does in row-major order.
  int64_t span = 1;
  for (int axis = static_cast<int>(node.shape.size()); axis-- > 0;) {
    int64_t& stride = node.strides[axis];
    if (stride == kOpen) stride = node.batch_axis == axis ? sample_span(graph, id) : span;
    span = std::max(span, stride * node.shape[axis]);
  }
  return node;
}

NodeId storage_of(const Graph& graph, NodeId id) {
  while (graph[id].is<View>()) id = graph[id].operands[0];
  return id;
}

std::optional<Shape> repeats_of(const Graph& graph, NodeId id) {
  const Node& node = graph[id];
  const auto* gather = node.as<Gather>();
  if (!gather) return std::nullopt;
  Shape repeats(node.shape.size(), 1);
  for (size_t i = 0; i < gather->axes.size(); ++i) {
    const int axis = gather->axes[i];
    const int64_t size = graph[node.operands[0]].shape[axis], count = node.shape[axis] / size;
    const Node& indices = graph[node.operands[1 + i]];
    if (!is_map(indices, "clamp") || count * size != node.shape[axis] ||
        !std::has_single_bit<uint64_t>(count))
      return std::nullopt;
    const Node& nearest = graph[indices.operands[0]];
    if (!is_map(nearest, "nearest_pixel") ||
        nearest.as<Map>()->parameters[0] != 1 / static_cast<double>(count))
      return std::nullopt;
    repeats[axis] = count;
  }
  return repeats;
}

NodeId before_reshapes(const Graph& graph, NodeId id) {
  while (graph[id].is_reshape()) id = graph[id].operands[0];
  return id;
}

}  // namespace kgen::ir
