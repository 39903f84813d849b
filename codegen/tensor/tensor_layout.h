// The layout that the mainloop publishes: where each accumulator lies in the layer's result.
//
// For example, under the tile n64-r1x4x1-s1x1x2x16, with the extent of each factor in brackets:
//
//   channel = register[2] + 2 * lane[4] + 8 * register[8] + 64 * tile
//   width   = register[2] + 2 * thread[16] + 32 * tile
//   height  = register[4] + 4 * warp[2] + 8 * tile
#pragma once

#include <array>

#include "codegen/fusion/layout.h"
#include "codegen/tensor/design.h"

namespace kgen::codegen {

struct TensorLayout {
  // Among a product's accumulator registers; see device/product.cuh.
  static constexpr int kSecondRowRegister = 2;
  static constexpr int kNextChannelUnitRegister = 4;

  Layout layout;
  Layout::AxisId channel_group = 0;         // of a grouped convolution
  Layout::AxisId image = 0;                 // within a sample
  std::array<Layout::AxisId, 3> axes = {};  // a flat feed has only the width

  // How far one level's factors move along a logical axis, along an axis of the input, and through
  // the images of all samples.
  ir::Index part(Layout::AxisId id, Level level) const {
    return layout.part(layout.axis(id).index, level);
  }
  ir::Index input_part(const Layer& layer, int axis, Level level) const;
  ir::Index image_part(const Layer& layer, Level level) const;
};

TensorLayout tensor_layout(const ir::Graph& graph, const ir::Kernel& kernel, const Design& design);

}  // namespace kgen::codegen
