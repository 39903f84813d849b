// Holds the work that codegen reports, which ranks variants, to what the emulator counts.
#include <gtest/gtest.h>

#include "tests/codegen/harness.h"
#include "tuner/profile/profile.h"

namespace kgen::testing {
namespace {

struct WorkCase : Case {
  std::string keys;
};

const char* const kChannelsLast = "dtype: bf16\nmemory_format: channels_last";

// clang-format off
const WorkCase kCases[] = {
  {"convolution", "[256, 64, 34, 68]", "conv2d: {out_channels: 64, kernel_size: 3}, gelu"},
  {"pooled", "[256, 32, 32, 64]", "conv2d: {out_channels: 64, kernel_size: 3, padding: 1}, max_pool2d: 2"},
  {"transposed", "[256, 32, 32, 32]", "conv_transpose2d: {out_channels: 32, kernel_size: 4, stride: 2, padding: 1}, mish"},
  {"by_cp_async", "[256, 64, 30, 30]", "conv2d: {out_channels: 64, kernel_size: 3, padding: 1}"},
  {"statistics", "[256, 8, 64, 64]", "conv2d: {out_channels: 32, kernel_size: 3, padding: 1}, group_norm: 8"},
  {"planes_of_padding", "[132, 64, 4, 16, 32]", "conv_transpose3d: {out_channels: 64, kernel_size: [5, 3, 3]}"},
  {"linear", "[16384, 1024]", "linear: 1024, relu"},
  {"depthwise", "[256, 32, 56, 56]", "conv2d: {out_channels: 32, kernel_size: 3, padding: 1, groups: 32}"},
  {"softmax", "[8192, 4096]", "softmax: 1"},
  {"planar_16", "[256, 64, 34, 64]", "conv2d: {out_channels: 64, kernel_size: 3}, gelu", "dtype: fp16"},
  {"box", "[256, 64, 32, 32]", "conv2d: {out_channels: 64, kernel_size: 3, padding: 1}, relu", kChannelsLast},
  {"im2col", "[256, 128, 28, 28]", "conv2d: {out_channels: 128, kernel_size: 3, stride: 2, padding: 1}", kChannelsLast},
  {"rows", "[256, 256, 16, 16]", "conv2d: {out_channels: 256, kernel_size: 1}, add: x, relu", kChannelsLast},
  {"depthwise_channels_last", "[256, 96, 28, 28]", "conv2d: {out_channels: 96, kernel_size: 3, padding: 1, groups: 96}", kChannelsLast},
  {"attention", "[16, 8, 1024, 64]", "scaled_dot_product_attention: {key: x, value: x}", "dtype: bf16"},
  {"tf32_attention", "[16, 4, 1024, 64]", "scaled_dot_product_attention: {key: x, value: x}"},
  {"causal_attention", "[16, 8, 1024, 128]", "scaled_dot_product_attention: {key: x, value: x, is_causal: true}", "dtype: fp16"},
  {"matmul", "[64, 4, 256, 256]", "matmul: x", "dtype: bf16"},
};
// clang-format on

// The tensor cores' and DRAM's loads follow from the tiles. The others depend on what the compiler
// makes of the addressing, and matter only as they come near the busiest pipe.
constexpr double kExactTolerance = 0.01;
constexpr double kToleranceOfBusiest = 0.25;

class WorkTest : public ::testing::TestWithParam<WorkCase> {};

TEST_P(WorkTest, AgreesWithTheCounters) {
  const ir::Graph graph = chain(GetParam().input, GetParam().ops, GetParam().keys);
  const auto [variant, program] = first_choice(graph);
  tuner::Progress silent;
  const tuner::Profile profile = tuner::profile(graph, program, kHopper, silent);
  for (size_t i = 0; i < variant.kernels.size(); ++i) {
    // Waits and re-reads are forecasts, not counts.
    hardware::Work work = variant.kernels[i].work;
    work.wgmmas = work.refills = work.exposed_issue_slots = work.exposed_special_results = 0;
    work.rereads.clear();
    const hardware::PipeTimes modelled = price(work, kHopper), &counted = profile.kernels[i].pipes;
    for (const hardware::Pipe pipe : hardware::kPipes) {
      const bool is_exact = pipe == hardware::kTensor || pipe == hardware::kDram;
      EXPECT_NEAR(modelled.ms[pipe], counted.ms[pipe],
                  is_exact ? kExactTolerance * counted.ms[pipe]
                           : kToleranceOfBusiest * profile.counted_ms())
          << variant.kernels[i].name << ", " << name_of(pipe);
    }
  }
  const auto launches = static_cast<double>(variant.kernels.size());
  EXPECT_GE(estimate_ms(variant, kHopper), profile.counted_ms() / 0.9 + 0.0015 * (launches + 1));
}

INSTANTIATE_TEST_SUITE_P(Kinds, WorkTest, ::testing::ValuesIn(kCases),
                         [](const auto& info) { return info.param.name; });

TEST(Work, DepthwiseLayersAreBoundByMemory) {
  for (const char* layer : {"kernel_size: 3, padding: 1", "kernel_size: 5, padding: 2",
                            "kernel_size: 3, padding: 1, stride: 2"}) {
    const ir::Graph graph =
        chain("[256, 32, 56, 56]",
              kgen::format("conv2d: {{out_channels: 32, groups: 32, {}}}, relu6", layer));
    tuner::Progress silent;
    const tuner::Profile profile =
        tuner::profile(graph, first_choice(graph).program, kHopper, silent);
    EXPECT_EQ(profile.kernels.front().pipes.busiest(), hardware::kDram) << layer;
  }
}

}  // namespace
}  // namespace kgen::testing
