#include "codegen/plain/patch.h"

#include <algorithm>
#include <numeric>

#include "codegen/base/arithmetic.h"
#include "codegen/plain/spread.h"
#include "ir/geometry.h"
#include "ir/strides.h"
#include "support/format.h"

namespace kgen::codegen {

int64_t Patch::input_rows(const ir::WindowAxis& height) const {
  return rows == 1 ? height.size : (rows - 1) * height.stride + ir::reach(height);
}

int64_t Patch::skipped_columns(const ir::WindowAxis& width) const {
  return round_up(width.pad_before, load_width) - width.pad_before;
}

int64_t Patch::row_loads(const ir::WindowAxis& width) const {
  return ceil_div(skipped_columns(width) + (columns - 1) * width.stride + ir::reach(width),
                  load_width);
}

// A wavefront is a word for each lane. Across the width, the lanes lie a whole patch apart, and
// rows straddle a line more.
int64_t Patch::load_wavefronts(const ir::WindowAxis& width, ElementType type) const {
  const auto words = [&](int64_t elements) {
    return ceil_div(elements * element_bytes(type), kFloatBytes);
  };
  if (has_channels_innermost) return words(channels);
  return std::min<int64_t>(words(columns) * width.stride + 1, kWarpLanes);
}

std::string Patch::text() const {
  return kgen::format("Patch{{{}, {}, {}, {}}}", rows, columns, channels, load_width);
}

ir::WindowAxis height_of(llvm::ArrayRef<ir::WindowAxis> axes) {
  return axes.size() > 1 ? axes.rbegin()[1] : ir::WindowAxis{};
}

int64_t result_rows(const ir::Node& node, size_t spatial_rank) {
  return spatial_rank > 1 ? node.shape.rbegin()[1] : 1;
}

int64_t share_of_lanes(int64_t extent, int64_t most) {
  return ceil_div(extent, int64_t{1} << bits_for(ceil_div(extent, most)));
}

int64_t aligned_run(const ir::Graph& graph, ir::NodeId id, int axis, int64_t most) {
  const ir::Node& node = graph[id];
  if (node.strides[axis] != 1) return 1;
  int64_t run = std::gcd(std::gcd(node.shape[axis], most), node.offset);
  for (int other = 0; other < std::ssize(node.shape); ++other) {
    if (other != axis && node.shape[other] > 1) run = std::gcd(run, node.strides[other]);
  }
  return std::gcd(run, ir::sample_span(graph, id));
}

Layout patch_layout(const ir::Graph& graph, const ir::Kernel& kernel, const Patch& patch,
                    size_t spatial_rank) {
  const int rank = static_cast<int>(graph[kernel.root()].shape.size());
  const int first_spatial = rank - static_cast<int>(spatial_rank);
  std::vector<int> channel_axes, height_axes, plane_axes;
  for (int axis = 0; axis < rank - 1; ++axis) {
    const bool is_channel = axis == 1 && axis < first_spatial;
    const bool is_height = axis == rank - 2 && axis >= first_spatial;
    (is_channel ? channel_axes : is_height ? height_axes : plane_axes).push_back(axis);
  }

  Layout layout(graph, kernel);
  const Layout::AxisId channel = layout.add_axis("channel", layout.dims_of(channel_axes));
  const Layout::AxisId width = layout.add_axis("width", layout.dims_of({rank - 1}));
  const Layout::AxisId height = layout.add_axis("height", layout.dims_of(height_axes));
  const Layout::AxisId plane = layout.add_axis("plane", layout.dims_of(plane_axes));
  layout.add(channel, Level::kRegister, patch.channels, 1);
  layout.add(width, Level::kRegister, patch.columns, patch.channels);
  layout.add(height, Level::kRegister, patch.rows, patch.channels * patch.columns);
  if (patch.has_channels_innermost) {
    // A warp takes a few lines of each pixel, so that a block has neighbours to share them with.
    const int lane_bits = std::min(kLaneBits, bits_for(layout.axis(channel).remaining()));
    layout.add(channel, Level::kThread, 1 << lane_bits, 1);
    spread(layout, {width, height, plane, channel, Layout::kSample},
           {channel, width, height, plane}, lane_bits);
  } else {
    spread(layout, {width, height, plane, channel, Layout::kSample},
           {width, height, plane, channel});
  }
  return layout;
}

}  // namespace kgen::codegen
