#include "codegen/tensor/tensor_layout.h"

#include <algorithm>

namespace kgen::codegen {
namespace {

using RunId = Layout::RunId;

// In the accumulator's fragment (device/product.cuh), and in the thread's number.
constexpr int kRowPairRegister = 2;
constexpr int kChannelOctetRegister = 4;
constexpr int kFirstPixelThread = 4;

void spread_pixels(TensorLayout& result, const Design& design, RunId images) {
  const Tile& tile = design.tile;
  Layout& layout = result.layout;
  int64_t phase_register = tile.channels / 2;
  int64_t repeat_register = phase_register * design.layer.phases();
  int64_t thread = kFirstPixelThread;
  for (const int axis : {kWidth, kHeight, kDepth}) {
    const RunId run = result.axes[axis];
    const int phases = design.layer.axes[axis].phases, repeats = tile.step.repeats[axis];
    layout.add(run, Level::kRegister, phases, phase_register);
    if (axis == kWidth) {
      layout.add(run, Level::kRegister, 2, kRowPairRegister);
      layout.add(run, Level::kThread, tile.spread[axis], thread);
      layout.add(run, Level::kRegister, repeats, repeat_register);
    } else {
      layout.add(run, Level::kRegister, repeats, repeat_register);
      layout.add(run, Level::kThread, tile.spread[axis], thread);
    }
    phase_register *= phases;
    repeat_register *= repeats;
    thread *= tile.spread[axis];
  }
  layout.add(images, Level::kThread, tile.images, thread);
}

// The rows of the products are the rows of the box, in order: first a sample's, then the samples.
void spread_rows(TensorLayout& result, const Design& design) {
  const Tile& tile = design.tile;
  const Factor digits[] = {
      {"", Level::kThread, 8, kFirstPixelThread},
      {"", Level::kRegister, 2, kRowPairRegister},
      {"", Level::kThread, 4 * tile.warpgroups, 32},
      {"", Level::kRegister, tile.step.repeats[kWidth], tile.channels / 2},
  };
  int64_t rows_left = design.box[1];
  for (const auto& [name, level, extent, weight] : digits) {
    const int64_t rows = std::min(rows_left, extent);
    result.layout.add(result.axes[kWidth], level, rows, weight);
    result.layout.add(Layout::kSample, level, extent / rows, weight * rows);
    rows_left /= rows;
  }
}

}  // namespace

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
  const RunId channel = layout.add_run("channel", channel_dims);
  result.group = layout.add_run("group", group_dims);
  result.image =
      layout.add_run("image", layer.is_linear ? std::vector<int>() : layout.dims_of({0}));
  for (const int axis : {kDepth, kHeight, kWidth}) {
    constexpr const char* kNames[] = {"depth", "height", "width"};
    result.axes[axis] = layout.add_run(kNames[axis], layout.dims_of(layer.axes[axis].root_axes));
  }

  layout.add(channel, Level::kRegister, 2, 1);
  layout.add(channel, Level::kThread, 4, 1);
  layout.add(channel, Level::kRegister, design.tile.channels / 8, kChannelOctetRegister);
  if (layer.is_linear) {
    spread_rows(result, design);
  } else {
    spread_pixels(result, design, layer.is_batched ? Layout::kSample : result.image);
  }

  // An axis may have been rounded up to whole windows; tiles stop where the layer's result does.
  layout.add_blocks(channel, design.slices() / layer.groups);
  layout.add_blocks(result.group, layer.groups);
  for (const int axis : {kWidth, kHeight, kDepth}) {
    layout.add_blocks(result.axes[axis], design.tiles_along(axis));
  }
  layout.add_blocks(result.image, layout.run(result.image).remaining());
  layout.finish();
  return result;
}

}  // namespace kgen::codegen
