#include "compiler/plan/layer_input.h"

#include <llvm/Support/MathExtras.h>

#include <algorithm>

#include "ir/builder.h"
#include "ir/strides.h"
#include "ir/view.h"

namespace kgen::compiler {
namespace {

constexpr int64_t kLeastCopyBytes = 4;    // of `cp.async`
constexpr int64_t kRowBytes = 16;         // TMA takes rows that are multiples of this
constexpr int64_t kProductRowBytes = 32;  // the terms of one product

MemoryFormat best_format(const ir::Shape& shape, const ir::Contraction& layer, ElementType type) {
  return layer.axes.empty() || fills_products(shape, layer, type) ? MemoryFormat::kChannelsLast
                                                                  : MemoryFormat::kContiguous;
}

size_t row_axis(MemoryFormat format, const ir::Shape& shape) {
  return format == MemoryFormat::kChannelsLast ? 1 : shape.size() - 1;
}

// Whether the axes lie in this order, the innermost first and dense. Where an axis leaves a gap
// after those before it, as a slice does, rows start on whole vectors.
bool lies_in_order(const ir::Graph& graph, ir::NodeId id, const ir::Axes& order) {
  const ir::Node& node = graph[id];
  const auto is_aligned = [&](int64_t elements) {
    return elements * element_bytes(node.type) % kRowBytes == 0;
  };
  if (!is_aligned(node.offset) ||
      node.batch_axis.has_value() != graph[ir::storage_of(graph, id)].batch_axis.has_value()) {
    return false;
  }
  int64_t span = 1;
  for (const int axis : order) {
    if (node.shape[axis] == 1 && node.batch_axis != axis) continue;
    const int64_t stride = node.strides[axis];
    if (stride != span &&
        (axis == order.front() || span == 1 || stride < span || !is_aligned(stride)))
      return false;
    span = stride * node.shape[axis];
  }
  return true;
}

ir::Axes innermost_first(const ir::Strides& strides) {
  ir::Axes order = ir::axis_range(0, static_cast<int>(strides.size()));
  std::ranges::reverse(order);
  std::ranges::stable_sort(order, {}, [&](int axis) { return strides[axis]; });
  return order;
}

bool lies_with_gaps_in(MemoryFormat format, const ir::Graph& graph, ir::NodeId id) {
  return lies_in_order(graph, id, innermost_first(ir::strides_in(format, graph[id].shape)));
}

}  // namespace

// With few channels, a product is filled with taps, which only planes have side by side. And a
// product must not reach from one group's channels into the next's.
bool fills_products(const ir::Shape& input, const ir::Contraction& layer, ElementType type) {
  const int64_t group_bytes = input[1] / layer.groups * element_bytes(type);
  return layer.groups == 1 ? group_bytes >= kRowBytes : group_bytes % kProductRowBytes == 0;
}

std::optional<ir::Strides> strides_of_plain_copy(const ir::Graph& graph, ir::NodeId input) {
  const ir::Node& node = graph[input];
  if (!graph[ir::before_reshapes(graph, input)].is<ir::View>()) return std::nullopt;
  for (const MemoryFormat format : kMemoryFormats) {
    if (lies_with_gaps_in(format, graph, input)) return std::nullopt;
  }
  return ir::row_major_strides(node.shape);
}

// A tensor map takes the other axes in any order, and stays put along one that repeats.
std::optional<ir::Strides> strides_of_attention_copy(const ir::Graph& graph, ir::NodeId operand,
                                                     int head_axis, ElementType type) {
  const ir::Node& node = graph[operand];
  const int rank = static_cast<int>(node.shape.size());
  const int64_t vector = kRowBytes / element_bytes(type);
  ir::Axes order = {head_axis};
  bool is_aligned = true;
  for (const int axis : innermost_first(node.strides)) {
    if (axis == head_axis || (axis < rank - 2 && node.strides[axis] == 0)) continue;
    order.push_back(axis);
    is_aligned &=
        (node.shape[axis] == 1 && node.batch_axis != axis) || node.strides[axis] % vector == 0;
  }
  if (node.type == type && is_aligned && lies_in_order(graph, operand, order)) return std::nullopt;

  ir::Shape padded = node.shape;
  padded[head_axis] = static_cast<int64_t>(llvm::alignTo(padded[head_axis], vector));
  std::swap(padded[head_axis], padded.back());
  ir::Strides strides = ir::row_major_strides(padded);
  std::swap(strides[head_axis], strides.back());
  return strides;
}

std::optional<ir::Strides> strides_of_needed_copy(const ir::Graph& graph, ir::NodeId id,
                                                  const ir::Contraction& layer, ElementType type,
                                                  bool transposes) {
  const ir::Node& input = graph[id];
  const MemoryFormat best = best_format(input.shape, layer, type);
  for (const MemoryFormat format : {best, transposes ? best : MemoryFormat::kContiguous}) {
    const int64_t row_bytes = input.shape[row_axis(format, input.shape)] * element_bytes(type);
    // The planar feed counts groups as images, which must then follow one another without a gap.
    const bool allows_gaps =
        layer.groups == 1 || layer.axes.empty() || format == MemoryFormat::kChannelsLast;
    if (input.type == type && lies_with_gaps_in(format, graph, id) &&
        (allows_gaps || ir::lies_in(format, input)) && row_bytes % kLeastCopyBytes == 0) {
      return std::nullopt;
    }
  }
  ir::Shape padded = input.shape;
  int64_t& row = padded[row_axis(best, padded)];
  row = static_cast<int64_t>(llvm::alignTo(row, kRowBytes / element_bytes(type)));
  return ir::strides_in(best, padded);
}

}  // namespace kgen::compiler
