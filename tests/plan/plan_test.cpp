#include <gmock/gmock.h>

#include "compiler/plan/make_plans.h"
#include "ir/map_ops.h"
#include "tests/codegen/harness.h"

namespace kgen::testing {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;

const std::string kConv = "conv2d: {out_channels: 16, kernel_size: 3}";

std::vector<std::string> kernels_of(const ir::Graph& graph, std::string_view plan_name) {
  const ir::Plan plan = compiler::make_plan(graph, plan_name, kHopper);
  std::vector<std::string> kernels;
  for (int i = 0; i < std::ssize(plan.kernels); ++i)
    kernels.push_back(ir::describe_kernel(plan, i));
  return kernels;
}

TEST(Plan, MapsJoinTheirProducer) {
  EXPECT_THAT(kernels_of(chain("[2, 8, 9, 9]", kConv + ", relu, amax: 1, tanh"), "plain"),
              ElementsAre("conv2d + relu", "amax + tanh"));
}

TEST(Plan, ReductionsChainWithinATile) {
  EXPECT_THAT(
      kernels_of(chain("[2, 8, 34, 34]", kConv + ", softmax: 1, max_pool2d: 2"), "channels"),
      ElementsAre("conv2d + softmax + max_pool2d"));
}

// The elements of a sample that the plan's maps of that name work on.
std::vector<int64_t> sizes_of_maps(const ir::Graph& graph, const char* plan, const char* name) {
  const ir::Graph planned = compiler::make_plan(graph, plan, kHopper).graph;
  std::vector<int64_t> sizes;
  for (const ir::Node& node : planned.nodes) {
    if (ir::is_map(node, name))
      sizes.push_back(ir::element_count(planned.sample_shape(planned.id_of(node))));
  }
  return sizes;
}

TEST(Plan, ATileReducesBeforeTheMapsThatCommuteWithThat) {
  const auto sizes = [](const std::string& ops, const char* map, const std::string& more = "") {
    return sizes_of_maps(chain("[2, 8, 10, 10]", kConv + ", " + ops, more), "fused", map);
  };
  constexpr int64_t kAll = 16 * 8 * 8;
  EXPECT_THAT(sizes("tanh, max_pool2d: 2", "tanh"), ElementsAre(kAll / 4));
  EXPECT_THAT(sizes("tanh, mul: -2, max_pool2d: 4", "tanh"), ElementsAre(kAll / 16, kAll / 16));
  EXPECT_THAT(sizes("mul: 3, avg_pool2d: 2", "mul"), ElementsAre(kAll / 4));
  EXPECT_THAT(sizes("tanh, avg_pool2d: 2", "tanh"), ElementsAre(kAll));
  EXPECT_THAT(sizes("gelu, max_pool2d: 2", "gelu"), ElementsAre(kAll));
  EXPECT_THAT(sizes("sqrt, max_pool2d: 2", "sqrt"), ElementsAre(kAll));
  EXPECT_THAT(sizes("mul: w, max_pool2d: 2", "mul", "params: {w: [8]}"), ElementsAre(kAll));
  EXPECT_THAT(
      sizes("tanh: {as: a}, max_pool2d: {kernel_size: 2, as: b}", "tanh", "outputs: [a, b]"),
      ElementsAre(kAll));
}

TEST(Plan, BothExtremesMeetBeforeTheMapsThatOnlyRise) {
  const ir::Graph graph =
      chain("[2, 8, 10, 10]", kConv + ", batch_norm: {training: true}, tanh, max_pool2d: 2");
  for (const char* plan : {"plain", "fused"})
    EXPECT_THAT(sizes_of_maps(graph, plan, "tanh"), ElementsAre(2 * 16 * 4 * 4)) << plan;
}

TEST(Plan, AMeanStaysBehindAViewThatMovesTheBatch) {
  const ir::Graph graph = chain("[1, 6, 10]",
                                "amax: {dim: [1, 2], keepdim: true, as: m}, tanh: {as: t}, "
                                "sub: {input: x, other: t}, unsqueeze: 0, mean: 3");
  EXPECT_EQ(failure_of(first_choice(graph).program, tuner::make_reference(graph)), std::nullopt);
}

TEST(Plan, ANormInATileTakesOutTheBias) {
  const auto full_additions = [](const std::string& ops, const char* plan) {
    return std::ranges::count(
        sizes_of_maps(chain("[2, 8, 10, 10]", kConv + ", " + ops), plan, "add"), 16 * 8 * 8);
  };
  EXPECT_EQ(full_additions("add: 2, layer_norm: {normalized_shape: 8, elementwise_affine: false}",
                           "rows"),
            0);
  EXPECT_EQ(full_additions("add: -1e9, softmax: 3", "rows"), 2);
}

TEST(Plan, ASoftmaxInATileTakesEachExponentialOnce) {
  EXPECT_THAT(sizes_of_maps(chain("[2, 8, 10, 10]", kConv + ", softmax: 1"), "channels", "exp"),
              ElementsAre(16 * 8 * 8));
}

TEST(Plan, AfterACutTheLayerIsStoredOrComputedAgain) {
  const ir::Graph graph = chain("[2, 8, 130, 130]", kConv + ", instance_norm, relu");
  EXPECT_THAT(kernels_of(graph, "fused"), ElementsAre("conv2d + instance_norm, to partials",
                                                      "merge partials, instance_norm + relu"));
  EXPECT_THAT(kernels_of(graph, "fused-twice"),
              ElementsAre("conv2d + instance_norm, to partials", "merge partials, instance_norm",
                          "conv2d + instance_norm + relu"));
}

TEST(Plan, SmallResultIsBroadcastWhereItIsMade) {
  const ir::Graph graph = chain("[4, 32]", "linear: 8, {mean: {dim: 1, keepdim: true}}, add: x");
  EXPECT_THAT(kernels_of(graph, "plain"), ElementsAre("linear", "mean + add"));
}

TEST(Plan, InferenceBatchNormIsFoldedWhenWeightsAreBound) {
  const ir::Plan plan =
      compiler::make_plan(chain("[2, 8, 9, 9]", kConv + ", batch_norm"), "plain", kHopper);
  EXPECT_EQ(plan.kernels.size(), 1);
  EXPECT_THAT(ir::describe(plan), HasSubstr("when weights are bound: batch_norm"));
}

TEST(Plan, ManyPlanesAreMergedBeforeTheBatchIs) {
  const auto after_layer = [](const char* input) {
    return kernels_of(chain(input, kConv + ", batch_norm: {training: true}"), "fused").size() - 1;
  };
  EXPECT_LT(after_layer("[8, 8, 34, 34]"), after_layer("[1024, 8, 34, 34]"));
}

TEST(Plan, EachCutHasItsReason) {
  const auto text = [](const std::string& ops) {
    return ir::describe(
        compiler::make_plan(chain("[2, 8, 34, 34]", kConv + ", " + ops), "fused", kHopper));
  };
  EXPECT_THAT(text(kConv), HasSubstr("cut: conv2d is a layer"));
  EXPECT_THAT(text("{max_pool2d: {kernel_size: 3, stride: 2}}"), HasSubstr("overlapping"));
  EXPECT_THAT(text("max_pool2d: 3"), HasSubstr("do not line up"));
  EXPECT_THAT(text("sum: [2, 3]"), HasSubstr("sum reduces across blocks"));
}

TEST(Plan, SplitSumKeepsTheValue) {
  const ir::Graph graph = chain("[3, 1024]", "linear: 10");
  const ir::Plan plan = compiler::make_plan(graph, "split", kHopper);
  ASSERT_EQ(plan.kernels.size(), 2);
  const tuner::Reference reference = tuner::make_reference(graph);
  EXPECT_EQ(tuner::compare(tuner::evaluate_reference(plan.graph, reference.tensors),
                           reference.expected, {1e-6})
                .failure,
            std::nullopt);
}

TEST(Plan, TileThatCannotServeIsRejectedWithItsReason) {
  const ir::Graph graph = chain("[128, 64]", "linear: 1024, softmax: 1");
  const auto space = codegen::enumerate_variants(compiler::make_plans(graph, kHopper), kHopper);
  ASSERT_EQ(space.rejections.size(), 1);
  EXPECT_EQ(space.rejections.front().reason, "the tile does not hold all that softmax reduces");
}

}  // namespace
}  // namespace kgen::testing
