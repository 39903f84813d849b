#include "codegen/tensor/design.h"

#include <algorithm>
#include <numeric>
#include <utility>

#include "codegen/base/arithmetic.h"

namespace kgen::codegen {
namespace {

constexpr int kSmRegisters = 65536;
constexpr int kRegisterUnit = 8;  // a thread's come in multiples of this
// A producer that works out its own addresses needs more than one that asks TMA.
constexpr int kCopyingProducerRegisters = 56;
constexpr int kTmaProducerRegisters = 40;
constexpr int kTmaProducerRegistersBesideThree = 32;  // consumer warpgroups
// Of four warpgroups. A prologue's thread has 64 registers of loads in flight.
constexpr RegisterShares kSharesWithPrologue = {192, kTmaProducerRegistersBesideThree, 96};

constexpr int64_t kBarrierBytes = 8;
constexpr int64_t kTmaAlignmentBytes = 128;
constexpr int64_t kSwizzleAlignmentBytes = 1024;

bool can_use_tma(const Layer& layer, const Tile& tile, const hardware::Gpu& gpu) {
  return gpu.has_wgmma() && feed_of(tile.step).suits_tma(layer);
}

// A product gives a lane two channels of every eight, and packing may put any weights there.
int longest_channel_run(const Layer& layer, const Tile& tile) {
  constexpr int kLeast = kChannelUnit / kQuadLanes;
  if (tile.step.feed == FeedKind::kLinear) return kLeast;
  return std::max(kLeast, std::gcd(layer.result_channels, tile.out_channels / kQuadLanes));
}

void count_tiles(Design& design) {
  const Layer& layer = design.layer;
  design.steps =
      ceil_div(layer.in_channels, design.tile.step.in_channels) * design.feed.looped_taps(layer);
  design.slices = layer.groups * ceil_div(layer.out_channels, design.tile.out_channels);
  if (design.feed.is_flat) return;
  for (const int axis : {kDepth, kHeight, kWidth}) {
    design.tiles_along[axis] =
        ceil_div(layer.axes[axis].tiled_positions(), design.feed.positions(design.tile, axis));
  }
}

void size_input(Design& design, const hardware::Gpu& gpu) {
  const Layer& layer = design.layer;
  design.box = design.feed.box(layer, design.tile);
  design.box_bytes = design.box.elements() * layer.input_bytes();
  design.uses_tma = can_use_tma(layer, design.tile, gpu);
  design.copy_elements = std::min(design.input.alignment_bytes, kVectorBytes) / layer.input_bytes();
}

void size_weights(Design& design) {
  const Tile& tile = design.tile;
  design.panel_bytes = tile.out_channels * kProductWords * kWordBytes;
  for (const StageProducts& stage : design.products->stages) {
    design.step_panels += design.stage_panels(stage);
  }
  design.slice_panels =
      round_up(design.steps * design.step_panels, tile.swizzled ? kSwizzlePanels : 1);
}

void place_stages(Design& design) {
  const Tile& tile = design.tile;
  const bool has_swizzled_box = design.box.swizzle_bytes > 0;
  const int64_t alignment =
      tile.swizzled || has_swizzled_box ? kSwizzleAlignmentBytes : kTmaAlignmentBytes;
  if (tile.streamed) {
    for (const StageProducts& stage : design.products->stages) {
      const int64_t weight_bytes = design.stage_panels(stage) * design.panel_bytes;
      design.box_offset = std::max(design.box_offset, round_up(weight_bytes, alignment));
    }
  } else {
    design.rings_offset = round_up(design.slice_panels * design.panel_bytes, alignment);
  }
  design.stage_bytes = round_up(design.box_offset + design.box_bytes,
                                tile.streamed || has_swizzled_box ? alignment : kTmaAlignmentBytes);
}

// The blocks of a cluster are in step, so they must lie at one depth.
bool should_skip_planes(const Design& design) {
  constexpr int64_t kMostTiles = 32;  // along the depth; with more, few meet padding
  const auto [depth, height, width] = design.tiles_along;
  if (!loops_over_planes(design.layer, design.tile.step) || design.tile.has_prologue() ||
      depth > kMostTiles || height * width % design.tile.cluster != 0)
    return false;
  int64_t fewest = std::ssize(design.products->stages);
  for (int64_t i = 0; i < depth; ++i) fewest = std::min(fewest, planes_inside(design, i));
  return fewest > 0 && fewest < std::ssize(design.products->stages);
}

SharedMemoryTail tail_behind(const Design& design, int ring_depth, int64_t scratch_bytes) {
  const int teams = design.tile.teams;
  const int team_barriers = 2 * ring_depth + 1;  // each stage's full and empty, and one to start
  const int64_t scratch = design.rings_offset + teams * ring_depth * design.stage_bytes;
  const int64_t barriers = round_up(scratch + teams * scratch_bytes, kBarrierBytes);
  return {scratch, barriers, barriers + teams * team_barriers * kBarrierBytes};
}

}  // namespace

int64_t Design::stage_panels(const StageProducts& stage) const {
  return round_up(std::ssize(stage.panels) * summation.weight_parts,
                  tile.streamed && tile.swizzled ? kSwizzlePanels : 1);
}

// They end where the rings begin.
double Design::resident_weight_loads(int64_t tiles, const hardware::Gpu& gpu) const {
  return static_cast<double>(std::min<int64_t>(tiles, gpu.sm_count) * rings_offset);
}

// TMA can round as it loads, but not what has yet to pass through maps.
runtime::TensorMap::Type Design::map_type() const {
  const bool stays_exact = layer.has_input_maps && !is_16_bit(layer.input_type);
  return stays_exact ? runtime::TensorMap::Type::kFloat32 : summation.map_type;
}

int64_t Design::tile_count(int64_t batch) const {
  const int64_t samples = layer.is_batched ? batch : 1;
  if (feed.is_flat)
    return slices * ceil_div(samples * layer.sample_pixels(), feed.positions(tile, kWidth));
  int64_t count = slices * ceil_div(layer.images * samples, tile.images);
  for (const int64_t tiles : tiles_along) count *= tiles;
  return count;
}

int64_t Design::with_spare_tiles(int64_t tiles) const {
  return round_up(tiles, slices * tile.cluster);
}

std::shared_ptr<const Design> derive(const Layer& layer, const Tile& tile, const hardware::Gpu& gpu,
                                     std::shared_ptr<const ProductTable> products) {
  const Feed& feed = feed_of(tile.step);
  if (!products) products = std::make_shared<ProductTable>(feed.products(layer, tile.step));
  Design design{.layer = layer,
                .tile = tile,
                .instruction = pick_instruction(gpu, layer.input_type),
                .summation = pick_summation(layer.precision, layer.input_type),
                .feed = feed,
                .input = feed.input(layer),
                .products = std::move(products),
                .registers = share_registers(layer, tile, gpu),
                .accumulator_registers = count_accumulator_registers(layer, tile),
                .channel_run = longest_channel_run(layer, tile)};
  count_tiles(design);
  size_input(design, gpu);
  size_weights(design);
  place_stages(design);
  design.skips_planes = should_skip_planes(design);
  design.releases_late =
      design.instruction.is_asynchronous && tile.streamed && !design.summation.settles();
  return std::make_shared<const Design>(std::move(design));
}

RegisterShares share_registers(const Layer& layer, const Tile& tile, const hardware::Gpu& gpu) {
  if (tile.has_prologue()) return kSharesWithPrologue;
  return share_registers(tile.teams * tile.warpgroups, can_use_tma(layer, tile, gpu), gpu);
}

RegisterShares share_registers(int consumers, bool uses_tma, const hardware::Gpu& gpu) {
  const int warpgroups = consumers + 1;
  const int producer = !uses_tma       ? kCopyingProducerRegisters
                       : consumers > 2 ? kTmaProducerRegistersBesideThree
                                       : kTmaProducerRegisters;
  const int64_t at_launch =
      round_down(kSmRegisters / kWarpgroupThreads / warpgroups, kRegisterUnit);
  const int64_t consumer =
      gpu.has_wgmma() ? round_down((at_launch * warpgroups - producer) / consumers, kRegisterUnit)
                      : at_launch;
  return {static_cast<int>(consumer), producer};
}

int64_t count_accumulator_registers(const Layer& layer, const Tile& tile) {
  return int64_t{tile.step.repeat_count()} * layer.phases() * product_registers(tile.out_channels);
}

bool loops_over_planes(const Layer& layer, const StepShape& step) {
  return step.splits_depth && layer.axes[kDepth].phases == 1;
}

int64_t planes_inside(const Design& design, int64_t depth_tile) {
  const LayerAxis& axis = design.layer.axes[kDepth];
  const int64_t origin =
      depth_tile * design.feed.positions(design.tile, kDepth) * axis.step + axis.first_offset();
  return std::ranges::count_if(design.products->stages, [&](const StageProducts& stage) {
    const int64_t first = origin + stage.depth;
    return first < axis.input && first + design.box.sizes[design.feed.depth_axis] > 0;
  });
}

SharedMemoryTail shared_memory_tail(const Design& design, int64_t scratch_bytes) {
  return tail_behind(design, design.tile.ring_depth, scratch_bytes);
}

int deepest_ring(const Design& design, int64_t scratch_bytes, const hardware::Gpu& gpu, int most) {
  int depth = most;
  while (depth > 0 && tail_behind(design, depth, scratch_bytes).total_bytes > gpu.shared_bytes())
    --depth;
  return depth;
}

}  // namespace kgen::codegen
