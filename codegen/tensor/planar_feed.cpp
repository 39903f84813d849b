// The feed of contiguous images. Its box is width, height, depth, channels and images, as in NCDHW.
// In 16 bits a loaded word is two pixels of one channel, so each register is merged from two words.
#include <algorithm>
#include <array>
#include <numeric>
#include <optional>
#include <string>
#include <vector>

#include "codegen/base/arithmetic.h"
#include "codegen/tensor/design.h"
#include "codegen/tensor/halo_feed.h"
#include "codegen/tensor/tensor_layout.h"

namespace kgen::codegen {
namespace {

using ir::Index;

constexpr int kChannelAxis = 3;
constexpr int kImageAxis = 4;
constexpr int box_axis(int spatial_axis) { return kWidth - spatial_axis; }

constexpr int kQuadPixels = 2;  // a quad's two rows of a product are neighbours along the width
constexpr int kMaxStepWords = 32;

int product_terms(const Layer& layer) { return kProductWords * layer.word_terms(); }

bool has_tap_quads(const Layer& layer, int axis) {
  return !layer.is_transposed && layer.axes[axis].taps.size() % kQuadLanes == 0;
}

// The lanes that load together take 8 neighbouring words for each of a quad's four terms. Those
// fall in distinct banks if they are an odd multiple of 8 apart.
int bank_ways(int64_t quad_pitch) { return quad_pitch % 16 == 8 ? 1 : 2; }

class PlanarFeed final : public HaloFeed {
 public:
  // A copy by hand finds one address, and steps it through the channels.
  constexpr PlanarFeed()
      : HaloFeed({.kind = FeedKind::kPlanar,
                  .name = "planar",
                  .channel_axis = kChannelAxis,
                  .depth_axis = box_axis(kDepth),
                  .copy_slots = 6},
                 kQuadPixels) {}

  std::vector<StepShape> step_choices(const Layer& layer) const override {
    std::vector<StepShape> steps;
    const int64_t in = layer.in_channels;
    const int terms = product_terms(layer), most = kMaxStepWords * layer.word_terms();
    // Fewer channels than a product has terms, where those would be left empty.
    for (int channels = kQuadLanes; channels < terms; channels *= 2) {
      if (round_up(in, channels) % (2 * channels) != 0 && in < most)
        steps.push_back({.in_channels = channels});
    }
    for (int channels = terms; channels <= most; channels *= 2) {
      if (round_up(in, terms) % channels == 0 &&
          (channels == terms ||
           channels / layer.word_terms() * layer.taps() <= kMaxDeepStepWords)) {
        steps.push_back({.in_channels = channels});
      }
    }
    for (const int axis : {kDepth, kHeight}) {
      if (in % kQuadLanes == 0 || !has_tap_quads(layer, axis)) continue;
      steps.push_back({.in_channels = 1, .quad_axis = axis});
      if (in > 1 && in < kQuadLanes)
        steps.push_back({.in_channels = static_cast<int>(in), .quad_axis = axis});
    }
    return with_fewer_products(layer, with_split_depths(layer, steps));
  }

  bool knows(const Layer& layer, const Tile& tile) const override {
    const StepShape& step = tile.step;
    const bool has_known_terms =
        step.has_channel_quads()
            ? step.in_channels >= kQuadLanes &&
                  is_power_of_two_up_to(step.in_channels, kMaxStepWords * layer.word_terms())
            : step.in_channels >= 1 && step.in_channels < kQuadLanes &&
                  (step.quad_axis == kDepth || step.quad_axis == kHeight) &&
                  has_tap_quads(layer, step.quad_axis);
    return has_known_terms && knows_spread_and_depth(layer, tile);
  }

  Box box(const Layer& layer, const Tile& tile) const override {
    const StepShape& step = tile.step;
    const int vector = width_alignment(layer);
    const Box least = {
        .sizes = {round_up(box_span(layer, tile, kWidth), vector), box_span(layer, tile, kHeight),
                  box_span(layer, tile, kDepth), step.in_channels, tile.images},
        .row_start = box_start(layer, kWidth)};
    if (least.elements() == Box::kHugeElements) return least;

    const auto widened = [&](int vectors, int rows, int planes) {
      Box box = least;
      box.sizes[box_axis(kWidth)] += vectors * vector;
      box.sizes[box_axis(kHeight)] += rows;
      box.sizes[box_axis(kDepth)] += planes;
      box.quad_pitch = (step.has_channel_quads() ? box.pitch(kChannelAxis)
                                                 : box.pitch(box_axis(step.quad_axis)) *
                                                       layer.axes[step.quad_axis].dilation) /
                       layer.word_terms();
      box.bank_ways = bank_ways(box.quad_pitch);
      return box;
    };
    // The smallest widening that avoids bank conflicts, if there is one.
    std::optional<Box> best;
    for (const int vectors : {0, 1, 2, 3}) {
      for (const int more : {0, 1, 2, 3}) {
        const Box box = widened(vectors, more % 2, more / 2);
        if (box.bank_ways == 1 && (!best || box.elements() < best->elements())) best = box;
      }
    }
    return best ? *best : widened(0, 0, 0);
  }

  ProductTable products(const Layer& layer, const StepShape& step) const override {
    // Neighbouring quads are two steps apart, which bounds the alignment of their loads.
    const int stride = layer.axes[kWidth].step;
    const int elements = stride % 2 == 0 ? 2 * kQuadPixels : kQuadPixels;
    const VectorLoad load = {&Word::width, elements, elements / layer.word_terms()};
    return {.stages = stages(layer, step, load),
            .load = load,
            .has_paired_rows = stride == 1,
            .quad_channel_stride = step.has_channel_quads() ? 1 : 0,
            .quad_tap_stride = step.has_channel_quads() ? 0 : layer.tap_stride(step.quad_axis)};
  }

  void lay_out_rows(const Design& design, TensorLayout& result) const override {
    int64_t thread = kQuadLanes;
    const auto spread = [&](Layout::AxisId axis, int quads) {
      result.layout.add(axis, Level::kThread, quads, thread);
      thread *= quads;
    };
    const auto spread_pairs = [&](Layout::AxisId axis, int quads) {
      result.layout.add(axis, Level::kRegister, kQuadPixels, TensorLayout::kSecondRowRegister);
      spread(axis, quads);
    };
    lay_out_pixels(design, result, spread_pairs, spread);
  }

  std::array<BoxCoordinate, kBoxRank> origin(const Design& design,
                                             const TensorLayout& result) const override {
    const Layer& layer = design.layer;
    std::array<BoxCoordinate, kBoxRank> at;
    for (const int axis : {kDepth, kHeight, kWidth}) {
      at[box_axis(axis)] = {result.input_part(layer, axis, Level::kBlock), box_start(layer, axis)};
    }
    at[kImageAxis] = {result.image_part(layer, Level::kBlock) * layer.groups +
                      result.part(result.channel_group, Level::kBlock)};
    return at;
  }

  void write_thread_offset(Code& code, const Design& design,
                           const TensorLayout& result) const override {
    const Box& box = design.box;
    Index elements = result.image_part(design.layer, Level::kThread) * box.pitch(kImageAxis);
    for (const int axis : {kDepth, kHeight, kWidth}) {
      elements += result.input_part(design.layer, axis, Level::kThread) * box.pitch(box_axis(axis));
    }
    code.append(result.layout.declarations(elements.variables()));
    code.line("return {} * (team.thread % {} * {} + {});", kWordBytes, kQuadLanes, box.quad_pitch,
              result.layout.text(elements / design.layer.word_terms()));
  }

  std::string load_arguments(const Design& design, const Word& word) const override {
    const Box& box = design.box;
    const int64_t repeat_pitch =
        kQuadPixels * design.tile.spread[kWidth] * design.layer.axes[kWidth].step;
    const int64_t elements =
        word.channel * box.pitch(kChannelAxis) + word.depth * box.pitch(box_axis(kDepth)) +
        word.height * box.pitch(box_axis(kHeight)) + word.repeat * repeat_pitch + word.width;
    return std::to_string(elements / design.layer.word_terms());
  }

 private:
  bool is_for(const Layer& layer) const override {
    const int64_t channels_span = layer.groups * layer.in_channels * layer.channel_stride;
    return layer.spatial_rank > 0 && (layer.groups == 1 || layer.image_stride == channels_span);
  }

  // The convolution's groups count as images, so that a step that reaches past a group's last
  // channel finds zeros there.
  Input::Axes input_axes(const Layer& layer) const override {
    Input::Axes axes;
    for (const int axis : {kDepth, kHeight, kWidth}) {
      axes[box_axis(axis)] = {{layer.axes[axis].input}, layer.axes[axis].input_stride};
    }
    axes[kChannelAxis] = {{layer.in_channels}, layer.channel_stride};
    axes[kImageAxis] = {layer.in_each_sample(layer.images * layer.groups),
                        layer.image_stride / layer.groups};
    return axes;
  }

  // So that a warp's quads load 8 neighbouring words.
  int least_width_units(const Layer& layer) const override { return 4 * layer.word_terms(); }
  int width_alignment(const Layer& layer) const override {
    return kTmaRowAlignmentBytes / layer.input_bytes();
  }
  bool tiles_may_span_images(const Layer& layer) const override {
    return layer.groups == 1 && HaloFeed::tiles_may_span_images(layer);
  }

  // Quads of terms fill the products in turn. Those of one product share a tap, if channels allow.
  RowProducts row_products(const Layer& layer, const StepShape& step, int phase) const override {
    const LayerAxis& width = layer.axes[kWidth];
    const int quad_channels = step.has_channel_quads() ? kQuadLanes : 1;
    const int bundle = std::gcd(step.in_channels, product_terms(layer));
    RowProducts products;
    const auto quad_of = [&](const Tap& tap, int channel) -> QuadTerms {
      const int first = tap.offset - box_start(layer, kWidth);
      return {{Word{.channel = channel, .width = first},
               Word{.channel = channel, .width = first + width.step}},
              {tap.index, channel}};
    };
    for (int first = 0; first < step.in_channels; first += bundle) {
      for (const Tap& tap : width.taps) {
        if (tap.phase != phase) continue;
        for (int channel = first; channel < first + bundle; channel += quad_channels)
          add_quad(products, quad_of(tap, channel), layer.word_terms());
      }
    }
    return products;
  }
};

}  // namespace

const Feed& planar_feed() {
  static constexpr PlanarFeed kFeed;
  return kFeed;
}

}  // namespace kgen::codegen
