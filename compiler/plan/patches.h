// A convolution whose stride equals its filter reads each pixel once: it cuts its input into
// patches, and is a linear layer on those.
#pragma once

#include "ir/graph.h"

namespace kgen::compiler {

// The rewrites must have run before it.
ir::Graph patches_to_rows(const ir::Graph& graph);

}  // namespace kgen::compiler
