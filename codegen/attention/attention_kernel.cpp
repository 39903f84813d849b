#include "codegen/attention/attention_kernel.h"

#include <llvm/ADT/StringRef.h>

#include <algorithm>

#include "codegen/base/arithmetic.h"
#include "codegen/tensor/wgmma_code.h"

namespace kgen::codegen {
namespace {

constexpr int kL2PromotionBytes = 128;

// An axis of an operand's tensor map.
struct MapAxis {
  runtime::Affine size = {1};
  int64_t stride = 0;
  ir::Index start;  // of a tile's box, in the layout's factors
  bool has_rows = false;
};

class AttentionWriter {
 public:
  AttentionWriter(const KernelWriter& writer, const AttentionDesign& design)
      : writer_(writer),
        code_(writer.code),
        design_(design),
        result_(attention_layout(writer.graph, writer.kernel, design)),
        layout_(result_.layout),
        type_(design.type) {}

  Launches write() {
    const ir::Attention& attention = design_.attention;
    Signature signature;
    code_.open("struct Tile");
    write_constants();
    const int64_t head_size = design_.head_size, keys = design_.tile.keys;
    add_operand(signature, "Query", attention.query, /*has_rows_last=*/false,
                design_.tile.queries(), head_size);
    add_operand(signature, "Key", attention.keys, /*has_rows_last=*/true, keys, head_size);
    if (ir::reads_values_transposed(writer_.graph, attention)) {
      add_operand(signature, "Value", attention.values, /*has_rows_last=*/true,
                  design_.result_columns(), keys);
    } else {
      add_operand(signature, "Value", attention.values, /*has_rows_last=*/false, keys,
                  design_.value_size);
    }
    write_function("unsigned first_query",
                   layout_.text(layout_.part(layout_.axis(result_.query).index, Level::kBlock)));
    write_products();
    code_.close(";\n");

    Launches launches{.kernel = {.threads = layout_.threads + kWarpgroupThreads,
                                 .dynamic_shared_bytes = static_cast<int>(design_.shared_bytes()),
                                 .grid = grid_of(layout_)}};
    runtime::Grid& grid = launches.kernel.grid;
    grid.persistent = true;
    grid.turns_per_set = std::exchange(grid.blocks_per_group, 1);
    const std::optional<Update> maps = score_maps(writer_.graph, writer_.kernel, design_);
    writer_.open_kernel(signature, launches.kernel, maps ? maps->update : Epilogue());
    writer_.update("score_maps", "unsigned column_step", maps);
    writer_.tile_epilogue();
    code_.line("attend<Tile>(query, key, value, batch, score_maps, epilogue);");
    code_.close();
    return launches;
  }

 private:
  void write_function(std::string_view head, const std::string& result) {
    code_.open(kgen::format("__device__ static {}(unsigned block)", head));
    code_.append(layout_.declarations(layout_.at_level(Level::kBlock)));
    code_.line("return {};", result);
    code_.close("\n");
  }

  void write_constants() {
    const auto number = [&](std::string_view name, int64_t value) {
      code_.constant("unsigned", name, value);
    };
    code_.line("using Element = {};", cuda_name(type_));
    number("kCluster", 1);
    number("kSlices", 1);
    number("kTeams", 1);
    number("kTeamThreads", layout_.threads);
    number("kConsumerRegisters", design_.registers.consumer);
    number("kProducerRegisters", design_.registers.producer);
    number("kAccumulators", product_registers(static_cast<int>(design_.result_columns())));
    number("kHeadSize", design_.head_size);
    number("kLength", design_.length);
    number("kKeys", design_.tile.keys);
    code_.constant("float", "kScale", float_literal(design_.scale));
    code_.constant("bool", "kCausal", design_.attention.is_causal);
    code_.constant("bool", "kZeroesMaskedRows", design_.attention.zeroes_masked_rows);
    number("kRingDepth", design_.tile.ring_depth);
    number("kStageBytes", design_.stage_bytes());
    number("kQueryBytes", design_.query_bytes());
    number("kBarriersOffset", design_.barriers_offset());
    code_.line("\n__device__ static unsigned tile_count(unsigned batch) {{ return {} * {}; }}\n\n",
               layout_.is_batched() ? "batch" : "1", layout_.blocks_per_group());
  }

  // After a head's own elements, in order of stride. An axis along which the operand repeats is
  // left out.
  std::vector<MapAxis> outer_axes(ir::NodeId id, int row_axis, int64_t head_span) const {
    const ir::Node& node = writer_.graph[id];
    const ir::Shape shape = writer_.graph.sample_shape(id);
    const ir::Position& position = writer_.kernel.domain.positions.at(writer_.kernel.root());
    std::vector<MapAxis> axes = {
        {{shape[row_axis]}, shape[row_axis] > 1 ? node.strides[row_axis] : head_span, {}, true}};
    for (int axis = 0; axis + 2 < std::ssize(shape); ++axis) {
      const ir::Index start = shape[axis] > 1 ? layout_.locate(position[axis]) : ir::Index();
      if (node.batch_axis == axis) {
        axes.push_back({{0, shape[axis]},
                        node.strides[axis],
                        layout_.axis(Layout::kSample).index * shape[axis] + start});
      } else if (shape[axis] > 1 && node.strides[axis] > 0) {
        axes.push_back({{shape[axis]}, node.strides[axis], start});
      }
    }
    std::ranges::stable_sort(axes, {}, &MapAxis::stride);
    while (axes.size() + 1 < kBoxRank)
      axes.push_back({.stride = axes.back().stride * axes.back().size.at(1)});
    return axes;
  }

  // A stage holds `rows` rows of `columns` elements.
  void add_operand(Signature& signature, llvm::StringRef type, ir::NodeId id, bool has_rows_last,
                   int64_t rows, int64_t columns) {
    const ir::Node& node = writer_.graph[id];
    const int last = static_cast<int>(node.shape.size()) - 1;
    const int64_t row_size = node.shape[has_rows_last ? last - 1 : last];
    const std::vector<MapAxis> axes =
        outer_axes(id, has_rows_last ? last : last - 1, round_up(row_size, widest_vector(type_)));
    runtime::TensorMap map{.base = writer_.home(node),
                           .type = pick_summation(writer_.graph.precision, type_).map_type,
                           .sizes = {{row_size}},
                           .box = {design_.chunk_elements()},
                           .swizzle_bytes = kChunkRowBytes,
                           .l2_promotion_bytes = kL2PromotionBytes};
    for (const MapAxis& axis : axes) {
      map.sizes.push_back(axis.size);
      map.strides_bytes.push_back(axis.stride * element_bytes(type_));
      map.box.push_back(axis.has_rows ? static_cast<int>(rows) : 1);
    }
    signature.add(kgen::format("const __grid_constant__ TensorMap {}", type.lower()), map);

    code_.open(kgen::format("struct {}", type.str()));
    code_.constant("unsigned", "kChunks", ceil_div(columns, design_.chunk_elements()));
    code_.constant("unsigned", "kRows", rows);
    code_.constant("unsigned", "kRowAxis",
                   1 + (std::ranges::find_if(axes, &MapAxis::has_rows) - axes.begin()));
    write_function("Box origin",
                   kgen::format("{{0, {}}}", join(axes, ", ", [&](const MapAxis& axis) {
                                  return kgen::format("int({})", layout_.text(axis.start));
                                })));
    code_.close(";\n");
  }

  void write_products() {
    for (const bool adds : {false, true}) {
      write_wgmma(code_, adds ? "add_scores" : "set_scores",
                  {type_, design_.tile.keys, adds, /*has_a_in_registers=*/false},
                  Accumulators::kPointer);
    }
    write_wgmma(code_, "add_values",
                {.type = type_,
                 .columns = static_cast<int>(design_.result_columns()),
                 .transposes_b = is_16_bit(type_)},
                Accumulators::kPointer);
  }

  const KernelWriter& writer_;
  Code& code_;
  const AttentionDesign& design_;
  const AttentionLayout result_;
  const Layout& layout_;
  const ElementType type_;
};

}  // namespace

Launches write_attention_kernel(const KernelWriter& writer, const AttentionDesign& design) {
  return AttentionWriter(writer, design).write();
}

}  // namespace kgen::codegen
