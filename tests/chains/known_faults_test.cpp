// Inputs on which similar tools have given wrong results. Each test names the report, on GitHub.
#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>
#include <limits>

#include "ir/print.h"
#include "runtime/loaded_program.h"
#include "runtime/weight_set.h"
#include "tests/chains/programs.h"
#include "tests/testing/errors.h"
#include "tuner/check/emulation.h"

namespace kgen::testing {
namespace {

using Values = std::vector<float>;

constexpr float kInf = std::numeric_limits<float>::infinity();
constexpr float kNan = std::numeric_limits<float>::quiet_NaN();

Values repeated(const Values& pattern, size_t size) {
  Values values(size);
  for (size_t i = 0; i < size; ++i) values[i] = pattern[i % pattern.size()];
  return values;
}

// `given` has a pattern for each input and weight, and `expected` one for each output, in the
// graph's order. Patterns repeat to fill their tensors. Runs the plain variant and the next one.
void expect_outputs(const ir::Graph& graph, const std::vector<Values>& given,
                    const std::vector<Values>& expected, float tolerance = 1e-6f) {
  tuner::Tensors tensors;
  for (const ir::Node& node : graph.nodes) {
    if (!node.tensor_name()) continue;
    tensors.push_back({*node.tensor_name(),
                       {node.shape.begin(), node.shape.end()},
                       repeated(given.at(tensors.size()), ir::element_count(node.shape))});
  }
  std::vector<codegen::Variant> variants = variants_of(graph);
  variants.resize(std::min<size_t>(variants.size(), 2));
  for (const codegen::Variant& variant : variants) {
    const tuner::Tensors outputs =
        tuner::run_on_emulator(program_of(variant), tensors, {{"perturb", "1"}});
    for (size_t i = 0; i < graph.outputs.size(); ++i) {
      const Values& actual = tuner::find_tensor(outputs, graph.outputs[i].name).values;
      ASSERT_EQ(actual.size() % expected[i].size(), 0u);
      for (size_t at = 0; at < actual.size(); ++at) {
        const float right = expected[i][at % expected[i].size()];
        ASSERT_TRUE(std::isnan(right) ? std::isnan(actual[at])
                    : std::isinf(right)
                        ? actual[at] == right
                        : std::abs(actual[at] - right) <= tolerance * std::abs(right))
            << variant.name << ": element " << at << " of " << graph.outputs[i].name << " is "
            << actual[at] << ", not " << right;
      }
    }
  }
}

class KnownFaults : public ::testing::TestWithParam<ir::Precision> {
 protected:
  ir::Graph chain(std::string_view shape, std::string_view ops, std::string_view outputs = "") {
    return graph_of(
        kgen::format("inputs: {{x: {}}}\nops: [{}]\noutputs: [{}]", shape, ops, outputs),
        GetParam());
  }
};

INSTANTIATE_TEST_SUITE_P(, KnownFaults,
                         ::testing::Values(ir::Precision::kTf32, ir::Precision::kFp32),
                         [](const auto& info) { return std::string(ir::name_of(info.param)); });

// apache/tvm#19579
TEST_P(KnownFaults, ClampsKeepNan) {
  expect_outputs(chain("[1, 2]", "relu: {as: a}, hardtanh: {input: x, as: b}", "a, b"),
                 {{kNan, kInf}}, {{kNan, kInf}, {kNan, 1}});
}

// pytorch/pytorch#7645 and #39044
TEST_P(KnownFaults, MaxPoolKeepsNanAndMinusInfinity) {
  const char* ops =
      "max_pool1d: {kernel_size: 4, as: whole}, "
      "max_pool1d: {input: x, kernel_size: 6, padding: 1, as: padded}";
  expect_outputs(chain("[1, 2, 4]", ops, "whole, padded"),
                 {{1, kNan, 3, 2, -kInf, -kInf, -kInf, -kInf}}, {{kNan, -kInf}, {kNan, -kInf}});
}

// tracel-ai/burn#5373
TEST_P(KnownFaults, SoftplusAndMishDoNotOverflow) {
  expect_outputs(chain("[1, 2]", "softplus: {as: a}, mish: {input: x, as: b}", "a, b"), {{100, 50}},
                 {{100, 50}, {100, 50}});
}

// pytorch/pytorch#54293. The second shape has planes large enough to be reduced one by one.
TEST_P(KnownFaults, GroupNormSurvivesALargeMean) {
  for (const char* shape : {"[1, 2, 6]", "[2, 4, 30, 34]"}) {
    expect_outputs(chain(shape, "group_norm: {num_groups: 2, affine: false}"), {{9999, 10001}},
                   {{-1, 1}}, 2e-3f);
  }
}

// triton-lang/triton#4574. The second shape reaches the tensor cores, which alone would truncate.
TEST_P(KnownFaults, Tf32OperandsAreRoundedToNearest) {
  constexpr float kValue = 1 + 0x3p-12f;
  const float right = GetParam() == ir::Precision::kTf32 ? 1 + 0x1p-10f : kValue;
  expect_outputs(chain("[1, 1, 1, 1]", "conv2d: {out_channels: 1, kernel_size: 1, bias: false}"),
                 {{kValue}, {1}}, {{right}}, 0);
  const ir::Graph wide =
      chain("[1, 8, 8, 64]", "conv2d: {out_channels: 16, kernel_size: 1, bias: false}");
  expect_outputs(wide, {{kValue}, {0.125f}}, {{right}}, 0);
  expect_outputs(wide, {{0.125f}, {kValue}}, {{right}}, 0);
}

// apache/tvm#19524
TEST_P(KnownFaults, OutputPaddingIsComputedNotFilled) {
  expect_outputs(chain("[1, 1, 2]",
                       "conv_transpose1d: {out_channels: 1, kernel_size: 3, stride: 2, "
                       "padding: 1, output_padding: 1}"),
                 {{1, 2}, {1, 10, 100}, {0.5f}}, {{10.5f, 102.5f, 20.5f, 200.5f}});
}

// tracel-ai/burn#5791
TEST_P(KnownFaults, NoWindowStartsInThePadding) {
  expect_outputs(
      chain("[1, 1, 5]", "max_pool1d: {kernel_size: 2, stride: 2, padding: 1, ceil_mode: true}"),
      {{1, 2, 3, 4, 5}}, {{1, 3, 5}});
}

// microsoft/onnxruntime#16203
TEST_P(KnownFaults, APartialWindowAveragesWhatItCovers) {
  expect_outputs(chain("[1, 1, 5]", "avg_pool1d: {kernel_size: 2, stride: 2, ceil_mode: true}"),
                 {{1, 2, 3, 4, 5}}, {{1.5f, 3.5f, 5}});
}

// flagos-ai/FlagGems#330
TEST_P(KnownFaults, SoftmaxSurvivesLeadingTilesOfMinusInfinity) {
  for (const size_t length : {300, 50'000}) {
    Values row(length - 4, -kInf);
    row.resize(length, 3);
    Values shares(length - 4, 0);
    shares.resize(length, 0.25f);
    expect_outputs(chain(kgen::format("[2, {}]", length), "softmax: 1"), {row}, {shares}, 2e-6f);
  }
}

// triton-lang/triton#1330
TEST_P(KnownFaults, RowsNeedNoAlignmentAndAMisalignedPointerIsRefused) {
  const ir::Graph graph = chain("[3, 5, 7]", "neg");
  expect_outputs(graph, {{1, 2, 3, 4, 5}}, {{-1, -2, -3, -4, -5}});

  const runtime::Program program = program_of(variants_of(chain("[3, 8]", "neg"))[0]);
  const tuner::Emulation emulation(program, {});
  const runtime::LoadedProgram loaded(emulation.context(), program);
  const runtime::Buffer input(emulation.context(), 25 * sizeof(float));
  const runtime::Buffer output(emulation.context(), 24 * sizeof(float));
  const CUdeviceptr addresses[] = {input.address() + 4, output.address()};
  const auto launch = [&] {
    loaded.launch(runtime::WeightSet(loaded, {}), {3, {addresses, 1}, {addresses + 1, 1}});
  };
  EXPECT_TRUE(throws<InputError>(launch, {"'x'", "multiple of 16 bytes"}));
}

// ScalingIntelligence/KernelBench#165
TEST_P(KnownFaults, ZerosDoNotPassForTinyValues) {
  const tuner::Reference reference =
      tuner::make_reference(chain("[2, 64]", "linear: 8, mul: 1e-5"));
  const auto failure = [&](std::string_view ops) {
    return tuner::check_on_emulator(program_of(variants_of(chain("[2, 64]", ops))[0]), reference)
        .failure;
  };
  EXPECT_EQ(failure("linear: 8, mul: 1e-5"), std::nullopt);
  EXPECT_NE(failure("linear: 8, mul: 0"), std::nullopt);
}

// What reaches the last op of each chain is subnormal.
TEST_P(KnownFaults, TinyValuesAreKeptWhereTheyAreMagnified) {
  const auto expect = [&](std::string_view ops, const Values& given, const Values& right) {
    SCOPED_TRACE(ops);
    expect_outputs(chain("[1, 1, 2]", ops), {given}, {right}, 2e-5f);
  };
  expect("softmax: 2, log, amin: 2", {-45, 46.4f}, {-91.4f});
  expect("softmax: 2, amin: 2, mul: 0.5, log", {-45, 45}, {-90.69315f});
  expect("exp, log", {-90, -88}, {-90, -88});
  expect("sigmoid, log", {-90, -88}, {-90, -88});
  expect("softplus, log", {-90, -88}, {-90, -88});
  expect("silu, neg, log", {-90, -88}, {-85.50019f, -83.52266f});
  expect("mish, neg, log", {-90, -88}, {-85.50019f, -83.52266f});
  expect("exp, max_pool1d: {kernel_size: 2, padding: 1}, sqrt", {-90, -90}, {2.862519e-20f});
  expect("exp, reciprocal", {-88, -88}, {1.651636e38f});
  expect("exp: {as: a}, mul: 3, div: a", {-90, -88}, {3, 3});
}

// As in ONNX's node tests. The rows have one nearly certain value, a tie, and no such value.
TEST(KnownFaultsAtFp32, ALogProbabilityNearZeroKeepsItsDigits) {
  for (const char* ops :
       {"log_softmax: 1",
        "amax: {dim: 1, keepdim: true, as: m}, sub: {input: x, other: m, as: s}, "
        "exp, sum: {dim: 1, keepdim: true}, log: {as: l}, sub: {input: s, other: l}"}) {
    SCOPED_TRACE(ops);
    expect_outputs(
        graph_of(kgen::format("inputs: {{x: [4, 3]}}\nops: [{}]", ops), ir::Precision::kFp32),
        {{-13, 5, -13, 2, 2, -kInf, 0, -1, -2, 0, kNan, 0}},
        {{-18, -3.045996e-8f, -18, -0.6931472f, -0.6931472f, -kInf, -0.407606f, -1.407606f,
          -2.407606f, kNan, kNan, kNan}});
  }
}

// Hardswish is not monotonic: pooling first would give -0.375.
TEST_P(KnownFaults, APoolStaysAfterHardswish) {
  expect_outputs(chain("[1, 1, 4]", "hardswish, max_pool1d: 4"), {{-3, -1.5f, -1.5f, -1.5f}},
                 {{0}});
}

}  // namespace
}  // namespace kgen::testing
