// The layout of a kernel that runs on ordinary threads. It serves any plan's kernel at any shape.
#pragma once

#include "codegen/fusion/layout.h"

namespace kgen::codegen {

// `slots` is the number of partials of each result, for a kernel that merges them.
Layout plain_layout(const ir::Graph& graph, const ir::Kernel& kernel, int64_t slots);

}  // namespace kgen::codegen
