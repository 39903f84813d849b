// What the planar and the box feed share. A stage holds a tile's pixels with their halo. Fragments
// come through registers, so every tap reads that one box, at its own offset.
#pragma once

#include <cstdint>
#include <functional>
#include <utility>
#include <vector>

#include "codegen/tensor/feed.h"
#include "codegen/tensor/instruction.h"

namespace kgen::codegen {

class HaloFeed : public Feed {
 public:
  std::vector<Tile> spread_choices(const Layer& layer, Tile tile) const final;
  int64_t positions(const Tile& tile, int axis) const final;

 protected:
  // What is worth trying: the words of a step over all taps, if it has several products for each.
  static constexpr int kMaxDeepStepWords = 256;

  // A tile's spread counts units of this many pixels, which are neighbours along the width.
  constexpr HaloFeed(const FeedTraits& traits, int unit_pixels)
      : Feed(traits), unit_pixels_(unit_pixels) {}
  ~HaloFeed() = default;

  virtual int least_width_units(const Layer& layer) const = 0;  // for loads without bank conflicts
  virtual int width_alignment(const Layer& layer) const = 0;    // of a box's start, in pixels
  virtual bool tiles_may_span_images(const Layer& layer) const;

  // The products of the box's first row with the filter's first row, for one phase of the width.
  using RowProducts = std::vector<Product>;
  virtual RowProducts row_products(const Layer& layer, const StepShape& step, int phase) const = 0;

  // The same products, repeated for every pair of an input row and a filter row that meet.
  std::vector<StageProducts> stages(const Layer& layer, const StepShape& step,
                                    const VectorLoad& load) const;

  int box_start(const Layer& layer, int axis) const;  // from its first position's input
  int64_t box_span(const Layer& layer, const Tile& tile, int axis) const;

  // Also with each plane of the input in a stage of its own, where that makes a difference.
  static std::vector<StepShape> with_split_depths(const Layer& layer, std::vector<StepShape> steps);
  // Also with rows joined, and with taps folded, likewise.
  std::vector<StepShape> with_fewer_products(const Layer& layer,
                                             std::vector<StepShape> steps) const;
  bool knows_spread_and_depth(const Layer& layer, const Tile& tile) const;

  // `spread(axis, count)` gives the next of a team's units to an axis.
  static void lay_out_pixels(const Design& design, TensorLayout& result,
                             const std::function<void(size_t, int)>& spread_along_width,
                             const std::function<void(size_t, int)>& spread);

 private:
  bool can_join_rows(const Layer& layer, const StepShape& step) const;
  int team_units(const Tile& tile) const { return kWarpgroupRows * tile.warpgroups / unit_pixels_; }

  int unit_pixels_;
};

}  // namespace kgen::codegen
