// Any convolution is a pointwise one with a channel for each tap. A forward layer first gathers its
// windows (im2col, or PyTorch's `unfold`), and a transposed one then adds up what meets in each
// pixel (col2im, or `fold`). That passes a larger tensor through memory, so it is for the wide
// layers that no feed serves well.
#pragma once

#include "ir/graph.h"

namespace kgen::compiler {

// The rewrites must have run before it.
ir::Graph unfold_wide_layers(const ir::Graph& graph);

}  // namespace kgen::compiler
