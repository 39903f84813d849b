#include "codegen/plain/direct_layout.h"

#include <llvm/ADT/ArrayRef.h>

#include <algorithm>
#include <numeric>

#include "codegen/base/arithmetic.h"
#include "codegen/plain/spread.h"
#include "ir/geometry.h"

namespace kgen::codegen {
namespace {

using AxisId = Layout::AxisId;

// A small depthwise window is unrolled, with its weights in registers.
constexpr int64_t kMaxDepthwiseReach = 13;
constexpr int64_t kMaxDepthwiseStride = 4;
constexpr int64_t kMaxDepthwiseRows = 8;
constexpr int64_t kMaxDepthwiseWeights = 98;  // of a thread: two channels of 7 by 7
constexpr int64_t kChannelsLastRows = 4;
constexpr int64_t kChannelsLastColumns = 8;
constexpr int64_t kChannelsLastResults = 32;

// Of a large one. A thread's row of inputs spans its columns and the taps that it takes at once.
constexpr int64_t kLargeFilterColumns = 8;
constexpr int64_t kMostReachAtOnce = 32;

// The axes below `end` but for the channels.
std::vector<int> pixel_axes(int end) {
  std::vector<int> axes = {0};
  for (int axis = 2; axis < end; ++axis) axes.push_back(axis);
  return axes;
}

// A thread takes as many channels as leave room for their weights, and a patch that fills the rest.
Patch channels_last_patch(const ir::Graph& graph, const ir::Node& layer, int64_t height) {
  const ir::Node& input = graph[layer.operands[0]];
  const llvm::ArrayRef<ir::WindowAxis> axes = layer.as<ir::Contraction>()->axes;
  const int64_t taps = ir::tap_count(axes.take_back(2));
  int64_t channels = layer.shape[1] == input.shape[1]
                         ? aligned_run(graph, layer.operands[0], 1, kVectorFloats)
                         : 1;
  while (channels > 1 && channels * taps > kMaxDepthwiseWeights) channels /= 2;
  const int64_t rows = even_share(height, kChannelsLastRows);
  const int64_t most_columns =
      std::min(kChannelsLastColumns, kChannelsLastResults / rows / channels);
  return {.rows = rows,
          .columns = even_share(layer.shape.back(), most_columns),
          .channels = channels,
          .has_channels_innermost = true};
}

DirectTile depthwise_tile(const ir::Graph& graph, const ir::Node& layer, bool channels_innermost) {
  const llvm::ArrayRef<ir::WindowAxis> axes = layer.as<ir::Contraction>()->axes;
  const int64_t height = result_rows(layer, axes.size());
  const int64_t vector =
      aligned_run(graph, layer.operands[0], static_cast<int>(axes.size()) + 1, kVectorFloats);
  const auto is_small = [](const ir::WindowAxis& axis) {
    return ir::reach(axis) <= kMaxDepthwiseReach && axis.stride <= kMaxDepthwiseStride;
  };
  if (std::ranges::all_of(axes.take_back(2), is_small)) {
    const Patch patch = channels_innermost
                            ? channels_last_patch(graph, layer, height)
                            : Patch{even_share(height, kMaxDepthwiseRows), vector, 1, vector};
    return {patch.channels, patch, std::nullopt, channels_innermost};
  }

  const ir::WindowAxis width = axes.back(), down = height_of(axes);
  int64_t taps = even_share(width.size, ceil_div(kMostReachAtOnce, width.dilation));
  if (taps < width.size && width.dilation == 1) taps = round_up(taps, vector);
  const bool shares_rows = down.dilation == 1 && down.stride < down.size;
  const int64_t columns = width.stride == 1 ? kLargeFilterColumns : kVectorFloats;
  const Patch patch = {
      .rows = shares_rows ? share_of_lanes(height, kMaxDepthwiseRows) : 1,
      .columns = columns,
      .load_width = taps < width.size ? std::gcd(vector, taps * width.dilation) : vector,
      .has_channels_innermost = channels_innermost};
  return {1, patch, taps, channels_innermost};
}

}  // namespace

DirectTile direct_tile(const ir::Graph& graph, const ir::Node& contraction) {
  const auto& op = *contraction.as<ir::Contraction>();
  const ir::Shape& input = graph[contraction.operands[0]].shape;
  const bool is_by_channel = op.groups > 1 && op.groups == input[1];
  const bool has_channels_innermost =
      is_by_channel && graph[contraction.operands[0]].strides.back() > 1;
  if (is_by_channel && !op.transposed && !op.axes.empty() &&
      op.axes.back().stride <= kMaxDepthwiseStride) {
    return depthwise_tile(graph, contraction, has_channels_innermost);
  }

  const int64_t channels = contraction.shape[1] / op.groups;
  return {.channels =
              op.groups == 1 && channels > 2 ? kVectorFloats : std::gcd(channels, kVectorFloats),
          .has_channels_innermost = has_channels_innermost};
}

Layout direct_layout(const ir::Graph& graph, const ir::Kernel& kernel) {
  const ir::Node& node = graph[kernel.root()];
  const DirectTile tile = direct_tile(graph, node);
  const int rank = static_cast<int>(node.shape.size());
  if (tile.patch) return patch_layout(graph, kernel, *tile.patch, rank - 2);

  Layout layout(graph, kernel);
  const AxisId channel = layout.add_axis("channel", layout.dims_of({1}));

  // A thread's pixels share their filter.
  if (node.as<ir::Contraction>()->has_image_filters) {
    const AxisId row = layout.add_axis("row", layout.dims_of({2})),
                 image = layout.add_axis("image", layout.dims_of({0}));
    layout.add(channel, Level::kRegister, tile.channels, 1);
    layout.add(row, Level::kRegister, std::min(kVectorFloats, layout.axis(row).extent),
               tile.channels);
    spread(layout, {channel, row, image, Layout::kSample}, {channel, row, image});
    return layout;
  }

  // The lanes follow a convolution's pixels, and the channels of a linear layer or a channels-last
  // depthwise one. Blocks count through channels first, so that those in flight share their input.
  const AxisId pixel = layout.add_axis("pixel", layout.dims_of(pixel_axes(rank)));
  const AxisId rows = layout.axis(pixel).extent > 1 ? pixel : Layout::kSample;
  layout.add(channel, Level::kRegister, tile.channels, 1);
  layout.add(rows, Level::kRegister, std::min(kVectorFloats, layout.axis(rows).extent),
             tile.channels);
  const bool by_channel = rank == 2 || tile.has_channels_innermost;
  spread(layout, {by_channel ? channel : pixel, by_channel ? pixel : channel, Layout::kSample},
         {channel, pixel});
  return layout;
}

}  // namespace kgen::codegen
