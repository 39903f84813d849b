// The layout of loads, partials and windows, which follows memory and the kernel's reductions. It
// serves any of them at any shape.
#pragma once

#include <cstdint>
#include <optional>

#include "codegen/fusion/layout.h"

namespace kgen::codegen {

// `slots` is the number of partials of each result, for a kernel that merges them.
Layout plain_layout(const ir::Graph& graph, const ir::Kernel& kernel,
                    std::optional<int64_t> slots = std::nullopt);

// With fewer threads in each reduction, and so fewer merges. None if those would not fill a GPU.
std::optional<Layout> long_loop_layout(const ir::Graph& graph, const ir::Kernel& kernel);

// With blocks of one warp, each of whose threads takes up to `repeats` times as much.
Layout warp_layout(const ir::Graph& graph, const ir::Kernel& kernel, int64_t repeats);

}  // namespace kgen::codegen
