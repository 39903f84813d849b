#include "codegen/attention/attention_source.h"

#include <algorithm>
#include <set>

#include "codegen/attention/attention_design.h"
#include "codegen/attention/attention_kernel.h"
#include "codegen/base/arithmetic.h"
#include "codegen/base/index_range.h"
#include "codegen/fusion/work.h"
#include "codegen/tensor/registers.h"
#include "codegen/tensor/tile_choices.h"
#include "hardware/cost_model.h"

namespace kgen::codegen {
namespace {

using hardware::kWavefrontBytes;
using hardware::Work;

constexpr int kMaxWarpgroups = 3;
constexpr int kMaxKeys = 256;
constexpr int kMostStages = 6;
// Beside the accumulators of both products: the softmax, the cursors and the descriptors.
constexpr int64_t kWorkingRegisters = 28;

// A warp's instructions in a step. tests/codegen/work_test.cpp holds their sum to what the emulator
// counts.
// The maximum, the shift, the scale, the power, the sum, and half a conversion.
constexpr double kScoreSlots = 5.5;
constexpr double kRegroupingSlots = 5.5;  // in TF32: the other half, a shuffle and two selections
constexpr double kHidingSlots = 2;        // for each score of a step that has keys to hide
constexpr double kProductSlots = 6;       // with its descriptors
constexpr double kStepSlots = 90;
// The warpgroups are in no fixed order, so their exponentials do not all hide under products. With
// this share FlashAttention-3's published rates without ping-pong come out.
constexpr double kExposedSpecialShare = 0.5;

// Over the tiles of one head.
struct StepCounts {
  double all = 0;
  double hiding = 0;  // about as many as have keys to hide
};

StepCounts count_steps(const AttentionDesign& design, int64_t queries) {
  StepCounts steps;
  for (int64_t first = 0; first < queries; first += design.tile.queries()) {
    steps.all += static_cast<double>(design.steps(first));
    if (design.attention.is_causal) {
      steps.hiding += static_cast<double>(ceil_div(design.tile.queries(), design.tile.keys));
    } else if (design.length % design.tile.keys != 0) {
      steps.hiding += 1;
    }
  }
  return steps;
}

class AttentionSource final : public Source {
 public:
  explicit AttentionSource(AttentionDesign design) : design_(std::move(design)) {}

  SourceTraits traits() const override {
    return {.product = runtime::Product::kWgmma,
            .headers = {"async", "panel_layout", "product", "persistent", "attention"},
            .tile_name = design_.tile.name(),
            .tile_parameters = design_.tile.parameters()};
  }

  Layout layout(const ir::Graph& graph, const ir::Kernel& kernel) const override {
    return attention_layout(graph, kernel, design_).layout;
  }

  Work work(const ir::Graph& graph, const ir::Kernel& kernel, const Layout& layout,
            Work of_epilogue, const hardware::Gpu&) const override {
    const AttentionTile& tile = design_.tile;
    const int64_t queries = graph[kernel.root()].shape.end()[-2];
    const auto tiles = static_cast<double>(layout.block_count());
    const double heads = tiles / static_cast<double>(ceil_div(queries, tile.queries()));
    const StepCounts counts = count_steps(design_, queries);
    const double steps = heads * counts.all, warps = kWarpgroupWarps * tile.warpgroups;

    const auto key_products =
        static_cast<double>(ceil_div(design_.head_size, design_.product_terms()));
    const double value_products = static_cast<double>(tile.keys) / design_.product_terms();
    const auto columns = static_cast<double>(design_.result_columns());
    const double product_columns = key_products * tile.keys + value_products * columns;
    const double scores = product_registers(tile.keys);
    const double landed_bytes =
        steps * static_cast<double>(design_.key_bytes() + design_.value_bytes()) +
        tiles * static_cast<double>(design_.query_bytes());
    const double read_bytes =
        (product_columns + key_products * kWarpgroupRows) * kProductWords * kWordBytes;
    Work own{.tensor_macs = steps * tile.queries() * product_columns * kProductWords,
             .wavefronts = (steps * tile.warpgroups * read_bytes + landed_bytes) / kWavefrontBytes,
             .special_results = steps * warps * (scores + 2) * kWarpLanes,
             .issue_slots =
                 warps * (steps * (scores * kScoreSlots + columns / 2 +
                                   (key_products + value_products) * kProductSlots + kStepSlots) +
                          heads * counts.hiding * scores * kHidingSlots),
             .l2_bytes = landed_bytes,
             .wgmmas = steps * tile.warpgroups * (key_products + value_products),
             .refills = 2 * steps / (tile.ring_depth - 1)};
    if (!is_16_bit(design_.type)) {
      own.wavefronts += steps * warps * scores;
      own.issue_slots += steps * warps * scores * kRegroupingSlots;
    }
    if (const std::optional<Update> maps = score_maps(graph, kernel, design_)) {
      const Work each = update_work(graph, maps->layout, maps->update);
      for (const hardware::Count& count : hardware::kCounts)
        own.*count.value += steps * warps * each.*count.value;
    }
    // A lone warpgroup has nobody to hide its softmax.
    const bool is_alone = tile.warpgroups == 1;
    own.exposed_special_results =
        own.special_results * (is_alone ? 1 : kExposedSpecialShare) + of_epilogue.special_results;
    own.exposed_issue_slots = of_epilogue.issue_slots + (is_alone ? own.issue_slots : 0);
    return of_epilogue += own;
  }

  Launches write(const KernelWriter& writer) const override {
    return write_attention_kernel(writer, design_);
  }

 private:
  AttentionDesign design_;
};

std::optional<ScheduledKernel> schedule(const ir::Graph& graph, const ir::Kernel& kernel,
                                        const AttentionDesign& design, const hardware::Gpu& gpu) {
  const int64_t spare =
      design.registers.consumer - product_registers(static_cast<int>(design.result_columns()));
  const int64_t queries = graph[kernel.root()].shape.end()[-2];
  if (design.shared_bytes() > gpu.shared_bytes() ||
      product_registers(design.tile.keys) + kWorkingRegisters > spare ||
      std::max(queries, design.length) > kMaxPosition / 2) {
    return std::nullopt;
  }
  const auto source = std::make_shared<const AttentionSource>(design);
  const Layout layout = source->layout(graph, kernel);
  Epilogue epilogue = make_epilogue(graph, kernel, layout);
  epilogue.lookahead_registers = lookahead_registers(layout, epilogue, spare);
  return ScheduledKernel{
      source, layout, epilogue,
      source->work(graph, kernel, layout, epilogue_work(graph, kernel, layout, epilogue), gpu)};
}

}  // namespace

// Steps of equal length, for each longest one.
TileSpace attention_tiles(const ir::Graph& graph, const ir::Kernel& kernel,
                          const hardware::Gpu& gpu) {
  const int64_t length = graph[graph[kernel.root()].operands[0]].shape.back();
  std::set<int> key_choices;
  for (int most = 2 * kKeyUnit; most <= kMaxKeys; most *= 2) {
    key_choices.insert(static_cast<int>(round_up(even_share(length, most), kKeyUnit)));
  }
  TileSpace space{.why_empty = "no tile fits in registers and shared memory"};
  const int64_t queries = graph[kernel.root()].shape.end()[-2];
  for (int warpgroups = 1;
       warpgroups <= std::min<int64_t>(kMaxWarpgroups, ceil_div(queries, kWarpgroupRows));
       ++warpgroups) {
    for (const int keys : key_choices) {
      AttentionDesign design =
          design_attention(graph, kernel, {warpgroups, keys, kMostStages}, gpu);
      while (design.tile.ring_depth > kLeastRingDepth && design.shared_bytes() > gpu.shared_bytes())
        --design.tile.ring_depth;
      if (auto choice = schedule(graph, kernel, design, gpu))
        space.choices.push_back(std::move(*choice));
    }
  }
  std::ranges::stable_sort(space.choices, {}, [&](const ScheduledKernel& choice) {
    return estimate_ms(choice.work, gpu);
  });
  return space;
}

std::optional<ScheduledKernel> schedule_attention(const ir::Graph& graph, const ir::Kernel& kernel,
                                                  const std::map<std::string, int64_t>& parameters,
                                                  const hardware::Gpu& gpu) {
  const auto multiple = [&](const char* name, int unit, int most) {
    const auto found = parameters.find(name);
    const bool is_legal = found != parameters.end() && found->second > 0 && found->second <= most &&
                          found->second % unit == 0;
    return is_legal ? static_cast<int>(found->second) : 0;
  };
  const AttentionTile tile{
      multiple("queries", kWarpgroupRows, kMaxWarpgroups * kWarpgroupRows) / kWarpgroupRows,
      multiple("keys", kKeyUnit, kMaxKeys), multiple("ring_depth", 1, kMostStages)};
  if (parameters.size() != tile.parameters().size() || tile.warpgroups == 0 || tile.keys == 0 ||
      tile.ring_depth < kLeastRingDepth) {
    return std::nullopt;
  }
  return schedule(graph, kernel, design_attention(graph, kernel, tile, gpu), gpu);
}

}  // namespace kgen::codegen
