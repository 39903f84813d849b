// A contraction as the mainloop sees it: three spatial axes, on which every tap is a constant
// offset. A transposed convolution is a few dense ones, its phases, over the same input.
#pragma once

#include <array>
#include <cstdint>
#include <vector>

#include "ir/plan.h"

namespace kgen::codegen {

enum SpatialAxis { kDepth, kHeight, kWidth };

// Output `position * phases + phase` takes input `position * step + offset`.
struct Tap {
  int phase = 0;
  int index = 0;  // in the filter
  int offset = 0;
};

struct LayerAxis {
  int64_t input = 1;
  int64_t positions = 1;
  int step = 1;
  int phases = 1;
  int dilation = 1;
  std::vector<Tap> taps = {{}};
  std::vector<int> root_axes;  // the axes of the result that it stands for

  int first_offset() const;
  int last_offset() const;
};

struct Layer {
  bool is_linear = false;  // channels are innermost, and the rows of one sample are the width
  bool is_transposed = false;
  bool is_batched = false;
  int64_t images = 1;  // in one sample
  int64_t groups = 1;
  int64_t in_channels = 1;  // of one group
  int64_t out_channels = 1;
  std::array<LayerAxis, 3> axes;

  int tap_stride(int axis) const;  // in the filter
  int taps() const { return tap_stride(kDepth) * static_cast<int>(axes[kDepth].taps.size()); }
  bool tiles_may_span_images() const;
  int phases() const { return axes[kDepth].phases * axes[kHeight].phases * axes[kWidth].phases; }
};

Layer make_layer(const ir::Graph& graph, const ir::Kernel& kernel);

}  // namespace kgen::codegen
