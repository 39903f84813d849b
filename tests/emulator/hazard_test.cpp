// Small kernels, each with one fault, beside the same kernel without it.
#include <string>

#include "tests/emulator/harness.h"

namespace kgen::emulator_test {
namespace {

class Hazards : public EmulatorTest {
 protected:
  // `clean` must pass, and must be reported as `kind` once `cure` is taken out, on every schedule.
  void expect_needed(const std::string& clean, const char* cure, const char* kind, Shape shape) {
    for (const char* seed : {"0", "1", "2", "3"}) {
      set("seed", seed);
      EXPECT_EQ(verdict_of(clean, shape), "")
          << "seed " << seed << ": " << extension().last_error();
      EXPECT_EQ(verdict_of(replaced(clean, cure, ""), shape), kind)
          << "seed " << seed << ", without " << cure;
    }
  }
};

constexpr const char* kExchange = R"(
  xor.b32 %r1, %my_smem, 128;
  st.shared.u32 [%my_smem], %t;
  bar.sync 0;
  ld.shared.u32 %r0, [%r1];
  bar.sync 1;
  st.shared.u32 [%my_smem], %r0;)";

TEST_F(Hazards, SharedRacesBetweenWarps) {
  expect_needed(kExchange, "bar.sync 0;", "shared-race", {.threads = 64});
  expect_needed(kExchange, "bar.sync 1;", "shared-race", {.threads = 64});
}

TEST_F(Hazards, SharedRacesBetweenTheLanesOfAWarp) {
  const std::string clean = R"(
    xor.b32 %r1, %my_smem, 4; st.shared.u32 [%my_smem], %t;
    bar.warp.sync -1;
    ld.shared.u32 %r0, [%r1]; ld.shared.u32 %r2, [%my_smem];
    bar.warp.sync 0xffffffff;
    st.shared.u32 [%my_smem], %r0;)";
  expect_needed(clean, "bar.warp.sync -1;", "shared-race", {});
  expect_needed(clean, "bar.warp.sync 0xffffffff;", "shared-race", {});
  EXPECT_EQ(verdict_of("st.shared.u32 [%smem], %t;"), "shared-race");
}

TEST_F(Hazards, OneReaderAmongManyThatIsNotWaitedFor) {
  // Warp 1 reads first, and is the only one that warp 0 does not meet.
  const std::string body = R"(
    @%p7 st.shared.u32 [%smem], 1; bar.sync 0;
    ld.shared.u32 %r0, [%smem]; setp.eq.u32 %p0, %warp, 1; @%p0 ret;
    bar.sync 1, 224; @%p7 st.shared.u32 [%smem], 2;)";
  EXPECT_EQ(verdict_of(body, {.threads = 256}), "shared-race");
  EXPECT_EQ(verdict_of(replaced(replaced(body, "@%p0 ret;", ""), "224", "256"), {.threads = 256}),
            "");
}

TEST_F(Hazards, SharingThatIsNoRace) {
  EXPECT_EQ(verdict_of("st.shared.u32 [%smem], 7;", {.threads = 64}), "");
  EXPECT_EQ(verdict_of("add.u32 %r1, %smem, %t; st.shared.u8 [%r1], %t;", {.threads = 64}), "");
  EXPECT_EQ(verdict_of("@%p7 st.shared.u32 [%smem], 0; bar.sync 0; red.shared.add.u32 [%smem], 1;",
                       {.threads = 64}),
            "");
}

TEST_F(Hazards, AFlagOrdersAccessesOnlyWithFences) {
  const std::string clean = R"(
    @%p7 st.shared.u32 [%smem+512], 0; bar.sync 0; setp.eq.u32 %p0, %warp, 1; @%p0 bra READ;
    st.shared.u32 [%my_smem], %t; bar.warp.sync -1; membar.cta; @%p7 st.volatile.shared.u32 [%smem+512], 1; ret;
    READ: ld.volatile.shared.u32 %r0, [%smem+512]; setp.eq.u32 %p0, %r0, 0; @%p0 bra READ;
    fence.acq_rel.cta; ld.shared.u32 %r0, [%my_smem-128];)";
  expect_needed(clean, "membar.cta;", "shared-race", {.threads = 64});
  expect_needed(clean, "fence.acq_rel.cta;", "shared-race", {.threads = 64});
}

TEST_F(Hazards, GlobalRaces) {
  expect_needed("mad.wide.u32 %my_out, %block, 128, %my_out; st.global.u32 [%my_out], 1;",
                "mad.wide.u32 %my_out, %block, 128, %my_out;", "global-race", {.blocks = 3});
  expect_needed("st.global.u32 [%my_in], 0; bar.sync 0; ld.global.u32 %r0, [%my_in+128];",
                "bar.sync 0;", "global-race", {.threads = 64});
  // In place, with a halo: the read may come before the other block's write, or after it.
  expect_needed(R"(mad.wide.u32 %rd0, %block, 128, %my_in; ld.global.u32 %r0, [%rd0+128];
                   mad.wide.u32 %rd0, %block, 128, %my_out; st.global.u32 [%rd0], %r0;)",
                "mad.wide.u32 %rd0, %block, 128, %my_out;", "global-race", {.blocks = 2});
}

TEST_F(Hazards, ALaterLaunchMayReadWhatAnEarlierOneWrote) {
  run("st.global.u32 [%my_out], %t;");
  EXPECT_EQ(verdict_of("ld.global.u32 %r0, [%my_out];", {.blocks = 4}), "");
}

TEST_F(Hazards, UnwrittenMemory) {
  expect_needed("st.shared.u32 [%my_smem], 0; ld.shared.u32 %r0, [%my_smem];",
                "st.shared.u32 [%my_smem], 0;", "uninitialized-shared", {});
  must(cuMemsetD32(out, 0, 31));
  EXPECT_EQ(verdict_of("ld.global.u32 %r0, [%my_out];"), "uninitialized-global");
  must(cuMemsetD32(out + 124, 0, 1));
  EXPECT_EQ(verdict_of("ld.global.u32 %r0, [%my_out];"), "");
}

TEST_F(Hazards, EachHalfOfAWordHasItsOwnHistory) {
  for (const std::string space : {"shared", "global"}) {
    // Threads 0 and 32 each run their code on the word at %rd0.
    const auto verdict_of_two = [&](const std::string& first, const std::string& second) {
      std::string body = space == "global" ? "mov.u64 %rd0, %in;" : R"(
        cvt.u64.u32 %rd0, %smem;  cvta.shared.u64 %rd0, %rd0;  @%p7 st.u32 [%rd0], -1;  bar.sync 0;)";
      body.append("setp.eq.u32 %p0, %t, 32;  @%p0 bra SECOND;  @!%p7 ret;");
      return verdict_of(body.append(first).append("ret; SECOND:").append(second), {.threads = 64});
    };
    const std::string write_low = "st.u16 [%rd0], %t;", write_high = "st.u16 [%rd0+2], %t;";
    const std::string read_low = "ld.u16 %r0, [%rd0];", read_high = "ld.u16 %r0, [%rd0+2];";
    const std::string write_both = "st.u32 [%rd0], %t;", read_both = "ld.u32 %r0, [%rd0];";
    const std::string race = space + "-race";
    for (const char* seed : {"0", "1", "2", "3"}) {
      set("seed", seed);
      EXPECT_EQ(verdict_of_two(write_low + read_low, write_high + read_high), "");
      EXPECT_EQ(verdict_of_two(read_low, write_high), "");
      EXPECT_EQ(verdict_of_two(write_high, write_high), race);
      EXPECT_EQ(verdict_of_two(write_low, write_high + read_low), race);
      EXPECT_EQ(verdict_of_two(read_low, write_high + write_low), race);
      EXPECT_EQ(verdict_of_two(read_low + read_high, write_low), race);
      for (const std::string& half : {write_low, write_high}) {
        EXPECT_EQ(verdict_of_two(half, read_both), race);
        EXPECT_EQ(verdict_of_two(read_both, half), race);
      }
      EXPECT_EQ(verdict_of_two(write_both, read_high), race);
      EXPECT_EQ(verdict_of_two(read_high, write_both), race);
    }
  }
}

TEST_F(Hazards, BlocksMayShareWordsButNotHalves) {
  const std::string clean =
      "mad.wide.u32 %my_out, %block, 2, %my_out;  st.global.u16 [%my_out], %t;";
  expect_needed(clean, "mad.wide.u32 %my_out, %block, 2, %my_out;", "global-race",
                {.threads = 1024, .blocks = 2});
  EXPECT_EQ(verdict_of("ld.global.u32 %r0, [%my_out];", {.threads = 1024}), "");
}

TEST_F(Hazards, UnwrittenHalves) {
  for (const char* half : {"st.shared.u16 [%my_smem], 0;", "st.shared.u16 [%my_smem+2], 0;"}) {
    expect_needed(
        "st.shared.u16 [%my_smem], 0; st.shared.u16 [%my_smem+2], 0; ld.shared.u32 %r0, "
        "[%my_smem];",
        half, "uninitialized-shared", {});
  }
  EXPECT_EQ(verdict_of("st.shared.u16 [%my_smem], 0; ld.shared.u16 %r0, [%my_smem+2];"),
            "uninitialized-shared");

  run("st.global.u16 [%my_out+2], 0;");
  EXPECT_EQ(verdict_of("ld.global.u16 %r0, [%my_out+2];"), "");
  EXPECT_EQ(verdict_of("ld.global.u16 %r0, [%my_out];"), "uninitialized-global");
  EXPECT_EQ(verdict_of("ld.global.u32 %r0, [%my_out];"), "uninitialized-global");

  must(cuMemsetD16(out + 256, 0, 3));
  const std::string copy =
      "@%p7 cp.async.ca.shared.global [%smem], [%out+256], 8, 6; cp.async.wait_all;";
  EXPECT_EQ(verdict_of(copy), "");
  EXPECT_EQ(verdict_of(replaced(copy, "8, 6", "8, 8")), "uninitialized-global");
  EXPECT_EQ(verdict_of(replaced(copy, "+256], 8, 6", "], 8, 2")), "uninitialized-global");
}

TEST_F(Hazards, BadAddressesAreFoundEvenWithoutChecks) {
  set("checks", "0");
  EXPECT_EQ(launch("ld.global.u32 %r0, [%my_in+32640];"), CUDA_SUCCESS);
  EXPECT_EQ(launch("ld.global.u32 %r0, [%my_in+32644];"), CUDA_ERROR_ILLEGAL_ADDRESS);
  EXPECT_EQ(verdict_of("st.global.u32 [%my_out-4], 0;"), "out-of-bounds");
  EXPECT_EQ(verdict_of("st.shared.u32 [%my_smem+16260], 0;"), "out-of-bounds");
  EXPECT_EQ(verdict_of("{ .local .b32 own[2]; st.local.u32 [own+8], 0; }"), "out-of-bounds");
  EXPECT_EQ(launch("ld.global.v2.u32 {%r0, %r1}, [%my_in];"), CUDA_ERROR_MISALIGNED_ADDRESS);
  EXPECT_EQ(verdict(), "misaligned");
  must(cuMemFree(in));
  EXPECT_EQ(verdict_of("ld.global.u32 %r0, [%my_in];"), "out-of-bounds");
}

TEST_F(Hazards, BarriersThatCannotComplete) {
  EXPECT_EQ(verdict_of("bar.sync %warp;", {.threads = 64}), "deadlock");
  EXPECT_EQ(
      verdict_of("@%p7 bra OTHER; shfl.sync.idx.b32 %r0, %t, 0, 31, -1; ret; OTHER: bar.sync 0;"),
      "deadlock");
  EXPECT_EQ(verdict_of("mad.lo.u32 %r1, %warp, 32, 64; bar.sync 1, %r1;", {.threads = 96}),
            "barrier-misuse");
  EXPECT_EQ(verdict_of("mbarrier.arrive.shared.b64 _, [%smem];"), "barrier-misuse");
  EXPECT_EQ(verdict_of("setp.eq.u32 %p0, %warp, 1; @%p0 ret; bar.sync 0;", {.threads = 96}), "");
  EXPECT_EQ(verdict_of("@%p7 trap;"), "trap");
}

TEST_F(Hazards, AKernelsOwnTimeLimitDoesNotHideADeadlock) {
  EXPECT_EQ(verdict_of(R"(
    @%p7 mbarrier.init.shared.b64 [%smem], 1; bar.sync 0; mov.u64 %rd0, %globaltimer;
    WAIT: mbarrier.try_wait.parity.shared.b64 %p0, [%smem], 0; @%p0 ret;
    mov.u64 %rd1, %globaltimer; sub.u64 %rd1, %rd1, %rd0; setp.lt.u64 %p0, %rd1, 1000000;
    @%p0 bra WAIT; trap;)",
                       {.threads = 384}),
            "deadlock");
}

constexpr const char* kTwoCopyGroups = R"(
  cp.async.ca.shared.global [%my_smem], [%my_in], 4; cp.async.commit_group;
  cp.async.ca.shared.global [%my_smem+128], [%my_in+128], 4, 0; cp.async.commit_group;
  cp.async.wait_group 1; ld.shared.u32 %r0, [%my_smem];
  cp.async.wait_all; ld.shared.u32 %r1, [%my_smem+128];
  add.u32 %r0, %r0, %r1; st.global.u32 [%my_out], %r0;)";

TEST_F(Hazards, CopyGroups) {
  EXPECT_EQ(run(kTwoCopyGroups)[9], 9u);
  expect_needed(kTwoCopyGroups, "cp.async.wait_all;", "read-before-completion", {});
  EXPECT_EQ(verdict_of(replaced(kTwoCopyGroups, "wait_group 1", "wait_group 2")),
            "read-before-completion");
  expect_needed(kTwoCopyGroups, "cp.async.wait_all; ld.shared.u32 %r1, [%my_smem+128];",
                "pending-at-exit", {});
}

TEST_F(Hazards, CopiesCanSignalAnMbarrier) {
  const std::string wait =
      "WAIT: mbarrier.try_wait.parity.shared.b64 %p0, [%smem+512], 0; @!%p0 bra WAIT;";
  expect_needed(R"(@%p7 mbarrier.init.shared.b64 [%smem+512], 64; bar.sync 0;
                   cp.async.ca.shared.global [%my_smem], [%my_in], 4;
                   cp.async.mbarrier.arrive.noinc.shared.b64 [%smem+512];)" +
                    wait + "xor.b32 %r1, %my_smem, 128; ld.shared.u32 %r0, [%r1];",
                wait.c_str(), "read-before-completion", {.threads = 64});
}

TEST_F(Hazards, AnMbarrierThatEveryThreadHasDroppedOutOf) {
  const std::string drop = R"(@%p7 mbarrier.init.shared.b64 [%smem], 1; bar.sync 0;
                              @%p7 mbarrier.arrive_drop.shared.b64 _, [%smem];)";
  const std::string wait =
      "WAIT: mbarrier.try_wait.parity.shared.b64 %p0, [%smem], 0; @!%p0 bra WAIT;";
  EXPECT_EQ(verdict_of(drop + wait), "");
  EXPECT_EQ(verdict_of(drop + replaced(wait, ", 0;", ", 1;")), "deadlock");
  EXPECT_EQ(verdict_of(drop + "@%p7 mbarrier.arrive.shared.b64 _, [%smem];"), "barrier-misuse");
}

TEST_F(Hazards, AnMbarrierInitialisedAgainUnderACopy) {
  EXPECT_EQ(verdict_of(R"(@!%p7 ret; mbarrier.init.shared.b64 [%smem], 1;
    cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes [%smem+16], [%in], 16, [%smem];
    mbarrier.init.shared.b64 [%smem], 1; mbarrier.try_wait.parity.shared.b64 %p0, [%smem], 0;
    mbarrier.arrive.shared.b64 _, [%smem];
    WAIT: mbarrier.try_wait.parity.shared.b64 %p0, [%smem], 0; @!%p0 bra WAIT;)"),
            "transaction-count");
}

// Both kernels happen to work on the schedule that runs.
TEST_F(Hazards, AParityThatCouldMeanAnotherPhase) {
  const std::string start = R"(
    @%p7 mbarrier.init.shared.b64 [%smem], 1; bar.sync 0; setp.eq.u32 %p1, %t, 32; )";
  const auto wait = [](const std::string& parity) {
    return "{ WAIT: mbarrier.try_wait.parity.shared.b64 %p0, [%smem], " + parity +
           "; @!%p0 bra WAIT; }";
  };
  const std::string arrive = "@%p1 mbarrier.arrive.shared.b64 _, [%smem];";
  const std::string dawdle =
      "mov.u32 %r0, 0; SPIN: add.u32 %r0, %r0, 1; setp.lt.u32 %p0, %r0, 5000; @%p0 bra SPIN;";
  // A slow warp 0 would find both phases over, and wait for ever.
  const std::string late = start + arrive + wait("0") + "bar.sync 1;" + dawdle + arrive;
  EXPECT_EQ(verdict_of(late, {.threads = 64}), "");
  EXPECT_EQ(verdict_of(replaced(late, "bar.sync 1;", ""), {.threads = 64}), "ambiguous-phase");
  // A quick warp 0 would take the fresh barrier's phase -1 for phase 1.
  const std::string early = start + arrive + "setp.eq.u32 %p2, %warp, 0; @%p2 bra SKIP;" +
                            wait("0") + arrive + "SKIP: bar.sync 1; @!%p2 ret;" + dawdle +
                            wait("1");
  EXPECT_EQ(verdict_of(early, {.threads = 64}), "");
  EXPECT_EQ(verdict_of(replaced(early, "bar.sync 1;", ""), {.threads = 64}), "ambiguous-phase");
}

TEST_F(Hazards, ASeedShowsUpAWaitWhoseResultIsIgnored) {
  const std::string body = R"(
    @%p7 mbarrier.init.shared.b64 [%smem+512], 32; bar.sync 0; setp.eq.u32 %p0, %warp, 1; @%p0 bra WRITE;
    mbarrier.try_wait.parity.shared.b64 %p0, [%smem+512], 0; ld.shared.u32 %r0, [%my_smem+128]; ret;
    WRITE: st.shared.u32 [%my_smem], 1; mbarrier.arrive.shared.b64 _, [%smem+512];)";
  set("seed", "1");
  EXPECT_EQ(verdict_of(body, {.threads = 64, .blocks = 200}), "shared-race");
}

TEST_F(Hazards, AWarningOfUnwrittenMemoryHidesNoLaterReport) {
  const std::string body = "ld.shared.u32 %r0, [%my_smem];\n ld.global.u32 %r1, [%my_out];";
  EXPECT_EQ(verdict_of(body), "uninitialized-shared");
  set("hazards", "uninitialized-shared=warn");
  EXPECT_EQ(launch(body), CUDA_ERROR_LAUNCH_FAILED);
  EXPECT_EQ(verdict(), "warning:uninitialized-shared uninitialized-global");
  set("hazards", "uninitialized-shared=warn,uninitialized-global=warn");
  EXPECT_EQ(verdict_of(body), "warning:uninitialized-shared warning:uninitialized-global");
}

TEST_F(Hazards, SeverityIsASetting) {
  const std::string racy = replaced(kExchange, "bar.sync 1;", "");
  EXPECT_EQ(launch(racy, {.threads = 64}), CUDA_ERROR_LAUNCH_FAILED);
  set("hazards", "shared-race=warn");
  EXPECT_EQ(launch(racy, {.threads = 64, .blocks = 9}), CUDA_SUCCESS);
  EXPECT_TRUE(verdict().starts_with("warning:shared-race")) << verdict();
  set("hazards", "shared-race=waive");
  EXPECT_EQ(verdict_of(racy, {.threads = 64}), "");
  set("hazards", "shared-race=error");
  set("checks", "0");
  EXPECT_EQ(verdict_of(racy, {.threads = 64}), "");
}

TEST_F(Hazards, AReportNamesBothPartiesAndTheirSourceLines) {
  launch(load(ptx_kernel(R"(.loc 1 20 3
    st.shared.u32 [%my_smem], %t;
    .loc 1 31 3
    .loc 2 7 1, function_name $name, inlined_at 1 31 3
    ld.shared.u32 %r0, [%my_smem+4];)") +
              ".file 1 \"kernel.cu\"\n.file 2 \"helper.cuh\""));
  EXPECT_EQ(extension().report(0)->ptx_line, 20);
  EXPECT_STREQ(extension().last_error(),
               "shared-race in test, block (0, 0, 0): shared address 0x404 is accessed by two "
               "threads with no barrier between them\n"
               "  thread 0 (warp 0) reads it\n"
               "    PTX line 20: ld.shared.u32 %r0, [%my_smem+4];\n"
               "    from helper.cuh:7\n"
               "    inlined at kernel.cu:31\n"
               "  thread 1 (warp 0) wrote it\n"
               "    PTX line 17: st.shared.u32 [%my_smem], %t;\n"
               "    from kernel.cu:20");
}

}  // namespace
}  // namespace kgen::emulator_test
