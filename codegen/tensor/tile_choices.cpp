#include "codegen/tensor/tile_choices.h"

#include <llvm/ADT/STLExtras.h>

#include <algorithm>
#include <array>
#include <set>
#include <utility>

#include "codegen/base/arithmetic.h"
#include "codegen/base/index_range.h"
#include "codegen/tensor/folded_taps.h"
#include "codegen/tensor/prologue.h"
#include "support/format.h"

namespace kgen::codegen {
namespace {

using hardware::Gpu;

// What is worth trying.
constexpr int kMaxAccumulators = 128;  // registers of a thread
constexpr int kRoomyRegisters = 200;   // a consumer with no more than this takes half as many
constexpr int kSquareChannels = 3 * kWarpgroupRows;  // the widest tile of three warpgroups
constexpr int kFragmentRoom = 48;  // the registers that folded taps must leave a consumer
constexpr int kMaxRepeats = 16;
constexpr int kMaxWidthRepeats = 4;
constexpr int64_t kMaxStepProducts = 400;  // bounds the code, and the time to compile it

// Teams, and warpgroups in each. Three have enough registers only with `setmaxnreg`, and only a
// flat feed has rows that need be no power of two.
std::vector<std::pair<int, int>> team_choices(const Feed& feed, const Gpu& gpu) {
  if (gpu.has_wgmma() && feed.is_flat) return {{2, 1}, {1, 2}, {3, 1}, {1, 3}};
  if (gpu.has_wgmma()) return {{2, 1}, {1, 2}, {3, 1}};
  return {{2, 1}, {1, 2}};
}

const Summation& summation_of(const Layer& layer) {
  return pick_summation(layer.precision, layer.input_type);
}

// The accumulator registers that leave a consumer room for its fragments and its epilogue.
int accumulator_budget(const Layer& layer, const Tile& tile, const Gpu& gpu) {
  if (tile.warpgroups == 3)
    return product_registers(kSquareChannels) / summation_of(layer).accumulator_sets();
  const bool is_roomy = share_registers(layer, tile, gpu).consumer > kRoomyRegisters;
  return kMaxAccumulators / (is_roomy ? 1 : 2) / summation_of(layer).accumulator_sets();
}

// A matrix's rows, and a pointwise layer's whole image, lie along the width. Each phase has
// accumulators of its own; those are checked axis by axis, since their product may overflow.
bool is_too_large(const Layer& layer) {
  return layer.axes[kWidth].input > kMaxPosition ||
         llvm::any_of(layer.axes,
                      [](const LayerAxis& axis) { return axis.phases > kMaxAccumulators; });
}

bool has_too_many_products(const Layer& layer, const StepShape& step, const Gpu& gpu) {
  const int64_t taps = loops_over_planes(layer, step)
                           ? layer.tap_stride(kDepth)
                           : layer.taps() / feed_of(step).looped_taps(layer);
  const int64_t terms = step.repeat_count() * taps * step.in_channels;
  return terms * summation_of(layer).products >
         kMaxStepProducts * pick_instruction(gpu, layer.input_type).terms;
}

// Folding pays only where narrow products wait to be issued.
bool suits_folding(const Layer& layer, const Tile& tile, const Gpu& gpu) {
  return gpu.has_wgmma() && !summation_of(layer).settles() &&
         tile.out_channels < kFullRateChannels && tile.step.repeats[tile.step.fold_axis] > 1 &&
         count_accumulator_registers(layer, tile) + count_wide_registers(layer, tile) <=
             share_registers(layer, tile, gpu).consumer - kFragmentRoom;
}

// The layer's channels in equal slices, for each N that a product may have.
std::set<int> out_channel_choices(const Layer& layer, int warpgroups) {
  std::set<int> choices;
  for (int power = warpgroups == 3 ? kMaxProductChannels / 2 : kChannelUnit;
       power <= kMaxProductChannels; power *= 2) {
    const int most = warpgroups == 3 ? std::min(power, kSquareChannels) : power;
    choices.insert(static_cast<int>(round_up(even_share(layer.out_channels, most), kChannelUnit)));
  }
  return choices;
}

std::vector<std::array<int, 3>> repeat_choices(const Layer& layer, const Feed& feed, int most) {
  std::vector<std::array<int, 3>> choices;
  const int64_t depth = layer.axes[kDepth].positions, height = layer.axes[kHeight].positions;
  if (depth * height == 1 || feed.is_flat) {
    for (int w = 1; w <= std::min(most, kMaxWidthRepeats); w *= 2) choices.push_back({1, 1, w});
    return choices;
  }
  for (int d = 1; d <= std::min<int64_t>(depth, most); ++d) {
    for (int h = 1; h <= std::min<int64_t>(height, most / d); ++h) choices.push_back({d, h, 1});
  }
  return choices;
}

bool has_known_repeats(const StepShape& step) {
  const auto [depth, height, width] = step.repeats;
  return depth >= 1 && height >= 1 && depth <= kMaxRepeats / height &&
         is_power_of_two_up_to(width, depth * height == 1 ? kMaxWidthRepeats : 1);
}

// With the teams and the output channels of `tile`.
void add_choices(const Layer& layer, const Feed& feed, Tile tile, const Gpu& gpu,
                 std::vector<Tile>& choices) {
  tile.step.feed = feed.kind;
  const int64_t room =
      accumulator_budget(layer, tile, gpu) / count_accumulator_registers(layer, tile);
  const int most = std::min(kMaxRepeats, static_cast<int>(room));
  for (const StepShape& step : feed.step_choices(layer)) {
    tile.step = step;
    for (const auto& repeats : repeat_choices(layer, feed, most)) {
      tile.step.repeats = repeats;
      if (has_too_many_products(layer, tile.step, gpu)) continue;
      if (step.folds_taps() && !suits_folding(layer, tile, gpu)) continue;
      llvm::append_range(choices, feed.spread_choices(layer, tile));
    }
  }
}

}  // namespace

std::vector<Tile> tile_choices(const Layer& layer, const Gpu& gpu) {
  if (is_too_large(layer)) return {};
  std::vector<Tile> choices;
  for (const Feed* feed : all_feeds()) {
    if (!feed->serves(layer)) continue;
    for (const auto& [teams, warpgroups] : team_choices(*feed, gpu)) {
      for (const int channels : out_channel_choices(layer, warpgroups)) {
        add_choices(layer, *feed,
                    {.out_channels = channels, .teams = teams, .warpgroups = warpgroups}, gpu,
                    choices);
      }
    }
  }
  return choices;
}

std::string why_no_choices(const Layer& layer, const Gpu& gpu) {
  if (layer.axes[kWidth].input > kMaxPosition) return "its rows are too many to number in 31 bits";
  const Tile narrowest = {.out_channels = kChannelUnit};
  if (is_too_large(layer) ||
      count_accumulator_registers(layer, narrowest) > accumulator_budget(layer, narrowest, gpu)) {
    return "its stride has more phases than a thread has accumulators for";
  }
  if (llvm::none_of(all_feeds(), [&](const Feed* feed) { return feed->serves(layer); }))
    return "no copy into shared memory can take its input as that lies";
  return kgen::format("its {} taps would make one step longer than {} products", layer.taps(),
                      kMaxStepProducts);
}

bool can_share_weights(const Layer& layer, const Tile& tile, const Gpu& gpu) {
  return gpu.has_wgmma() && tile.streamed && !layer.has_image_filters &&
         feed_of(tile.step).suits_tma(layer);
}

bool is_well_formed(const Layer& layer, const Tile& tile, const Gpu& gpu) {
  if (static_cast<size_t>(tile.step.feed) >= all_feeds().size()) return false;
  if (Tile bare = tile; std::exchange(bare.chunks, {}) != Chunks())
    return is_well_formed(layer, bare, gpu) && suits_chunks(layer, tile, gpu);
  const Feed& feed = feed_of(tile.step);
  const int fragments = Tile().commit_fragments;
  return !is_too_large(layer) && feed.serves(layer) &&
         (tile.streamed || !layer.has_image_filters) &&
         (tile.cluster == 1 ||
          (tile.cluster == kClusterBlocks && can_share_weights(layer, tile, gpu))) &&
         llvm::is_contained(team_choices(feed, gpu), std::pair(tile.teams, tile.warpgroups)) &&
         tile.out_channels >= kChannelUnit && tile.out_channels <= kMaxProductChannels &&
         tile.out_channels % kChannelUnit == 0 && tile.ring_depth >= kLeastRingDepth &&
         tile.ring_depth <= kMaxRingDepth &&
         (!tile.swizzled || pick_instruction(gpu, layer.input_type).takes_descriptors) &&
         (tile.commit_fragments == fragments || tile.commit_fragments == 2 * fragments) &&
         has_known_repeats(tile.step) && feed.knows(layer, tile) &&
         (!tile.step.folds_taps() || (!tile.swizzled && suits_folding(layer, tile, gpu))) &&
         count_accumulator_registers(layer, tile) <= accumulator_budget(layer, tile, gpu) &&
         !has_too_many_products(layer, tile.step, gpu);
}

}  // namespace kgen::codegen
