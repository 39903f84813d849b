// Large chains: their reduced shapes, and sampled blocks of their own binaries.
#include <gmock/gmock.h>

#include <algorithm>
#include <cmath>

#include "codegen/nvrtc/compile.h"
#include "ir/cost.h"
#include "ir/reference/evaluate.h"
#include "ir/reference/evaluate_element.h"
#include "tests/chains/random_chain.h"
#include "tests/chains/seeds.h"
#include "tests/codegen/harness.h"
#include "tests/tuner/toy.h"
#include "tuner/check/large/reduced.h"
#include "tuner/check/large/shrink.h"
#include "tuner/profile/profile.h"
#include "tuner/search/search.h"
#include "tuner/store/record.h"
#include "tuner/store/record_json.h"

namespace kgen::tuner {
namespace {

using testing::chain;
using ::testing::ElementsAre;
using testing::first_choice;
using ::testing::HasSubstr;
using ::testing::ThrowsMessage;

const ir::Node& layer_of(const ir::Graph& graph) {
  return *std::ranges::find_if(graph.nodes, &ir::Node::is<ir::Contraction>);
}

// Shrinking verifies each graph that it gives.
TEST(Shrink, RandomChainsStayWellFormed) {
  int cuts = 0;
  for (const uint64_t seed : testing::chain_seeds(300)) {
    SCOPED_TRACE(testing::random_spec(seed));
    ir::Graph graph = toy::graph_of(testing::random_spec(seed));
    for (auto smaller = shrink_one_size(graph); !smaller.empty(); ++cuts) {
      EXPECT_LT(ir::least_dram_bytes(smaller.back()), ir::least_dram_bytes(graph));
      graph = smaller.back();
      smaller = shrink_one_size(graph);
    }
  }
  EXPECT_GT(cuts, 100);
}

TEST(Shrink, KeepsAlignmentGroupSizesAndRemainders) {
  ir::Graph graph = chain("[6, 96, 101, 203]",
                          "conv2d: {out_channels: 192, kernel_size: 3, stride: 2, groups: 8},"
                          "max_pool2d: 3, group_norm: {num_groups: 16}");
  for (auto smaller = shrink_one_size(graph); !smaller.empty();) {
    graph = smaller.front();
    smaller = shrink_one_size(graph);
  }
  EXPECT_THAT(graph[0].shape, ElementsAre(2, 24, 17, 35));
  EXPECT_THAT(layer_of(graph).shape, ElementsAre(2, 48, 8, 17));
  EXPECT_EQ(layer_of(graph).as<ir::Contraction>()->groups, 2);
}

TEST(ElementEvaluator, AgreesWithWholeTensorsOnRandomChains) {
  for (const uint64_t seed : testing::chain_seeds(200)) {
    SCOPED_TRACE(testing::random_spec(seed));
    const ir::Graph graph = toy::graph_of(testing::random_spec(seed));
    const Tensors tensors = draw_tensors(graph, seed);
    // Each node is computed from the whole values of its operands.
    std::vector<std::vector<double>> whole(graph.size());
    ir::Bindings bindings;
    for (const HostTensor& tensor : tensors) bindings[tensor.name] = tensor.values;
    ir::evaluate(graph, bindings, {.visit = [&](ir::NodeId id, std::span<double> values) {
                   whole[id].assign(values.begin(), values.end());
                 }});
    for (ir::NodeId id = 0; id < graph.size(); ++id) {
      if (graph[id].tensor_name()) continue;
      std::map<ir::NodeId, ir::ElementReader> readers;
      for (const ir::NodeId operand : graph[id].operands) {
        readers[operand] = [&, operand](int64_t i) { return whole[operand].at(i); };
      }
      ir::ElementEvaluator evaluator(graph, readers);
      for (int64_t i = std::ssize(whole[id]) - 1; i >= 0; i -= 7) {
        if (!std::isfinite(whole[id][i])) continue;
        ASSERT_NEAR(evaluator.at(id, i), whole[id][i], 1e-9 * (1 + std::abs(whole[id][i])));
      }
    }
  }
}

TEST(Large, CountsWhatTheSmallestBatchExecutes) {
  const auto is_large_with_tile = [](const ir::Graph& graph, int64_t samples) {
    runtime::Program program;
    program.launches = {
        {.product = runtime::Product::kWgmma, .grid = {.items_per_group = samples}}};
    return is_large(graph, program);
  };
  const std::string conv = "conv2d: {out_channels: 128, kernel_size: 3}";
  EXPECT_FALSE(is_large_with_tile(chain("[64, 64, 256, 256]", conv), 1));
  EXPECT_TRUE(is_large_with_tile(chain("[64, 64, 256, 256]", conv), 4));
  EXPECT_TRUE(is_large_with_tile(chain("[64, 64, 256, 256]", conv, "precision: fp32"), 1));
  EXPECT_TRUE(is_large_with_tile(chain("[3, 64, 256, 256]", conv + ", mean: 0"), 1));
  EXPECT_TRUE(is_large_with_tile(chain("[1, 16384]", "linear: 16384"), 1));
  EXPECT_TRUE(is_large_with_tile(chain("{shape: [1, 8], dtype: int64}",
                                       "embedding: {num_embeddings: 128000, embedding_dim: 4096}"),
                                 1));
}

TEST(Large, TuningAFourGigabyteLayerSaysHowItWasChecked) {
  const ir::Graph graph = chain("[100, 8200]", "linear: {name: fc, out_features: 131000}, tanh");
  Sweep sweep(graph, testing::kHopper);
  sweep.restrict_to({{first_choice(graph, testing::kHopper, "maps+n64").variant.name}});
  Progress silent;
  const Winner winner = search_on_emulator(graph, sweep, Budget(0), silent);
  const Record record = decode_record(encode_record({.check = winner.check})).value();
  ASSERT_TRUE(record.check.large);
  const SampledBlocks& sampled = record.check.large->sampled;
  EXPECT_GE(sampled.blocks, 131000 / 64);
  EXPECT_GE(sampled.blocks_run, 3);
  EXPECT_GT(sampled.values_compared, 0);
  EXPECT_THAT(reference_text(record), HasSubstr("at a reduced shape (x [100, "));
}

// Ragged along every axis, with a kernel that only merges partials.
const testing::Built& victim() {
  static const testing::Built built = first_choice(
      chain("[3, 16, 70, 100]", "conv2d: {out_channels: 24, kernel_size: 3}, softmax: [2, 3]"),
      testing::kHopper, "fused+");
  return built;
}

SampledBlocks check_with_bug(const std::string& correct, const std::string& planted) {
  runtime::Program program = victim().program;
  auto [name, text] = codegen::generate_sources(victim().variant).front();
  text.replace(text.find(correct), correct.size(), planted);
  program.modules.front().ptx = codegen::nvrtc::compile(name, text, 90).ptx;
  return check_sampled_blocks(victim().variant, program, {.rms = 2e-3});
}

TEST(SampledBlocks, NameTheKernelsWhoseValuesWereNotCompared) {
  const SampledBlocks sampled =
      check_sampled_blocks(victim().variant, victim().program, {.rms = 2e-3});
  EXPECT_THAT(sampled.uncompared_kernels, ElementsAre("merge_1"));
  EXPECT_EQ(sampled.values_compared, 512 * (std::ssize(victim().program.launches) - 1));
}

TEST(SampledBlocks, ShowAWrongValueAndAHazardInTheLastTileAlone) {
  const std::string in_last = "(tile + 1 == Tile::tile_count(batch))";
  EXPECT_THAT(
      [&] { check_with_bug("= Tile::origin(tile);", "= Tile::origin(tile - " + in_last + ");"); },
      ThrowsMessage<KernelError>(HasSubstr("of its result is")));
  EXPECT_THAT([&] { check_with_bug("sums.end_tile();", "if (!" + in_last + ") sums.end_tile();"); },
              ThrowsMessage<KernelError>(HasSubstr("register-in-flight")));
}

TEST(SampledBlocks, PredictTheCountsOfTheWholeRun) {
  const ir::Graph graph =
      chain("[30, 8, 70, 100]", "conv2d: {out_channels: 64, kernel_size: 3}, softmax: [2, 3]");
  const auto [variant, program] = first_choice(graph);
  Progress silent;
  const Profile sampled = profile_sampled(graph, variant, program, testing::kHopper, silent);
  const Profile whole = profile_whole_batch(graph, program, testing::kHopper, silent);
  EXPECT_THAT(sampled.large->reduced_shapes, ::testing::Not(HasSubstr("[30, 8, 70, 100]")));
  EXPECT_EQ(sampled.kernels[0].loads[hardware::kTensor], whole.kernels[0].loads[hardware::kTensor]);
  EXPECT_NEAR(sampled.kernels[0].loads[hardware::kL2] / whole.kernels[0].loads[hardware::kL2], 1,
              0.02);
  EXPECT_NEAR(sampled.dram_bytes() / whole.dram_bytes(), 1, 0.01);
  EXPECT_NEAR(sampled.counted_ms() / whole.counted_ms(), 1, 0.03);
}

TEST(SampledBlocks, CountOnlyThePlanesThatTilesTake) {
  const ir::Graph graph =
      chain("[2, 16, 6, 8, 16]", "conv_transpose3d: {out_channels: 16, kernel_size: [5, 2, 2]}");
  const auto [variant, program] = first_choice(graph, testing::kHopper, "planes");
  Progress silent;
  hardware::Gpu small = testing::kHopper;
  small.sm_count = static_cast<int>(codegen::footprints(variant).back().slices);
  EXPECT_TRUE(std::ranges::any_of(codegen::footprints(variant).back().digits,
                                  &codegen::BlockDigit::is_uneven));
  EXPECT_DOUBLE_EQ(
      profile_sampled(graph, variant, program, small, silent).kernels[0].loads[hardware::kTensor],
      profile_whole_batch(graph, program, small, silent).kernels[0].loads[hardware::kTensor]);
}

TEST(SampledBlocks, CountTheLaunchThatPacksAnOperandToo) {
  const ir::Graph graph = chain("[6, 2, 256, 256]", "matmul: x");
  const auto [variant, program] = first_choice(graph, testing::kHopper, "+");
  Progress silent;
  const Profile sampled = profile_sampled(graph, variant, program, testing::kHopper, silent);
  const Profile whole = profile_whole_batch(graph, program, testing::kHopper, silent);
  ASSERT_EQ(sampled.kernels.size(), 2);
  for (size_t i = 0; i < 2; ++i) {
    const hardware::PipeLoads &some = sampled.kernels[i].loads, &all = whole.kernels[i].loads;
    EXPECT_EQ(some[hardware::kTensor], all[hardware::kTensor]);
    EXPECT_NEAR(some[hardware::kL2] / all[hardware::kL2], 1, 0.02);
  }
}

}  // namespace
}  // namespace kgen::tuner
