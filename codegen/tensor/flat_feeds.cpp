// The feeds whose rows run through all pixels of all images. Their box is channels and rows.
#include <llvm/ADT/STLExtras.h>

#include <array>
#include <string>
#include <vector>

#include "codegen/base/index_range.h"
#include "codegen/tensor/design.h"
#include "codegen/tensor/pixel_rows.h"
#include "codegen/tensor/tensor_layout.h"

namespace kgen::codegen {
namespace {

int team_rows(const Tile& tile) { return kWarpgroupRows * tile.warpgroups; }

class FlatFeed : public Feed {
 public:
  // The longest rows, which take the fewest stages.
  std::vector<StepShape> step_choices(const Layer& layer) const final {
    return {{.in_channels = row_channel_choices(layer).back(), .feed = kind}};
  }

  std::vector<Tile> spread_choices(const Layer&, Tile tile) const final {
    tile.spread = {1, 1, team_rows(tile)};
    return {tile};
  }

  bool knows(const Layer& layer, const Tile& tile) const final {
    const StepShape& step = tile.step;
    return is_row_of_channels(layer, step) && step.repeat_count() == step.repeats[kWidth] &&
           !step.splits_depth && !step.joins_rows && !step.folds_taps() &&
           tile.spread == std::array{1, 1, team_rows(tile)} && tile.images == 1;
  }

  int64_t positions(const Tile& tile, int axis) const final {
    return tile.spread[axis] * tile.step.repeats[axis];
  }

  Box box(const Layer& layer, const Tile& tile) const final {
    return {.sizes = {tile.step.in_channels, positions(tile, kWidth), 1, 1, 1},
            .swizzle_bytes = tile.step.in_channels * layer.input_bytes()};
  }

  ProductTable products(const Layer& layer, const StepShape& step) const final {
    StageBuilder builder;
    for (int channel = 0; channel < step.in_channels;
         channel += kProductWords * layer.word_terms()) {
      for (int repeat = 0; repeat < step.repeats[kWidth]; ++repeat) {
        builder.add({Word{.channel = channel, .repeat = repeat}},
                    panel_of_channels(layer, 0, channel), repeat);
      }
    }
    return {.stages = {builder.finish(kMatricesLoad, 0)},
            .load = kMatricesLoad,
            .quad_channel_stride = layer.word_terms()};
  }

  void lay_out_rows(const Design& design, TensorLayout& result) const final {
    const Tile& tile = design.tile;
    RowDealer(result.layout, tile).deal(result.axes[kWidth], team_rows(tile));
    result.layout.add(result.axes[kWidth], Level::kRegister, tile.step.repeats[kWidth],
                      product_registers(tile.out_channels));
  }

  std::array<BoxCoordinate, kBoxRank> origin(const Design& design,
                                             const TensorLayout& result) const final {
    return {{{result.part(result.channel_group, Level::kBlock) * design.layer.in_channels},
             {result.layout.part(result.layout.flat_index(), Level::kBlock)}}};
  }

  void write_thread_offset(Code& code, const Design& design, const TensorLayout&) const final {
    write_row_offset(code, design, "row");
  }

  std::string load_arguments(const Design& design, const Word& word) const final {
    return kgen::format("{}, {}", word.repeat * team_rows(design.tile),
                        word.channel * design.layer.input_bytes());
  }

 protected:
  constexpr FlatFeed(FeedKind kind, std::string_view name, int copy_slots)
      : Feed({.kind = kind,
              .name = name,
              .channel_axis = 0,
              .depth_axis = 3,
              .copy_slots = copy_slots,
              .is_flat = true}) {}
  ~FlatFeed() = default;

  // Rows are numbered in 31 bits, with room for a last tile and for larger batches.
  bool is_for(const Layer& layer) const override {
    return fills_pixel_rows(layer) && layer.has_exact_dims && !layer.has_image_filters &&
           layer.sample_pixels() <= kMaxPosition / 2 / layer.batch;
  }
};

// The input's rows are the result's: a linear layer, or a pointwise one that is one long row.
class RowsFeed final : public FlatFeed {
 public:
  constexpr RowsFeed() : FlatFeed(FeedKind::kRows, "rows", /*copy_slots=*/20) {}

 private:
  bool is_for(const Layer& layer) const override {
    const LayerAxis& width = layer.axes[kWidth];
    const bool is_one_row =
        layer.taps() == 1 && layer.phases() == 1 && width.step == 1 && width.first_offset() == 0 &&
        layer.sample_pixels() == layer.images * width.input &&
        layer.axes[kDepth].root_axes.empty() && layer.axes[kHeight].root_axes.empty();
    const bool has_even_rows =
        width.input == 1 || layer.image_stride == width.input * width.input_stride;
    return is_one_row && has_even_rows && (layer.spatial_rank > 0 || is_16_bit(layer.input_type)) &&
           FlatFeed::is_for(layer);
  }

  Input::Axes input_axes(const Layer& layer) const override {
    const LayerAxis& width = layer.axes[kWidth];
    return {{channels_last_axes(layer).front(),
             {layer.in_each_sample(layer.sample_pixels()),
              width.input > 1 ? width.input_stride : layer.image_stride}}};
  }
};

// TMA gathers the pixels that one tap of a tile's windows meets. That reads the input again for
// each tap, but costs nothing for strides, dilation or small images.
class Im2colFeed final : public FlatFeed {
 public:
  constexpr Im2colFeed() : FlatFeed(FeedKind::kIm2col, "im2col", /*copy_slots=*/45) {}

  int looped_taps(const Layer& layer) const override { return layer.taps(); }

  // cuTensorMapEncodeIm2col has 16 bits for the corners of all axes, and as many for a tap's
  // offsets.
  bool suits_tma(const Layer& layer) const override {
    constexpr int kFieldBits = 16, kMaxStep = 8;
    const int limit = 1 << kFieldBits / layer.spatial_rank;
    const auto is_corner = [&](int64_t corner) {
      return corner >= -limit / 2 && corner < limit / 2;
    };
    return Feed::suits_tma(layer) && llvm::all_of(layer.axes, [&](const LayerAxis& axis) {
             return is_corner(axis.first_offset()) && is_corner(upper_corner(axis)) &&
                    axis.step <= kMaxStep && axis.last_offset() - axis.first_offset() < limit;
           });
  }

  runtime::TensorMap tensor_map(const Design& design, runtime::Pointer input) const override {
    runtime::TensorMap map = Feed::tensor_map(design, input);
    const int rank = design.layer.spatial_rank;
    map.sizes.erase(map.sizes.begin() + 1 + rank, map.sizes.end() - 1);
    map.strides_bytes.erase(map.strides_bytes.begin() + rank, map.strides_bytes.end() - 1);
    map.box.resize(2);
    runtime::TensorMap::Im2col& windows = map.im2col.emplace();
    for (int i = 0; i < rank; ++i) {
      const LayerAxis& axis = design.layer.axes[kWidth - i];
      windows.lower.push_back(axis.first_offset());
      windows.upper.push_back(static_cast<int>(upper_corner(axis)));
      windows.steps.push_back(axis.step);
    }
    return map;
  }

  void write_constants(Code& code, const Design& design) const override {
    const auto text_of = [](const LayerAxis& axis) {
      return kgen::format("{{{}, {}, {}, {}, {}}}", axis.positions, axis.step, axis.first_offset(),
                          axis.taps.size(), axis.dilation);
    };
    code.line("static constexpr Windows kWindows = {{{}, {{{}}}}};", design.layer.spatial_rank,
              join(llvm::reverse(design.layer.axes), ", ", text_of));
  }

 private:
  // From the input's last pixel to the start of the last window.
  static int64_t upper_corner(const LayerAxis& axis) {
    return (axis.positions - 1) * axis.step + axis.first_offset() - (axis.input - 1);
  }

  bool is_for(const Layer& layer) const override {
    return layer.spatial_rank > 0 && !layer.is_transposed && FlatFeed::is_for(layer) &&
           !rows_feed().serves(layer);
  }

  Input::Axes input_axes(const Layer& layer) const override { return channels_last_axes(layer); }
};

}  // namespace

const Feed& rows_feed() {
  static constexpr RowsFeed kFeed;
  return kFeed;
}

const Feed& im2col_feed() {
  static constexpr Im2colFeed kFeed;
  return kFeed;
}

}  // namespace kgen::codegen
