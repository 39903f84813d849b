#include "codegen/tensor/layer.h"

#include <llvm/ADT/STLExtras.h>

#include <algorithm>

#include "codegen/base/arithmetic.h"
#include "ir/strides.h"

namespace kgen::codegen {
namespace {

bool by_offset(const Tap& a, const Tap& b) { return a.offset < b.offset; }

LayerAxis make_axis(const ir::WindowAxis& window, bool transposed, int64_t input, int64_t output) {
  const auto stride = static_cast<int>(window.stride);
  LayerAxis axis{.input = input,
                 .positions = transposed ? ceil_div(output, stride) : output,
                 .step = transposed ? 1 : stride,
                 .phases = transposed ? stride : 1,
                 .dilation = static_cast<int>(window.dilation),
                 .taps = {}};
  for (int index = 0; index < window.size; ++index) {
    const int64_t shift = index * window.dilation - window.pad_before;
    const int64_t whole = round_down(shift, stride);
    axis.taps.push_back(
        transposed ? Tap{static_cast<int>(shift - whole), index, static_cast<int>(-whole / stride)}
                   : Tap{0, index, static_cast<int>(shift)});
  }
  return axis;
}

// A pointwise layer's image is one long row, unless a view has split its axes or its rows have
// gaps.
bool is_one_row(const ir::Contraction& op, const ir::Domain& domain, const ir::Node& input) {
  for (size_t axis = 3; axis < input.shape.size(); ++axis) {
    if (input.strides[axis - 1] != input.strides[axis] * input.shape[axis]) return false;
  }
  return llvm::all_of(op.axes,
                      [](const ir::WindowAxis& axis) { return axis == ir::WindowAxis{}; }) &&
         llvm::none_of(domain.dims,
                       [](const ir::Dim& dim) { return dim.axis > 1 && dim.stride > 1; });
}

int count_result_channels(const ir::Graph& graph, const ir::Kernel& kernel) {
  if (kernel.stores.empty()) return 1;
  const auto bytes = [&](ir::NodeId id) { return ir::bytes_of(graph[id]); };
  const ir::NodeId largest = std::ranges::max(kernel.stores, {}, bytes);
  const ir::Index offset =
      ir::offset_at(kernel.domain.positions.at(largest), graph[largest].strides);
  if (offset.terms().empty() || offset.terms().back().atom.dividend) return 1;
  const ir::Dim& innermost = kernel.domain.dims[offset.terms().back().atom.variable];
  if (innermost.axis != 1 || innermost.stride != 1) return 1;
  return static_cast<int>(kVectorBytes / element_bytes(graph[largest].type));
}

// How far along an axis the kernel uses its layer's result. A pool leaves out what does not fill a
// window, and a second pool more.
int64_t used_extent(const ir::Graph& graph, const ir::Kernel& kernel, int axis) {
  const ir::Domain& domain = kernel.domain;
  const ir::Index& along = domain.positions.at(kernel.root())[axis];
  if (along.is_zero()) return 1;
  const auto& [stride, outermost] = along.terms().front();

  std::vector<ir::NodeId> ends = kernel.stores;
  for (const ir::NodeId id : kernel.nodes) {
    if (graph[id].is<ir::Reduce>() && domain.contains(graph[id].operands[0]) &&
        (!domain.contains(id) || domain.reduced_dims(graph[id])[outermost.variable])) {
      ends.push_back(graph[id].operands[0]);
    }
  }
  int64_t most = 1;
  for (const ir::NodeId id : ends) {
    int64_t used = outermost.size;
    for (const ir::Bound& edge : ir::bounds_of(domain.positions.at(id), graph.sample_shape(id))) {
      for (const auto& [coefficient, atom] : edge.index.terms()) {
        if (atom == outermost)
          used = std::min(used, ceil_div(edge.limit - edge.index.constant(), coefficient));
      }
    }
    most = std::max(most, used);
  }
  return most * stride;
}

bool has_exact_dims(const ir::Shape& result, const ir::Domain& domain) {
  return llvm::all_of(domain.dims, [&](const ir::Dim& dim) {
    return dim.axis == 1 || dim.stride * dim.extent <= result[dim.axis];
  });
}

}  // namespace

int LayerAxis::first_offset() const {
  return std::min_element(taps.begin(), taps.end(), by_offset)->offset;
}

int LayerAxis::last_offset() const {
  return std::max_element(taps.begin(), taps.end(), by_offset)->offset;
}

int Layer::tap_stride(int axis) const {
  return axis == kWidth ? 1 : tap_stride(axis + 1) * static_cast<int>(axes[axis + 1].taps.size());
}

int64_t Layer::sample_pixels() const {
  return images * axes[kDepth].positions * axes[kHeight].positions * axes[kWidth].positions;
}

runtime::Affine Layer::in_each_sample(int64_t count) const {
  return is_batched ? runtime::Affine{0, count} : runtime::Affine{count, 0};
}

Layer make_layer(const ir::Graph& graph, const ir::Kernel& kernel) {
  const ir::Node& node = graph[kernel.root()];
  const auto& op = *node.as<ir::Contraction>();
  const ir::Shape input = graph.sample_shape(node.operands[0]);
  const ir::Shape output = graph.sample_shape(kernel.root());
  const ir::Node& operand = graph[kernel.mapped_input.value_or(node.operands[0])];
  const int rank = static_cast<int>(op.axes.size());

  Layer layer{
      .precision = graph.precision,
      .input_type = operand.type,
      .spatial_rank = rank,
      .is_transposed = op.transposed,
      .has_image_filters = op.has_image_filters,
      .has_input_maps = kernel.mapped_input.has_value(),
      .is_batched = node.batch_axis.has_value(),
      .batch = node.batch_axis ? graph.batch : 1,
      .images = rank == 0 ? 1 : input[0],
      .image_root_axes = rank == 0 ? std::vector<int>{} : std::vector<int>{0},
      .groups = op.groups,
      .in_channels = input[1] / op.groups,
      .out_channels = output[1] / op.groups,
      .channel_stride = operand.strides[1],
      .image_stride = rank == 0 ? ir::sample_span(graph, graph.id_of(operand)) : operand.strides[0],
      .has_exact_dims = has_exact_dims(output, kernel.domain),
      .result_channels = count_result_channels(graph, kernel)};
  LayerAxis& width = layer.axes[kWidth];
  if (rank == 0) {
    width = {.input = input[0],
             .input_stride = operand.strides[0],
             .positions = input[0],
             .root_axes = {0}};
  } else if (is_one_row(op, kernel.domain, operand) &&
             ir::element_count(input) / input[1] == ir::element_count(output) / output[1]) {
    width.input_stride = operand.strides.back();
    for (int axis = 2; axis < 2 + rank; ++axis) {
      width.positions = width.input *= input[axis];
      width.root_axes.push_back(axis);
    }
  } else {
    for (int i = 0; i < rank; ++i) {
      LayerAxis& axis = layer.axes[3 - rank + i];
      axis = make_axis(op.axes[i], op.transposed, input[2 + i], output[2 + i]);
      axis.input_stride = operand.strides[2 + i];
      axis.root_axes = {2 + i};
      axis.used_positions =
          std::min(axis.positions, ceil_div(used_extent(graph, kernel, 2 + i), axis.phases));
    }
  }
  return layer;
}

}  // namespace kgen::codegen
