// All that follows from a tile: its instruction, its feed, its box and its shared memory. The
// device code takes these numbers as constants, and works none of them out again.
#pragma once

#include <array>
#include <cstdint>
#include <memory>

#include "codegen/tensor/feed.h"
#include "codegen/tensor/instruction.h"
#include "codegen/tensor/layer.h"
#include "codegen/tensor/products.h"
#include "codegen/tensor/tile.h"
#include "hardware/gpu.h"

namespace kgen::codegen {

inline constexpr int kSwizzlePanels = 4;  // share the rows of the 128-byte swizzle

// Of one thread, after `setmaxnreg`. Without that, all have an equal share of the SM's registers.
struct RegisterShares {
  int consumer = 0;
  int producer = 0;
  int prologue = 0;
};

// Only `derive` makes one, and nothing changes it afterwards.
//
// For example, a 3x3 layer of 64 channels to 64 under the tile n64-r1x4x1-s1x1x2x16-t2x1-k8 has 8
// steps and 1 slice. A step has 9 panels of 2 KB, so 144 KB of weights stay in shared memory, and
// the rings follow. A stage is one box of 36 * 10 * 8 floats. A consumer has 128 accumulators in
// its 232 registers.
struct Design {
  Layer layer;
  Tile tile;
  const MatrixInstruction& instruction;
  const Summation& summation;
  const Feed& feed;
  Input input;
  std::shared_ptr<const ProductTable> products;

  RegisterShares registers;
  int64_t accumulator_registers = 0;
  int channel_run = 0;  // the neighbouring output channels that a thread holds

  int64_t steps = 0;   // of a tile, through the input channels and any looped taps
  int64_t slices = 0;  // of the output channels, over all the convolution's groups
  std::array<int64_t, 3> tiles_along = {1, 1, 1};  // of an image, unless the feed is flat

  Box box;
  int64_t box_bytes = 0;
  bool uses_tma = false;      // or else `cp.async`
  int64_t copy_elements = 0;  // of one `cp.async`

  int64_t panel_bytes = 0;
  int64_t step_panels = 0;
  int64_t slice_panels = 0;

  // Shared memory begins with resident weights. Rings of stages follow: streamed weights and a box.
  int64_t rings_offset = 0;
  int64_t stage_bytes = 0;
  int64_t box_offset = 0;  // in a stage

  // The instruction reads streamed weights until it retires, so a stage is held into the next one.
  bool releases_late = false;

  // A tile passes over the input planes that are all padding for it.
  bool skips_planes = false;

  int64_t stage_panels(const StageProducts& stage) const;  // with padding
  int64_t packed_bytes() const { return slices * slice_panels * panel_bytes; }
  // In bytes: each block of a launch loads its own.
  double resident_weight_loads(int64_t tiles, const hardware::Gpu& gpu) const;
  int resident_slices() const { return tile.streamed ? 1 : static_cast<int>(slices); }
  runtime::TensorMap::Type map_type() const;
  int64_t tile_count(int64_t batch) const;
  // With those that a block computes in vain, where a cluster has too few to share out.
  int64_t with_spare_tiles(int64_t tiles) const;
};

// `products` spares making the table again, if it is that of a tile with the same step.
std::shared_ptr<const Design> derive(const Layer& layer, const Tile& tile, const hardware::Gpu& gpu,
                                     std::shared_ptr<const ProductTable> products = nullptr);

// The parts of a design that decide whether a tile is worth deriving.
RegisterShares share_registers(const Layer& layer, const Tile& tile, const hardware::Gpu& gpu);
RegisterShares share_registers(int consumers, bool uses_tma,
                               const hardware::Gpu& gpu);  // warpgroups
int64_t count_accumulator_registers(const Layer& layer, const Tile& tile);

// Without phases along the depth, every plane has the same products, and one loop serves them.
bool loops_over_planes(const Layer& layer, const StepShape& step);

// The stages of a step whose planes reach into the input, for the tiles at this place along the
// depth. device/mainloop.cuh has the same.
int64_t planes_inside(const Design& design, int64_t depth_tile);

// What lies behind the rings, given the scratch that each team's epilogue needs.
struct SharedMemoryTail {
  int64_t scratch_offset = 0;
  int64_t barriers_offset = 0;
  int64_t total_bytes = 0;
};
SharedMemoryTail shared_memory_tail(const Design& design, int64_t scratch_bytes);

// The most stages, up to `most`, that each team's ring could have on this GPU.
int deepest_ring(const Design& design, int64_t scratch_bytes, const hardware::Gpu& gpu, int most);

}  // namespace kgen::codegen
