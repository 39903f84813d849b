// What can be known of each node's values without running the graph.
#pragma once

#include <vector>

#include "ir/graph.h"
#include "ir/map_ops.h"

namespace kgen::ir {

// One range for each node. They hold in exact arithmetic; a kernel may pass them by its rounding.
std::vector<Range> infer_ranges(const Graph& graph);

}  // namespace kgen::ir
