// Clusters: their launches, their barrier, and a ring that two blocks fill for each other.
#include <array>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "tests/emulator/harness.h"

namespace kgen::emulator_test {
namespace {

using Dim3 = std::array<unsigned, 3>;

constexpr Shape kShape{.threads = 64, .blocks = 4};
constexpr const char* kPair = ".explicitcluster .reqnctapercluster 2";

// Thread 0 of each block multicasts half of each step's 32 words, and warp 1 sums them over 6
// steps. Shared memory: stages at 0 and 128, full barriers at 256, empty ones at 272.
constexpr const char* kRing = R"(
  @%p7 mbarrier.init.shared.b64 [%smem+256], 1;
  @%p7 mbarrier.init.shared.b64 [%smem+264], 1;
  @%p7 mbarrier.init.shared.b64 [%smem+272], 2;
  @%p7 mbarrier.init.shared.b64 [%smem+280], 2;
  fence.mbarrier_init.release.cluster;
  barrier.cluster.arrive.relaxed.aligned;  barrier.cluster.wait.aligned;
  mov.u32 %r0, 0;  mov.u32 %r9, %cluster_ctarank;  mov.u32 %r10, 0;
  setp.eq.u32 %p0, %warp, 1;  @%p0 bra CONSUME;
  @!%p7 bra END;

PRODUCE:
  and.b32 %r1, %r0, 1;  mad.lo.u32 %r2, %r1, 128, %smem;  mad.lo.u32 %r3, %r1, 8, %smem;
  bfe.u32 %r4, %r0, 1, 1;  xor.b32 %r4, %r4, 1;
EMPTY: mbarrier.try_wait.parity.shared.b64 %p0, [%r3+272], %r4;  @!%p0 bra EMPTY;
  mbarrier.arrive.expect_tx.shared.b64 _, [%r3+256], 128;
  mad.lo.u32 %r2, %r9, 64, %r2;  mad.wide.u32 %rd0, %r0, 128, %in;  mad.wide.u32 %rd0, %r9, 64, %rd0;
  cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes.multicast::cluster [%r2], [%rd0], 64, [%r3+256], 3;
  add.u32 %r0, %r0, 1;  setp.lt.u32 %p0, %r0, 6;  @%p0 bra PRODUCE;
  bra END;

CONSUME:
  and.b32 %r1, %r0, 1;  mad.lo.u32 %r2, %r1, 128, %smem;  mad.lo.u32 %r3, %r1, 8, %smem;
  bfe.u32 %r4, %r0, 1, 1;
FULL: mbarrier.try_wait.parity.shared.b64 %p0, [%r3+256], %r4;  @!%p0 bra FULL;
  mad.lo.u32 %r2, %lane, 4, %r2;  ld.shared.u32 %r5, [%r2];  add.u32 %r10, %r10, %r5;
  fence.proxy.async;
  setp.lt.u32 %p1, %lane, 2;
  @%p1 mapa.shared::cluster.u32 %r6, %r3, %lane;
  @%p1 mbarrier.arrive.release.cluster.shared::cluster.b64 _, [%r6+272];
  add.u32 %r0, %r0, 1;  setp.lt.u32 %p0, %r0, 6;  @%p0 bra CONSUME;
  mad.lo.u32 %r7, %block, 32, %lane;  mad.wide.u32 %rd1, %r7, 4, %out;  st.global.u32 [%rd1], %r10;

END:
  barrier.cluster.arrive.release;  barrier.cluster.wait.acquire;
)";

constexpr const char* kFirstBarrier =
    "barrier.cluster.arrive.relaxed.aligned;  barrier.cluster.wait.aligned;";
constexpr const char* kLastBarrier =
    "barrier.cluster.arrive.release;  barrier.cluster.wait.acquire;";
constexpr const char* kInitFence = "fence.mbarrier_init.release.cluster;";
constexpr const char* kSync = "barrier.cluster.arrive;  barrier.cluster.wait;";

// For kernels in which rank 0 sends and rank 1, where %p6 holds, receives. Each has one thread.
const std::string kOneWay = std::string(R"(@!%p7 ret;  setp.eq.u32 %p6, %cluster_ctarank, 1;
  mbarrier.init.shared.b64 [%smem], 1;  mapa.shared::cluster.u32 %r1, %smem, 1;)") +
                            kSync;

std::string send(int offset) {
  return "@!%p6 cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes"
         ".multicast::cluster [%smem+" +
         std::to_string(offset) + "], [%in], 16, [%smem], 2;";
}

std::string receive(int parity) {
  return "{ @!%p6 bra DONE;  mbarrier.arrive.expect_tx.shared.b64 _, [%smem], 16;"
         "WAIT: mbarrier.try_wait.parity.shared.b64 %p0, [%smem], " +
         std::to_string(parity) + ";  @!%p0 bra WAIT;  DONE: }";
}

class Clusters : public EmulatorTest {
 protected:
  CUresult launch_grid(CUfunction function, Dim3 grid, Dim3 cluster) {
    CUlaunchAttribute attribute{.id = CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION};
    attribute.value.clusterDim = {cluster[0], cluster[1], cluster[2]};
    const CUlaunchConfig config{grid[0], grid[1], grid[2], 1, 1, 1, 0, nullptr, &attribute, 1};
    void* arguments[] = {&out, &in, &map};
    return cuLaunchKernelEx(&config, function, arguments, nullptr);
  }

  void expect_on_every_schedule(const std::string& body, const char* kind) {
    const CUfunction function = load(ptx_kernel(body, kPair));
    for (int seed = 0; seed < 8; ++seed) {
      set("seed", std::to_string(seed));
      EXPECT_EQ(launch(function, kShape) == CUDA_SUCCESS,
                !*kind || std::string_view(kind).starts_with("warning"));
      EXPECT_EQ(verdict(), kind) << "seed " << seed << ": " << extension().last_error();
    }
  }

  void expect_planted(std::string_view old, std::string_view bug, const char* kind) {
    SCOPED_TRACE(std::string(old) + " -> " + std::string(bug));
    expect_on_every_schedule(replaced(kRing, old, bug), kind);
  }

  static bool last_error_has(std::string_view text) {
    return std::string_view(extension().last_error()).find(text) != std::string_view::npos;
  }

  static std::vector<uint32_t> ring_sums(unsigned blocks) {
    std::vector<uint32_t> sums;
    for (unsigned i = 0; i < 32 * blocks; ++i) sums.push_back(6 * (i % 32) + 32 * 15);
    return sums;
  }
};

TEST_F(Clusters, TheSizeComesFromTheKernelOrTheLaunch) {
  const CUfunction any = load(ptx_kernel("")), pair = load(ptx_kernel("", kPair));
  EXPECT_EQ(launch(pair, {.blocks = 4}), CUDA_SUCCESS);
  EXPECT_EQ(launch_grid(pair, {4, 1, 1}, {2, 1, 1}), CUDA_SUCCESS);
  EXPECT_EQ(launch_grid(any, {4, 2, 2}, {2, 2, 2}), CUDA_SUCCESS);
  for (const CUresult result :
       {launch(pair, {.blocks = 3}), launch_grid(pair, {4, 1, 1}, {4, 1, 1}),
        launch_grid(any, {4, 3, 1}, {2, 2, 1}), launch_grid(any, {4, 1, 1}, {2, 0, 1}),
        launch_grid(any, {3, 3, 1}, {3, 3, 1}), launch(load(ptx_kernel("", ".explicitcluster"))),
        launch_grid(load(ptx_kernel("", ".maxclusterrank 2")), {4, 1, 1}, {4, 1, 1})}) {
    EXPECT_EQ(result, CUDA_ERROR_INVALID_CLUSTER_SIZE);
  }
  int width = 0;
  must(cuFuncGetAttribute(&width, CU_FUNC_ATTRIBUTE_REQUIRED_CLUSTER_WIDTH, pair));
  EXPECT_EQ(width, 2);
}

TEST_F(Clusters, SpecialRegisters) {
  std::string body = R"(mad.lo.u32 %r0, %ctaid.z, %nctaid.y, %ctaid.y;
    mad.lo.u32 %r0, %r0, %nctaid.x, %block;  mad.wide.u32 %rd0, %r0, 60, %out;
    selp.u32 %r1, 1, 0, %is_explicit_cluster;)";
  const auto store = [&](const std::string& value) {
    body += "st.global.u32 [%rd0], " + value + ";  add.u64 %rd0, %rd0, 4;";
  };
  for (const std::string name :
       {"%clusterid", "%nclusterid", "%cluster_ctaid", "%cluster_nctaid"}) {
    for (const char* axis : {".x", ".y", ".z"}) store(name + axis);
  }
  for (const char* name : {"%cluster_ctarank", "%cluster_nctarank", "%r1"}) store(name);
  const CUfunction function = load(ptx_kernel(body));

  std::vector<uint32_t> expected;
  for (uint32_t block = 0; block < 6 * 4 * 2; ++block) {
    const uint32_t x = block % 6, y = block / 6 % 4, z = block / 24;
    expected.insert(expected.end(),
                    {x / 3, y / 2, z, 2, 2, 2, x % 3, y % 2, 0, 3, 2, 1, x % 3 + y % 2 * 3, 6, 1});
  }
  must(launch_grid(function, {6, 4, 2}, {3, 2, 1}));
  EXPECT_EQ(download(out, expected.size()), expected);
  must(launch(function, {.threads = 1, .blocks = 2}));
  EXPECT_EQ(download(out + 60, 15),
            std::vector<uint32_t>({1, 0, 0, 2, 1, 1, 0, 0, 0, 1, 1, 1, 0, 1, 0}));
}

TEST_F(Clusters, TheRingIsRightAndClean) {
  expect_on_every_schedule(kRing, "");
  EXPECT_EQ(download(out, 128), ring_sums(4));
  must(cuMemsetD32(out, 0, 128));
  set("checks", "0");
  expect_on_every_schedule(kRing, "");
  EXPECT_EQ(download(out, 128), ring_sums(4));
}

TEST_F(Clusters, AChosenBlockRunsWithItsPeerAndIsCountedAlone) {
  set("counters", "1");
  must(cuMemsetD32(out, 0, 128));
  const uint64_t chosen = 3;
  extension().select_blocks(&chosen, 1);
  must(launch(load(ptx_kernel(kRing, kPair)), kShape));
  EXPECT_EQ(download(out, 64), std::vector<uint32_t>(64));
  EXPECT_EQ(download(out + 256, 64), ring_sums(2));
  EXPECT_EQ(extension().launch(0)->blocks_run, 1u);
  // It reads its own halves of the six steps, and both halves land in it.
  EXPECT_EQ(extension().block_counters(0, 0)->l2_sectors_read, 6u * 2);
  EXPECT_EQ(extension().block_counters(0, 0)->copy_wavefronts, 6u * 2);
}

TEST_F(Clusters, ARelaxedArrivalPublishesOnlyFencedInitializations) {
  expect_planted(kInitFence, "", "shared-race");
  expect_on_every_schedule(replaced(replaced(kRing, kInitFence, ""), ".relaxed", ""), "");
  const std::string exchange = std::string("st.shared.u32 [%my_smem], %t;") + kInitFence + kSync +
                               "xor.b32 %r1, %my_smem, 128;  ld.shared.u32 %r0, [%r1];";
  expect_on_every_schedule(exchange, "");
  expect_on_every_schedule(replaced(exchange, "arrive;", "arrive.relaxed;"), "shared-race");
}

TEST_F(Clusters, ABlocksOwnBarrierDoesNotOrderItsPeersInitialization) {
  const CUfunction function =
      load(ptx_kernel(replaced(kRing, kFirstBarrier, "bar.sync 0;"), kPair));
  for (int seed = 0; seed < 8; ++seed) {
    set("seed", std::to_string(seed));
    launch(function, kShape);
    // Which one depends on whether the peer has got there yet.
    EXPECT_TRUE(verdict() == "barrier-misuse" || verdict() == "shared-race") << verdict();
  }
}

TEST_F(Clusters, AMulticastWaitsForThePeersReaders) {
  const std::string read = "@%p6 ld.shared.u32 %r0, [%smem+16];  fence.proxy.async;";
  const auto rounds = [&](const std::string& before, const std::string& after) {
    return kOneWay + send(16) + receive(0) + before + kSync + after + send(16) + receive(1);
  };
  expect_on_every_schedule(rounds(read, ""), "");
  expect_on_every_schedule(replaced(rounds(read, ""), "fence.proxy.async;", ""),
                           "warning:read-proxy-fence");
  // The read is ordered neither before the second copy nor after it.
  const std::string relaxed = replaced(kSync, "arrive", "arrive.relaxed");
  expect_on_every_schedule(replaced(rounds("", ""), kSync + send(16) + receive(1),
                                    std::string(kSync) + read + relaxed + send(16) + receive(1)),
                           "stage-reuse");
  // Each consumer releases the stage twice in its own block, and never in the other.
  expect_planted("%r6, %r3, %lane;", "%r6, %r3, %r9;", "stage-reuse");
}

TEST_F(Clusters, EachBlockWaitsForWhatLandsInIt) {
  const std::string read = "@%p6 ld.shared.u32 %r0, [%smem+16];";
  expect_on_every_schedule(kOneWay + send(16) + kSync + receive(0) + read, "");
  expect_on_every_schedule(kOneWay + send(16) + kSync + read + receive(0),
                           "read-before-completion");
  expect_planted("[%r3+256], 3;", "[%r3+256], 1;", "transaction-count");
}

TEST_F(Clusters, AMulticastMustNotLandInThePhaseBefore) {
  const auto rounds = [&](const std::string& between) {
    return kOneWay + send(16) + receive(0) + between + send(32) + receive(1);
  };
  expect_on_every_schedule(rounds(kSync), "");
  expect_on_every_schedule(rounds(replaced(kSync, "arrive", "arrive.relaxed")), "ambiguous-phase");
}

TEST_F(Clusters, ABlockOutlivesWhatItsPeersSendIt) {
  expect_planted(kLastBarrier, "", "peer-exit");
  expect_planted("arrive.release;", "arrive.relaxed;", "peer-exit");
  expect_on_every_schedule(kOneWay + send(16), "peer-exit");
  expect_on_every_schedule(kOneWay + send(16) + kSync, "peer-exit");
  // Waiting for the phases that the last arrivals complete serves as well as the cluster's barrier.
  const std::string drain = R"(
    LAST0: mbarrier.try_wait.parity.shared.b64 %p0, [%smem+272], 0;  @!%p0 bra LAST0;
    LAST1: mbarrier.try_wait.parity.shared.b64 %p0, [%smem+280], 0;  @!%p0 bra LAST1;)";
  expect_on_every_schedule(
      replaced(replaced(kRing, kLastBarrier, ""), "bra PRODUCE;", "bra PRODUCE;" + drain), "");
}

TEST_F(Clusters, ADeadlockNamesTheWarpsOfEveryBlock) {
  expect_planted("setp.lt.u32 %p1, %lane, 2;", "setp.eq.u32 %p1, %lane, %r9;", "deadlock");
  EXPECT_TRUE(last_error_has("waiting here in rank 0") && last_error_has("waiting here in rank 1"))
      << extension().last_error();
}

TEST_F(Clusters, TheBarrierTakesOneArrivalFromEachWarpThatIsLeft) {
  expect_on_every_schedule(
      std::string("setp.eq.u32 %p0, %cluster_ctarank, %warp;  @%p0 ret;") + kSync + kSync, "");
  expect_on_every_schedule(std::string("barrier.cluster.arrive;") + kSync, "barrier-misuse");
  expect_on_every_schedule("barrier.cluster.wait;", "barrier-misuse");
  const auto diverged = [](const std::string& arrive) {
    return "@%p7 bra OTHER;" + arrive + "bra JOIN;  OTHER:" + arrive +
           "JOIN: barrier.cluster.wait;";
  };
  expect_on_every_schedule(diverged("barrier.cluster.arrive;"), "");
  expect_on_every_schedule(diverged("barrier.cluster.arrive.aligned;"), "deadlock");
}

TEST_F(Clusters, BadOperands) {
  expect_planted("[%r3+256], 3;", "[%r3+256], 7;", "illegal-operand");
  expect_planted("[%r3+256], 3;", "[%r3+256], 0;", "illegal-operand");
  expect_planted("%p1, %lane, 2;", "%p1, %lane, 3;", "illegal-operand");
  expect_planted("cluster.shared::cluster.b64", "cluster.shared::cta.b64", "illegal-operand");
  expect_on_every_schedule(kOneWay + "st.shared::cluster.u32 [%r1+16], 1;", "illegal-operand");
  EXPECT_TRUE(last_error_has("distributed shared memory")) << extension().last_error();

  for (const char* refused :
       {"mbarrier.arrive.shared::cluster.b64 %rd0, [%smem];",
        "mbarrier.try_wait.parity.shared::cluster.b64 %p0, [%smem], 0;",
        "barrier.cluster.wait.relaxed;", "fence.mbarrier_init.release.cta;"}) {
    CUmodule module;
    EXPECT_EQ(cuModuleLoadData(&module, ptx_kernel(refused).c_str()), CUDA_ERROR_INVALID_PTX)
        << refused;
  }
}

TEST_F(Clusters, AGenericAddressReachesAPeersBarrier) {
  const std::string signal = R"(cvt.u64.u32 %rd0, %smem;  cvta.shared.u64 %rd0, %rd0;
    mapa.u64 %rd0, %rd0, 1;  @!%p6 mbarrier.arrive.release.cluster.b64 _, [%rd0];  @!%p6 ret;
    WAIT: mbarrier.try_wait.parity.acquire.cluster.shared.b64 %p0, [%smem], 0;  @!%p0 bra WAIT;)";
  expect_on_every_schedule(kOneWay + signal, "");
}

}  // namespace
}  // namespace kgen::emulator_test
