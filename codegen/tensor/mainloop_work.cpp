#include "codegen/tensor/mainloop_work.h"

#include <algorithm>
#include <numeric>
#include <vector>

#include "codegen/base/arithmetic.h"
#include "codegen/tensor/folded_taps.h"

namespace kgen::codegen {
namespace {

using hardware::kSectorBytes;
using hardware::kWavefrontBytes;

// A warp's instructions. tests/codegen/work_test.cpp holds their sum to what the emulator counts.
constexpr double kStageSlots = 20;   // to acquire and release it
constexpr double kProductSlots = 2;  // an asynchronous one, with its share of fences and waits
constexpr double kSettleSlots = 2;   // for each accumulator: to add it, and to clear it
constexpr double kWideSumSlots = 3;  // to end its row
constexpr double kDescriptorSlots = 2;
constexpr double kSwizzledDescriptorSlots = 7;  // where a step has to work out each one's offset

// The stages of a ring that are not being filled: the one that is read, and for a part of that time
// the one before it.
constexpr double kStagesHeld = 1;
constexpr double kStagesHeldIfReleasedLate = 1.25;

// One step of one team.
struct StepCounts {
  double stages = 0;
  double products = 0;
  double panel_reads = 0;  // by those
  double columns = 0;      // the N of all those, and where widths are mixed, their waits too
  double wide_slots = 0;   // to add wide sums to the accumulators
  double fragments = 0;
  double loads = 0;
  double panels = 0;
};

StepCounts count_step(const Design& design) {
  StepCounts step{.panels = static_cast<double>(design.step_panels)};
  for (const StageProducts& stage : design.products->stages) {
    step.stages += 1;
    const int channels = design.tile.out_channels, products = design.summation.products;
    for (const ProductRow& row : stage.rows) {
      step.products += products;
      step.panel_reads += products * row.panels;
      step.columns += products * std::max(row.panels * channels,
                                          stage.wide_sums.empty() ? 0 : kFullRateChannels);
    }
    for (const std::vector<int>& parts : stage.wide_sums)
      step.wide_slots +=
          kWideSumSlots + static_cast<double>(parts.size()) * product_registers(channels);
    step.fragments += static_cast<double>(stage.fragments.size());
    step.loads += stage.loads;
  }
  return step;
}

double panel_wavefronts(const Design& design) {
  return static_cast<double>(design.panel_bytes) / kWavefrontBytes;
}

// A warp's instructions for products and their weights. It loads a panel one wavefront at a time.
double product_slots(const Design& design, const StepCounts& step) {
  const Tile& tile = design.tile;
  if (!design.instruction.takes_descriptors) {
    return step.products * tile.out_channels / kChannelUnit +
           step.panels * panel_wavefronts(design);
  }
  // Resident, swizzled panels begin at another place in their rows with each step.
  const bool has_moving_panels =
      tile.swizzled && !tile.streamed && design.step_panels % kSwizzlePanels != 0;
  return kProductSlots * step.products +
         (has_moving_panels ? kSwizzledDescriptorSlots : kDescriptorSlots) * step.panels;
}

double warp_slots(const Design& design, const StepCounts& step) {
  const Summation& summation = design.summation;
  const auto accumulators = static_cast<double>(design.accumulator_registers);
  return product_slots(design, step) + step.loads + step.wide_slots +
         step.fragments * summation.fragment_slots + kStageSlots * step.stages +
         (summation.settles() ? kSettleSlots * step.stages * accumulators : 0);
}

// The L2 deals in sectors. A box's row starts on half of one, so it straddles one more half the
// time.
double overfetched_bytes(const Design& design, double box_bytes) {
  const int64_t row_bytes = design.box.sizes.front() * design.layer.input_bytes();
  const int64_t start_bytes = design.box.row_start * design.layer.input_bytes();
  if (std::gcd(design.input.alignment_bytes, std::gcd(row_bytes, start_bytes)) == kSectorBytes)
    return 0;
  return box_bytes * kSectorBytes / 2 / static_cast<double>(row_bytes);
}

// Of its stages, the share that the busiest block does not skip. A few waves show it.
double share_of_planes(const Design& design, int64_t tiles, const hardware::Gpu& gpu) {
  constexpr int64_t kMostWaves = 64;
  if (!design.skips_planes) return 1;
  const int64_t cluster = design.tile.cluster, group = design.resident_slices() * cluster;
  const auto [depth, height, width] = design.tiles_along;
  std::vector<int64_t> planes(std::max<int64_t>(gpu.sm_count / group, 1) * group / cluster);
  std::vector<int64_t> inside(depth);
  for (int64_t i = 0; i < depth; ++i) inside[i] = planes_inside(design, i);
  const int64_t turns = std::min(tiles / cluster, kMostWaves * std::ssize(planes));
  for (int64_t turn = 0; turn < turns; ++turn) {
    planes[turn % planes.size()] +=
        inside[turn * cluster / (design.slices * height * width) % depth];
  }
  return static_cast<double>(std::ranges::max(planes)) /
         static_cast<double>(ceil_div(turns, std::ssize(planes)) *
                             std::ssize(design.products->stages));
}

}  // namespace

hardware::Work mainloop_work(const Design& design, int64_t tiles, const hardware::Gpu& gpu) {
  const Tile& tile = design.tile;
  const MatrixInstruction& instruction = design.instruction;
  const StepCounts step = count_step(design);
  const double warps = kWarpgroupWarps * tile.warpgroups;
  const double team_products = tile.warpgroups * step.products;

  const double box_bytes = step.stages * static_cast<double>(design.box_bytes);
  const double weight_bytes =
      tile.streamed ? step.panels * static_cast<double>(design.panel_bytes) : 0;
  const double landed_bytes = box_bytes + weight_bytes;
  const auto warp_copy_bytes =
      static_cast<double>(kWarpLanes * design.copy_elements * design.layer.input_bytes());
  const double copies = design.uses_tma ? 0 : box_bytes / warp_copy_bytes;

  // By descriptor, each product reads its panel. Otherwise each warp loads every panel once.
  const double weight_reads =
      (instruction.takes_descriptors ? tile.warpgroups * step.panel_reads : warps * step.panels) *
      panel_wavefronts(design);
  const double input_reads =
      warps * step.loads * design.products->load.words * design.box.bank_ways;
  const double stages_in_flight =
      tile.teams *
      (tile.ring_depth - (design.releases_late ? kStagesHeldIfReleasedLate : kStagesHeld));

  tiles = design.with_spare_tiles(tiles);
  const double steps =
      static_cast<double>(tiles * design.steps) * share_of_planes(design, tiles, gpu);
  return {
      .tensor_macs = steps * (tile.warpgroups * step.columns * kWarpgroupRows * kProductWords),
      .wavefronts = steps * (weight_reads + input_reads + landed_bytes / kWavefrontBytes + copies),
      .issue_slots = steps * (warps * warp_slots(design, step) + design.feed.copy_slots * copies),
      .l2_bytes =
          steps * (box_bytes + weight_bytes / tile.cluster + overfetched_bytes(design, box_bytes)),
      .wgmmas = instruction.is_asynchronous ? steps * team_products : 0,
      .refills = steps * step.stages / stages_in_flight,
      .pieces = tiles,
      .group = design.resident_slices() * tile.cluster};
}

}  // namespace kgen::codegen
