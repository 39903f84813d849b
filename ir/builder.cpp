#include "ir/builder.h"

#include <algorithm>
#include <utility>

#include <llvm/ADT/STLExtras.h>
#include "ir/map_ops.h"

namespace kgen::ir {

Axes axis_range(int begin, int end) {
  Axes axes;
  for (int axis = begin; axis < end; ++axis) axes.push_back(axis);
  return axes;
}

int64_t extent_of(const Shape& shape, llvm::ArrayRef<int> axes) {
  int64_t extent = 1;
  for (const int axis : axes) extent *= shape[axis];
  return extent;
}

NodeId Builder::append(Node node) {
  graph_.nodes.push_back(std::move(node));
  return graph_.size() - 1;
}

NodeId Builder::add(Op op, llvm::ArrayRef<NodeId> operands, Shape shape,
                    std::optional<int> batch_axis) {
  Node node{
      std::move(op), {operands.begin(), operands.end()}, std::move(shape), batch_axis, origin_};
  if (node.is<View>()) node.type = graph_[operands[0]].type;
  return append(std::move(node));
}

NodeId Builder::constant(double value, int rank) {
  return add(Constant{value}, {}, Shape(rank, 1), std::nullopt);
}

NodeId Builder::iota(int64_t count, int axis, int rank) {
  Shape shape(rank, 1);
  shape[axis] = count;
  return add(Iota{}, {}, std::move(shape), std::nullopt);
}

NodeId Builder::combine(Op op, llvm::ArrayRef<NodeId> operands, Shape shape) {
  std::optional<int> axis;
  for (const NodeId operand : operands) {
    if (batch_axis(operand)) axis = batch_axis(operand);
  }
  return add(std::move(op), operands, std::move(shape), axis);
}

Shape Builder::broadcast_shape(llvm::ArrayRef<NodeId> operands) const {
  Shape result = shape(operands[0]);
  for (const NodeId operand : operands) {
    KGEN_CHECK(graph_[operand].shape.size() == result.size(), "operands differ in rank");
    for (size_t axis = 0; axis < result.size(); ++axis) {
      result[axis] = std::max(result[axis], graph_[operand].shape[axis]);
    }
  }
  return result;
}

NodeId Builder::map(Map op, llvm::ArrayRef<NodeId> operands) {
  return combine(std::move(op), operands, broadcast_shape(operands));
}

NodeId Builder::map(std::string_view name, NodeId x) { return map(Map{&map_op(name)}, {x}); }

NodeId Builder::map(std::string_view name, NodeId x, NodeId y) {
  return map(Map{&map_op(name)}, {x, y});
}

NodeId Builder::map(std::string_view name, NodeId x, double y) {
  return map(name, x, constant(y, rank(x)));
}

NodeId Builder::reduce(Reducer reducer, NodeId x, Axes axes) {
  Shape result = shape(x);
  for (const int axis : axes) result[axis] = 1;
  return add(Reduce{reducer, std::move(axes)}, {x}, std::move(result), batch_axis(x));
}

NodeId Builder::reshape(NodeId x, Shape shape, std::optional<int> batch_axis) {
  if (graph_[x].shape == shape && graph_[x].batch_axis == batch_axis) return x;
  return add(View{View::Kind::kReshape}, {x}, std::move(shape), batch_axis);
}

NodeId Builder::matmul(NodeId left, NodeId right) {
  Shape result = broadcast_shape({left, right});
  result.end()[-2] = graph_[left].shape.end()[-2];
  result.back() = graph_[right].shape.back();
  return combine(Matmul{}, {left, right}, std::move(result));
}

NodeId Builder::gather(NodeId table, llvm::ArrayRef<int> axes, llvm::ArrayRef<NodeId> indices) {
  Shape result = broadcast_shape(indices);
  for (int axis = 0; axis < rank(table); ++axis) {
    if (!llvm::is_contained(axes, axis))
      result[axis] = std::max(result[axis], graph_[table].shape[axis]);
  }
  llvm::SmallVector<NodeId> operands = {table};
  llvm::append_range(operands, indices);
  return combine(Gather{{axes.begin(), axes.end()}}, operands, std::move(result));
}

NodeId Builder::permute(NodeId x, Axes axes) {
  if (std::ranges::is_sorted(axes)) return x;
  Shape result;
  std::optional<int> moved_batch_axis;
  for (const int axis : axes) {
    if (batch_axis(x) == axis) moved_batch_axis = static_cast<int>(result.size());
    result.push_back(graph_[x].shape[axis]);
  }
  return add(View{View::Kind::kPermute, std::move(axes)}, {x}, std::move(result), moved_batch_axis);
}

NodeId Builder::transpose(NodeId x, int axis, int other) {
  Axes axes = axis_range(0, rank(x));
  std::swap(axes[axis], axes[other]);
  return permute(x, std::move(axes));
}

NodeId Builder::crop(NodeId x, Shape shape) {
  if (graph_[x].shape == shape) return x;
  return add(View::whole_slice(rank(x)), {x}, std::move(shape), batch_axis(x));
}

NodeId Builder::slice(NodeId x, int axis, int64_t start, int64_t size, int64_t step) {
  Shape result = shape(x);
  if (std::exchange(result[axis], size) == size) return x;
  View view = View::whole_slice(rank(x));
  view.starts[axis] = start;
  view.steps[axis] = size > 1 ? step : 1;
  return add(std::move(view), {x}, std::move(result), batch_axis(x));
}

NodeId Builder::expand(NodeId x, Shape shape, std::optional<int> batch_axis) {
  const Node& operand = graph_[x];
  if (operand.shape == shape && operand.batch_axis == batch_axis) return x;
  View view = View::whole_slice(rank(x));
  for (int axis = 0; axis < rank(x); ++axis) {
    const bool gains_batch = batch_axis == axis && operand.batch_axis != axis;
    if (gains_batch || operand.shape[axis] != shape[axis]) view.steps[axis] = 0;
  }
  return add(std::move(view), {x}, std::move(shape), batch_axis);
}

NodeId Builder::concat(llvm::ArrayRef<NodeId> parts, int axis) {
  if (parts.size() == 1) return parts.front();
  Shape result = shape(parts.front());
  for (const NodeId part : parts.drop_front()) result[axis] += graph_[part].shape[axis];
  return combine(Concat{axis}, parts, std::move(result));
}

NodeId Builder::stored_as(ElementType type, NodeId x) {
  return graph_[x].type == type ? x : copy(x, type);
}

NodeId Builder::copy(NodeId x, ElementType type, Strides strides) {
  return append(
      {Map{&map_op("identity")}, {x}, shape(x), batch_axis(x), origin_, type, std::move(strides)});
}

}  // namespace kgen::ir
