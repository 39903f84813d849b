// The invariants of a graph, as ir/graph.h states them.
#pragma once

#include <string_view>

#include "ir/graph.h"

namespace kgen::ir {

// Throws an InternalError that names the node, what is wrong with it, and the step that made it.
void verify(const Graph& graph, std::string_view made_by);

}  // namespace kgen::ir
