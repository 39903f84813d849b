// Every feed and layout on small integers, in each type. All sums are then exact, so the results
// must be too: a tolerance wide enough for bf16 could hide a dropped term.
#include <gmock/gmock.h>

#include <algorithm>
#include <cmath>
#include <limits>
#include <numeric>
#include <random>

#include "compiler/lowering/lower.h"
#include "tests/codegen/harness.h"

namespace kgen::testing {
namespace {

struct ExactCase : Case {
  std::string keys;
  std::string variant;  // a part of its name
  hardware::Gpu gpu = kHopper;
};

const char* const kFp16 = "dtype: fp16";
const char* const kBf16 = "dtype: bf16";
const char* const kFp16Last = "dtype: fp16\nmemory_format: channels_last";
const char* const kBf16Last = "dtype: bf16\nmemory_format: channels_last";
const char* const kFp32Last = "memory_format: channels_last";

// clang-format off
const ExactCase kLayers[] = {
  {"planar", "[3, 19, 13, 40]", "conv2d: {out_channels: 20, kernel_size: 3, padding: 1}, relu", kBf16, "+"},
  {"planar_by_cp_async", "[2, 16, 9, 22]", "conv2d: {out_channels: 8, kernel_size: 4, dilation: 2}", kFp16, "+"},
  {"planar_stem", "[2, 3, 30, 32]", "conv2d: {out_channels: 24, kernel_size: 7, stride: 2, padding: 3}", kBf16, "+"},
  {"planar_transposed", "[2, 12, 7, 16]", "conv_transpose2d: {out_channels: 12, kernel_size: 4, stride: 2, padding: 1}", kFp16, "+"},
  {"planar_pooled", "[2, 8, 15, 40]", "conv2d: {out_channels: 16, kernel_size: 2}, max_pool2d: 2", kBf16, "fused+"},
  {"folded_height", "[64, 16, 21, 40]", "conv2d: {out_channels: 13, kernel_size: [5, 2], padding: 1}", kBf16, "-foldheight"},
  {"folded_dilated", "[64, 8, 19, 20]", "conv2d: {out_channels: 8, kernel_size: 3, dilation: 2, padding: 3}", "", "-foldheight"},
  {"folded_depth", "[16, 3, 9, 7, 20]", "conv3d: {out_channels: 16, kernel_size: 4}", "", "k3h-folddepth"},
  {"folded_box", "[64, 32, 13, 21]", "conv2d: {out_channels: 16, kernel_size: 3, padding: 1}", kFp16Last, "-box-foldheight"},
  {"folded_transposed", "[64, 8, 11, 12]", "conv_transpose2d: {out_channels: 8, kernel_size: [4, 3], stride: [1, 2]}", "", "-foldheight"},
  {"joined_rows", "[8, 3, 6, 9, 20]", "conv3d: {out_channels: 16, kernel_size: 3, padding: 1}", "", "-joined"},
  {"joined_halves", "[8, 3, 4, 7, 16]", "conv_transpose3d: {out_channels: 16, kernel_size: 3, stride: 2, padding: 1}", kFp16, "-joined"},
  {"phases", "[3, 16, 7, 12]", "conv_transpose2d: {out_channels: 24, kernel_size: 4, stride: 2, padding: 1, output_padding: 1}, amax: 1", "", "phases+"},
  {"phases_of_a_volume", "[2, 16, 3, 4, 8]", "conv_transpose3d: {out_channels: 16, kernel_size: [6, 3, 2], stride: [3, 2, 2], padding: [5, 1, 0]}, relu", kBf16Last, "phases+"},
  {"whole_depth", "[3, 8, 13, 6, 12]", "conv3d: {out_channels: 8, kernel_size: 3}, amin: 2", "", "rows+"},
  {"cropped_by_pools", "[3, 8, 17, 9, 20]", "conv3d: {out_channels: 8, kernel_size: 3}, max_pool3d: 2, max_pool3d: 2", "", "fused+"},
  {"pooled_before_maps", "[3, 8, 5, 5, 12]", "conv_transpose3d: {out_channels: 8, kernel_size: 2, stride: 2}, relu, mul: w, clamp: {max: 2}, max_pool3d: 2", "params: {w: [8, 1, 1, 1]}", "fused+"},
  {"odd_width_is_copied", "[2, 8, 15, 19]", "conv2d: {out_channels: 8, kernel_size: 3}", kFp16, "+"},
  {"box", "[3, 40, 13, 21]", "conv2d: {out_channels: 40, kernel_size: 3, padding: 1}, add: x", kBf16Last, "-box"},
  {"box_dilated", "[2, 24, 15, 19]", "conv2d: {out_channels: 11, kernel_size: [2, 3], dilation: 3, padding: 2}", kFp16Last, "-box"},
  {"box_grouped", "[2, 96, 9, 12]", "conv2d: {out_channels: 15, kernel_size: 3, groups: 3}", kBf16Last, "-box"},
  {"box_transposed", "[2, 16, 7, 9]", "conv_transpose2d: {out_channels: 24, kernel_size: 3, stride: 2, padding: 1}", kBf16Last, "-box"},
  {"box_volume", "[1, 16, 5, 6, 11]", "conv3d: {out_channels: 16, kernel_size: 3, padding: 1}", kFp16Last, "-box"},
  {"box_pooled", "[2, 16, 15, 38]", "conv2d: {out_channels: 32, kernel_size: 2}, max_pool2d: 2", kBf16Last, "fused+"},
  {"box_fp32", "[2, 12, 9, 21]", "conv2d: {out_channels: 20, kernel_size: 3, padding: 1}", kFp32Last, "-box"},
  {"three_channels_are_copied", "[2, 3, 30, 28]", "conv2d: {out_channels: 64, kernel_size: 7, stride: 2, padding: 3}", kBf16Last, "+"},
  {"im2col", "[5, 72, 7, 7]", "conv2d: {out_channels: 72, kernel_size: 3, padding: 1}, add: x", kBf16Last, "-im2col"},
  {"im2col_strided", "[3, 32, 15, 18]", "conv2d: {out_channels: 40, kernel_size: [3, 2], stride: [2, 3], padding: [1, 0], dilation: [1, 2]}", kFp16Last, "-im2col"},
  {"im2col_shortcut", "[3, 64, 14, 14]", "conv2d: {out_channels: 128, kernel_size: 1, stride: 2}", kBf16Last, "-im2col"},
  {"im2col_grouped", "[2, 128, 9, 12]", "conv2d: {out_channels: 16, kernel_size: 3, stride: 2, groups: 2}", kFp16Last, "-im2col"},
  {"im2col_volume", "[2, 16, 5, 7, 6]", "conv3d: {out_channels: 16, kernel_size: [2, 3, 1], stride: 2, padding: [1, 1, 0]}", kBf16Last, "-im2col"},
  {"im2col_line", "[3, 32, 101]", "conv1d: {out_channels: 16, kernel_size: 4, stride: 3}", kFp16, "-im2col"},
  {"im2col_fp32", "[3, 20, 9, 9]", "conv2d: {out_channels: 12, kernel_size: 3, stride: 2}", kFp32Last, "-im2col"},
  {"rows", "[5, 72, 7, 7]", "conv2d: {out_channels: 72, kernel_size: 1}, add: x, relu", kBf16Last, "-rows"},
  {"rows_fp32", "[5, 36, 7, 7]", "conv2d: {out_channels: 10, kernel_size: 1}", kFp32Last, "-rows"},
  {"linear", "[150, 104]", "linear: 44", kFp16, "-rows"},
  {"linear_odd_terms", "[70, 45]", "linear: 21", kBf16, "-rows"},
  {"linear_sequence", "[5, 197, 64]", "linear: 40", kBf16, "-rows"},
  {"linear_streamed", "[130, 2048]", "linear: 72", kFp16, "streamed"},
  {"split_sum", "[3, 2048]", "linear: 40, relu", kFp16, "split+"},
  {"narrowed", "[2, 16, 9, 20]", "conv2d: {out_channels: 16, kernel_size: 3}", "precision: bf16", "narrowed"},
  {"three_warpgroups", "[64, 197, 72]", "linear: 384, relu", kBf16, "-t1x3"},
  {"maps_on_loads", "[5, 72, 7, 7]", "amax: {dim: [2, 3], keepdim: true, as: m}, sub: {input: x, other: m}, abs, conv2d: {out_channels: 24, kernel_size: 1}", kBf16Last, "loads+"},
  {"maps_on_a_slice", "[3, 48, 5, 6]", "slice: {dim: 1, end: 40}, neg, relu, conv2d: {out_channels: 16, kernel_size: 1}", kFp16Last, "loads+", kAmpere},
  {"upsampled", "[2, 16, 7, 9]", "conv2d: {out_channels: 16, kernel_size: 3}, interpolate: {scale_factor: [2, 4]}", kBf16Last, "+"},
  {"patches", "[3, 3, 33, 48]", "conv2d: {out_channels: 24, kernel_size: 8, stride: 8}", kBf16Last, "patches+"},
  {"patches_of_planes", "[2, 3, 8, 12, 20]", "conv3d: {out_channels: 9, kernel_size: [2, 4, 4], stride: [2, 4, 4]}", "", "patches+"},
  {"matmul", "[2, 3, 70, 24]", "transpose: {dim0: 2, dim1: 3, as: t}, matmul: {input: x, other: t}", kBf16, "-box"},
  {"matmul_transposed", "[3, 2, 19, 40]", "transpose: {dim0: 2, dim1: 3}, matmul: x", kFp16, "+"},
  {"matmul_broadcast", "[2, 3, 21, 21]", "select: {dim: 1, index: 1}, unsqueeze: {dim: 1, as: b}, matmul: {input: x, other: b}", "", "+"},
  {"matmul_of_matrices", "[45, 52]", "transpose: {dim0: 0, dim1: 1, as: t}, matmul: {input: x, other: t}", kFp16, "+"},
  {"channel_slice", "[2, 48, 7, 9]", "slice: {dim: 1, start: 8, end: 32}, conv2d: {out_channels: 16, kernel_size: 3, padding: 1}", kBf16Last, "+"},
  {"zero_pad", "[2, 8, 9, 12]", "pad: [0, 3, 2, 0], conv2d: {out_channels: 8, kernel_size: 3, stride: 2}", kFp16Last, "+"},
  {"ampere_matmul", "[2, 3, 30, 24]", "transpose: {dim0: 2, dim1: 3, as: t}, matmul: {input: x, other: t}", kBf16, "+", kAmpere},
  {"ampere_planar", "[3, 11, 13, 36]", "conv2d: {out_channels: 20, kernel_size: 3}", kFp16, "+", kAmpere},
  {"ampere_box", "[2, 24, 9, 13]", "conv2d: {out_channels: 24, kernel_size: 3, padding: 1}, add: x", kBf16Last, "-box", kAmpere},
  {"ampere_strided", "[2, 16, 11, 13]", "conv2d: {out_channels: 16, kernel_size: 3, stride: 2}", kFp16Last, "+", kAmpere},
  {"ampere_im2col", "[3, 24, 9, 8]", "conv2d: {out_channels: 16, kernel_size: [3, 2], stride: [2, 1], padding: 1}", kBf16Last, "-im2col", kAmpere},
  {"ampere_rows", "[70, 200]", "linear: 40", kBf16, "-rows", kAmpere},
};

const ExactCase kOthers[] = {
  {"depthwise", "[2, 24, 13, 15]", "conv2d: {out_channels: 24, kernel_size: 3, padding: 1, groups: 24}", kBf16Last},
  {"depthwise_strided", "[2, 10, 14, 11]", "conv2d: {out_channels: 10, kernel_size: 5, stride: 2, padding: 2, groups: 10}", kFp16Last},
  {"depthwise_odd", "[2, 7, 9, 9]", "conv2d: {out_channels: 7, kernel_size: 3, groups: 7}", kBf16Last},
  {"depthwise_contiguous", "[2, 8, 13, 24]", "conv2d: {out_channels: 8, kernel_size: 3, padding: 1, groups: 8}", kFp16},
  {"depthwise_transposed", "[2, 24, 5, 7]", "conv_transpose2d: {out_channels: 24, kernel_size: 4, stride: 2, groups: 24}", kBf16Last},
  {"depthwise_fp32", "[2, 12, 9, 9]", "conv2d: {out_channels: 12, kernel_size: 3, padding: 1, groups: 12}", kFp32Last},
  {"pool", "[2, 24, 13, 15]", "max_pool2d: {kernel_size: 3, stride: 2, padding: 1}", kBf16Last},
  {"sum_of_pixels", "[3, 40, 7, 7]", "sum: [2, 3]", kFp16Last},
  {"sum_of_channels", "[3, 21, 5, 7]", "sum: 1", kBf16Last},
  {"flattened", "[3, 6, 5, 7]", "relu, flatten: 1", kBf16Last},
  {"to_channels_last", "[3, 37, 9, 11]", "to: {dtype: bf16, as: y}", "outputs: [{name: y, memory_format: channels_last}]"},
  {"to_contiguous", "[3, 37, 9, 11]", "neg: {as: y}", "dtype: fp16\nmemory_format: channels_last\noutputs: [{name: y, memory_format: contiguous}]"},
};
// clang-format on

tuner::Tensors small_integers(const ir::Graph& graph) {
  tuner::Tensors tensors = tuner::draw_tensors(graph);
  std::mt19937 engine(1);
  for (tuner::HostTensor& tensor : tensors) {
    std::ranges::generate(tensor.values, [&] { return static_cast<float>(engine() % 3) - 1; });
  }
  return tensors;
}

runtime::Program expect_exact_results(const ExactCase& test) {
  const ir::Graph graph = chain(test.input, test.ops, test.keys);
  const auto [variant, program] = first_choice(graph, test.gpu, test.variant);
  const tuner::Tensors tensors = small_integers(graph);
  const tuner::HostTensor expected = tuner::evaluate_reference(graph, tensors).front();
  const tuner::HostTensor result =
      tuner::run_on_emulator(program, tensors, {{"sms", "2"}, {"seed", "7"}}).front();
  EXPECT_EQ(result.type, expected.type);
  EXPECT_THAT(result.values, ::testing::Pointwise(::testing::Eq(), expected.values))
      << variant.name;
  return program;
}

class ExactLayerTest : public ::testing::TestWithParam<ExactCase> {};

TEST_P(ExactLayerTest, GivesTheVeryIntegersOnTensorCores) {
  const runtime::Program program = expect_exact_results(GetParam());
  EXPECT_EQ(count_launches(program, runtime::Product::kFfma), 0);
  EXPECT_THAT(machine_code_faults(program), ::testing::IsEmpty());
}

INSTANTIATE_TEST_SUITE_P(Kinds, ExactLayerTest, ::testing::ValuesIn(kLayers),
                         [](const auto& info) { return info.param.name; });

class ExactTest : public ::testing::TestWithParam<ExactCase> {};

TEST_P(ExactTest, GivesTheVeryIntegers) { expect_exact_results(GetParam()); }

INSTANTIATE_TEST_SUITE_P(Kinds, ExactTest, ::testing::ValuesIn(kOthers),
                         [](const auto& info) { return info.param.name; });

// Zeros in place of the taps that a row does not meet would spread it over the tile's other rows.
TEST(Exact, FoldedTapsAndJoinedRowsKeepAnInfinityInItsWindows) {
  const ir::Graph graph = chain("[16, 3, 9, 9, 20]", "conv3d: {out_channels: 16, kernel_size: 3}");
  tuner::Tensors tensors = small_integers(graph);
  tensors.front().values[(4 * 9 + 4) * 20 + 9] = std::numeric_limits<float>::infinity();
  const std::vector<float> expected = tuner::evaluate_reference(graph, tensors).front().values;
  for (const char* variant : {"-fold", "-joined"}) {
    const runtime::Program program = first_choice(graph, kHopper, variant).program;
    EXPECT_THAT(tuner::run_on_emulator(program, tensors).front().values,
                ::testing::Pointwise(::testing::NanSensitiveFloatEq(), expected))
        << variant;
  }
}

// The rewrites that drop a bias, or pool ahead of a norm, must leave NaN where it was.
TEST(Exact, ABiasThatANormTakesOutStillSpreadsItsNan) {
  for (const auto& [ops, plan] :
       {std::pair{"layer_norm: 18", "rows+"}, {"instance_norm, relu, max_pool2d: 2", "fused+"}}) {
    const ir::Graph graph =
        chain("[2, 8, 8, 20]",
              kgen::format("conv2d: {{name: c, out_channels: 8, kernel_size: 3}}, {}", ops));
    tuner::Tensors tensors = tuner::draw_tensors(graph);
    std::vector<float>& bias =
        std::ranges::find(tensors, "c.bias", &tuner::HostTensor::name)->values;
    bias[1] = std::numeric_limits<float>::infinity();
    bias[2] = std::numeric_limits<float>::quiet_NaN();
    const std::vector<float> expected = tuner::evaluate_reference(graph, tensors).front().values;
    const std::vector<float> actual =
        tuner::run_on_emulator(first_choice(graph, kHopper, plan).program, tensors).front().values;
    EXPECT_THAT(actual, ::testing::Pointwise(::testing::NanSensitiveFloatNear(0.02), expected))
        << ops;
    EXPECT_EQ(std::ranges::count_if(actual, [](float x) { return std::isnan(x); }),
              std::ssize(actual) / 4);
  }
}

TEST(Exact, AWholeQuotientOfIntegersIsWhole) {
  const ir::Graph graph = chain("{shape: [4], dtype: int64}", "div: 41, to: int64");
  const tuner::Tensors tensors = {{"x", {4}, {41, 82, 164, 205}}};
  EXPECT_THAT(tuner::run_on_emulator(first_choice(graph).program, tensors, {{"perturb", "1"}})
                  .front()
                  .values,
              ::testing::ElementsAre(1, 2, 4, 5));
}

// A flat image has no variance, so any difference between the values that gave the statistics and
// those that are normalised is magnified by 1 / sqrt(eps).
TEST(Exact, StatisticsAreThoseOfTheStoredValues) {
  const char* ops = "conv2d: {out_channels: 16, kernel_size: 3, as: y}, instance_norm: {as: z}";
  for (const auto& [outputs, plan] :
       {std::pair{"[z]", "fused+"}, {"[z]", "fused-twice+"}, {"[z, y]", "fused+"}}) {
    const ir::Graph graph =
        chain("[2, 16, 34, 40]", ops, kgen::format("dtype: bf16\noutputs: {}", outputs));
    tuner::Tensors tensors = tuner::draw_tensors(graph);
    std::ranges::fill(tensors.front().values, 1.0F);
    const runtime::Program program = first_choice(graph, kHopper, plan).program;
    EXPECT_THAT(tuner::run_on_emulator(program, tensors).front().values,
                ::testing::Each(::testing::FloatNear(0, 1e-3)))
        << plan;
  }
}

TEST(Exact, NothingLiesBelowAStoredMinimum) {
  const ir::Graph graph = chain(
      "[96, 8]",
      "sigmoid: {as: y}, amin: {dim: 1, keepdim: true, as: m}, sub: {input: y, other: m, as: z}",
      "dtype: bf16\noutputs: [z, m]");
  EXPECT_THAT(tuner::run_on_emulator(first_choice(graph).program, tuner::draw_tensors(graph))
                  .front()
                  .values,
              ::testing::Each(::testing::Ge(0)));
}

TEST(Exact, TheLargestNumberOfAMaskFollowsTheType) {
  for (const char* ops : {"masked_fill: {mask: all, value: -3.4028235e+38, input: x}",
                          "where: {condition: none, other: -3.4028235e+38, input: x}",
                          "to: {dtype: fp32, input: all}, mul: -3.4028235e+38",
                          "clamp: {max: -3.4028235e+38, input: x}"}) {
    const compiler::Spec spec = compiler::parse_spec(kgen::format(
        "inputs: {{x: [2, 8]}}\nops: [eq: {{other: x, as: all}}, logical_not: {{as: none}}, {}]",
        ops));
    for (const ElementType type : kFloatTypes) {
      const ir::Graph graph = compiler::lower(with_overrides(spec, {.dtype = type}));
      EXPECT_THAT(tuner::run_on_emulator(first_choice(graph).program, tuner::draw_tensors(graph))
                      .front()
                      .values,
                  ::testing::Each(-largest_finite(type)))
          << ops << " in " << name_of(type);
    }
  }
}

TEST(Exact, ASoftmaxOfLargeStoredLogitsSumsToOne) {
  const ir::Graph graph = chain("[64, 64]", "linear: 1000, softmax: 1", kBf16);
  tuner::Tensors tensors = tuner::draw_tensors(graph);
  for (float& value : tensors.front().values) value *= 16;
  const std::vector<float> result =
      tuner::run_on_emulator(first_choice(graph, kHopper, "fused+").program, tensors)
          .front()
          .values;
  for (auto row = result.begin(); row != result.end(); row += 1000) {
    ASSERT_NEAR(std::accumulate(row, row + 1000, 0.0), 1, 0x1p-8);
  }
}

}  // namespace
}  // namespace kgen::testing
