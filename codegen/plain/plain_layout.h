// The layout of loads, partials and windows, which follows memory and the kernel's reductions. It
// serves any of them at any shape.
#pragma once

#include <cstdint>
#include <optional>

#include "codegen/fusion/layout.h"

namespace kgen::codegen {

// For a kernel that merges them.
struct Partials {
  int64_t slots = 1;       // of each result
  int least_row_bits = 0;  // of a thread's number, that count through results
};

Layout plain_layout(const ir::Graph& graph, const ir::Kernel& kernel,
                    std::optional<Partials> partials = std::nullopt);

}  // namespace kgen::codegen
