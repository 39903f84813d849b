// The layout that the mainloop publishes: where each accumulator lies in the layer's result.
#pragma once

#include <array>

#include "codegen/fusion/layout.h"
#include "codegen/tensor/design.h"

namespace kgen::codegen {

struct TensorLayout {
  Layout layout;
  Layout::RunId group = 0;
  Layout::RunId image = 0;  // within a sample
  std::array<Layout::RunId, 3> axes = {};
};

TensorLayout tensor_layout(const ir::Graph& graph, const ir::Kernel& kernel, const Design& design);

}  // namespace kgen::codegen
