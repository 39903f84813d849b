// The worked examples in the headers of codegen/tensor, with their numbers.
#include "codegen/tensor/design.h"

#include <gmock/gmock.h>

#include <tuple>

#include "compiler/plan/make_plans.h"
#include "tests/codegen/harness.h"

namespace kgen::testing {
namespace {

using ::testing::ElementsAre;
using ::testing::FieldsAre;

codegen::Layer layer_of(const std::string& input, const std::string& op) {
  const std::vector plans = compiler::make_plans(chain(input, op), kHopper);
  return codegen::make_layer(plans.front().graph, plans.front().kernels.front());
}

codegen::StageProducts two_rows_of(const std::string& op) {
  const codegen::Layer layer = layer_of("[2, 8, 20, 20]", op);
  return codegen::planar_feed()
      .products(layer, {.repeats = {1, 2, 1}, .in_channels = 8})
      .stages.at(0);
}

TEST(ProductTable, NeighbouringRowsShareTheirFragments) {
  const auto stage = two_rows_of("conv2d: {out_channels: 8, kernel_size: [3, 1]}");
  EXPECT_THAT(stage.rows,
              ElementsAre(FieldsAre(0, 0, 0, 1), FieldsAre(1, 1, 0, 1), FieldsAre(1, 0, 1, 1),
                          FieldsAre(2, 2, 0, 1), FieldsAre(2, 1, 1, 1), FieldsAre(3, 2, 1, 1)));
  for (int y = 0; y < 4; ++y) EXPECT_EQ(stage.fragments.at(y)[0], codegen::Word{.height = y});
  for (int tap = 0; tap < 3; ++tap) {
    EXPECT_THAT(stage.panels.at(tap), ElementsAre(FieldsAre(tap, 0), FieldsAre(tap, 4),
                                                  codegen::Quad(), codegen::Quad()));
  }
}

TEST(ProductTable, AStrideOfTwoSharesOnlyTheMiddleOne) {
  EXPECT_THAT(two_rows_of("conv2d: {out_channels: 8, kernel_size: [3, 1], stride: 2}").rows,
              ElementsAre(FieldsAre(0, 0, 0, 1), FieldsAre(1, 1, 0, 1), FieldsAre(2, 2, 0, 1),
                          FieldsAre(2, 0, 1, 1), FieldsAre(3, 1, 1, 1), FieldsAre(4, 2, 1, 1)));
}

TEST(LayerAxis, ATransposedStrideBecomesPhases) {
  const std::string filter = ": {out_channels: 8, kernel_size: 3, stride: 2, padding: 1}";
  const auto forward = layer_of("[2, 8, 20]", "conv1d" + filter).axes[codegen::kWidth];
  EXPECT_EQ(std::tuple(forward.step, forward.phases), std::tuple(2, 1));
  EXPECT_THAT(forward.taps,
              ElementsAre(FieldsAre(0, 0, -1), FieldsAre(0, 1, 0), FieldsAre(0, 2, 1)));

  const auto transposed = layer_of("[2, 8, 20]", "conv_transpose1d" + filter).axes[codegen::kWidth];
  EXPECT_EQ(std::tuple(transposed.step, transposed.phases), std::tuple(1, 2));
  EXPECT_THAT(transposed.taps,
              ElementsAre(FieldsAre(1, 0, 1), FieldsAre(0, 1, 0), FieldsAre(1, 2, 0)));
}

TEST(Design, FollowsFromTheLayerTheTileAndTheGpu) {
  const codegen::Layer layer =
      layer_of("[2, 64, 64, 64]", "conv2d: {out_channels: 64, kernel_size: 3}");
  const codegen::Tile tile = {.step = {.repeats = {1, 4, 1}}, .spread = {1, 2, 16}};
  ASSERT_EQ(tile.shape_name(), "n64-r1x4x1-s1x1x2x16-t2x1-k8");

  const auto design = derive(layer, tile, kHopper);
  EXPECT_EQ(design->instruction.product, runtime::Product::kWgmma);
  EXPECT_TRUE(design->uses_tma);
  EXPECT_EQ(std::tuple(design->steps, design->slices, design->step_panels), std::tuple(8, 1, 9));
  EXPECT_EQ(design->panel_bytes, 2048);
  EXPECT_EQ(design->rings_offset, 144 * 1024);
  EXPECT_THAT(design->box.sizes, ElementsAre(36, 10, 1, 8, 1));
  EXPECT_EQ(design->box.quad_pitch, 360);
  EXPECT_EQ(design->stage_bytes, 36 * 10 * 8 * 4);
  EXPECT_EQ(design->accumulator_registers, 128);
  EXPECT_EQ(design->registers.consumer, 232);

  const auto on_ampere = derive(layer, tile, kAmpere);
  EXPECT_EQ(on_ampere->instruction.product, runtime::Product::kMma);
  EXPECT_FALSE(on_ampere->uses_tma);
}

}  // namespace
}  // namespace kgen::testing
