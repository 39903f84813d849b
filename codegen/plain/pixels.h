// What windows and contractions on ordinary threads share: their geometry, as device/direct.cuh
// takes it.
#pragma once

#include <llvm/ADT/ArrayRef.h>

#include <string>

#include "codegen/kernel/kernel_writer.h"

namespace kgen::codegen {

// The `Element` of its input, and the three `Axis` members of a root with these windows, with
// missing ones first.
void write_axes(const KernelWriter& writer, llvm::ArrayRef<ir::WindowAxis> axes);

// Defines `pixels`, with a `Pixel` for each of a thread's registers along `factors`. The first
// `outer_axes` of the root give its `start`, and the last `rank` its coordinates. With
// `in_any_column`, a pixel past the end of its row counts as valid.
void write_pixels(const KernelWriter& writer, size_t outer_axes, size_t rank,
                  ir::VariableSet factors, bool in_any_column = false);

}  // namespace kgen::codegen
