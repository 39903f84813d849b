// A tile that runs the kernel before it, a chunk of the batch ahead.
#include <gmock/gmock.h>

#include <nlohmann/json.hpp>

#include "codegen/nvrtc/compile.h"
#include "hardware/cost_model.h"
#include "hardware/json.h"
#include "runtime/program/features.h"
#include "runtime/program/program_file.h"
#include "tests/codegen/harness.h"
#include "tuner/check/large/sampled_check.h"
#include "tuner/profile/profile.h"

namespace kgen::testing {
namespace {

using ::testing::Contains;
using ::testing::HasSubstr;
using ::testing::IsEmpty;
using ::testing::Not;

struct PrologueCase : Case {
  std::string more;
};

// clang-format off
const PrologueCase kCases[] = {
  {"pool", "[16384, 16, 26, 40]", "avg_pool2d: 2, conv2d: {out_channels: 64, kernel_size: 5, padding: 2}, relu"},
  {"partials", "[16384, 12, 6, 10, 24]", "max_pool3d: 2, conv_transpose3d: {out_channels: 32, kernel_size: 3, stride: 2}, softmax: [2, 3, 4]"},
  {"result_read_twice", "[16384, 64, 7, 28]", "gelu: {as: a}, conv2d: {out_channels: 64, kernel_size: 3, padding: 1}, mul: a, max_pool2d: 2"},
  {"result_is_an_output", "[16384, 32, 16, 28]", "tanh: {as: a}, conv2d: {out_channels: 32, kernel_size: 5, padding: 2, as: b}", "outputs: [a, b]"},
  {"channels_last", "[16384, 64, 16, 32]", "silu, conv2d: {out_channels: 64, kernel_size: 3, padding: 1}", "dtype: bf16\nmemory_format: channels_last"},
  {"fp32", "[16384, 16, 32, 64]", "avg_pool2d: 2, conv2d: {out_channels: 16, kernel_size: 3, padding: 1}", "precision: fp32"},
};
// clang-format on

class PrologueTest : public ::testing::TestWithParam<PrologueCase> {};

// With few samples, some passes have no tiles, or no prologue, or neither.
TEST_P(PrologueTest, MatchesTheReferenceAtAnyBatch) {
  const ir::Graph graph = chain(GetParam().input, GetParam().ops, GetParam().more);
  const auto [variant, program] = first_choice(graph, kHopper, "-chunks");
  SCOPED_TRACE(variant.name);
  EXPECT_THAT(machine_code_faults(program), IsEmpty());
  for (const auto& [batch, sms] : {std::pair{1, 2}, {3, 7}, {11, 3}}) {
    EXPECT_EQ(failure_of(program, tuner::make_reference(ir::with_batch(graph, batch)), sms),
              std::nullopt)
        << "at a batch of " << batch;
  }
}

INSTANTIATE_TEST_SUITE_P(Kinds, PrologueTest, ::testing::ValuesIn(kCases),
                         [](const auto& info) { return info.param.name; });

const ir::Graph& pooled_graph() {
  static const ir::Graph graph = chain(kCases[0].input, kCases[0].ops);
  return graph;
}

const Built& pooled() {
  static const Built built = first_choice(pooled_graph(), kHopper, "-chunks");
  return built;
}

TEST(Prologue, TilesThatRunWithTheirOwnChunkAreCaught) {
  runtime::Program program = pooled().program;
  auto [name, text] = codegen::generate_sources(pooled().variant).front();
  const std::string correct = "tiles = pass.tiles(batch);";
  text.replace(text.find(correct), correct.size(), "tiles = pass.tiles(batch, 1);");
  program.modules.front().ptx = codegen::nvrtc::compile(name, text, 90).ptx;
  EXPECT_NE(failure_of(program, tuner::make_reference(ir::with_batch(pooled_graph(), 3))),
            std::nullopt);
}

TEST(Prologue, ItsNameAndItsRecipeGiveItAgain) {
  const codegen::Variant& variant = pooled().variant;
  const std::span plans(variant.plan.get(), 1);
  for (const auto& again : {codegen::find_variant(plans, variant.name, kHopper),
                            instantiate(*variant.plan, variant.recipe, kHopper)}) {
    EXPECT_EQ(again.value().name, variant.name);
    EXPECT_EQ(again->kernels.front().work, variant.kernels.front().work);
  }
  const std::string bare = variant.name.substr(0, variant.name.find("-chunks"));
  for (const char* suffix : {"-chunks", "-chunks1", "-chunks99", "-chunks4-even", "-chunks-2"})
    EXPECT_FALSE(codegen::find_variant(plans, bare + suffix, kHopper)) << suffix;
}

TEST(Prologue, ItsPassesAreStoredAndPriced) {
  const auto& [variant, program] = pooled();
  EXPECT_THAT(features_of(program), Contains("passes"));
  EXPECT_EQ(runtime::decode_programs(runtime::encode_programs({&program, 1}), "f").front(),
            program);

  const hardware::Work& work = variant.kernels.front().work;
  ASSERT_EQ(std::ssize(work.passes), program.kernel_count());
  EXPECT_EQ(hardware::work_from(to_json(work)), work);
  tuner::Progress silent;
  const tuner::Profile profile = tuner::profile(pooled_graph(), program, kHopper, silent);
  EXPECT_NEAR(profile.dram_bytes() / work.dram_bytes, 1, 0.01);
  EXPECT_GE(estimate_ms(work, kHopper),
            profile.counted_ms() / 0.9 + 0.0015 * static_cast<double>(work.passes.size() + 1));
}

TEST(Prologue, SampledBlocksCheckBothKernels) {
  const tuner::SampledBlocks sampled =
      tuner::check_sampled_blocks(pooled().variant, pooled().program, {.rms = 2e-3});
  EXPECT_THAT(sampled.uncompared_kernels, IsEmpty());
  EXPECT_EQ(sampled.values_compared, 2 * 512);
}

TEST(Prologue, IsNotOfferedWhereSamplesMixOrNothingIsGained) {
  const auto names = [](const ir::Graph& graph, const hardware::Gpu& gpu = kHopper) {
    return join(ranked_variants(graph, gpu), " ", [](const auto& variant) { return variant.name; });
  };
  EXPECT_THAT(names(chain(kCases[0].input, "softmax: 0, " + kCases[0].ops)),
              Not(HasSubstr("chunks")));
  EXPECT_THAT(names(ir::with_batch(pooled_graph(), 2)), Not(HasSubstr("chunks")));
  EXPECT_THAT(names(pooled_graph(), kAmpere), Not(HasSubstr("chunks")));
}

}  // namespace
}  // namespace kgen::testing
