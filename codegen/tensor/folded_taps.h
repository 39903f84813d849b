// A `wgmma` of few output channels takes as long to issue as a wider one. So the taps along the
// height, or the depth, can be folded into N: one product takes an input row through all of them,
// into a wide sum whose parts belong to different output rows. With 3 taps, 16 channels and 4
// repeats:
//
//   input row     0    1      2        3        4      5
//   output rows   0    1 0    2 1 0    3 2 1    3 2    3
//   N             16   32     48       48       32     16
//
// ptxas serialises products whose accumulators overlap in part. So each wide sum has registers of
// its own, and is added to the accumulators while the next is in flight. No weight is padded with
// zeros, so NaN and infinities stay in their places.
#pragma once

#include <cstdint>

#include "codegen/tensor/layer.h"
#include "codegen/tensor/products.h"
#include "codegen/tensor/tile.h"

namespace kgen::codegen {

inline constexpr int kFullRateChannels = 32;  // the least N whose products follow back to back

bool can_fold_taps(const Layer& layer, const StepShape& step, int axis);

// Those of a thread's wide sums that are live at once.
int64_t count_wide_registers(const Layer& layer, const Tile& tile);

// The fragments then go row by row, and the panels of one product are neighbours.
StageProducts with_folded_taps(const StageProducts& stage, const Layer& layer, int axis);

}  // namespace kgen::codegen
