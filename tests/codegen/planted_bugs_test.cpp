// Bugs planted in kgen's own mainloop. Most would give the right result by luck, so each must be
// reported as what it is.
#include <gmock/gmock.h>

#include <algorithm>

#include "codegen/nvrtc/compile.h"
#include "tests/codegen/harness.h"

namespace kgen::testing {
namespace {

using ::testing::HasSubstr;

struct Bug {
  std::string name;
  std::string correct;
  std::string planted;
  std::string report;
};

// clang-format off
const Bug kBugs[] = {
  {"no_wait_for_the_stage", "full.wait(lap);\n    head.advance();", "head.advance();", "read-before-completion|uninitialized-shared"},
  {"no_wait_for_the_weights", "shared.ready(0).wait(0);", "{}", "read-before-completion|uninitialized-shared"},
  {"refill_before_release", "shared.empty(team, cursor.slot).wait(cursor.lap ^ 1);", "shared.full(team, cursor.slot).wait(cursor.lap ^ 1);", "stage-reuse|read-before-completion"},
  {"no_release", "arrive(enabled && lane == 0)", "arrive(false)", "deadlock"},
  {"too_few_bytes", "arrive_expecting(Tile::kBoxBytes)", "arrive_expecting(Tile::kBoxBytes - 16)", "transaction-count"},
  {"too_many_bytes", "arrive_expecting(Tile::kBoxBytes)", "arrive_expecting(Tile::kBoxBytes + 16)", "transaction-count|deadlock"},
  {"no_proxy_fence", "if constexpr (Tile::kWgmma) fence_async_proxy();", "", "proxy-fence"},
  {"no_wgmma_fence", "sums.begin();", "", "wgmma-fence"},
  {"no_final_wait", "sums.end_tile();", "", "register-in-flight"},
  {"no_wait_between_groups", "sums.template wait<1>();", "", "register-in-flight"},
  {"greedy_consumers", "kConsumerRegisters = 232", "kConsumerRegisters = 240", "register-budget"},
  {"merge_without_barrier", "team.sync();\n#pragma", "\n#pragma", "shared-race|uninitialized-shared"},
  {"stage_off_alignment", "copy_box(to, map", "copy_box(to + 16, map", "misaligned"},
  {"store_past_the_end", "store(to + i, valid,", "store(to + i + 100000000, valid,", "out-of-bounds"},
};
// clang-format on

const ir::Graph& victim() {
  static const ir::Graph graph =
      chain("[2, 72, 20, 36]", "conv2d: {out_channels: 16, kernel_size: 3}, relu, mean: [2, 3]");
  return graph;
}

std::string replace_all(std::string text, const std::string& from, const std::string& to) {
  for (size_t at = 0; (at = text.find(from, at)) != std::string::npos; at += to.size()) {
    text.replace(at, from.size(), to);
  }
  return text;
}

runtime::Program with_bug(const std::string& correct, const std::string& planted) {
  const std::vector variants = ranked_variants(victim());
  const auto variant = std::find_if(variants.begin(), variants.end(), [](const auto& candidate) {
    return candidate.name.starts_with("fused+") &&
           candidate.name.find("t2x1-k8") != std::string::npos;
  });
  KGEN_CHECK(variant != variants.end(), "the victim has no fused variant with two teams");
  runtime::Program program = codegen::build_program(*variant).program.value();
  const codegen::SourceFile source = codegen::generate_sources(*variant).front();
  EXPECT_THAT(source.text, HasSubstr(correct));
  const auto& compiled =
      codegen::nvrtc::compile(source.name, replace_all(source.text, correct, planted), 90);
  program.modules.front() = {source.name, compiled.cubin, compiled.ptx};
  return program;
}

class PlantedBugTest : public ::testing::TestWithParam<Bug> {};

TEST_P(PlantedBugTest, IsReportedAsWhatItIs) {
  const Bug& bug = GetParam();
  const auto failure =
      failure_of(with_bug(bug.correct, bug.planted), tuner::make_reference(victim()), 1);
  ASSERT_TRUE(failure);
  EXPECT_THAT(*failure, ::testing::ContainsRegex(bug.report));
  EXPECT_THAT(*failure, HasSubstr("conv_0.cu"));
}

INSTANTIATE_TEST_SUITE_P(Mainloop, PlantedBugTest, ::testing::ValuesIn(kBugs),
                         [](const auto& info) { return info.param.name; });

TEST(PlantedBug, NoneIsReportedWithoutOne) {
  EXPECT_EQ(
      failure_of(with_bug("sums.begin();", "sums.begin();"), tuner::make_reference(victim()), 1),
      std::nullopt);
}

TEST(PlantedBug, MissingWaitShowsInTheMachineCode) {
  EXPECT_THAT(machine_code_faults(with_bug("sums.template wait<1>();", "")),
              ::testing::Not(::testing::IsEmpty()));
}

}  // namespace
}  // namespace kgen::testing
