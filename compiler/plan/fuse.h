// Cuts a graph into kernels under one policy. The rewrites must have run before it.
#pragma once

#include "compiler/plan/policy.h"
#include "ir/plan.h"

namespace kgen::compiler {

ir::Plan fuse(const ir::Graph& graph, const Policy& policy);

}  // namespace kgen::compiler
