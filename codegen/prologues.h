// Joins a tile and the plain kernel before it; see tensor/prologue.h.
#pragma once

#include <cstddef>
#include <optional>

#include "codegen/kernel/schedule.h"
#include "codegen/tensor/tile.h"

namespace kgen::codegen {

// `tiled` is the plan's kernel of this number, under a tile. This gives that tile with these
// chunks, and with the work of both kernels. None if the two cannot be joined.
std::optional<ScheduledKernel> with_prologue(const ir::Plan& plan, size_t number,
                                             const ScheduledKernel& tiled, Chunks chunks,
                                             const hardware::Gpu& gpu);

// The same with the best chunks. None also if the cost model expects too little of them.
std::optional<ScheduledKernel> with_best_prologue(const ir::Plan& plan, size_t number,
                                                  const ScheduledKernel& tiled,
                                                  const hardware::Gpu& gpu);

}  // namespace kgen::codegen
