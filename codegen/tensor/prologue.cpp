#include "codegen/tensor/prologue.h"

#include <llvm/ADT/STLExtras.h>

#include <algorithm>
#include <cmath>

#include "codegen/base/arithmetic.h"

namespace kgen::codegen {
namespace {

using hardware::Work;

constexpr int kMostChunks = 8;
constexpr double kGrowth = 4.0 / 3;
constexpr int64_t kShares = 256;  // of the batch

// In shares. Pass i has the tiles from number i to the next, and the prologue from there on.
std::vector<int64_t> chunk_starts(Chunks chunks) {
  std::vector<double> ends = {0, 0};
  for (int i = 0; i < chunks.count; ++i)
    ends.push_back(ends.back() + std::pow(kGrowth, chunks.growth * i));
  ends.push_back(ends.back());
  std::vector<int64_t> starts;
  for (const double end : ends) starts.push_back(std::llround(kShares * end / ends.back()));
  return starts;
}

}  // namespace

std::vector<Chunks> chunk_choices() {
  std::vector<Chunks> choices;
  for (int count = 2; count <= kMostChunks; ++count) {
    for (const int growth : {-1, 0, 1}) choices.push_back({count, growth});
  }
  return choices;
}

// A box must not reach into the next sample, which the prologue may be writing. Streamed weights
// are large, and each pass would read them again.
bool suits_chunks(const Layer& layer, const Tile& tile, const hardware::Gpu& gpu) {
  const Feed& feed = feed_of(tile.step);
  return llvm::is_contained(chunk_choices(), tile.chunks) && gpu.has_wgmma() &&
         feed.suits_tma(layer) && tile.teams * tile.warpgroups == 2 && !tile.streamed &&
         !tile.step.folds_taps() && layer.is_batched &&
         (feed.is_flat || layer.images % tile.images == 0);
}

Work work_in_passes(const Work& prologue, const Work& tiles, const Design& design, Chunks chunks,
                    int64_t batch, const hardware::Gpu& gpu) {
  const std::vector<int64_t> starts = chunk_starts(chunks);
  const auto share_of = [&](int i) {
    const auto first_sample = [&](int64_t j) {
      return std::max((batch * starts[j] + kShares / 2) / kShares, std::min(j - 1, batch));
    };
    return static_cast<double>(first_sample(i + 1) - first_sample(i)) / static_cast<double>(batch);
  };
  Work whole = {.pieces = tiles.pieces, .group = tiles.group};
  for (int i = 0; i <= chunks.count; ++i) {
    const Work ahead = prologue * share_of(i + 1);
    Work pass = tiles * share_of(i);
    if (share_of(i) == 0) pass.pieces = ahead.pieces;
    pass.l2_bytes += (1 - share_of(i)) * design.resident_weight_loads(tiles.pieces, gpu);

    // Each warp waits for one block's loads at a time, while the rings are refilled.
    const double refills = std::max(
        pass.refills, share_of(i + 1) * static_cast<double>(prologue.pieces) / kWarpgroupWarps);
    pass += ahead;
    pass.refills = refills;
    pass.is_dependent = i > 0;
    whole += pass;
    whole.passes.push_back(std::move(pass));
  }
  return whole;
}

void write_chunks(Code& code, Chunks chunks, const Layout& prologue, const Layout& tiles) {
  code.line("__device__ const unsigned kChunkStarts[] = {{{}}};\n\n",
            join(chunk_starts(chunks), ", "));
  code.open("struct Chunks");
  code.constant("unsigned", "kSampleTiles", tiles.blocks_per_sample().value());
  code.constant("unsigned", "kSampleBlocks", prologue.blocks_per_sample().value());
  code.line("\n// A small batch fills the first chunks, so that its passes still overlap.");
  code.open("__device__ static unsigned first_tile(int chunk, int batch)");
  code.line("const int sample = (Offset(batch) * kChunkStarts[chunk] + {}) / {};", kShares / 2,
            kShares);
  code.line("return max(sample, min(chunk - 1, batch)) * kSampleTiles;");
  code.close();
  code.close(";\n");
}

}  // namespace kgen::codegen
