// The algebra that runs between lowering and planning.
#pragma once

#include "ir/graph.h"

namespace kgen::compiler {

// A graph that computes the same outputs from the same inputs and weights, used or not, in a form
// that fuses better.
ir::Graph rewrite(const ir::Graph& graph);

}  // namespace kgen::compiler
