// A warp-specialised kernel with a ring of two stages, and bugs planted in its protocol.
#include "tests/emulator/harness.h"

namespace kgen::emulator_test {
namespace {

constexpr int kSteps = 6;
constexpr Shape kShape{.threads = 256};

// out (64 x 8, in fragment order) is the sum over the steps of A * B. A step's 512 bytes of `in`
// hold B, 8 x 8 in two core matrices, then 64 values, of which row r of A is r's repeated.
// Shared memory: stages at 0 and 512, full barriers at 1024, empty ones at 1040, results at 2048.
constexpr const char* kPipeline = R"(
  @%p7 mbarrier.init.shared.b64 [%smem+1024], 1;
  @%p7 mbarrier.init.shared.b64 [%smem+1032], 1;
  @%p7 mbarrier.init.shared.b64 [%smem+1040], 128;
  @%p7 mbarrier.init.shared.b64 [%smem+1048], 128;
  bar.sync 0;
  mov.u32 %r0, 0;  // the step
  setp.lt.u32 %p0, %warp, 4;  @%p0 bra CONSUMER;

  setmaxnreg.dec.sync.aligned.u32 40;
  setp.ne.u32 %p0, %t, 128;  @%p0 ret;
PRODUCE:
  and.b32 %r1, %r0, 1;  mad.lo.u32 %r2, %r1, 512, %smem;  mad.lo.u32 %r3, %r1, 8, %smem;
  bfe.u32 %r4, %r0, 1, 1;  xor.b32 %r4, %r4, 1;
EMPTY: mbarrier.try_wait.parity.shared.b64 %p0, [%r3+1040], %r4;  @!%p0 bra EMPTY;
  mbarrier.arrive.expect_tx.shared.b64 _, [%r3+1024], 512;
  mad.wide.u32 %rd0, %r0, 512, %in;
  cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes [%r2], [%rd0], 256, [%r3+1024];
  cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes [%r2+256], [%rd0+256], 256, [%r3+1024];
  add.u32 %r0, %r0, 1;  setp.lt.u32 %p0, %r0, 6;  @%p0 bra PRODUCE;
  ret;

CONSUMER:
  setmaxnreg.inc.sync.aligned.u32 216;
CONSUME:
  and.b32 %r1, %r0, 1;  mad.lo.u32 %r2, %r1, 512, %smem;  mad.lo.u32 %r3, %r1, 8, %smem;
  bfe.u32 %r4, %r0, 1, 1;  // the parity
FULL: mbarrier.try_wait.parity.shared.b64 %p0, [%r3+1024], %r4;  @!%p0 bra FULL;
  shr.u32 %r5, %lane, 2;  mad.lo.u32 %r5, %warp, 16, %r5;  mad.lo.u32 %r5, %r5, 4, %r2;
  ld.shared.b32 %r10, [%r5+256];  ld.shared.b32 %r11, [%r5+288];
  mov.b32 %r12, %r10;  mov.b32 %r13, %r11;
  shr.u32 %r6, %r2, 4;  or.b32 %r6, %r6, 0x80000;  cvt.u64.u32 %rd1, %r6;  // the k halves are 128 apart
  setp.ne.u32 %p1, %r0, 0;
  wgmma.fence.sync.aligned;
  wgmma.mma_async.sync.aligned.m64n8k8.f32.tf32.tf32 {%f0, %f1, %f2, %f3}, {%r10, %r11, %r12, %r13}, %rd1, %p1, 1, 1;
  wgmma.commit_group.sync.aligned;
  wgmma.wait_group.sync.aligned 0;
  mbarrier.arrive.shared.b64 _, [%r3+1040];
  add.u32 %r0, %r0, 1;  setp.lt.u32 %p0, %r0, 6;  @%p0 bra CONSUME;

  mad.lo.u32 %r7, %t, 16, %smem;
  st.shared.v4.f32 [%r7+2048], {%f0, %f1, %f2, %f3};
  fence.proxy.async;
  bar.sync 1, 128;
  @%p7 cp.async.bulk.global.shared::cta.bulk_group [%out], [%smem+2048], 2048;
  cp.async.bulk.commit_group;
  cp.async.bulk.wait_group.read 0;
)";

constexpr const char* kWait = "wgmma.wait_group.sync.aligned 0;";
constexpr const char* kRelease = "mbarrier.arrive.shared.b64 _, [%r3+1040];";

class Pipeline : public EmulatorTest {
 protected:
  Pipeline() {
    for (size_t i = 0; i < inputs.size(); ++i) inputs[i] = static_cast<float>(i * 7 % 11) - 5;
    in = upload(inputs);
  }

  std::string verdict_of(const std::string& body, int registers = 128) {
    const CUfunction function = load(ptx_kernel(body, ".reqntid 256"));
    extension().set_register_count(function, registers);
    launch(function, kShape);
    return verdict();
  }

  void expect_on_every_schedule(const std::string& body, const char* kind) {
    for (int seed = 0; seed < 8; ++seed) {
      set("seed", std::to_string(seed));
      EXPECT_EQ(verdict_of(body), kind) << "seed " << seed << ": " << extension().last_error();
    }
  }

  void expect_planted(std::string_view old, std::string_view bug, const char* kind) {
    SCOPED_TRACE(std::string(old) + " -> " + std::string(bug));
    expect_on_every_schedule(replaced(kPipeline, old, bug), kind);
  }

  std::vector<float> inputs = std::vector<float>(128 * kSteps);
};

TEST_F(Pipeline, IsRightAndClean) {
  expect_on_every_schedule(kPipeline, "");
  const auto results = download<float>(out, 512);
  for (int i = 0; i < 512; ++i) {
    const int thread = i / 4;
    const int row = 16 * (thread / 32) + thread % 32 / 4 + 8 * (i / 2 % 2);
    const int column = 2 * (thread % 4) + i % 2;
    float expected = 0;
    for (int step = 0; step < kSteps; ++step) {
      const float* stage = &inputs[128 * step];
      for (int k = 0; k < 8; ++k)
        expected += stage[64 + row] * stage[32 * (k / 4) + 4 * column + k % 4];
    }
    ASSERT_EQ(results[i], expected) << "row " << row << ", column " << column;
  }
}

TEST_F(Pipeline, MissingFences) {
  expect_planted("fence.proxy.async;", "", "proxy-fence");
  expect_planted("wgmma.fence.sync.aligned;", "", "wgmma-fence");
  expect_planted("wgmma.fence.sync.aligned;", "wgmma.fence.sync.aligned; and.b32 %r10, %r10, -1;",
                 "wgmma-fence");
  expect_planted("wgmma.fence.sync.aligned;", "@!%p1 wgmma.fence.sync.aligned;", "wgmma-fence");
}

TEST_F(Pipeline, RegistersTouchedInFlight) {
  const auto before_wait = [&](const std::string& code, const char* kind) {
    expect_planted(kWait, code + kWait, kind);
  };
  before_wait("add.f32 %f8, %f2, 1.0;", "register-in-flight");
  before_wait("mov.f32 %f2, 0.0;", "register-in-flight");
  before_wait("ld.shared.b32 %r11, [%r2];", "register-in-flight");
  before_wait("mov.f32 %f8, %f2; neg.f32 %f9, %f8;", "register-in-flight");
  before_wait("add.f32 %f8, %r10, 1.0;", "");              // A may be read
  before_wait("mov.f32 %f8, %f2; mov.f32 %f2, %f8;", "");  // ptxas removes these
}

TEST_F(Pipeline, StagesReusedEarly) {
  expect_planted(
      "EMPTY: mbarrier.try_wait.parity.shared.b64 %p0, [%r3+1040], %r4;  @!%p0 bra EMPTY;", "",
      "stage-reuse");
  expect_on_every_schedule(
      replaced(replaced(kPipeline, kRelease, ""), kWait, std::string(kRelease) + kWait),
      "stage-reuse");
  expect_planted("cp.async.bulk.commit_group;",
                 "cp.async.bulk.commit_group; bar.sync 1, 128; st.shared.f32 [%r7+2048], 0.5;",
                 "stage-reuse");
}

TEST_F(Pipeline, ALoadAfterTheLastProductNeedsAFenceBeforeTheOverwrite) {
  expect_planted(kRelease, std::string("ld.shared.b32 %r20, [%r2+256];") + kRelease,
                 "warning:read-proxy-fence");
  expect_planted(kRelease,
                 std::string("ld.shared.b32 %r20, [%r2+256]; fence.proxy.async;") + kRelease, "");
}

TEST_F(Pipeline, DataUsedTooSoon) {
  expect_planted("FULL: mbarrier", "setp.eq.u32 %p0, %r0, 0; FULL: @!%p0 mbarrier",
                 "read-before-completion");
  expect_planted("bar.sync 1, 128;", "", "shared-race");
}

TEST_F(Pipeline, WrongCounts) {
  expect_planted("[%r3+1024], 512;", "[%r3+1024], 256;", "transaction-count");
  expect_planted("[%r3+1024], 512;", "[%r3+1024], 496;", "transaction-count");
  expect_planted("[%r3+1024], 512;", "[%r3+1024], 528;", "transaction-count");
  expect_planted("[%smem+1048], 128;", "[%smem+1048], 129;", "deadlock");
  expect_planted(kRelease, "", "deadlock");
}

TEST_F(Pipeline, WorkLeftAtExit) {
  expect_planted("cp.async.bulk.wait_group.read 0;", "", "pending-at-exit");
  expect_planted("setp.lt.u32 %p0, %r0, 6;  @%p0 bra CONSUME;",
                 "setp.lt.u32 %p0, %r0, 5;  @%p0 bra CONSUME;", "pending-at-exit");
  expect_planted(kWait, "ret;", "pending-at-exit");
}

TEST_F(Pipeline, TheRegisterBudgetFollowsTheCubin) {
  EXPECT_EQ(verdict_of(kPipeline, 121), "");  // rounded up to 128, and 40 + 216 = 2 * 128
  EXPECT_EQ(verdict_of(kPipeline, 120), "register-budget");
  EXPECT_EQ(verdict_of(kPipeline, 224), "register-budget");  // .inc cannot lower the count
  expect_planted("u32 216;", "u32 224;", "register-budget");
}

TEST_F(Pipeline, BadOperands) {
  expect_planted("[%r2+256], [%rd0+256]", "[%r2+264], [%rd0+256]", "misaligned");
  expect_planted("0x80000;", "0x8000000;", "out-of-bounds");
  expect_planted("cvt.u64.u32 %rd1, %r6;", "add.u32 %r6, %r6, %lane; cvt.u64.u32 %rd1, %r6;",
                 "illegal-operand");
  expect_planted("cvt.u64.u32 %rd1, %r6;", "mov.b64 %rd1, {%r6, 0x40020000};",
                 "illegal-operand");  // a base offset
}

TEST_F(Pipeline, CpAsyncBeforeWgmmaWithoutAFenceIsAWarningUnlessMadeAnError) {
  const std::string body = R"(
    cp.async.ca.shared.global [%my_smem], [%my_in], 4;  cp.async.wait_all;  bar.sync 0;
    wgmma.fence.sync.aligned;
    wgmma.mma_async.sync.aligned.m64n8k8.f32.tf32.tf32 {%f0, %f1, %f2, %f3}, {0, 0, 0, 0}, 0x80040, 0, 1, 1;
    wgmma.commit_group.sync.aligned;  wgmma.wait_group.sync.aligned 0;)";
  EXPECT_EQ(verdict_of(body), "warning:cp-async-proxy-fence");
  set("hazards", "cp-async-proxy-fence=error");
  EXPECT_EQ(verdict_of(body), "cp-async-proxy-fence");
  EXPECT_EQ(verdict_of(replaced(body, "bar.sync 0;", "fence.proxy.async; bar.sync 0;")), "");
  EXPECT_EQ(verdict_of(replaced(body, "bar.sync 0;", "bar.sync 0; fence.proxy.async;")), "");
  EXPECT_EQ(
      verdict_of(replaced(body, "cp.async.wait_all;", "fence.proxy.async; cp.async.wait_all;")),
      "cp-async-proxy-fence");
}

}  // namespace
}  // namespace kgen::emulator_test
