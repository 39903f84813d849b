// Stream capture and replay.
#include <functional>

#include "tests/emulator/harness.h"

namespace kgen::emulator_test {
namespace {

class Graph : public EmulatorTest {
 protected:
  Graph() { must(cuStreamCreate(&stream_, CU_STREAM_NON_BLOCKING)); }

  CUstream stream_ = nullptr;
  CUgraph graph_ = nullptr;
};

TEST_F(Graph, RunsNothingUntilItIsLaunchedAndThenReadsMemoryAfresh) {
  const CUfunction increment = load(ptx_kernel(
      "ld.global.u32 %r0, [%my_in]; add.u32 %r0, %r0, 1; st.global.u32 [%my_out], %r0;"));
  const CUdeviceptr copy = upload(std::vector<uint32_t>(2, 99));
  must(cuStreamBeginCapture(stream_, CU_STREAM_CAPTURE_MODE_GLOBAL));
  CUdeviceptr written = out;
  void* arguments[] = {&written, &in, &map};
  must(cuLaunchKernel(increment, 1, 1, 1, 32, 1, 1, 16384, stream_, arguments, nullptr));
  written = 0;  // the graph has its own copy of the arguments
  must(cuMemcpyDtoDAsync(copy, out + 4, 4, stream_));
  must(cuMemsetD32Async(copy + 4, 7, 1, stream_));
  must(cuStreamEndCapture(stream_, &graph_));
  EXPECT_EQ(download(copy, 2), std::vector<uint32_t>({99, 99}));

  CUgraphExec executable = nullptr;
  must(cuGraphInstantiate(&executable, graph_, 0));
  must(cuGraphDestroy(graph_));
  must(cuGraphLaunch(executable, stream_));
  EXPECT_EQ(download(copy, 2), std::vector<uint32_t>({2, 7}));
  must(cuMemsetD32(in, 40, 32));
  must(cuGraphLaunch(executable, nullptr));
  EXPECT_EQ(download(copy, 2), std::vector<uint32_t>({41, 7}));
  must(cuGraphExecDestroy(executable));
  EXPECT_EQ(cuGraphLaunch(executable, nullptr), CUDA_ERROR_INVALID_HANDLE);
}

TEST_F(Graph, WaitingAllocatingOrFreeingSpoilsACapture) {
  CUdeviceptr address = 0;
  void* host = nullptr;
  const std::function<CUresult()> calls[] = {
      [] { return cuCtxSynchronize(); },        [&] { return cuStreamSynchronize(stream_); },
      [&] { return cuMemAlloc(&address, 4); },  [&] { return cuMemFree(in); },
      [&] { return cuMemAllocHost(&host, 4); }, [&] { return cuMemFreeHost(host); }};
  for (const auto& call : calls) {
    must(cuStreamBeginCapture(stream_, CU_STREAM_CAPTURE_MODE_GLOBAL));
    EXPECT_EQ(call(), CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED);
    EXPECT_EQ(cuStreamEndCapture(stream_, &graph_), CUDA_ERROR_STREAM_CAPTURE_INVALIDATED);
    EXPECT_EQ(call(), CUDA_SUCCESS);
  }
  EXPECT_EQ(cuStreamBeginCapture(nullptr, CU_STREAM_CAPTURE_MODE_GLOBAL),
            CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED);
}

TEST_F(Graph, ACaptureEndsWithItsStream) {
  must(cuStreamBeginCapture(stream_, CU_STREAM_CAPTURE_MODE_GLOBAL));
  must(cuStreamDestroy(stream_));
  EXPECT_EQ(cuMemFree(out), CUDA_SUCCESS);
}

TEST_F(Graph, ACaptureEndsWithItsContext) {
  CUcontext context;
  must(cuCtxCreate(&context, nullptr, 0, 0));
  must(cuStreamCreate(&stream_, CU_STREAM_NON_BLOCKING));
  must(cuStreamBeginCapture(stream_, CU_STREAM_CAPTURE_MODE_GLOBAL));
  must(cuCtxDestroy(context));
  EXPECT_EQ(cuMemFree(out), CUDA_SUCCESS);
}

}  // namespace
}  // namespace kgen::emulator_test
