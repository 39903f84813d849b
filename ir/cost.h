// The work that no implementation of a graph can avoid.
#pragma once

#include "ir/graph.h"

namespace kgen::ir {

// Two for each product of a contraction node whose operands both exist: padding counts for nothing.
double useful_flops(const Graph& graph, NodeId contraction);
double useful_flops(const Graph& graph);

// Every input, weight and output, once.
double least_dram_bytes(const Graph& graph);

}  // namespace kgen::ir
