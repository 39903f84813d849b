// The feed of channels-last images that takes each pixel once for all taps. Its box is channels,
// width, height, depth and images.
#include <array>
#include <numeric>
#include <string>
#include <vector>

#include "codegen/tensor/design.h"
#include "codegen/tensor/halo_feed.h"
#include "codegen/tensor/pixel_rows.h"
#include "codegen/tensor/tensor_layout.h"

namespace kgen::codegen {
namespace {

constexpr int kImageAxis = 4;
constexpr int box_axis(int spatial_axis) { return 1 + kWidth - spatial_axis; }

constexpr int kMatrixRows = 8;  // that `ldmatrix` reads at once; as neighbours, they share no bank

int64_t pixel_pitch(const Box& box, int axis) { return box.pitch(axis) / box.sizes.front(); }

class BoxFeed final : public HaloFeed {
 public:
  constexpr BoxFeed()
      : HaloFeed({.kind = FeedKind::kBox,
                  .name = "box",
                  .channel_axis = 0,
                  .depth_axis = box_axis(kDepth),
                  .copy_slots = 30},
                 /*unit_pixels=*/1) {}

  std::vector<StepShape> step_choices(const Layer& layer) const override {
    std::vector<StepShape> steps;
    for (const int channels : row_channel_choices(layer)) {
      if (steps.empty() || channels / layer.word_terms() * layer.taps() <= kMaxDeepStepWords) {
        steps.push_back({.in_channels = channels, .feed = kind});
      }
    }
    return with_fewer_products(layer, with_split_depths(layer, steps));
  }

  bool knows(const Layer& layer, const Tile& tile) const override {
    return is_row_of_channels(layer, tile.step) && knows_spread_and_depth(layer, tile);
  }

  Box box(const Layer& layer, const Tile& tile) const override {
    return {.sizes = {tile.step.in_channels, box_span(layer, tile, kWidth),
                      box_span(layer, tile, kHeight), box_span(layer, tile, kDepth), tile.images},
            .swizzle_bytes = tile.step.in_channels * layer.input_bytes(),
            .bank_ways = std::gcd(layer.axes[kWidth].step, kMatrixRows)};
  }

  ProductTable products(const Layer& layer, const StepShape& step) const override {
    return {.stages = stages(layer, step, kMatricesLoad),
            .load = kMatricesLoad,
            .quad_channel_stride = layer.word_terms()};
  }

  void lay_out_rows(const Design& design, TensorLayout& result) const override {
    RowDealer dealer(result.layout, design.tile);
    const auto spread = [&](Layout::AxisId axis, int rows) { dealer.deal(axis, rows); };
    lay_out_pixels(design, result, spread, spread);
  }

  std::array<BoxCoordinate, kBoxRank> origin(const Design& design,
                                             const TensorLayout& result) const override {
    const Layer& layer = design.layer;
    std::array<BoxCoordinate, kBoxRank> at = {
        {{result.part(result.channel_group, Level::kBlock) * layer.in_channels}}};
    for (const int axis : {kDepth, kHeight, kWidth}) {
      at[box_axis(axis)] = {result.input_part(layer, axis, Level::kBlock), box_start(layer, axis)};
    }
    at[kImageAxis] = {result.image_part(layer, Level::kBlock)};
    return at;
  }

  // Along the height and the depth, a thread's repeats lie between its row and the next one.
  void write_thread_offset(Code& code, const Design& design, const TensorLayout&) const override {
    const Tile& tile = design.tile;
    std::vector<std::string> terms;
    int place = 1;
    const auto add_digit = [&](int extent, int64_t pixels) {
      if (extent > 1) terms.push_back(kgen::format("row / {} % {} * {}", place, extent, pixels));
      place *= extent;
    };
    for (const int axis : {kWidth, kHeight, kDepth}) {
      add_digit(tile.spread[axis], pixel_pitch(design.box, box_axis(axis)) *
                                       design.layer.axes[axis].step *
                                       (axis == kWidth ? 1 : tile.step.repeats[axis]));
    }
    add_digit(tile.images, pixel_pitch(design.box, kImageAxis));
    write_row_offset(code, design, join(terms, " + "));
  }

  std::string load_arguments(const Design& design, const Word& word) const override {
    const int64_t pixels =
        word.depth * pixel_pitch(design.box, box_axis(kDepth)) +
        word.height * pixel_pitch(design.box, box_axis(kHeight)) +
        word.repeat * design.tile.spread[kWidth] * design.layer.axes[kWidth].step + word.width;
    return kgen::format("{}, {}", pixels, word.channel * design.layer.input_bytes());
  }

 private:
  bool is_for(const Layer& layer) const override {
    return layer.spatial_rank > 0 && fills_pixel_rows(layer);
  }
  Input::Axes input_axes(const Layer& layer) const override { return channels_last_axes(layer); }
  int least_width_units(const Layer&) const override { return kMatrixRows; }
  int width_alignment(const Layer&) const override { return 1; }

  RowProducts row_products(const Layer& layer, const StepShape& step, int phase) const override {
    RowProducts products;
    for (int channel = 0; channel < step.in_channels;
         channel += kProductWords * layer.word_terms()) {
      for (const Tap& tap : layer.axes[kWidth].taps) {
        if (tap.phase != phase) continue;
        products.push_back(
            {{Word{.channel = channel, .width = tap.offset - box_start(layer, kWidth)}},
             panel_of_channels(layer, tap.index, channel)});
      }
    }
    return products;
  }
};

}  // namespace

const Feed& box_feed() {
  static constexpr BoxFeed kFeed;
  return kFeed;
}

}  // namespace kgen::codegen
