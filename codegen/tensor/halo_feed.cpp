#include "codegen/tensor/halo_feed.h"

#include <algorithm>
#include <map>

#include "codegen/base/arithmetic.h"
#include "codegen/tensor/design.h"
#include "codegen/tensor/folded_taps.h"
#include "codegen/tensor/tensor_layout.h"

namespace kgen::codegen {
namespace {

// One accumulator's tap along the depth or the height.
struct RepeatTap {
  int repeat;
  Tap tap;
  int input;  // from the box's origin
};

std::vector<RepeatTap> taps_along(const Layer& layer, const StepShape& step, int axis) {
  const LayerAxis& along = layer.axes[axis];
  std::vector<RepeatTap> taps;
  for (int repeat = 0; repeat < step.repeats[axis]; ++repeat) {
    for (const Tap& tap : along.taps) {
      if (axis == step.quad_axis && tap.index % kQuadLanes != 0) continue;
      taps.push_back({repeat, tap, repeat * along.step + tap.offset - along.first_offset()});
    }
  }
  return taps;
}

Product moved(Product product, const Word& row, int first_tap) {
  for (std::optional<Word>& word : product.fragment) {
    if (word) *word = {word->channel, row.depth, row.height, row.repeat, word->width};
  }
  for (Quad& quad : product.panel) {
    if (quad.tap >= 0) quad.tap += first_tap;
  }
  return product;
}

}  // namespace

// Some units go along the width. The height takes as many of the others as it can use, or the depth
// does, which suits a reduction along it; or they are split so that the fewest lie past an edge.
std::vector<Tile> HaloFeed::spread_choices(const Layer& layer, Tile tile) const {
  const auto threads_along = [&](int axis) {
    return ceil_div(layer.axes[axis].tiled_positions(), tile.step.repeats[axis]);
  };
  const auto take = [&](int axis, int units) {
    return static_cast<int>(std::min<int64_t>(units, int64_t{1} << bits_for(threads_along(axis))));
  };
  const auto covered = [&](const Tile& each) {
    return round_up(threads_along(kDepth), each.spread[kDepth]) *
           round_up(threads_along(kHeight), each.spread[kHeight]) *
           round_up(layer.batch * layer.images, each.images);
  };
  std::vector<Tile> tiles;
  const int units = team_units(tile);
  for (int width = least_width_units(layer); width <= units; width *= 2) {
    std::vector<Tile> splits;  // the tallest first, and then the deepest
    for (int height = take(kHeight, units / width); height > 0; height /= 2) {
      for (int depth = take(kDepth, units / width / height); depth > 0; depth /= 2) {
        tile.spread = {depth, height, width};
        tile.images = units / width / height / depth;
        if (tile.images == 1 || tiles_may_span_images(layer)) splits.push_back(tile);
      }
    }
    const auto deepest =
        std::ranges::max_element(splits, {}, [](const Tile& each) { return each.spread[kDepth]; });
    const auto tightest = std::ranges::min_element(splits, {}, covered);
    for (auto split = splits.begin(); split != splits.end(); ++split) {
      if (split == splits.begin() || split == deepest || split == tightest) tiles.push_back(*split);
    }
  }
  return tiles;
}

int64_t HaloFeed::positions(const Tile& tile, int axis) const {
  return tile.spread[axis] * tile.step.repeats[axis] * (axis == kWidth ? unit_pixels_ : 1);
}

// Only where the images of a box are neighbours along one axis of the layout.
bool HaloFeed::tiles_may_span_images(const Layer& layer) const {
  return !layer.has_image_filters && (!layer.is_batched || layer.images == 1);
}

std::vector<StageProducts> HaloFeed::stages(const Layer& layer, const StepShape& step,
                                            const VectorLoad& load) const {
  const LayerAxis &height = layer.axes[kHeight], &width = layer.axes[kWidth];
  std::map<int, StageBuilder> by_plane;
  std::map<std::pair<int, int>, std::vector<Product>> joined;  // by plane and accumulator
  for (int phase = 0; phase < width.phases; ++phase) {
    const RowProducts products = row_products(layer, step, phase);
    for (const RepeatTap& d : taps_along(layer, step, kDepth)) {
      const int plane = step.splits_depth ? d.tap.offset - box_start(layer, kDepth) : 0;
      StageBuilder& builder = by_plane[plane];
      for (const RepeatTap& h : taps_along(layer, step, kHeight)) {
        const int phases = (d.tap.phase * height.phases + h.tap.phase) * width.phases + phase;
        const int first_tap =
            d.tap.index * layer.tap_stride(kDepth) + h.tap.index * layer.tap_stride(kHeight);
        for (int w = 0; w < step.repeats[kWidth]; ++w) {
          const int repeats =
              (d.repeat * step.repeats[kHeight] + h.repeat) * step.repeats[kWidth] + w;
          const int accumulator = repeats * layer.phases() + phases;
          for (const Product& first : products) {
            const Product product = moved(first, {0, d.input - plane, h.input, w}, first_tap);
            if (!step.joins_rows || !has_room(product, layer.word_terms())) {
              builder.add(product.fragment, product.panel, accumulator);
              continue;
            }
            for (const QuadTerms& quad : quads_of(product, layer.word_terms()))
              add_quad(joined[{plane, accumulator}], quad, layer.word_terms());
          }
        }
      }
    }
  }
  for (const auto& [place, products] : joined) {
    for (const auto& [fragment, panel] : products)
      by_plane[place.first].add(fragment, panel, place.second);
  }
  std::vector<StageProducts> result;
  result.reserve(by_plane.size());
  for (auto& [plane, builder] : by_plane) {
    const StageProducts stage = builder.finish(load, plane);
    result.push_back(step.folds_taps() ? with_folded_taps(stage, layer, step.fold_axis) : stage);
  }
  return result;
}

int HaloFeed::box_start(const Layer& layer, int axis) const {
  return static_cast<int>(
      round_down(layer.axes[axis].first_offset(), axis == kWidth ? width_alignment(layer) : 1));
}

int64_t HaloFeed::box_span(const Layer& layer, const Tile& tile, int axis) const {
  const LayerAxis& along = layer.axes[axis];
  const bool is_one_plane = axis == kDepth && tile.step.splits_depth;
  return (positions(tile, axis) - 1) * along.step + 1 +
         (is_one_plane ? 0 : along.last_offset() - box_start(layer, axis));
}

std::vector<StepShape> HaloFeed::with_split_depths(const Layer& layer,
                                                   std::vector<StepShape> steps) {
  if (layer.axes[kDepth].first_offset() == layer.axes[kDepth].last_offset()) return steps;
  for (StepShape step : std::vector(steps)) {
    step.splits_depth = true;
    if (step.quad_axis != kDepth) steps.push_back(step);
  }
  return steps;
}

bool HaloFeed::can_join_rows(const Layer& layer, const StepShape& step) const {
  if (layer.taps() == layer.tap_stride(kHeight)) return false;
  for (int phase = 0; phase < layer.axes[kWidth].phases; ++phase) {
    const RowProducts products = row_products(layer, step, phase);
    if (!products.empty() && has_room(products.back(), layer.word_terms())) return true;
  }
  return false;
}

std::vector<StepShape> HaloFeed::with_fewer_products(const Layer& layer,
                                                     std::vector<StepShape> steps) const {
  for (const StepShape& step : std::vector(steps)) {
    if (can_join_rows(layer, step)) steps.emplace_back(step).joins_rows = true;
    for (const int axis : {kDepth, kHeight}) {
      if (can_fold_taps(layer, step, axis)) steps.emplace_back(step).fold_axis = axis;
    }
  }
  return steps;
}

bool HaloFeed::knows_spread_and_depth(const Layer& layer, const Tile& tile) const {
  const StepShape& step = tile.step;
  if (step.splits_depth && (step.quad_axis == kDepth || layer.axes[kDepth].taps.size() == 1))
    return false;
  if (step.joins_rows && !can_join_rows(layer, step)) return false;
  if (step.folds_taps() && !can_fold_taps(layer, step, step.fold_axis)) return false;
  int units = team_units(tile);
  for (const int count :
       {tile.spread[kWidth], tile.spread[kHeight], tile.spread[kDepth], tile.images}) {
    if (!is_power_of_two_up_to(count, units)) return false;
    units /= count;
  }
  return units == 1 && tile.spread[kWidth] >= least_width_units(layer) &&
         (tile.images == 1 || tiles_may_span_images(layer));
}

void HaloFeed::lay_out_pixels(const Design& design, TensorLayout& result,
                              const std::function<void(size_t, int)>& spread_along_width,
                              const std::function<void(size_t, int)>& spread) {
  const Tile& tile = design.tile;
  Layout& layout = result.layout;
  int64_t phase_register = product_registers(tile.out_channels);
  int64_t repeat_register = phase_register * design.layer.phases();
  for (const int axis : {kWidth, kHeight, kDepth}) {
    const auto along = result.axes[axis];
    const int phases = design.layer.axes[axis].phases, repeats = tile.step.repeats[axis];
    layout.add(along, Level::kRegister, phases, phase_register);
    if (axis == kWidth) spread_along_width(along, tile.spread[axis]);
    layout.add(along, Level::kRegister, repeats, repeat_register);
    if (axis != kWidth) spread(along, tile.spread[axis]);
    phase_register *= phases;
    repeat_register *= repeats;
  }
  spread(design.layer.is_batched ? Layout::kSample : result.image, tile.images);
}

}  // namespace kgen::codegen
