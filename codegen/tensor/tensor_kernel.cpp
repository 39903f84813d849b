#include "codegen/tensor/tensor_kernel.h"

#include "codegen/base/arithmetic.h"
#include "codegen/tensor/fragment_maps.h"
#include "codegen/tensor/prologue.h"
#include "codegen/tensor/step_code.h"
#include "codegen/tensor/tensor_layout.h"

namespace kgen::codegen {
namespace {

using runtime::Affine;

class TileWriter {
 public:
  TileWriter(const KernelWriter& writer, const Design& design)
      : code_(writer.code),
        design_(design),
        tile_(design_.tile),
        layer_(design_.layer),
        products_(*design_.products),
        scratch_bytes_(writer.scheduled.epilogue.scratch_bytes),
        result_(tensor_layout(writer.graph, writer.kernel, design_)),
        layout_(result_.layout) {}

  void write() {
    code_.open("struct Tile : Panels");
    write_constants();
    write_tables();
    write_origin();
    write_thread_offset();
    write_step(code_, design_);
    code_.close(";\n");
  }

 private:
  void write_constants() {
    const auto number = [&](std::string_view name, int64_t value) {
      code_.constant("unsigned", name, value);
    };
    code_.constant("bool", "kWgmma", design_.instruction.product == runtime::Product::kWgmma);
    code_.constant("bool", "kTma", design_.uses_tma);
    code_.constant("bool", "kLoadsTf32",
                   design_.uses_tma && design_.map_type() == runtime::TensorMap::Type::kTfloat32);
    code_.constant("bool", "kFoldsTaps", tile_.step.folds_taps());
    code_.constant("bool", "kSkipsPlanes", design_.skips_planes);
    number("kCluster", tile_.cluster);
    number("kTeams", tile_.teams);
    number("kTeamThreads", tile_.team_threads());
    number("kConsumerRegisters", design_.registers.consumer);
    number("kProducerRegisters", design_.registers.producer);
    number("kPrologueRegisters", design_.registers.prologue);
    number("kAccumulators", design_.accumulator_registers);
    number("kSteps", design_.steps);
    number("kStepStages", std::ssize(products_.stages));

    code_.line("");
    code_.constant("bool", "kStreamed", tile_.streamed);
    code_.constant("bool", "kImageFilters", layer_.has_image_filters);
    code_.constant("bool", "kReleasesLate", design_.releases_late);

    code_.line("\nstatic constexpr Box kBox = {{{}}};", join(design_.box.sizes, ", "));
    code_.line("static constexpr Strides kInputStrides = {{{}}};",
               join(design_.input.axes, ", ",
                    [](const Input::Axis& axis) { return std::to_string(axis.stride); }));
    code_.constant("bool", "kIm2col", design_.feed.kind == FeedKind::kIm2col);
    design_.feed.write_constants(code_, design_);
    number("kSwizzleBytes", design_.box.swizzle_bytes);
    number("kDepthAxis", design_.feed.depth_axis);
    number("kChannelAxis", design_.feed.channel_axis);
    number("kCopyElements", design_.copy_elements);
    number("kBoxBytes", design_.box_bytes);

    const SharedMemoryTail tail = shared_memory_tail(design_, scratch_bytes_);
    code_.line("");
    number("kRingDepth", tile_.ring_depth);
    number("kRingsOffset", design_.rings_offset);
    number("kStageBytes", design_.stage_bytes);
    number("kBoxOffset", design_.box_offset);
    number("kScratchOffset", tail.scratch_offset);
    number("kScratchBytes", scratch_bytes_);
    number("kBarriersOffset", tail.barriers_offset);
    code_.line("");
  }

  void write_tables() {
    int64_t next_panel = 0;
    code_.open("__device__ static constexpr StageContents contents(int number)");
    code_.line("constexpr StageContents kTable[] = {{{}}};",
               join(products_.stages, ", ", [&](const StageProducts& stage) {
                 const int64_t panels = design_.stage_panels(stage);
                 next_panel += panels;
                 return kgen::format("{{{}, {}, {}}}", stage.depth, next_panel - panels, panels);
               }));
    code_.line("return kTable[number];");
    code_.close("\n");

    code_.open("__device__ static Box input_size(int batch)");
    code_.line("return {{{}}};", join(design_.input.axes, ", ", [](const Input::Axis& axis) {
                 const Affine& size = axis.size;
                 return size.per_sample ? kgen::format("batch * {}", size.per_sample)
                                        : std::to_string(size.fixed);
               }));
    code_.close("\n");

    code_.open("__device__ static unsigned tile_count(unsigned batch)");
    code_.line("return ({0} + {1} - 1) / {1} * {2};",
               layer_.is_batched ? kgen::format("batch * {}", layout_.items_per_sample()) : "1",
               layout_.items_per_block(), layout_.blocks_per_group());
    code_.close("\n");
  }

  void write_origin() {
    const auto text_of = [&](const BoxCoordinate& at) {
      if (at.index.is_zero()) return std::to_string(at.shift);
      return kgen::format("int({}){}", layout_.text(at.index),
                          at.shift ? kgen::format(" + {}", at.shift) : "");
    };
    code_.open("__device__ static Box origin(unsigned block)");
    code_.append(layout_.declarations(layout_.at_level(Level::kBlock)));
    code_.line("return {{{}}};", join(design_.feed.origin(design_, result_), ", ", text_of));
    code_.close("\n");
  }

  void write_thread_offset() {
    code_.open("__device__ static unsigned thread_offset(Team<kTeamThreads> team)");
    design_.feed.write_thread_offset(code_, design_, result_);
    code_.close("\n");
  }

  Code& code_;
  const Design& design_;
  const Tile& tile_;
  const Layer& layer_;
  const ProductTable& products_;
  const int64_t scratch_bytes_;
  const TensorLayout result_;
  const Layout& layout_;
};

// All that decides how the filter is packed, and no more: tiles that agree here share their
// weights.
void write_panels(Code& code, const Design& design) {
  const auto number = [&](std::string_view name, int64_t value) {
    code.constant("unsigned", name, value);
  };
  code.open("struct Panels");
  code.line("using Element = {};", cuda_name(design.layer.input_type));
  code.constant("bool", "kSwizzledWeights", design.tile.swizzled);
  number("kWeightParts", design.summation.weight_parts);
  number("kOutChannels", design.tile.out_channels);
  number("kChannelRun", design.channel_run);
  number("kSlices", design.slices);
  number("kSlicePanels", design.slice_panels);
  number("kStepPanels", design.step_panels);
  number("kStepInChannels", design.tile.step.in_channels);
  number("kLoopedTaps", design.feed.looped_taps(design.layer));
  number("kQuadChannelStride", design.products->quad_channel_stride);
  number("kQuadTapStride", design.products->quad_tap_stride);
  code.close(";\n");
}

void write_quads(Code& code, const Design& design) {
  code.open("__device__ const Quad kQuads[] =");
  for (const StageProducts& stage : design.products->stages) {
    std::vector<Panel> panels = stage.panels;
    panels.resize(design.stage_panels(stage) / design.summation.weight_parts);
    for (const Panel& panel : panels) {
      code.line("{},", join(std::span(panel).first(2 * design.layer.word_terms()), ", ",
                            [](const Quad& quad) {
                              return kgen::format("{{{}, {}}}", quad.tap, quad.channel);
                            }));
    }
  }
  code.close(";\n");
}

// A block with resident weights serves one slice, so the grid is a multiple of their number.
runtime::Grid persistent_grid(const Design& design, const Layout& layout) {
  runtime::Grid grid = grid_of(layout);
  grid.persistent = true;
  grid.turns_per_set = grid.blocks_per_group / design.resident_slices();
  grid.blocks_per_group = design.resident_slices() * design.tile.cluster;

  // A cluster's turn is two tiles of a slice: of one set of items, or else of two.
  if (layout.blocks_per_group() / design.slices % design.tile.cluster == 0) {
    *grid.turns_per_set /= design.tile.cluster;
  } else {
    grid.items_per_group *= design.tile.cluster;
  }
  return grid;
}

}  // namespace

Launches write_tensor_kernel(const KernelWriter& writer, const Design& design) {
  const Layout& layout = writer.scheduled.layout;
  Code& code = writer.code;
  code.open("struct Layer");
  writer.filter_constants();
  code.close(";\n");
  write_panels(code, design);
  write_quads(code, design);

  Signature signature(design.tile.cluster);
  if (design.uses_tma) {
    signature.add("const __grid_constant__ TensorMap input",
                  design.feed.tensor_map(design, writer.home(writer.input())));
  } else {
    signature.reads("input", writer.home(writer.input()), writer.input().type);
  }
  const int64_t shared_bytes =
      shared_memory_tail(design, writer.scheduled.epilogue.scratch_bytes).total_bytes;
  Launches launches{.pack = writer.pack_kernel(
                        "pack_panels<Layer, Panels>(filter, kQuads, packed, i);", signature),
                    .kernel = {.threads = design.tile.teams * design.tile.team_threads() +
                                          kWarpgroupThreads * (writer.prologue ? 2 : 1),
                               .dynamic_shared_bytes = static_cast<int>(shared_bytes),
                               .grid = persistent_grid(design, layout)}};

  TileWriter(writer, design).write();
  code.line("using Sums = {}<Tile, {}<Tile>>;\n\n", design.summation.name, design.instruction.name);
  const std::optional<Update> maps = fragment_maps(writer.graph, writer.kernel, design);
  if (writer.prologue) {
    write_chunks(code, design.tile.chunks, writer.prologue->scheduled.layout, layout);
    signature.add("unsigned pass", runtime::PassNumber{});
    launches.kernel.passes = design.tile.chunks.count + 1;
  }
  writer.open_kernel(signature, launches.kernel, maps ? maps->update : Epilogue());
  if (writer.prologue) writer.prologue->warp_prologue();
  writer.update("input_maps", "unsigned channel_step, unsigned row_step", maps);
  writer.tile_epilogue();
  code.line("mainloop<Tile, Sums>(input, weights, batch, input_maps, epilogue{});",
            writer.prologue ? ", in_pass<Chunks>(pass, prologue)" : "");
  code.close();
  return launches;
}

}  // namespace kgen::codegen
