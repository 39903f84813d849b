// Programmatic dependent launch: which accesses may meet those of an earlier launch.
#include <functional>
#include <string>
#include <vector>

#include "tests/emulator/harness.h"

namespace kgen::emulator_test {
namespace {

const std::string kWait = "griddepcontrol.wait;";
const std::string kLetGo = "griddepcontrol.launch_dependents;";
const std::string kReadIn = "ld.global.u32 %r0, [%my_in];";
const std::string kWriteIn = "st.global.u32 [%my_in], %t;";
const std::string kReadOut = "ld.global.u32 %r0, [%my_out];";
const std::string kWriteOut = "st.global.u32 [%my_out], %t;";

class DependentLaunch : public EmulatorTest {
 protected:
  DependentLaunch() { must(cuStreamCreate(&stream_, CU_STREAM_NON_BLOCKING)); }

  CUresult queue(const std::string& body, bool is_dependent) {
    CUlaunchAttribute attribute{.id = CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION};
    attribute.value.programmaticStreamSerializationAllowed = is_dependent;
    const CUlaunchConfig config{1, 1, 1, 64, 1, 1, 1024, stream_, &attribute, 1};
    void* arguments[] = {&out, &in, &map};
    return cuLaunchKernelEx(&config, load(ptx_kernel(body)), arguments, nullptr);
  }

  // The verdict on the last of some dependent launches, after one that reads `in` and writes `out`.
  std::string verdict_after(const std::vector<std::string>& between, const std::string& last) {
    must(queue(kReadIn + kWriteOut, false));
    for (const std::string& body : between) must(queue(body, true));
    const CUresult result = queue(last, true);
    if (verdict().empty()) must(result);
    return verdict();
  }

  CUstream stream_ = nullptr;
};

TEST_F(DependentLaunch, OnlyReadsOfWhatIsNotWrittenMayComeBeforeTheWait) {
  EXPECT_EQ(verdict_after({}, kReadIn + kWait + kReadOut + kWriteOut), "");
  for (const std::string& access : {kReadOut, kWriteOut, kWriteIn}) {
    EXPECT_EQ(verdict_after({}, access + kWait), "launch-race") << access;
    EXPECT_EQ(verdict_after({}, kWait + access), "") << access;
    must(queue(kReadIn + kWriteOut, false));
    EXPECT_EQ(queue(kLetGo + access + kWait, false), CUDA_SUCCESS) << access;
  }
}

TEST_F(DependentLaunch, CopiesAreAccessesToo) {
  for (const char* copy :
       {"cp.async.ca.shared.global [%my_smem], [%my_out], 4;  cp.async.wait_all;",
        R"(@!%p7 ret;  mbarrier.init.shared.b64 [%smem], 1;
           mbarrier.arrive.expect_tx.shared.b64 _, [%smem], 16;
           cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes [%smem+16], [%out], 16, [%smem];
           WAIT: mbarrier.try_wait.parity.shared.b64 %p0, [%smem], 0;  @!%p0 bra WAIT;)",
        R"(st.shared.u32 [%my_smem], %t;  fence.proxy.async;  bar.sync 0;
           @%p7 cp.async.bulk.global.shared::cta.bulk_group [%in], [%smem], 16;
           cp.async.bulk.commit_group;  cp.async.bulk.wait_group 0;)"}) {
    EXPECT_EQ(verdict_after({}, kWait + copy), "") << copy;
    EXPECT_EQ(verdict_after({}, copy + kWait), "launch-race") << copy;
  }
}

TEST_F(DependentLaunch, OneThreadsWaitCoversThoseThatAreOrderedAfterIt) {
  const std::string one_waits = "@%p7 " + kWait;
  const std::string first_warp = "setp.eq.u32 %p0, %warp, 0;  @%p0 " + kReadOut;
  for (const char* seed : {"0", "1", "2", "3"}) {
    set("seed", seed);
    EXPECT_EQ(verdict_after({}, one_waits + "@%p7 " + kReadOut), "");
    EXPECT_EQ(verdict_after({}, one_waits + first_warp), "launch-race");
    EXPECT_EQ(verdict_after({}, one_waits + "bar.warp.sync -1;" + first_warp), "");
    EXPECT_EQ(verdict_after({}, one_waits + "bar.warp.sync -1;" + kReadOut), "launch-race");
    EXPECT_EQ(verdict_after({}, one_waits + "bar.sync 0;" + kReadOut), "");
    EXPECT_EQ(verdict_after({}, "bar.sync 0;" + one_waits + kReadOut), "launch-race");
  }
}

TEST_F(DependentLaunch, ALaunchInBetweenHoldsItsDependentsOnlyIfItWaitsFirst) {
  EXPECT_EQ(verdict_after({kWait}, kReadOut), "");
  EXPECT_EQ(verdict_after({kWait + kLetGo}, kReadOut), "");
  EXPECT_EQ(verdict_after({kLetGo + kWait}, kReadOut), "launch-race");
  EXPECT_EQ(verdict_after({"@%p7 " + kWait + kLetGo}, kReadOut), "launch-race");
  EXPECT_EQ(verdict_after({kLetGo + kWait, kLetGo + kWait}, kReadOut), "launch-race");
  EXPECT_EQ(verdict_after({kLetGo + kWait, kWait}, kReadOut), "");
  EXPECT_EQ(verdict_after({kLetGo + kWait, kLetGo + kWait}, kReadIn + kWait + kReadOut), "");
}

TEST_F(DependentLaunch, AWaitDoesNotReachPastALaunchThatNeverWaits) {
  EXPECT_EQ(verdict_after({""}, kWait + kReadOut), "launch-race");
  EXPECT_EQ(verdict_after({"", kWait}, kWait + kReadOut), "launch-race");
  EXPECT_EQ(verdict_after({""}, kWait + kReadIn), "");
  EXPECT_EQ(verdict_after({kWait, ""}, kReadOut), "");
}

TEST_F(DependentLaunch, OtherWorkOrAWaitOnTheHostEndsTheOverlap) {
  CUevent before, after;
  must(cuEventCreate(&before, 0));
  must(cuEventCreate(&after, 0));
  const auto is_clean_after = [&](const std::function<CUresult()>& call) {
    must(queue(kWriteOut, false));
    must(cuEventRecord(before, stream_));
    must(queue(kWriteOut, false));
    must(cuEventRecord(after, stream_));
    must(call());
    return queue(kReadOut, true) == CUDA_SUCCESS;
  };
  EXPECT_TRUE(is_clean_after([&] { return cuStreamSynchronize(stream_); }));
  EXPECT_TRUE(is_clean_after([] { return cuCtxSynchronize(); }));
  EXPECT_TRUE(is_clean_after([&] { return cuEventSynchronize(after); }));
  EXPECT_TRUE(is_clean_after([&] { return cuMemsetD32Async(in, 0, 1, stream_); }));
  EXPECT_TRUE(is_clean_after([&] { return queue("", false); }));
  EXPECT_FALSE(is_clean_after([&] { return cuEventSynchronize(before); }));
  EXPECT_FALSE(is_clean_after([] { return cuStreamSynchronize(nullptr); }));
  EXPECT_FALSE(is_clean_after([&] { return cuMemsetD32Async(in, 0, 1, nullptr); }));
}

TEST_F(DependentLaunch, AGraphKeepsTheOverlapsBetweenItsOwnLaunches) {
  const auto capture = [&](const std::string& second) {
    CUgraph graph;
    CUgraphExec executable;
    must(cuStreamBeginCapture(stream_, CU_STREAM_CAPTURE_MODE_GLOBAL));
    must(queue(kWriteOut, true));
    must(queue(second, true));
    must(cuStreamEndCapture(stream_, &graph));
    must(cuGraphInstantiate(&executable, graph, 0));
    return executable;
  };
  const CUgraphExec waiting = capture(kWait + kReadOut);
  must(queue(kWriteOut, false));
  EXPECT_EQ(cuGraphLaunch(waiting, stream_), CUDA_SUCCESS);
  EXPECT_EQ(queue(kWriteOut, true), CUDA_SUCCESS);
  EXPECT_EQ(cuGraphLaunch(capture(kReadOut + kWait), stream_), CUDA_ERROR_LAUNCH_FAILED);
  EXPECT_EQ(verdict(), "launch-race");
}

}  // namespace
}  // namespace kgen::emulator_test
