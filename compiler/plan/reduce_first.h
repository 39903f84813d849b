// A kernel costs the most while it still has all its values. So a maximum, a minimum or a
// mean moves ahead of the maps that it commutes with:
//
//   max(relu(y + b))  is  relu(max(y) + b)
//   max(y * w)        is  the larger of max(y) * w and min(y) * w, whatever the sign of w
//   mean(y * w + b)   is  mean(y) * w + b
//
// where w is finite, and b and w are the same for all that is reduced together.
#pragma once

#include <optional>

#include "ir/plan.h"

namespace kgen::compiler {

// The plan's graph, with that done wherever it saves instructions. None if
// it saves none.
std::optional<ir::Graph> with_reductions_first(const ir::Plan& plan);

}  // namespace kgen::compiler
