// Plain kernels at the sizes where their layouts change, which random chains are too small to
// reach.
#include <gmock/gmock.h>

#include <cmath>
#include "codegen/kernel/schedule.h"
#include "tests/codegen/harness.h"
#include "tuner/check/emulation.h"

namespace kgen::testing {
namespace {

using ::testing::HasSubstr;

struct PlainCase : Case {
  size_t launches;
};

// clang-format off
const PlainCase kCases[] = {
  {"long_sum", "[2, 100003]", "abs, sum: 1", 2},
  {"long_softmax", "[3, 70000]", "softmax: 1", 2},
  {"row_in_a_block", "[5, 5000]", "layer_norm: 5000, gelu", 1},
  {"columns", "[9000, 12]", "batch_norm: {training: true}", 2},
  {"many_short_rows", "[40000, 3]", "log_softmax: 1", 1},
  {"channels", "[2, 19, 600, 500]", "amax: 1", 1},
  {"group_norm", "[2, 6, 130, 101]", "group_norm: 2, silu", 2},
  {"pool_then_mean", "[1, 2, 301, 402]", "max_pool2d: 3, mean: [2, 3]", 2},
  {"depthwise", "[2, 5, 30, 28]", "conv2d: {out_channels: 5, kernel_size: 3, padding: 1, groups: 5}", 1},
  {"depthwise_strided", "[2, 3, 21, 30]", "conv2d: {out_channels: 6, kernel_size: 5, stride: 2, padding: 2, groups: 3}", 1},
  {"depthwise_volume", "[1, 2, 5, 7, 7]", "conv3d: {out_channels: 2, kernel_size: 3, padding: 1, dilation: 2, groups: 2}", 1},
  {"depthwise_row", "[2, 4, 1000]", "conv1d: {out_channels: 4, kernel_size: 4, padding: 3, groups: 4}", 1},
};
// clang-format on

class PlainTest : public ::testing::TestWithParam<PlainCase> {};

TEST_P(PlainTest, MatchesTheReference) {
  const ir::Graph graph = chain(GetParam().input, GetParam().ops, "precision: fp32");
  const runtime::Program program = first_choice(graph, kHopper, "plain").program;
  EXPECT_EQ(program.launches.size(), GetParam().launches);
  EXPECT_EQ(failure_of(program, tuner::make_reference(graph)), std::nullopt);
}

INSTANTIATE_TEST_SUITE_P(Kinds, PlainTest, ::testing::ValuesIn(kCases),
                         [](const auto& info) { return info.param.name; });

TEST(Plain, OddRowsStillGoByVectors) {
  const std::string ptx = first_choice(chain("[8, 4, 63, 63]", "relu")).program.modules[0].ptx;
  EXPECT_THAT(ptx, HasSubstr("ld.global.nc.v4.f32"));
  EXPECT_THAT(ptx, HasSubstr("st.global.v4.f32"));
}

TEST(Plain, WorkspaceIsReusedAfterItsLastReader) {
  const std::string layer = "conv1d: {out_channels: 8, kernel_size: 1}";
  const ir::Graph graph = chain("[4, 8, 64]", join(std::vector(6, layer), ", "));
  const runtime::Program program = first_choice(graph, kHopper, "plain").program;
  EXPECT_EQ(program.workspace_bytes, (runtime::Affine{0, 2 * 8 * 64 * 4}));
  EXPECT_EQ(failure_of(program, tuner::make_reference(graph)), std::nullopt);
}

TEST(Plain, ChainWithMoreTensorsThanALaunchTakesIsCut) {
  std::vector<std::string> params, ops;
  for (int i = 0; i < 300; ++i) {
    params.push_back(kgen::format("p{}: [5]", i));
    ops.push_back(kgen::format("add: p{}", i));
  }
  const ir::Graph graph = chain("[3, 5]", join(ops, ", "), "params: {" + join(params, ", ") + "}");
  const runtime::Program program = first_choice(graph).program;
  EXPECT_EQ(program.launches.size(), 5);
  EXPECT_EQ(failure_of(program, tuner::make_reference(graph)), std::nullopt);
}

TEST(Plain, NoTextOfTheSpecReachesTheCode) {
  const ir::Graph graph = chain(
      "[2, 4]", "linear: {out_features: 3, name: secret}, {mul: {other: private, as: hidden}}",
      "params: {private: [3]}\noutputs: [hidden]\ndescription: classified");
  for (const codegen::SourceFile& file :
       codegen::generate_sources(first_choice(graph, kHopper, "plain").variant)) {
    for (const char* word : {"secret", "private", "hidden", "classified"}) {
      EXPECT_THAT(file.text, ::testing::Not(HasSubstr(word)));
    }
  }
}

TEST(Plain, AnIndexOutsideItsTableGivesNanAndReadsNothing) {
  const ir::Graph graph =
      chain("{shape: [5], dtype: int64}", "embedding: {num_embeddings: 2, embedding_dim: 4}");
  tuner::Tensors tensors = tuner::draw_tensors(graph);
  tensors[0].values = {1, 2, -1, 0x1p40, 0};
  const std::vector<float> rows =
      tuner::run_on_emulator(first_choice(graph).program, tensors)[0].values;
  for (int i = 0; i < 20; ++i) EXPECT_EQ(std::isnan(rows[i]), i >= 4 && i < 16) << i;
  EXPECT_EQ(rows[1], tensors[1].values[5]);
}

TEST(Plain, ManyShortReductionsEachKeepToAWarp) {
  const ir::Graph graph = chain("[4096, 700]", "layer_norm: 700");
  const auto [variant, program] = first_choice(graph);
  EXPECT_EQ(variant.schedule->kernels.front().epilogue.scratch_bytes, 0);
  EXPECT_GT(first_choice(ir::with_batch(graph, 16))
                .variant.schedule->kernels.front()
                .epilogue.scratch_bytes,
            0);
  EXPECT_EQ(failure_of(program, tuner::make_reference(ir::with_batch(graph, 11))), std::nullopt);
}

}  // namespace
}  // namespace kgen::testing
