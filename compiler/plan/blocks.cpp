#include "compiler/plan/blocks.h"

#include <algorithm>
#include <numeric>

#include "compiler/rewrites/rewriter.h"
#include "ir/strides.h"
#include "ir/verify.h"

namespace kgen::compiler {
namespace {

using ir::NodeId;
using ir::Shape;

// Along each spatial axis. No window may read a part of a block that the input's end has cut short.
Shape block_of(const ir::Contraction& layer, const Shape& input, const Shape& result) {
  Shape block;
  for (size_t i = 0; i < layer.axes.size(); ++i) {
    const ir::WindowAxis& axis = layer.axes[i];
    const int64_t common =
        axis.dilation == 1 ? std::gcd(std::gcd(axis.size, axis.stride), axis.pad_before) : 1;
    const int64_t length = input[2 + i];
    const int64_t end = (result[2 + i] - 1) * axis.stride + axis.size - axis.pad_before;
    const bool has_whole_blocks = std::max(end, common) <= length / common * common;
    block.push_back(layer.transposed || has_whole_blocks ? common : std::gcd(common, length));
  }
  return block;
}

// Moves the pixels of blocks between the spatial axes of [A, B, spatial...] and its axis B.
class Blocks {
 public:
  // `lead` says that they come before B's own digit, as they do in channels-last memory.
  Blocks(Rewriter& out, Shape block, bool lead) : out_(out), block_(std::move(block)) {
    for (int i = 0; i < rank(); ++i) order_.push_back(3 + 2 * i);
    order_.insert(lead ? order_.end() : order_.begin(), 1);
    order_.insert(order_.begin(), 0);
    for (int i = 0; i < rank(); ++i) order_.push_back(2 + 2 * i);
  }

  // The shape with the pixels as channels.
  Shape packed(Shape shape, bool keeps_short_blocks) const {
    shape[1] *= ir::element_count(block_);
    for (int i = 0; i < rank(); ++i) {
      shape[2 + i] = (shape[2 + i] + (keeps_short_blocks ? block_[i] - 1 : 0)) / block_[i];
    }
    return shape;
  }

  NodeId to_channels(NodeId x) const {
    const Shape shape = packed(out_.shape(x), false);
    const std::optional<int> batch_axis = out_.batch_axis(x);
    x = out_.reshape(out_.crop(x, unpacked(shape)), split(shape), batch_axis);
    return out_.reshape(out_.permute(x, order_), shape, batch_axis);
  }

  NodeId to_pixels(NodeId x) const {
    const Shape shape = out_.shape(x), digits = split(shape);
    const std::optional<int> batch_axis = out_.batch_axis(x);
    Shape ordered;
    ir::Axes inverse(order_.size());
    for (const int axis : order_) {
      inverse[axis] = static_cast<int>(ordered.size());
      ordered.push_back(digits[axis]);
    }
    x = out_.permute(out_.reshape(x, ordered, batch_axis), inverse);
    return out_.reshape(x, unpacked(shape), batch_axis);
  }

 private:
  int rank() const { return static_cast<int>(block_.size()); }

  Shape unpacked(Shape shape) const {
    shape[1] /= ir::element_count(block_);
    for (int i = 0; i < rank(); ++i) shape[2 + i] *= block_[i];
    return shape;
  }

  // [A, B, blocks, pixels, blocks, pixels...], from the packed shape.
  Shape split(const Shape& shape) const {
    Shape digits = {shape[0], shape[1] / ir::element_count(block_)};
    for (int i = 0; i < rank(); ++i) digits.append({shape[2 + i], block_[i]});
    return digits;
  }

  Rewriter& out_;
  Shape block_;
  ir::Axes order_;  // of the split axes, when packed
};

std::optional<NodeId> on_blocks(Rewriter& out, const ir::Node& node, const Shape& block,
                                bool lead) {
  if (ir::element_count(block) == 1) return std::nullopt;
  ir::Contraction layer = *node.as<ir::Contraction>();
  const NodeId x = out.copy_of(node.operands[0]);
  const Blocks blocks(out, block, lead);
  Shape padded = node.shape;  // with the padding that is less than a block
  for (size_t i = 0; i < block.size(); ++i) {
    ir::WindowAxis& axis = layer.axes[i];
    padded[2 + i] += axis.pad_before % block[i];
    axis = {axis.size / block[i], axis.stride / block[i], axis.dilation, axis.pad_before / block[i],
            axis.pad_after / block[i]};
    if (layer.transposed || block[i] == 1) continue;
    const int64_t end = (node.shape[2 + i] - 1) * axis.stride + axis.size - axis.pad_before;
    axis.pad_after = std::max<int64_t>(end - out.shape(x)[2 + i] / block[i], 0);
  }
  const NodeId filter = blocks.to_channels(out.copy_of(node.operands[1]));
  if (!layer.transposed) {
    return out.add(layer, {blocks.to_channels(x), filter}, node.shape, node.batch_axis);
  }
  NodeId y = out.add(layer, {x, filter}, blocks.packed(padded, true), node.batch_axis);
  y = out.crop(blocks.to_pixels(y), padded);
  for (int axis = 2; axis < std::ssize(padded); ++axis)
    y = out.slice(y, axis, padded[axis] - node.shape[axis], node.shape[axis]);
  return y;
}

}  // namespace

ir::Graph blocks_to_channels(const ir::Graph& graph) {
  ir::Graph result = Rewriter::apply(graph, [&](Rewriter& out, NodeId id) -> std::optional<NodeId> {
    const auto* layer = graph[id].as<ir::Contraction>();
    if (!layer) return std::nullopt;
    const ir::Node& input = graph[graph[id].operands[0]];
    return on_blocks(out, graph[id], block_of(*layer, input.shape, graph[id].shape),
                     layer->groups == 1 && !ir::is_row_major(input));
  });
  ir::verify(result, "blocks_to_channels");
  return result;
}

ir::Graph phases_to_channels(const ir::Graph& graph) {
  ir::Graph result = Rewriter::apply(graph, [&](Rewriter& out, NodeId id) -> std::optional<NodeId> {
    const auto* layer = graph[id].as<ir::Contraction>();
    if (!layer || !layer->transposed || layer->groups > 1 || layer->axes.size() < 2)
      return std::nullopt;
    const ir::WindowAxis& outermost = layer->axes.front();
    if (outermost.dilation > 1 || outermost.pad_before < 0) return std::nullopt;
    Shape block(layer->axes.size(), 1);
    block.front() = std::gcd(outermost.size, outermost.stride);
    return on_blocks(out, graph[id], block, /*lead=*/true);
  });
  ir::verify(result, "phases_to_channels");
  return result;
}

}  // namespace kgen::compiler
