#include "codegen/tensor/tensor_layout.h"

#include <vector>

namespace kgen::codegen {

using ir::Index;

namespace {

void add_pixel_axes(const Design& design, TensorLayout& result) {
  Layout& layout = result.layout;
  if (design.feed.is_flat) {
    result.axes[kWidth] = layout.add_flat_axis("row", layout.dims_of({0, 2, 3, 4}));
    return;
  }
  result.image = layout.add_axis("image", layout.dims_of(design.layer.image_root_axes));
  for (const int axis : {kDepth, kHeight, kWidth}) {
    constexpr const char* kNames[] = {"depth", "height", "width"};
    result.axes[axis] =
        layout.add_axis(kNames[axis], layout.dims_of(design.layer.axes[axis].root_axes));
  }
}

}  // namespace

Index TensorLayout::input_part(const Layer& layer, int axis, Level level) const {
  return part(axes[axis], level) / layer.axes[axis].phases * layer.axes[axis].step;
}

Index TensorLayout::image_part(const Layer& layer, Level level) const {
  return part(Layout::kSample, level) * layer.images + part(image, level);
}

TensorLayout tensor_layout(const ir::Graph& graph, const ir::Kernel& kernel, const Design& design) {
  const Layer& layer = design.layer;
  TensorLayout result{Layout(graph, kernel)};
  Layout& layout = result.layout;
  layout.threads = design.tile.team_threads();

  // A grouped layer's domain has a dim that ends where a group does.
  std::vector<int> group_dims, channel_dims;
  for (const int dim : layout.dims_of({1})) {
    (kernel.domain.dims[dim].stride >= layer.out_channels ? group_dims : channel_dims)
        .push_back(dim);
  }
  const Layout::AxisId channel = layout.add_axis("channel", channel_dims);
  result.channel_group = layout.add_axis("group", group_dims);
  add_pixel_axes(design, result);

  // See `channel_of` in device/panels.cuh.
  constexpr int kPair = kChannelUnit / kQuadLanes;
  const int run_pairs = design.channel_run / kPair;
  layout.add(channel, Level::kRegister, kPair, 1);
  layout.add(channel, Level::kRegister, run_pairs, TensorLayout::kNextChannelUnitRegister);
  layout.add(channel, Level::kThread, kQuadLanes, 1);
  // In two factors, so that one is small enough to be dealt out among a warp's quads.
  const int runs = design.tile.out_channels / kChannelUnit / run_pairs;
  const int run_registers = run_pairs * TensorLayout::kNextChannelUnitRegister;
  const int inner_runs = runs % kWarpQuads == 0 ? kWarpQuads : runs;
  layout.add(channel, Level::kRegister, inner_runs, run_registers);
  layout.add(channel, Level::kRegister, runs / inner_runs, inner_runs * run_registers);
  design.feed.lay_out_rows(design, result);

  layout.add_blocks(channel, design.slices / layer.groups);
  layout.add_blocks(result.channel_group, layer.groups);
  if (!design.feed.is_flat) {
    // An axis may have been rounded up to whole windows; tiles stop where the layer's result does.
    for (const int axis : {kWidth, kHeight, kDepth}) {
      layout.add_blocks(result.axes[axis], design.tiles_along[axis]);
    }
    layout.add_blocks(result.image, layout.axis(result.image).remaining());
  }
  layout.finish();
  return result;
}

}  // namespace kgen::codegen
