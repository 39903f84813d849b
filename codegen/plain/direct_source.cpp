#include "codegen/plain/direct_source.h"

#include <llvm/ADT/ArrayRef.h>

#include "codegen/base/arithmetic.h"
#include "codegen/plain/direct_layout.h"
#include "codegen/plain/pixels.h"
#include "ir/geometry.h"

namespace kgen::codegen {
namespace {

llvm::ArrayRef<ir::WindowAxis> window_axes(const ir::Node& layer) {
  return layer.as<ir::Contraction>()->axes;
}

int64_t tap_count(const ir::Node& layer) { return ir::tap_count(window_axes(layer)); }

int64_t group_inputs(const ir::Graph& graph, const ir::Node& layer) {
  return graph[layer.operands[0]].shape[1] / layer.as<ir::Contraction>()->groups;
}

int64_t padded_outputs(const ir::Graph& graph, const ir::Node& layer) {
  return round_up(layer.shape[1], direct_tile(graph, layer).channels);
}

WarpLoad depthwise_load(const ir::Node& node, const DirectTile& tile, ElementType type) {
  const Patch& patch = tile.patch.value();
  const ir::WindowAxis height = height_of(window_axes(node));
  ir::WindowAxis width = window_axes(node).back();
  const int64_t taps = width.size * height.size, planes = tap_count(node) / taps;
  const int64_t parts = ceil_div(width.size, tile.taps_at_once.value_or(width.size));
  width.size = tile.taps_at_once.value_or(width.size);

  const int64_t rows = parts * patch.input_rows(height), loads = rows * patch.row_loads(width);
  const int64_t weight_loads = tile.taps_at_once ? taps * patch.rows : taps;
  const int64_t loop_slots = tile.taps_at_once ? rows * (10 + 8 * patch.rows) : 0;
  return {planes * (taps * patch.results() + 2 * weight_loads +
                    loads * (4 + patch.load_elements()) + loop_slots),
          planes * (weight_loads * patch.channels + loads * patch.load_wavefronts(width, type))};
}

}  // namespace

SourceTraits DirectSource::traits() const {
  SourceTraits traits = PlainSource::traits();
  traits.product = runtime::Product::kFfma;
  traits.filter_slices = 1;
  return traits;
}

Layout DirectSource::layout(const ir::Graph& graph, const ir::Kernel& kernel) const {
  return direct_layout(graph, kernel);
}

int64_t DirectSource::packed_floats(const ir::Graph& graph, const ir::Kernel& kernel) const {
  const ir::Node& layer = graph[kernel.root()];
  return tap_count(layer) * group_inputs(graph, layer) * padded_outputs(graph, layer);
}

std::optional<WarpLoad> DirectSource::warp_load(const ir::Graph& graph, const ir::Kernel& kernel,
                                                const Layout& layout) const {
  const ir::Node& root = graph[kernel.root()];
  const DirectTile tile = direct_tile(graph, root);
  if (tile.patch) return depthwise_load(root, tile, graph[root.operands[0]].type);
  const int64_t values = layout.count(layout.at_level(Level::kRegister)), taps = tap_count(root);
  const int64_t pixels = values / tile.channels, terms = taps * group_inputs(graph, root);
  // A thread's pixels are neighbours, so each of a warp's loads spans as many lines; and more,
  // where their channels lie between them.
  const int64_t lines =
      tile.has_channels_innermost
          ? 1
          : std::min<int64_t>(pixels * graph[root.operands[0]].strides.back(), kWarpLanes);
  return WarpLoad{terms * (values + 4 * pixels + 3) + 15 * taps * pixels,
                  terms * (window_axes(root).empty() ? pixels + 4 : pixels * lines + 1)};
}

std::optional<runtime::Launch> DirectSource::declare(const KernelWriter& writer,
                                                     Signature& signature) const {
  const ir::Node& node = writer.root();

  Code& code = writer.code;
  code.open(kgen::format("struct {}_layer", writer.name));
  writer.filter_constants();
  write_axes(writer, window_axes(node));
  code.constant("Offset", "kPaddedOut", padded_outputs(writer.graph, node));
  code.constant("bool", "kTransposed", node.as<ir::Contraction>()->transposed);
  code.constant("bool", "kTf32",
                writer.graph.precision != ir::Precision::kFp32 && !is_16_bit(writer.input().type));
  code.constant("Offset", "kChannelStride", writer.input().strides[1]);
  code.close(";\n");

  signature.reads("input", writer.home(writer.input()), writer.input().type);
  return writer.pack_kernel(kgen::format("pack_direct<{}_layer>(filter, packed, i);", writer.name),
                            signature);
}

void DirectSource::fill_accumulators(const KernelWriter& writer) const {
  const Layout& layout = writer.scheduled.layout;
  const DirectTile tile = direct_tile(writer.graph, writer.root());
  const ir::Index channel =
      layout.locate(writer.kernel.domain.positions.at(writer.kernel.root())[1]);
  const std::string first_channel = layout.text(layout.at(channel, layout.origin()));
  const ir::VariableSet registers = layout.at_level(Level::kRegister);
  const ir::VariableSet listed = tile.patch ? ir::VariableSet() : registers & ~channel.variables();
  Code& code = writer.code;
  write_pixels(writer, 1, window_axes(writer.root()).size(), listed);
  code.line("float acc[{}] = {{}};", layout.count(registers));
  if (writer.root().as<ir::Contraction>()->has_image_filters) {
    const ir::Index image =
        layout.axis(Layout::kSample).index * writer.graph.sample_shape(writer.kernel.root())[0] +
        layout.locate(writer.kernel.domain.positions.at(writer.kernel.root())[0]);
    code.line("weights += {};", layout.text(image * packed_floats(writer.graph, writer.kernel)));
  }
  if (tile.patch) {
    code.line("convolve_depthwise<{}_layer, {}, {}>(input, weights, {}, pixels[0], acc);",
              writer.name, tile.patch->text(), tile.taps_at_once.value_or(0), first_channel);
  } else {
    code.line("contract<{}_layer, {}>(input, weights, {}, pixels, acc);", writer.name,
              tile.channels, first_channel);
  }
}

}  // namespace kgen::codegen
