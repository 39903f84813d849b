#include "codegen/plain/patch_pool_source.h"

#include <llvm/ADT/STLExtras.h>

#include <algorithm>

#include "codegen/base/arithmetic.h"
#include "codegen/kernel/kernel_writer.h"
#include "codegen/plain/pixels.h"
#include "ir/geometry.h"

namespace kgen::codegen {
namespace {

constexpr int64_t kMostResults = 32;  // of a thread, where channels are innermost
constexpr int64_t kMostRows = 8;
constexpr int64_t kMostStride = 8;         // along the width, whose loads are unrolled
constexpr int64_t kLeastSharedLoads = 16;  // that are worth the shuffles

// How the loads of one row are taken. Those of the core lie in the windows of all of a thread's
// columns, and `lanes` neighbouring threads share the work on theirs.
struct RowLoads {
  int64_t at_edges = 0;
  int64_t in_core = 0;
  int64_t to_next_thread = 0;
  int64_t lanes = 1;

  RowLoads(const Patch& patch, const ir::Node& pool) {
    const ir::WindowAxis width = pool.as<ir::Window>()->axes.back();
    const int64_t skipped = patch.skipped_columns(width);
    const int64_t first = ceil_div(skipped + (patch.columns - 1) * width.stride, patch.load_width);
    in_core = std::max<int64_t>((skipped + width.size) / patch.load_width - first, 0);
    at_edges = patch.row_loads(width) - in_core;
    to_next_thread = patch.columns * width.stride / patch.load_width;
    if (patch.has_channels_innermost || in_core < kLeastSharedLoads) return;
    const int64_t threads = int64_t{1} << bits_for(ceil_div(pool.shape.back(), patch.columns));
    lanes = std::min<int64_t>(threads, kWarpLanes);
    while ((lanes - 1) * to_next_thread > in_core) lanes /= 2;
  }

  int64_t of_core_by_a_thread() const {
    if (lanes == 1) return in_core;
    return 2 * to_next_thread + ceil_div(in_core - (lanes - 1) * to_next_thread, lanes);
  }
};

}  // namespace

std::vector<Patch> PatchPoolSource::patches_for(const ir::Graph& graph, const ir::Node& pool) {
  const auto& window = *pool.as<ir::Window>();
  const llvm::ArrayRef<ir::WindowAxis> axes = window.axes;
  const auto overlaps = [](const ir::WindowAxis& axis) { return axis.stride < axis.size; };
  const auto is_dilated = [](const ir::WindowAxis& axis) { return axis.dilation > 1; };
  if (window.adaptive || llvm::any_of(axes, is_dilated) ||
      llvm::none_of(axes.take_back(2), overlaps) || axes.back().stride > kMostStride) {
    return {};
  }

  const ir::NodeId input = pool.operands[0];
  const int last = static_cast<int>(pool.shape.size()) - 1;
  const int64_t height = overlaps(height_of(axes)) ? result_rows(pool, axes.size()) : 1;
  std::vector<Patch> patches;
  if (graph[input].strides.back() == 1 || pool.shape.size() < axes.size() + 2) {
    for (const int64_t columns : {kVectorFloats, 2 * kVectorFloats}) {
      patches.push_back({.rows = share_of_lanes(height, kMostRows),
                         .columns = columns,
                         .load_width = aligned_run(graph, input, last, kVectorFloats)});
    }
    return patches;
  }

  // Fewer channels make narrower loads, but leave room for more pixels to share them.
  for (int64_t channels = aligned_run(graph, input, 1, widest_vector(graph[input].type));
       channels >= 1; channels /= 2) {
    const int64_t pixels = kMostResults / channels;
    const int64_t rows = share_of_lanes(height, int64_t{1} << bits_for(pixels) / 2);
    patches.push_back({.rows = rows,
                       .columns = share_of_lanes(pool.shape.back(), pixels / rows),
                       .channels = channels,
                       .has_channels_innermost = true});
  }
  return patches;
}

Layout PatchPoolSource::layout(const ir::Graph& graph, const ir::Kernel& kernel) const {
  return patch_layout(graph, kernel, patch_, graph[kernel.root()].as<ir::Window>()->axes.size());
}

std::optional<WarpLoad> PatchPoolSource::warp_load(const ir::Graph& graph, const ir::Kernel& kernel,
                                                   const Layout&) const {
  const ir::Node& pool = graph[kernel.root()];
  const auto& window = *pool.as<ir::Window>();
  const ir::WindowAxis width = window.axes.back(), height = height_of(window.axes);
  const ElementType type = graph[pool.operands[0]].type;
  const bool is_mean = window.reducer == ir::Reducer::kMean;
  const RowLoads row(patch_, pool);

  // An element is cleared before its load, and may have to be unpacked, and replaced if outside.
  const int64_t load_slots = 6 + patch_.load_elements() * (1 + is_16_bit(type) + !is_mean);
  const int64_t loads = row.at_edges + row.of_core_by_a_thread();
  const int64_t in_edges = width.size - row.in_core * patch_.load_width;  // of each window
  const int64_t merges = row.of_core_by_a_thread() * patch_.load_elements() +
                         patch_.columns * patch_.channels * in_edges + 2 * patch_.results();
  const int64_t shuffles = 3 * bits_for(row.lanes);
  const int64_t rows =
      ir::tap_count(window.axes) / width.size / height.size * patch_.input_rows(height);
  const int64_t division_slots = 12 * (patch_.rows + patch_.columns + patch_.results());
  return WarpLoad{rows * (loads * load_slots + merges + 4 * shuffles + 3 * patch_.rows + 10) +
                      (is_mean ? division_slots : 0),
                  rows * (loads * patch_.load_wavefronts(width, type) + shuffles)};
}

void PatchPoolSource::fill_accumulators(const KernelWriter& writer) const {
  const size_t rank = writer.root().as<ir::Window>()->axes.size();
  write_pixels(writer, writer.root().shape.size() - rank, rank, {}, /*in_any_column=*/true);
  writer.code.line("float acc[{}];", patch_.results());
  writer.code.line("pool_patch<{}_pool, {}, {}>(input, pixels[0], acc);", writer.name,
                   patch_.text(), RowLoads(patch_, writer.root()).lanes);
}

}  // namespace kgen::codegen
