// Pools and depthwise layers whose threads each take a patch of results.
#include <gmock/gmock.h>

#include <cmath>
#include <limits>

#include "ir/reference/evaluate.h"
#include "tests/codegen/harness.h"
#include "tuner/check/draw.h"

namespace kgen::testing {
namespace {

struct WindowCase : Case {
  std::string call;  // that the source must have
  std::string more;
};

const char* const kLast = "memory_format: channels_last";
const char* const kHalfLast = "dtype: fp16\nmemory_format: channels_last";

// clang-format off
const WindowCase kCases[] = {
  {"pyramid", "[2, 3, 20, 20]", "max_pool2d: {kernel_size: 13, stride: 1, padding: 6}", "pool_patch<"},
  {"ragged", "[3, 2, 17, 23]", "avg_pool2d: {kernel_size: [5, 7], stride: [1, 2], padding: [2, 3], count_include_pad: false}", "pool_patch<"},
  {"past_the_edge", "[2, 2, 38, 64]", "avg_pool2d: {kernel_size: 9, stride: 2, padding: 1, ceil_mode: true}", "pool_patch<"},
  {"moving_average", "[2, 2, 1900]", "avg_pool1d: {kernel_size: 301, stride: 1, padding: 150}", "pool_patch<"},
  {"moving_maximum", "[1, 3, 777]", "max_pool1d: {kernel_size: 120, stride: 2, padding: 7}", "pool_patch<"},
  {"volume", "[1, 2, 5, 11, 12]", "max_pool3d: {kernel_size: [2, 5, 5], stride: 1, padding: 1}", "pool_patch<"},
  {"channels_last", "[2, 12, 15, 14]", "max_pool2d: {kernel_size: 9, stride: 1, padding: 4}", "pool_patch<", kHalfLast},
  {"large_filter", "[2, 3, 37, 36]", "conv2d: {out_channels: 3, kernel_size: 15, padding: 7, groups: 3}", "convolve_depthwise<"},
  {"long_filter", "[2, 3, 333]", "conv1d: {out_channels: 6, kernel_size: 70, stride: 2, padding: 9, groups: 3}", "convolve_depthwise<"},
  {"dilated_filter", "[1, 4, 29, 31]", "conv2d: {out_channels: 4, kernel_size: 3, dilation: 9, padding: 9, groups: 4}", "convolve_depthwise<"},
  {"large_filter_last", "[2, 6, 31, 33]", "conv2d: {out_channels: 6, kernel_size: 15, padding: 7, groups: 6}", "convolve_depthwise<", kLast},
};
// clang-format on

class WindowTest : public ::testing::TestWithParam<WindowCase> {};

TEST_P(WindowTest, MatchesTheReferenceAndKeepsNanAndInfinitiesInTheirWindows) {
  const ir::Graph graph = chain(GetParam().input, GetParam().ops, GetParam().more);
  // At a batch that is worth a patch.
  const auto [variant, program] = first_choice(ir::with_batch(graph, 512), kHopper, "plain");
  const std::string source = codegen::generate_sources(variant).back().text;
  EXPECT_THAT(source.substr(source.find("==== generated")), ::testing::HasSubstr(GetParam().call));
  EXPECT_EQ(failure_of(program, tuner::make_reference(graph)), std::nullopt);
  EXPECT_THAT(machine_code_faults(program), ::testing::IsEmpty());

  tuner::Tensors tensors = tuner::draw_tensors(graph);
  std::vector<float>& x = tensors.front().values;
  x[x.size() / 5] = std::numeric_limits<float>::quiet_NaN();
  x[x.size() / 2] = std::numeric_limits<float>::infinity();
  x.back() = -std::numeric_limits<float>::infinity();
  ir::Bindings bindings;
  for (const runtime::HostTensor& tensor : tensors) bindings[tensor.name] = tensor.values;
  const std::vector<double> expected = ir::evaluate(graph, bindings).front().values;
  const std::vector<float> got = tuner::run_on_emulator(program, tensors).front().values;
  for (size_t i = 0; i < got.size(); ++i) {
    ASSERT_EQ(std::isnan(got[i]), std::isnan(expected[i])) << i;
    ASSERT_EQ(std::isinf(got[i]), std::isinf(expected[i])) << i;
  }
}

INSTANTIATE_TEST_SUITE_P(Kinds, WindowTest, ::testing::ValuesIn(kCases),
                         [](const auto& info) { return info.param.name; });

}  // namespace
}  // namespace kgen::testing
