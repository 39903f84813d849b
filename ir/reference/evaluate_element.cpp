#include "ir/reference/evaluate_element.h"

#include <optional>

#include <limits>
#include "ir/geometry.h"
#include "ir/map_ops.h"
#include "ir/reference/evaluate_parts.h"

namespace kgen::ir {
namespace {

constexpr size_t kMostKnown = 1 << 16;  // elements that are remembered of a node

Shape last_axes(const Shape& shape, size_t count) { return {shape.end() - count, shape.end()}; }

// Where a tap meets a plane of the input on the way to an element of the result's, if it does.
std::optional<int64_t> tap_offset(const Contraction& op, int64_t tap, int64_t element,
                                  const Shape& in_plane, const Shape& out_plane) {
  int64_t offset = 0;
  int64_t stride = 1;
  for (size_t i = op.axes.size(); i-- > 0;) {
    const WindowAxis& axis = op.axes[i];
    const auto in =
        input_position(axis, op.transposed, element % out_plane[i], tap % axis.size, in_plane[i]);
    if (!in) return std::nullopt;
    offset += *in * stride;
    stride *= in_plane[i];
    element /= out_plane[i];
    tap /= axis.size;
  }
  return offset;
}

}  // namespace

ElementEvaluator::ElementEvaluator(const Graph& graph,
                                   const std::map<NodeId, ElementReader>& readers)
    : graph_(graph), readers_(graph.size()), known_(graph.size()) {
  for (const auto& [id, reader] : readers) readers_[id] = reader;
}

double ElementEvaluator::at(NodeId id, int64_t index) {
  ++visits_;
  if (readers_[id]) return readers_[id](index);
  const Node& node = graph_[id];
  const auto computed = [&] {
    return std::visit([&](const auto& op) { return compute(op, node, index); }, node.op);
  };
  if (node.is<View>()) return computed();

  std::unordered_map<int64_t, double>& known = known_[id];
  if (const auto found = known.find(index); found != known.end()) return found->second;
  if (known.size() == kMostKnown) known.clear();
  return known[index] = computed();
}

double ElementEvaluator::compute(const Input& input, const Node&, int64_t) {
  KGEN_BUG("input '{}' has no reader", input.name);
}

double ElementEvaluator::compute(const Weight& weight, const Node&, int64_t) {
  KGEN_BUG("weight '{}' has no reader", weight.name);
}

double ElementEvaluator::compute(const Constant& constant, const Node&, int64_t) {
  return constant.value;
}

double ElementEvaluator::compute(const Map& map, const Node& node, int64_t index) {
  const auto operand = [&](NodeId id) {
    return at(id, offset_of(index, node.shape, graph_[id].shape));
  };
  return map.op->evaluate(operand(node.operands.front()), operand(node.operands.back()),
                          map.arguments());
}

double ElementEvaluator::compute(const Contraction& contraction, const Node& node, int64_t index) {
  const NodeId input = node.operands[0], filter = node.operands[1];
  const size_t rank = contraction.axes.size();
  const Shape in_plane = last_axes(graph_[input].shape, rank);
  const Shape out_plane = last_axes(node.shape, rank);
  const int64_t in_count = element_count(in_plane), out_count = element_count(out_plane);
  const int64_t taps = tap_count(contraction.axes);
  const int64_t group_in = graph_[input].shape[1] / contraction.groups;
  const int64_t group_out = node.shape[1] / contraction.groups;
  const FilterStrides strides = filter_strides(contraction, group_in, group_out);

  const int64_t plane = index / out_count;
  const int64_t first_in_plane = plane / group_out * group_in;
  const int64_t first_window =
      contraction.has_image_filters
          ? plane * group_in
          : plane % node.shape[1] / group_out * strides.group + plane % group_out * strides.out;
  double sum = 0;
  for (int64_t tap = 0; tap < taps; ++tap) {
    const auto offset = tap_offset(contraction, tap, index % out_count, in_plane, out_plane);
    for (int64_t c = 0; offset && c < group_in; ++c) {
      sum += at(input, (first_in_plane + c) * in_count + *offset) *
             at(filter, (first_window + c * strides.in) * taps + tap);
    }
  }
  return sum;
}

double ElementEvaluator::compute(const Window& window, const Node& node, int64_t index) {
  const NodeId x = node.operands[0];
  const Shape in_plane = last_axes(graph_[x].shape, window.axes.size());
  const Shape out_plane = last_axes(node.shape, window.axes.size());
  const int64_t out_count = element_count(out_plane);
  const int64_t first = index / out_count * element_count(in_plane);
  const auto [offsets, divisor] = window_members(window, index % out_count, in_plane, out_plane);
  std::vector<double> members;
  members.reserve(offsets.size());
  for (const int64_t offset : offsets) members.push_back(at(x, first + offset));
  return reduce_window(window, members, divisor);
}

double ElementEvaluator::compute(const Reduce& reduce, const Node& node, int64_t index) {
  const NodeId x = node.operands[0];
  const Shape& shape = graph_[x].shape;
  Shape reduced(shape.size(), 1);
  for (const int axis : reduce.axes) reduced[axis] = shape[axis];
  const int64_t first = offset_of(index, node.shape, shape);
  std::vector<double> members(element_count(reduced));
  for (int64_t i = 0; i < std::ssize(members); ++i) {
    members[i] = at(x, first + offset_of(i, reduced, shape));
  }
  return reduce_values(reduce.reducer, members);
}

double ElementEvaluator::compute(const Iota&, const Node&, int64_t index) {
  return static_cast<double>(index);
}

double ElementEvaluator::compute(const Matmul&, const Node& node, int64_t index) {
  const NodeId left = node.operands[0], right = node.operands[1];
  const int64_t rows = node.shape.end()[-2], columns = node.shape.back(),
                terms = graph_[left].shape.back();
  const auto matrix_of = [&](NodeId id) {
    return matrix_number(index / rows / columns, node.shape, graph_[id].shape);
  };
  const int64_t row = (matrix_of(left) * rows + index / columns % rows) * terms;
  const int64_t column = matrix_of(right) * terms * columns + index % columns;
  double sum = 0;
  for (int64_t k = 0; k < terms; ++k) sum += at(left, row + k) * at(right, column + k * columns);
  return sum;
}

double ElementEvaluator::compute(const Concat&, const Node& node, int64_t index) {
  const auto [part, offset] = concat_source(graph_, node, index);
  return at(part, offset);
}

double ElementEvaluator::compute(const Gather&, const Node& node, int64_t index) {
  const auto offset =
      gather_source(graph_, node, index, std::bind_front(&ElementEvaluator::at, this));
  return offset ? at(node.operands[0], *offset) : std::numeric_limits<double>::quiet_NaN();
}

double ElementEvaluator::compute(const View&, const Node& node, int64_t index) {
  if (node.is_reshape()) return at(node.operands[0], index);
  const NodeId id = graph_.id_of(node);
  const ViewOffsets& source = views_.try_emplace(id, graph_, id).first->second;
  return at(node.operands[0], source(index));
}

}  // namespace kgen::ir
