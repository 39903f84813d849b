#include "compiler/plan/unfold.h"

#include <algorithm>

#include "compiler/plan/layer_input.h"
#include "compiler/rewrites/rewriter.h"
#include "ir/geometry.h"
#include "ir/map_ops.h"
#include "ir/verify.h"

namespace kgen::compiler {
namespace {

using ir::NodeId;
using ir::Shape;

// Within these, a box with its halo fits in shared memory, and all phases in registers.
constexpr int64_t kMostReach = 9;
constexpr int64_t kMostStride = 4;
constexpr int64_t kMostPhases = 16;

// Positions are computed in fp32, with room for an approximate quotient to be rounded rightly.
constexpr int64_t kMostPositions = 1 << 24;
constexpr int64_t kMostQuotient = 1 << 18;
constexpr double kMostGrowth = 64;  // of the unfolded tensor, over the input and the result
constexpr double kMostSampleElements = 1 << 30;

bool should_unfold(const ir::Graph& graph, const ir::Node& node) {
  const auto& layer = *node.as<ir::Contraction>();
  const ir::Node& input = graph[node.operands[0]];
  if (layer.groups > 1 && layer.groups == input.shape[1]) return false;  // depthwise
  if (!layer.transposed && fills_products(input.shape, layer, input.type)) return false;

  const ir::Node &by_tap = layer.transposed ? node : input,
                 &by_pixel = layer.transposed ? input : node;
  auto elements = static_cast<double>(input.shape[0] * by_tap.shape[1]);
  double phases = 1;
  bool is_wide = false;
  for (size_t i = 0; i < layer.axes.size(); ++i) {
    const ir::WindowAxis& axis = layer.axes[i];
    const int64_t margin = ir::reach(axis) + axis.pad_before + 2 * axis.stride;
    if (by_tap.shape[2 + i] + axis.pad_after + margin > kMostPositions || margin > kMostQuotient)
      return false;
    elements *= static_cast<double>(axis.size * by_pixel.shape[2 + i]);
    if (layer.transposed) phases *= static_cast<double>(axis.stride);
    is_wide |= ir::reach(axis) > kMostReach || axis.stride > kMostStride;
  }
  const auto moved =
      static_cast<double>(ir::element_count(input.shape) + ir::element_count(node.shape));
  const auto samples = static_cast<double>(node.batch_axis ? graph.batch : 1);
  return (is_wide || phases > kMostPhases) && elements <= kMostGrowth * moved &&
         elements / samples <= kMostSampleElements;
}

// Looks elements up at computed positions, and gives zero for those outside the table.
class Lookup {
 public:
  Lookup(Rewriter& out, NodeId table) : out_(out), table_(table) {}

  // first, first + step, and so on, along an axis of the result.
  NodeId count(int axis, int64_t size, int64_t step = 1, int64_t first = 0) const {
    return scaled(out_.iota(size, axis, out_.rank(table_)), step, first);
  }

  NodeId scaled(NodeId x, int64_t factor, int64_t shift = 0) const {
    if (factor != 1) x = out_.map("mul", x, static_cast<double>(factor));
    return shift == 0 ? x : out_.map("add", x, static_cast<double>(shift));
  }

  // Where the division leaves a remainder, the element is zero too.
  NodeId quotient(NodeId x, int64_t divisor) {
    if (divisor == 1) return x;
    const NodeId near = out_.map("mul", x, 1 / static_cast<double>(divisor));
    const NodeId above_zero = out_.map("add", near, kMostQuotient + 0.5);
    const NodeId whole = scaled(out_.map("trunc", above_zero), 1, -kMostQuotient);
    misses_.push_back(out_.map("sub", x, scaled(whole, divisor)));
    return whole;
  }

  void index(int axis, NodeId position, bool may_miss = true) {
    axes_.push_back(axis);
    positions_.push_back(position);
    if (!may_miss) return;
    const ir::Map inside{&ir::map_op("clamp"),
                         {0, static_cast<double>(out_.shape(table_)[axis] - 1)}};
    misses_.push_back(out_.map("sub", position, out_.map(inside, {position})));
  }

  NodeId elements() const {
    NodeId found = out_.gather(table_, axes_, positions_);
    for (const NodeId miss : misses_) {
      found = out_.map({&ir::map_op("masked_fill"), {0}}, {found, miss});
    }
    return found;
  }

 private:
  Rewriter& out_;
  NodeId table_;
  ir::Axes axes_;
  std::vector<NodeId> positions_;
  std::vector<NodeId> misses_;  // each is zero where an element counts
};

// The layer with its taps as channels: of its input, or if it is transposed of its result.
NodeId pointwise(Rewriter& out, const ir::Node& node, NodeId input, const Shape& result) {
  ir::Contraction layer = *node.as<ir::Contraction>();
  const NodeId filter = out.copy_of(node.operands[1]);
  Shape matrix(result.size(), 1);
  matrix[0] = out.shape(filter)[0];
  matrix[1] = out.shape(filter)[1] * ir::tap_count(layer.axes);
  std::ranges::fill(layer.axes, ir::WindowAxis{});
  return out.add(layer, {input, out.reshape(filter, matrix, std::nullopt)}, result,
                 node.batch_axis);
}

// The windows are [N, pixels..., C, taps...], so that the layer reads them as channels-last.
NodeId unfold_and_multiply(Rewriter& out, const ir::Node& node) {
  const auto& axes = node.as<ir::Contraction>()->axes;
  const int rank = static_cast<int>(axes.size());
  const NodeId x = out.copy_of(node.operands[0]);
  Shape table = out.shape(x);
  table.insert(table.begin() + 1, rank, 1);

  Lookup lookup(out, out.reshape(x, table, node.batch_axis));
  Shape rows = {table[0]};
  for (int i = 0; i < rank; ++i) {
    const ir::WindowAxis& axis = axes[i];
    rows.push_back(node.shape[2 + i]);
    const NodeId start = lookup.count(1 + i, rows.back(), axis.stride, -axis.pad_before);
    const NodeId tap = lookup.count(2 + rank + i, axis.size, axis.dilation);
    lookup.index(2 + rank + i, out.map("add", start, tap), axis.pad_before + axis.pad_after > 0);
  }
  rows.push_back(table[1 + rank] * ir::tap_count(axes));

  ir::Axes channels_second = ir::axis_range(0, rank + 2);
  std::rotate(channels_second.begin() + 1, channels_second.end() - 1, channels_second.end());
  const NodeId windows =
      out.reshape(out.stored_as(out.type(x), lookup.elements()), rows, node.batch_axis);
  return pointwise(out, node, out.permute(windows, channels_second), node.shape);
}

// Result `whole * stride + phase` takes tap t of input `whole + shift` wherever
//
//   t * dilation + shift * stride = phase + pad_before
//
// The terms of that sum count through the taps or the shifts, whichever are fewer. They are looked
// up in [N, K, taps..., inputs...], and lie in [N, K, whole, phase, whole, phase..., terms...].
NodeId multiply_and_fold(Rewriter& out, const ir::Node& node) {
  const auto& axes = node.as<ir::Contraction>()->axes;
  const int rank = static_cast<int>(axes.size());
  const NodeId x = out.copy_of(node.operands[0]);
  Shape products = out.shape(x), table = {node.shape[0], node.shape[1]}, whole_pixels = table;
  products[1] = node.shape[1] * ir::tap_count(axes);
  for (const ir::WindowAxis& axis : axes) table.push_back(axis.size);
  table.append(products.begin() + 2, products.end());
  table.append(rank, 1);

  Lookup lookup(out, out.reshape(pointwise(out, node, x, products), table, node.batch_axis));
  ir::Axes term_axes;
  for (int i = 0; i < rank; ++i) {
    const auto [taps, stride, dilation, pad, unused] = axes[i];
    const int64_t wholes = (node.shape[2 + i] + stride - 1) / stride;
    const int64_t most_shift = (pad + stride - 1) / stride;
    const int64_t shifts = (ir::reach(axes[i]) - 1 + most_shift * stride - pad) / stride + 1;
    const int terms = 2 + 2 * rank + i;
    const NodeId total = lookup.count(3 + 2 * i, stride, 1, pad);
    NodeId tap = 0, shift = 0;
    if (taps < shifts) {
      tap = lookup.count(terms, taps);
      shift = lookup.quotient(out.map("sub", total, lookup.scaled(tap, dilation)), stride);
    } else {
      shift = lookup.count(terms, shifts, -1, most_shift);
      tap = lookup.quotient(out.map("sub", total, lookup.scaled(shift, stride)), dilation);
    }
    lookup.index(2 + i, tap);
    lookup.index(2 + rank + i, out.map("add", lookup.count(2 + 2 * i, wholes), shift));
    if (std::min(taps, shifts) > 1) term_axes.push_back(terms);
    whole_pixels.push_back(wholes * stride);
  }
  NodeId sums = lookup.elements();
  if (!term_axes.empty()) sums = out.reduce(ir::Reducer::kSum, sums, term_axes);
  return out.crop(out.reshape(sums, whole_pixels, node.batch_axis), node.shape);
}

}  // namespace

ir::Graph unfold_wide_layers(const ir::Graph& graph) {
  ir::Graph result = Rewriter::apply(graph, [&](Rewriter& out, NodeId id) -> std::optional<NodeId> {
    const auto* layer = graph[id].as<ir::Contraction>();
    if (!layer || !should_unfold(graph, graph[id])) return std::nullopt;
    return (layer->transposed ? multiply_and_fold : unfold_and_multiply)(out, graph[id]);
  });
  ir::verify(result, "unfold_wide_layers");
  return result;
}

}  // namespace kgen::compiler
