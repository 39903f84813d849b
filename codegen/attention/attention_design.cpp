#include "codegen/attention/attention_design.h"

#include <algorithm>
#include <cmath>

#include "codegen/base/arithmetic.h"
#include "codegen/tensor/tensor_layout.h"
#include "ir/builder.h"
#include "ir/map_ops.h"
#include "support/format.h"

namespace kgen::codegen {
namespace {

// Within these, scaling after the maximum is taken neither overflows nor underflows sooner.
constexpr double kLeastScale = 0x1p-20, kMostScale = 0x1p20;

// A product's accumulators, with `columns` of the root's last axis.
AttentionLayout lay_out_product(const ir::Graph& graph, const ir::Kernel& kernel,
                                const AttentionTile& tile, int64_t columns) {
  const int rank = static_cast<int>(graph[kernel.root()].shape.size());
  const ir::Axes leading = ir::axis_range(0, rank - 2);
  AttentionLayout result{Layout(graph, kernel)};
  Layout& layout = result.layout;
  layout.threads = tile.warpgroups * kWarpgroupThreads;
  const Layout::AxisId column = layout.add_axis("column", layout.dims_of({rank - 1}));
  result.query = layout.add_axis("query", layout.dims_of({rank - 2}));
  result.head = layout.add_axis("head", layout.dims_of({leading.begin(), leading.end()}));

  layout.add(column, Level::kRegister, kChannelUnit / kQuadLanes, 1);
  layout.add(column, Level::kThread, kQuadLanes, 1);
  layout.add(column, Level::kRegister, columns / kChannelUnit,
             TensorLayout::kNextChannelUnitRegister);
  layout.add(column, Level::kLoop, layout.axis(column).remaining(), 0);
  layout.add(result.query, Level::kThread, kWarpQuads, kQuadLanes);
  layout.add(result.query, Level::kRegister, 2, TensorLayout::kSecondRowRegister);
  layout.add(result.query, Level::kThread, kWarpgroupWarps, kWarpLanes);
  layout.add(result.query, Level::kThread, tile.warpgroups, kWarpgroupThreads);
  layout.add_blocks(result.query, layout.axis(result.query).remaining());
  layout.add_blocks(result.head, layout.axis(result.head).extent);
  layout.finish();
  return result;
}

}  // namespace

std::string AttentionTile::name() const {
  return kgen::format("q{}-k{}-d{}", queries(), keys, ring_depth);
}

std::vector<std::pair<std::string, int64_t>> AttentionTile::parameters() const {
  return {{"queries", queries()}, {"keys", keys}, {"ring_depth", ring_depth}};
}

int64_t AttentionDesign::steps(int64_t first_query) const {
  return ceil_div(attention.is_causal ? std::min(length, first_query + tile.queries()) : length,
                  tile.keys);
}

AttentionDesign design_attention(const ir::Graph& graph, const ir::Kernel& kernel,
                                 const AttentionTile& tile, const hardware::Gpu& gpu) {
  AttentionDesign design{.tile = tile,
                         .attention = ir::find_attention(graph, kernel.root()).value(),
                         .registers = share_registers(tile.warpgroups, /*uses_tma=*/true, gpu)};
  ir::Attention& attention = design.attention;
  design.length = graph[attention.keys].shape.back();
  design.head_size = graph[attention.query].shape.back();
  design.value_size = graph[attention.values].shape.back();
  design.type = graph[attention.query].type;

  const ir::Node& last = graph[attention.logits];
  const auto* factor = is_map(last, "mul") ? graph[last.operands[1]].as<ir::Constant>() : nullptr;
  if (factor && factor->value >= kLeastScale && factor->value <= kMostScale) {
    design.scale = factor->value;
    attention.logits = last.operands[0];
  }
  return design;
}

AttentionLayout attention_layout(const ir::Graph& graph, const ir::Kernel& kernel,
                                 const AttentionDesign& design) {
  return lay_out_product(graph, kernel, design.tile, design.result_columns());
}

std::optional<Update> score_maps(const ir::Graph& graph, const ir::Kernel& kernel,
                                 const AttentionDesign& design) {
  const ir::NodeId logits = design.attention.logits;
  if (ir::before_reshapes(graph, logits) == design.attention.scores) return std::nullopt;

  const ir::Kernel maps = maps_kernel(graph, logits, kernel.loads);
  const Layout layout = lay_out_product(graph, maps, design.tile, design.tile.keys).layout;
  return Update{layout, make_update(graph, maps, layout, design.attention.scores)};
}

}  // namespace kgen::codegen
