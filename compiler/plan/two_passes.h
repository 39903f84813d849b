// A variance, or a sum of exponentials, has a state of several numbers, so that it needs only one
// pass over its operand. Within a tile that operand is in registers, where a second pass is free.
// Two plain reductions then merge fewer numbers, more cheaply, and what follows can use their
// deviations or exponentials again.
#pragma once

#include <optional>

#include "ir/plan.h"

namespace kgen::compiler {

// The plan's graph, with two passes for each such reduction that a tensor-core tile holds whole.
// None if there is no such reduction.
std::optional<ir::Graph> with_two_passes_in_tiles(const ir::Plan& plan);

}  // namespace kgen::compiler
