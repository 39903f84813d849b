// A kernel that waits for DRAM and one that waits for the tensor cores could run at once, but a
// tile's block leaves no registers for another kernel on its SM. So a tile may take the kernel
// before it as its prologue, which one more warpgroup runs.
//
// The batch is cut into chunks, and the kernel is launched once more than there are chunks:
//
//   pass       0     1     2     3
//   prologue   0     1     2
//   tiles            0     1     2
//
// Only the order of launches says that a chunk is ready. Blocks never wait for each other, so two
// streams cannot deadlock on a shared GPU.
#pragma once

#include <cstdint>
#include <vector>

#include "codegen/base/text.h"
#include "codegen/fusion/layout.h"
#include "codegen/tensor/design.h"
#include "hardware/work.h"

namespace kgen::codegen {

// The last pass has only tiles, and the first only the prologue. So chunks should fall in size
// where the prologue takes longer, and else rise.
std::vector<Chunks> chunk_choices();

// Of a tile that is well formed without them.
bool suits_chunks(const Layer& layer, const Tile& tile, const hardware::Gpu& gpu);

// `prologue` and `tiles` are each for the whole batch, and for one launch.
hardware::Work work_in_passes(const hardware::Work& prologue, const hardware::Work& tiles,
                              const Design& design, Chunks chunks, int64_t batch,
                              const hardware::Gpu& gpu);

// The `Chunks` that device/persistent.cuh reads.
void write_chunks(Code& code, Chunks chunks, const Layout& prologue, const Layout& tiles);

}  // namespace kgen::codegen
