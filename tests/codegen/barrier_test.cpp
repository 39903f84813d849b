// When a wait for a barrier gives up. The poll and the timer are replaced by scripted ones.
#include <gmock/gmock.h>

#include "codegen/device/headers.h"
#include "codegen/nvrtc/compile.h"
#include "tests/codegen/harness.h"

namespace kgen::testing {
namespace {

// What comes of a wait that ends at its `polls`-th poll, with the timer moving between any two.
std::string outcome_of(int polls, uint32_t ns_between_polls) {
  std::string source = "__device__ unsigned polls, timer;\n";
  source += codegen::device_headers({"math", "memory", "async"});
  source += R"(extern "C" __global__ void wait() { Barrier{0}.wait(0); })";
  const auto replace = [&](const std::string& real, const std::string& scripted) {
    for (size_t at = 0; (at = source.find(real)) != source.npos;) {
      source.replace(at, real.size(), scripted);
    }
  };
  replace("mbarrier.try_wait.parity.shared.b64 over, [%0], %1;",
          kgen::format("{{ .reg .u32 n; atom.global.add.u32 n, [polls], 1; "
                       "setp.ge.u32 over, n, {}; }}",
                       polls));
  replace("mov.u32 now, %%globaltimer_lo;",
          kgen::format("atom.global.add.u32 now, [timer], {};", ns_between_polls));

  const codegen::nvrtc::Compiled& compiled = codegen::nvrtc::compile("wait", source, 90);
  const runtime::Program program{.name = "wait",
                                 .architecture = "sm_90a",
                                 .precision = "tf32",
                                 .modules = {{"wait", compiled.cubin, compiled.ptx}},
                                 .launches = {{.kernel = "wait", .registers = 32, .threads = 1}}};
  return tuner::check_on_emulator(program, {}).failure.value_or("it ends");
}

TEST(BarrierWait, TrapsAfterTwentySecondsOfPolling) {
  EXPECT_EQ(outcome_of(19'000, 1'000'000), "it ends");
  EXPECT_THAT(outcome_of(21'000, 1'000'000), ::testing::HasSubstr("trap"));
}

TEST(BarrierWait, OutlastsTheTimeThatPassesWhileTheGpuIsStopped) {
  EXPECT_EQ(outcome_of(200, 3'000'000'000), "it ends");  // ten minutes, in 200 pauses
}

}  // namespace
}  // namespace kgen::testing
