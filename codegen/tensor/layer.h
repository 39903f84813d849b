// A contraction as the mainloop sees it: three spatial axes, on which every tap is a constant
// offset. A transposed convolution is a few dense ones, its phases, over the same input.
#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <vector>

#include "ir/plan.h"
#include "runtime/program/program.h"

namespace kgen::codegen {

enum SpatialAxis { kDepth, kHeight, kWidth };

// Output `position * phases + phase` takes input `position * step + offset`.
//
// For example, 3 taps with a stride of 2 and a padding of 1 have step 2, one phase, and offsets -1,
// 0 and 1. Transposed, they have step 1 and two phases: even outputs take tap 1 at offset 0, and
// odd ones tap 0 at offset 1 and tap 2 at offset 0.
struct Tap {
  int phase = 0;
  int index = 0;  // in the filter
  int offset = 0;
};

struct LayerAxis {
  int64_t input = 1;
  int64_t input_stride = 0;  // in elements
  int64_t positions = 1;
  std::optional<int64_t> used_positions;  // the first ones, if a crop may leave out the others
  int step = 1;
  int phases = 1;
  int dilation = 1;
  std::vector<Tap> taps = {{}};
  std::vector<int> root_axes;  // the axes of the result that it stands for

  int64_t tiled_positions() const { return used_positions.value_or(positions); }
  int first_offset() const;
  int last_offset() const;
};

struct Layer {
  ir::Precision precision = ir::Precision::kTf32;
  ElementType input_type = ElementType::kFp32;
  int spatial_rank = 0;  // 0 for a linear layer, whose rows are the width
  bool is_transposed = false;
  bool has_image_filters = false;  // so a tile keeps to one image, and its weights stream
  bool has_input_maps = false;     // see fragment_maps.h
  bool is_batched = false;
  int64_t batch = 1;
  int64_t images = 1;                // in one sample
  std::vector<int> image_root_axes;  // the axis of the result that counts them, if there is one
  int64_t groups = 1;                // of a grouped convolution
  int64_t in_channels = 1;           // of one such group
  int64_t out_channels = 1;
  std::array<LayerAxis, 3> axes;
  int64_t channel_stride = 1;  // in the input
  int64_t image_stride = 0;
  bool has_exact_dims = true;  // no view has rounded an axis of the result up to whole windows
  int result_channels = 1;     // the neighbouring ones in 16 bytes of what the kernel stores

  int input_bytes() const { return static_cast<int>(element_bytes(input_type)); }
  int word_terms() const { return is_16_bit(input_type) ? 2 : 1; }
  int64_t sample_pixels() const;  // of the result, in one phase

  int tap_stride(int axis) const;  // in the filter
  int taps() const { return tap_stride(kDepth) * static_cast<int>(axes[kDepth].taps.size()); }
  runtime::Affine in_each_sample(int64_t count) const;  // so many, as a function of the batch
  int phases() const { return axes[kDepth].phases * axes[kHeight].phases * axes[kWidth].phases; }
};

Layer make_layer(const ir::Graph& graph, const ir::Kernel& kernel);

}  // namespace kgen::codegen
