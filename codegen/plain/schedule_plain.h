// Any kernel of any plan, on ordinary threads.
#pragma once

#include <optional>

#include "codegen/kernel/schedule.h"

namespace kgen::codegen {

// `slots` counts the partials that earlier kernels left, for a kernel that merges them.
ScheduledKernel schedule_plain(const ir::Graph& graph, const ir::Kernel& kernel,
                               const hardware::Gpu& gpu, const SlotCounts& slots = {});

// A kernel for the few warps that a tile can spare, if its blocks have no loops and each lies in
// one sample. Only the tile's source can write it.
std::optional<ScheduledKernel> schedule_prologue(const ir::Graph& graph, const ir::Kernel& kernel,
                                                 const hardware::Gpu& gpu);

}  // namespace kgen::codegen
