// A norm takes out whatever was added to all of a row, such as a layer's bias:
//
//   (y + b) - mean(y + b)  is  y - (mean(y) + (b - b))
//
// where b - b is zero, or NaN if b is not finite. It needs two_passes.h first, after which a
// variance has only these deviations to read. A softmax keeps its shift: a huge one is a mask,
// which is meant to swallow y.
#pragma once

#include <optional>

#include "ir/plan.h"

namespace kgen::compiler {

// The plan's graph, with that done in tensor-core kernels. None if they have no such sum.
std::optional<ir::Graph> with_shifts_cancelled(const ir::Plan& plan);

}  // namespace kgen::compiler
