// Attention as one kernel, on the emulator and in the cost model.
#include <gmock/gmock.h>

#include <cmath>
#include <limits>

#include "compiler/lowering/lower.h"
#include "ir/cost.h"
#include "support/format.h"
#include "tests/codegen/harness.h"
#include "tuner/check/emulation.h"

namespace kgen::testing {
namespace {

using ::testing::HasSubstr;
using ::testing::IsEmpty;
using ::testing::Not;

struct AttentionCase {
  std::string name;
  std::string inputs;
  std::string ops;
  std::string keys = "dtype: bf16";

  ir::Graph graph() const {
    return compiler::lower(
        compiler::parse_spec(kgen::format("inputs: {{{}}}\nops: [{}]\n{}", inputs, ops, keys)));
  }
  friend std::ostream& operator<<(std::ostream& out, const AttentionCase& test) {
    return out << test.ops;
  }
};

std::string operands(const std::string& query, const std::string& key) {
  return kgen::format("q: [{0}], k: [{1}], v: [{1}]", query, key);
}

std::string attention(const std::string& more = "") {
  return kgen::format("scaled_dot_product_attention: {{input: q, key: k, value: v{}}}", more);
}

const std::string kScores =
    "transpose: {input: k, dim0: -1, dim1: -2, as: t}, matmul: {input: q, other: t}";

// clang-format off
const AttentionCase kCases[] = {
  {"ragged", operands("2, 2, 197, 64", "2, 2, 197, 64"), attention()},
  {"causal", operands("1, 2, 300, 128", "1, 2, 300, 128"), attention(", is_causal: true"), "dtype: fp16"},
  {"causal_with_fewer_keys", operands("1, 1, 200, 40", "1, 1, 70, 40"), attention(", is_causal: true")},
  {"grouped", operands("2, 4, 33, 80", "2, 2, 140, 80"), attention(", enable_gqa: true")},
  {"one_query_and_shared_keys", operands("3, 2, 1, 20", "3, 1, 50, 20"), attention(", scale: -0.3")},
  {"masked", operands("2, 2, 70, 32", "2, 2, 131, 32") + ", m: {shape: [2, 1, 70, 131], dtype: bool}", attention(", attn_mask: m")},
  {"biased", operands("2, 3, 49, 32", "2, 3, 49, 32"), attention(", attn_mask: b"), "dtype: fp16\nparams: {b: [3, 49, 49]}"},
  {"windows_written_out", operands("4, 2, 49, 32", "4, 2, 49, 32"), kScores + ", div: 6, reshape: [-1, 2, 2, 49, 49], add: b, reshape: [-1, 2, 49, 49], to: fp32, softmax: -1, to: bf16, matmul: v", "dtype: bf16\nparams: {b: [2, 1, 49, 49]}"},
  {"tf32", operands("2, 2, 197, 64", "2, 2, 197, 64"), attention(), ""},
  {"tf32_causal", operands("1, 2, 150, 128", "1, 2, 150, 128"), attention(", is_causal: true"), ""},
  {"tf32_grouped_and_masked", operands("2, 4, 33, 20", "2, 2, 71, 20") + ", m: {shape: [2, 1, 33, 71], dtype: bool}", attention(", enable_gqa: true, attn_mask: m"), ""},
  {"tf32_other_value_size", "q: [3, 5, 7], k: [3, 2, 7], v: [3, 2, 3]", attention(), ""},
  {"narrowed", operands("2, 70, 24", "2, 30, 24"), attention() + ", gelu, add: q", "precision: fp16"},
};
// clang-format on

class AttentionTest : public ::testing::TestWithParam<AttentionCase> {};

TEST_P(AttentionTest, IsOneKernelAndRight) {
  const ir::Graph graph = GetParam().graph();
  const auto [variant, program] = first_choice(graph, kHopper, "attention+");
  EXPECT_EQ(count_launches(program, runtime::Product::kWgmma), 1);
  EXPECT_EQ(failure_of(program, tuner::make_reference(graph)), std::nullopt) << variant.name;
  EXPECT_THAT(machine_code_faults(program), IsEmpty());
}

INSTANTIATE_TEST_SUITE_P(Kinds, AttentionTest, ::testing::ValuesIn(kCases),
                         [](const auto& info) { return info.param.name; });

TEST(Attention, EachCountOfWarpgroupsIsRight) {
  const ir::Graph graph =
      AttentionCase{"", operands("2, 1, 210, 64", "2, 1, 210, 64"), attention(", is_causal: true")}
          .graph();
  const tuner::Reference reference = tuner::make_reference(graph);
  for (const char* tile : {"+q64-", "+q128-", "+q192-"}) {
    EXPECT_EQ(failure_of(first_choice(graph, kHopper, tile).program, reference, /*sms=*/1),
              std::nullopt)
        << tile;
  }
}

TEST(Attention, AMaskedRowIsZeroButNanWhereASoftmaxIsWrittenOut) {
  const std::string inputs =
      operands("1, 4, 8", "1, 5, 8") + ", m: {shape: [1, 4, 1], dtype: bool}";
  for (const bool is_written_out : {false, true}) {
    const std::string ops =
        is_written_out ? kScores + ", where: {condition: m, other: -.inf}, softmax: -1, matmul: v"
                       : attention(", attn_mask: m");
    const ir::Graph graph = AttentionCase{"", inputs, ops}.graph();
    tuner::Tensors tensors = tuner::draw_tensors(graph);
    tensors[3].values = {1, 0, 1, 1};
    tensors[0].values.back() = std::numeric_limits<float>::quiet_NaN();
    const std::vector<float> result =
        tuner::run_on_emulator(first_choice(graph, kHopper, "attention+").program, tensors)[0]
            .values;
    for (int i = 0; i < 32; ++i) {
      EXPECT_EQ(std::isnan(result[i]), i / 8 == 3 || (is_written_out && i / 8 == 1)) << i;
      EXPECT_EQ(result[i] == 0, !is_written_out && i / 8 == 1) << i;
    }
  }
}

TEST(Attention, StaysUnfusedAndRightElsewhere) {
  const std::string small = operands("2, 2, 21, 16", "2, 2, 13, 16");
  const std::pair<AttentionCase, hardware::Gpu> cases[] = {
      {{"fp32", small, attention(", is_causal: true"), "precision: fp32"}, kHopper},
      {{"sm_80", small, attention()}, kAmpere},
      {{"a large head", operands("1, 9, 136", "1, 9, 136"), attention()}, kHopper},
      {{"its weights are an output", small,
        kScores + ", softmax: {dim: -1, as: p}, matmul: {other: v, as: y}",
        "dtype: bf16\noutputs: [y, p]"},
       kHopper}};
  for (const auto& [test, gpu] : cases) {
    const ir::Graph graph = test.graph();
    for (const codegen::Variant& variant : ranked_variants(graph, gpu))
      ASSERT_THAT(variant.name, Not(HasSubstr("attention"))) << test.name;
    EXPECT_EQ(failure_of(first_choice(graph, gpu, "+").program, tuner::make_reference(graph)),
              std::nullopt)
        << test.name;
  }
}

TEST(Attention, MovesOnlyItsOperandsAndItsResult) {
  const ir::Graph graph =
      AttentionCase{"", operands("4, 24, 4096, 128", "4, 24, 4096, 128"), attention()}.graph();
  const codegen::Variant best = ranked_variants(graph).front();
  ASSERT_THAT(best.kernels, ::testing::SizeIs(1));
  EXPECT_EQ(best.kernels[0].work.dram_bytes, ir::least_dram_bytes(graph));
  EXPECT_EQ(best.kernels[0].work.exposed_special_results, best.kernels[0].work.special_results / 2);
}

}  // namespace
}  // namespace kgen::testing
