// From a spec's ops to the IR's primitives.
#pragma once

#include <optional>

#include "compiler/spec.h"
#include "ir/graph.h"

namespace kgen::compiler {

// The graph as written, which is what the reference evaluates. It has a node for every input and
// weight that the spec declares, used or not. `precision` overrides the spec's own.
ir::Graph lower(const Spec& spec, std::optional<ir::Precision> precision = std::nullopt);

}  // namespace kgen::compiler
