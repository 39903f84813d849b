// What an epilogue asks of the hardware.
#pragma once

#include "codegen/fusion/epilogue.h"
#include "codegen/variants.h"

namespace kgen::codegen {

inline constexpr double kIssuesPerCycle = 4;  // warp instructions, on an SM
inline constexpr int kSectorBytes = 32;
inline constexpr double kSharedBytesPerCycle = 128;  // shared memory and L1 are one pipe

// Over the whole launch. DRAM bytes cover every tensor of the kernel, its source's too.
Work epilogue_work(const ir::Graph& graph, const ir::Kernel& kernel, const Layout& layout,
                   const Epilogue& epilogue);

}  // namespace kgen::codegen
