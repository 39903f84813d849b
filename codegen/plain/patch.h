// What one thread computes of a depthwise layer or a pool: neighbouring results, whose windows
// overlap, so that it loads each of their inputs once. See `Patch` in device/direct.cuh.
#pragma once

#include <string>

#include "codegen/fusion/layout.h"
#include "ir/plan.h"

namespace kgen::codegen {

struct Patch {
  int64_t rows = 1;
  int64_t columns = 1;
  int64_t channels = 1;    // more than one only where they are innermost in the input
  int64_t load_width = 1;  // the columns of an aligned load; it divides `columns`
  bool has_channels_innermost = false;

  int64_t results() const { return rows * columns * channels; }
  int64_t load_elements() const { return load_width * channels; }

  int64_t input_rows(const ir::WindowAxis& height) const;
  int64_t skipped_columns(const ir::WindowAxis& width) const;  // of a row's first load
  int64_t row_loads(const ir::WindowAxis& width) const;
  int64_t load_wavefronts(const ir::WindowAxis& width, ElementType type) const;  // of a warp

  std::string text() const;  // in CUDA C++
};

// The last two of a layer's or a pool's axes. It may have only the width.
ir::WindowAxis height_of(llvm::ArrayRef<ir::WindowAxis> axes);
int64_t result_rows(const ir::Node& node, size_t spatial_rank);

// At most `most` of an axis for each thread, so that a power of two of threads is nearly filled.
int64_t share_of_lanes(int64_t extent, int64_t most);

// How many neighbours along an axis of a stored tensor, up to `most`, every aligned load can take.
int64_t aligned_run(const ir::Graph& graph, ir::NodeId id, int axis, int64_t most);

// Neighbouring lanes take neighbouring channels where those are innermost, and else columns.
Layout patch_layout(const ir::Graph& graph, const ir::Kernel& kernel, const Patch& patch,
                    size_t spatial_rank);

}  // namespace kgen::codegen
