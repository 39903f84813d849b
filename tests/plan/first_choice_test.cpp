// What `run`, `compile` and `explain` try before any tuning. No compiler runs: a stand-in rejects.
#include <gmock/gmock.h>

#include "codegen/tensor/effort.h"
#include "compiler/plan/make_plans.h"
#include "tests/codegen/harness.h"
#include "tuner/choice.h"

namespace kgen::testing {
namespace {

using ::testing::StartsWith;

const std::string kLongFilter =
    "conv1d: {out_channels: 768, kernel_size: 128, padding: 64, groups: 16}";

// The variants that are tried, in order, where the first `rejections` on tensor cores spill.
std::vector<codegen::Variant> tries_of(const ir::Graph& graph, size_t rejections,
                                       const hardware::Gpu& gpu = kHopper) {
  std::vector<codegen::Variant> tried;
  const auto build = [&](const codegen::Variant& variant) -> codegen::Build {
    tried.push_back(variant);
    if (variant.name != "plain" && tried.size() <= rejections) return {.rejection = "it spills"};
    return {.program = runtime::Program{}};
  };
  tuner::Sweep sweep(codegen::enumerate_variants(compiler::make_plans(graph, gpu), gpu), build,
                     gpu);
  tuner::Progress progress;
  const tuner::Candidate& chosen = tuner::first_choice(sweep, progress);
  EXPECT_EQ(chosen.variant, tried.back().name);
  return tried;
}

size_t source_bytes(const codegen::Variant& variant) {
  const std::string text = codegen::generate_sources(variant).front().text;
  return text.size() - text.find("== generated ==");
}

TEST(FirstChoice, IsTheBestEstimateThatCompiles) {
  const ir::Graph graph = shipped("conv2d_mul_lrelu_gelu");
  EXPECT_EQ(tries_of(graph, 0).back().name, ranked_variants(graph)[0].name);
  EXPECT_EQ(tries_of(graph, 3).back().name, ranked_variants(graph)[3].name);
}

TEST(FirstChoice, GivesFoldedTapsOneTry) {
  const std::vector<codegen::Variant> tried =
      tries_of(shipped("conv3d_hardswish_groupnorm_mean"), 1);
  EXPECT_THAT(tried.front().name, ::testing::HasSubstr("-fold"));
  EXPECT_THAT(tried.back().name, ::testing::AllOf(StartsWith("fused+"),
                                                  ::testing::Not(::testing::HasSubstr("-fold"))));
}

TEST(FirstChoice, EndsWithThePlainVariantAfterBoundedTries) {
  for (const ir::Graph& graph :
       {shipped("convt3d_avgpool_clamp_softmax_mul"), chain("[16, 768, 499]", kLongFilter),
        chain("[4, 16, 32, 32, 32]", "conv3d: {out_channels: 32, kernel_size: 7}",
              "precision: fp32")}) {
    const std::vector<codegen::Variant> tried = tries_of(graph, 1000);
    EXPECT_EQ(tried.back().name, "plain");
    EXPECT_THAT(tried.size(), ::testing::AllOf(::testing::Gt(1), ::testing::Le(25)));
    double effort = 0;
    for (const codegen::Variant& variant : tried) {
      for (const codegen::KernelSummary& kernel : variant.kernels) effort += kernel.compile_effort;
    }
    EXPECT_LE(effort, 2 * codegen::kQuickEffort);
  }
}

TEST(FirstChoice, PassesOverALargeKernelThatTuningKeeps) {
  const ir::Graph graph = chain("[16, 768, 499]", kLongFilter);
  const codegen::Variant chosen = tries_of(graph, 0).back();
  EXPECT_THAT(chosen.name, StartsWith("maps+"));
  EXPECT_LT(source_bytes(chosen), 40'000);
  EXPECT_GT(source_bytes(ranked_variants(graph).front()), 60'000);
}

TEST(FirstChoice, ALayerWithNoSmallKernelAsItLiesStartsOnACopy) {
  const ir::Graph graph =
      chain("[8, 16, 4000]", "conv1d: {out_channels: 256, kernel_size: 100}", "precision: fp32");
  EXPECT_THAT(tries_of(graph, 0).back().name, StartsWith("nhwc+"));
  const auto found =
      codegen::find_variant(compiler::make_plans(graph, kHopper), "maps+plain", kHopper);
  ASSERT_TRUE(found);
  EXPECT_EQ(found->kernels[0].product, runtime::Product::kFfma);
}

}  // namespace
}  // namespace kgen::testing
