// Each part of the mainloop, and each kind of fused reduction, at a small and ragged size.
#include <gmock/gmock.h>

#include "codegen/tensor/mainloop_source.h"
#include "compiler/plan/make_plans.h"
#include "tests/codegen/harness.h"
#include "tests/testing/errors.h"

namespace kgen::testing {
namespace {

struct LayerCase : Case {
  std::string variant = "+";  // a part of its name; every tiled one has this
  std::string more;
  hardware::Gpu gpu = kHopper;
};

const char* const kFp32 = "precision: fp32";

// clang-format off
const LayerCase kCases[] = {
  {"padded", "[3, 11, 13, 36]", "conv2d: {out_channels: 20, kernel_size: 3, padding: 1}, relu"},
  {"five_by_five", "[2, 16, 11, 24]", "conv2d: {out_channels: 32, kernel_size: 5, padding: 2}"},
  {"strided_stem", "[2, 3, 30, 28]", "conv2d: {out_channels: 24, kernel_size: 7, stride: 2, padding: 3}"},
  {"dilated_odd_width", "[2, 8, 15, 19]", "conv2d: {out_channels: 8, kernel_size: 3, dilation: 3, padding: 2}"},
  {"one_dimension", "[3, 12, 300]", "conv1d: {out_channels: 16, kernel_size: 4, stride: 3}"},
  {"pointwise", "[5, 40, 14, 14]", "conv2d: {out_channels: 72, kernel_size: 1}"},
  {"grouped", "[2, 18, 9, 12]", "conv2d: {out_channels: 15, kernel_size: 3, groups: 3}"},
  {"small_images", "[65, 64, 7, 7]", "conv2d: {out_channels: 256, kernel_size: 3, padding: 1}", "-s2x"},
  {"height_quads", "[2, 5, 21, 20]", "conv2d: {out_channels: 16, kernel_size: 4}", "k1h"},
  {"depth_quads", "[2, 3, 6, 9, 20]", "conv3d: {out_channels: 16, kernel_size: 4}", "k1d"},
  {"planes", "[1, 24, 5, 9, 16]", "conv3d: {out_channels: 16, kernel_size: 3, padding: 1}", "planes"},
  {"planes_of_padding", "[2, 16, 3, 6, 12]", "conv_transpose3d: {out_channels: 16, kernel_size: [5, 2, 2]}", "planes"},
  {"strided_planes_of_padding", "[2, 64, 7, 6, 12]", "conv3d: {out_channels: 128, kernel_size: [5, 3, 3], stride: [2, 1, 1], padding: [4, 1, 1], dilation: [2, 1, 1]}", "planes-streamed"},
  {"ampere_planes_of_padding", "[2, 16, 3, 6, 11]", "conv3d: {out_channels: 16, kernel_size: [5, 2, 2], padding: 2}", "planes", "", kAmpere},
  {"streamed", "[6, 512, 6, 8]", "conv2d: {out_channels: 32, kernel_size: 3}", "streamed"},
  {"three_teams", "[7, 8, 12, 20]", "conv2d: {out_channels: 16, kernel_size: 3}", "t3x1"},
  {"transposed", "[2, 12, 7, 12]", "conv_transpose2d: {out_channels: 12, kernel_size: 4, stride: 2, padding: 1}"},
  {"phase_without_taps", "[2, 8, 5, 8]", "conv_transpose2d: {out_channels: 8, kernel_size: 2, stride: 3}"},
  {"transposed_volume", "[1, 5, 3, 5, 8]", "conv_transpose3d: {out_channels: 9, kernel_size: 3, stride: 2}"},
  {"linear", "[150, 100]", "linear: 44, gelu"},
  {"linear_odd_terms", "[70, 45]", "linear: 20"},
  {"linear_sequence", "[5, 24, 64]", "linear: 40"},
  {"linear_streamed", "[130, 2048]", "linear: 72", "streamed"},
  {"split_sum", "[3, 1024]", "linear: 40, relu", "split+"},
  {"pool", "[2, 8, 15, 40]", "conv2d: {out_channels: 16, kernel_size: 2}, hardswish, max_pool2d: 2", "fused+"},
  {"wide_pool", "[2, 8, 21, 40]", "conv2d: {out_channels: 8, kernel_size: 3}, avg_pool2d: 8", "fused+"},
  {"softmax_in_tile", "[2, 8, 9, 20]", "conv2d: {out_channels: 20, kernel_size: 3}, softmax: 1", "channels+"},
  {"norm_in_row", "[2, 8, 9, 28]", "conv2d: {out_channels: 8, kernel_size: 3}, layer_norm: 26", "rows+"},
  {"shifted_norm_in_row", "[2, 8, 9, 28]", "conv2d: {out_channels: 8, kernel_size: 3}, sub: 3, layer_norm: 26", "rows+"},
  {"pool_before_statistics", "[5, 8, 12, 20]", "conv2d: {out_channels: 16, kernel_size: 3}, batch_norm: {training: true}, tanh, max_pool2d: 2", "fused+"},
  {"pool_before_instance_norm", "[3, 8, 22, 20]", "conv2d: {out_channels: 16, kernel_size: 3}, instance_norm, mul: -2, sigmoid, max_pool2d: 2", "fused+"},
  {"norm_stored", "[2, 8, 21, 20]", "conv2d: {out_channels: 24, kernel_size: 3}, group_norm: 8", "fused+"},
  {"norm_recomputed", "[2, 8, 21, 20]", "conv2d: {out_channels: 24, kernel_size: 3}, group_norm: 8", "fused-twice+"},
  {"batch_statistics", "[70, 36]", "linear: 24, batch_norm: {training: true}", "fused+"},
  {"residual", "[2, 8, 9, 12]", "conv2d: {out_channels: 8, kernel_size: 3, padding: 1}, add: x"},
  {"scattered_moments", "[3, 8, 9, 20]", "conv2d: {out_channels: 64, kernel_size: 3}, instance_norm", "fused+"},
  {"scattered_pool", "[2, 8, 13, 21]", "conv2d: {out_channels: 64, kernel_size: 2}, avg_pool2d: 4, tanh", "fused+"},
  {"exchanged_stores", "[2, 8, 5, 16]", "conv_transpose2d: {out_channels: 16, kernel_size: 3, stride: 2}, relu"},
  {"exchanged_stores_of_short_rows", "[4, 1, 1]", "conv_transpose1d: {out_channels: 7, kernel_size: 2, stride: 2}", "maps+", "", kAmpere},
  {"split_patches", "[2, 24, 16, 24]", "conv2d: {out_channels: 20, kernel_size: 8, stride: 8}", "patches-split+"},
  {"blocks", "[3, 1, 700]", "conv1d: {out_channels: 20, kernel_size: 64, stride: 24}", "blocks+"},
  {"transposed_blocks", "[2, 5, 5, 7]", "conv_transpose2d: {out_channels: 3, kernel_size: 16, stride: 8, padding: 4}", "blocks+"},
  {"folded_taps", "[64, 3, 9, 9, 20]", "conv3d: {out_channels: 16, kernel_size: 4}, hardswish, group_norm: 4", "-fold"},
  {"folded_taps_by_cp_async", "[64, 24, 17, 19]", "conv2d: {out_channels: 16, kernel_size: 3, padding: 1}", "-fold"},
  {"joined_rows_at_fp32", "[8, 3, 9, 20]", "conv2d: {out_channels: 16, kernel_size: 3}", "-joined", kFp32},
  {"ampere_joined_rows", "[8, 3, 9, 20]", "conv2d: {out_channels: 16, kernel_size: 3}", "-joined", "", kAmpere},
  {"softmax_of_phases", "[2, 8, 7, 12]", "conv_transpose2d: {out_channels: 128, kernel_size: 4, stride: 2, padding: 1}, softmax: 1", "phases+"},
  {"norm_of_phases", "[2, 8, 7, 12]", "conv_transpose2d: {out_channels: 16, kernel_size: 4, stride: 2, padding: 3}, instance_norm", "phases+"},
  {"unfolded", "[2, 3, 23, 30]", "conv2d: {out_channels: 9, kernel_size: 11, stride: 5, padding: 2}", "unfolded+"},
  {"folded", "[2, 9, 5, 4]", "conv_transpose2d: {out_channels: 3, kernel_size: 7, stride: 5, padding: 1, output_padding: 2}", "unfolded+"},
  {"folded_dilated", "[2, 9, 11]", "conv_transpose1d: {out_channels: 3, kernel_size: 3, stride: 6, dilation: 4}", "unfolded+"},
  {"transposed_input", "[2, 24, 19, 21]", "conv2d: {out_channels: 20, kernel_size: 3, dilation: 8, padding: 8}", "nhwc+"},
  {"maps_on_loads", "[3, 44, 7, 9]", "batch_norm, relu, conv2d: {out_channels: 24, kernel_size: 1}", "loads+", "memory_format: channels_last"},
  {"maps_on_fp32_loads", "[3, 44, 7, 9]", "batch_norm, relu, conv2d: {out_channels: 24, kernel_size: 1}", "loads+", "memory_format: channels_last\nprecision: fp32"},
  {"fp32", "[2, 12, 9, 20]", "conv2d: {out_channels: 16, kernel_size: 3}", "+", kFp32},
  {"fp32_long_sum", "[70, 8192]", "linear: 16", "maps+", kFp32},
  {"ampere", "[3, 11, 13, 36]", "conv2d: {out_channels: 20, kernel_size: 3}, max_pool2d: 2", "fused+", "", kAmpere},
  {"ampere_streamed", "[70, 4096]", "linear: 40", "streamed", "", kAmpere},
  {"ampere_fp32", "[2, 8, 9, 18]", "conv_transpose2d: {out_channels: 8, kernel_size: 3, stride: 2}", "+", kFp32, kAmpere},
};
// clang-format on

class LayerTest : public ::testing::TestWithParam<LayerCase> {};

TEST_P(LayerTest, MatchesTheReferenceOnTensorCores) {
  const LayerCase& layer = GetParam();
  const ir::Graph graph = chain(layer.input, layer.ops, layer.more);
  const auto [variant, program] = first_choice(graph, layer.gpu, layer.variant);
  SCOPED_TRACE(variant.name);
  EXPECT_EQ(count_launches(program, runtime::Product::kFfma), 0);
  EXPECT_EQ(failure_of(program, tuner::make_reference(graph), 2), std::nullopt);
  EXPECT_THAT(machine_code_faults(program), ::testing::IsEmpty());
}

INSTANTIATE_TEST_SUITE_P(Kinds, LayerTest, ::testing::ValuesIn(kCases),
                         [](const auto& info) { return info.param.name; });

// Three tiles of rows leave a block a spare one, and a few SMs give each cluster several turns.
TEST(Layer, AClusterSharesItsWeightsAtAnyBatch) {
  for (const char* more : {"", "dtype: bf16"}) {
    const ir::Graph graph = chain("[8192, 520]", "linear: 520, relu", more);
    const runtime::Program program = first_choice(graph, kHopper, "cluster2").program;
    EXPECT_EQ(program.launches.front().cluster_blocks, 2);
    EXPECT_THAT(machine_code_faults(program), ::testing::IsEmpty());
    for (const auto& [batch, sms] : {std::pair{1, 2}, {300, 2}, {520, 5}}) {
      EXPECT_EQ(failure_of(program, tuner::make_reference(ir::with_batch(graph, batch)), sms),
                std::nullopt)
          << more << " at a batch of " << batch;
    }
  }
}

// A tile that meets nothing but padding must still take a stage.
TEST(Layer, PlanesAreSkippedUnlessATileWouldHaveNone) {
  for (const auto& [feed, more] :
       {std::pair{"maps+", ""}, {"-box", "dtype: bf16\nmemory_format: channels_last"}}) {
    for (const int padding : {2, 24}) {
      const ir::Graph graph =
          chain("[2, 32, 3, 9, 12]",
                kgen::format("conv3d: {{out_channels: 32, kernel_size: 3, padding: [{}, 1, 1]}}",
                             padding),
                more);
      const codegen::Variant any = first_choice(graph, kHopper, feed).variant;
      codegen::Recipe recipe = any.recipe;
      recipe.tiles.front().tile["splits_depth"] = 1;
      recipe.tiles.front().tile["repeats_depth"] = 1;
      const codegen::Variant split = instantiate(*any.plan, recipe, kHopper).value();
      SCOPED_TRACE(split.name);
      EXPECT_EQ(design_of(split.schedule->kernels.back())->skips_planes, padding == 2);
      EXPECT_EQ(
          failure_of(codegen::build_program(split).program.value(), tuner::make_reference(graph)),
          std::nullopt);
    }
  }
}

// Its blocks wait for each other at every stage, so they must skip the same planes, or none.
TEST(Layer, AClusterSkipsPlanesOnlyWhereItsTilesLieAtOneDepth) {
  const auto graph_with = [](int64_t height) {
    return chain(kgen::format("[2, 64, 5, {}, 8]", height),
                 "conv3d: {out_channels: 128, kernel_size: [5, 3, 3], padding: [4, 1, 1]}");
  };
  const codegen::Variant alone = first_choice(graph_with(16), kHopper, "planes-streamed").variant;
  codegen::Recipe recipe = alone.recipe;
  recipe.tiles.front().tile["cluster"] = 2;
  const codegen::Design& design = *design_of(alone.schedule->kernels.back());
  for (const int tiles : {1, 2}) {
    const ir::Graph graph =
        graph_with(tiles * design.feed.positions(design.tile, codegen::kHeight));
    const codegen::Variant paired =
        instantiate(compiler::make_plan(graph, recipe.plan, kHopper), recipe, kHopper).value();
    SCOPED_TRACE(paired.name);
    EXPECT_EQ(design_of(paired.schedule->kernels.back())->skips_planes, tiles == 2);
    EXPECT_EQ(
        failure_of(codegen::build_program(paired).program.value(), tuner::make_reference(graph), 4),
        std::nullopt);
  }
}

// Their counts of accumulators and of bytes pass 32 and 64 bits.
TEST(Layer, HugeStridesAndDilationsGetNoBox) {
  const char* input = "[1, 8, 1, 1, 1]";
  for (const codegen::Variant& variant : ranked_variants(
           chain(input, "conv_transpose3d: {out_channels: 8, kernel_size: 1, stride: 1024}"))) {
    EXPECT_THAT(variant.plan->name, ::testing::AnyOf("plain", "unfolded"));
  }

  const ir::Graph dilated =
      chain(input, "conv3d: {out_channels: 8, kernel_size: 2, dilation: 700000, padding: 350000}");
  for (const codegen::Variant& variant : ranked_variants(dilated)) {
    EXPECT_THAT(variant.name, ::testing::AnyOf("plain", ::testing::HasSubstr("im2col")));
  }
  EXPECT_EQ(failure_of(first_choice(dilated, kHopper, "+").program, tuner::make_reference(dilated)),
            std::nullopt);
}

TEST(Layer, PositionsThatPass32BitsAreRefusedOrGetNoTile) {
  for (const char* ops :
       {"conv1d: {out_channels: 1, kernel_size: 3}", "max_pool1d: {kernel_size: 3, stride: 2}"}) {
    EXPECT_TRUE(testing::throws<InputError>(
        [&] { ranked_variants(chain("[1, 1, 3000000000]", ops)); }, {".yaml:", "below 2^31"}));
  }
  const char* pointwise = "conv2d: {out_channels: 8, kernel_size: 1}";
  EXPECT_EQ(ranked_variants(chain("[1, 8, 65536, 65536]", pointwise)).size(), 1);
  EXPECT_GT(ranked_variants(chain("[1, 8, 4096, 4096]", pointwise)).size(), 1);
}

TEST(Layer, EachArchitectureKeepsToItsSharedMemory) {
  const ir::Graph graph = chain("[64, 64, 56, 56]", "conv2d: {out_channels: 64, kernel_size: 3}");
  for (const auto& [capability, limit] : {std::pair{80, 166912}, {86, 101376}, {120, 101376}}) {
    const runtime::Launch launch =
        first_choice(graph, hardware::default_gpu(capability)).program.launches.front();
    EXPECT_EQ(launch.product, runtime::Product::kMma);
    EXPECT_LE(launch.dynamic_shared_bytes, limit);
  }
}

}  // namespace
}  // namespace kgen::testing
