// A model packs each layer's weights in a launch or two of their own, and PyTorch's callers pack on
// every call. So those launches are merged: one kernel for each stage, whose blocks are dealt out
// among the kernels that it stands for.
#pragma once

#include <string>

#include "runtime/program/program.h"

namespace kgen::codegen {

// The `source` of a bind launch. In `text`, all that its kernel needs comes before it.
std::string as_block_function(std::string text, const runtime::Launch& launch);

// Gives the program its `merged_binds`, unless it takes only a few launches and copies anyway.
void merge_binds(runtime::Program& program, int compute_capability);

}  // namespace kgen::codegen
