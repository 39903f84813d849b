// The Driver API's entry points that are there for other programs than kgen.
#include <unistd.h>

#include <cstdio>
#include <fstream>

#include "tests/emulator/harness.h"

namespace kgen::emulator_test {
namespace {

using Words = std::vector<uint32_t>;

constexpr const char* kCopyWord = "ld.global.u32 %r0, [%my_in]; st.global.u32 [%my_out], %r0;";

class EntryPoints : public EmulatorTest {
 protected:
  EntryPoints() { must(cuStreamCreateWithPriority(&stream_, CU_STREAM_NON_BLOCKING, -1)); }

  CUstream stream_ = nullptr;
  CUmodule module_ = nullptr;
};

TEST_F(EntryPoints, ThePrimaryContextKeepsItsFlagsAndAResetFreesItsMemory) {
  unsigned flags = 0;
  int is_active = -1;
  must(cuDevicePrimaryCtxSetFlags(0, CU_CTX_SCHED_YIELD));
  must(cuDevicePrimaryCtxGetState(0, &flags, &is_active));
  EXPECT_EQ(flags, CU_CTX_SCHED_YIELD);
  EXPECT_EQ(is_active, 0);
  must(cuDevicePrimaryCtxSetFlags(0, 0));

  CUcontext primary;
  must(cuDevicePrimaryCtxRetain(&primary, 0));
  must(cuDevicePrimaryCtxGetState(0, &flags, &is_active));
  EXPECT_EQ(is_active, 1);
  must(cuCtxPushCurrent(primary));
  const CUdeviceptr address = allocate(4);
  must(cuCtxPopCurrent(nullptr));
  must(cuDevicePrimaryCtxReset(0));
  EXPECT_EQ(cuMemFree(address), CUDA_ERROR_INVALID_VALUE);
  EXPECT_EQ(cuMemFree(in), CUDA_SUCCESS);
  EXPECT_EQ(cuDevicePrimaryCtxRelease(0), CUDA_SUCCESS);
  EXPECT_EQ(cuDevicePrimaryCtxReset(1), CUDA_ERROR_INVALID_DEVICE);
}

TEST_F(EntryPoints, CachePreferencesLeaveOccupancyAlone) {
  const CUfunction function = load(ptx_kernel(""));
  extension().set_register_count(function, 32);
  must(cuFuncSetCacheConfig(function, CU_FUNC_CACHE_PREFER_L1));
  int blocks = 0;
  must(cuOccupancyMaxActiveBlocksPerMultiprocessorWithFlags(&blocks, function, 256, 49152,
                                                            CU_OCCUPANCY_DISABLE_CACHING_OVERRIDE));
  EXPECT_EQ(blocks, 4);
  EXPECT_EQ(cuFuncSetCacheConfig(nullptr, CU_FUNC_CACHE_PREFER_L1), CUDA_ERROR_INVALID_HANDLE);
}

TEST_F(EntryPoints, AnAllocationHasARangeAndTakesFromFreeMemory) {
  const auto free_bytes = [] {
    size_t free = 0, total = 0;
    must(cuMemGetInfo(&free, &total));
    EXPECT_EQ(total, size_t{80} << 30);
    return free;
  };
  const size_t before = free_bytes();
  CUdeviceptr address = 0, base = 0;
  size_t bytes = 0;
  must(cuMemAllocAsync(&address, 1000, stream_));
  EXPECT_EQ(free_bytes(), before - 1000);
  must(cuMemGetAddressRange(&base, &bytes, address + 999));
  EXPECT_EQ(base, address);
  EXPECT_EQ(bytes, 1000u);
  EXPECT_EQ(cuMemGetAddressRange(&base, &bytes, address - 1), CUDA_ERROR_NOT_FOUND);
  EXPECT_EQ(cuMemGetAddressRange(&base, &bytes, address + 1000), CUDA_ERROR_NOT_FOUND);
  must(cuMemFreeAsync(address, stream_));
  EXPECT_EQ(free_bytes(), before);
  EXPECT_EQ(cuMemGetAddressRange(nullptr, nullptr, address), CUDA_ERROR_NOT_FOUND);
}

TEST_F(EntryPoints, CopiesTellHostFromDeviceByAddress) {
  void *first = nullptr, *second = nullptr;
  must(cuMemAllocHost(&first, 8));
  must(cuMemHostAlloc(&second, 8, CU_MEMHOSTALLOC_PORTABLE));
  const auto unified = [](void* host) { return reinterpret_cast<CUdeviceptr>(host); };
  must(cuMemcpy(unified(first), in + 20, 8));
  must(cuMemcpy(unified(second), unified(first), 8));
  must(cuMemcpyAsync(out, unified(second), 8, stream_));
  must(cuMemcpyAsync(out + 8, in + 28, 4, stream_));
  must(cuMemcpyDtoD(out + 12, in + 32, 4));
  must(cuMemsetD8Async(out + 13, 0xab, 2, stream_));
  EXPECT_EQ(download(out, 4), (Words{5, 6, 7, 0x00abab08}));
  EXPECT_EQ(cuMemcpyDtoD(out, unified(first), 4), CUDA_ERROR_INVALID_VALUE);
  EXPECT_EQ(cuMemcpy(0, in, 4), CUDA_ERROR_INVALID_VALUE);
  must(cuMemFreeHost(first));
  must(cuMemFreeHost(second));
  EXPECT_EQ(cuMemFreeHost(first), CUDA_ERROR_INVALID_VALUE);
}

TEST_F(EntryPoints, ARefusalFillsTheErrorLogAndGivesItsLength) {
  char log[16];
  CUjit_option options[] = {CU_JIT_ERROR_LOG_BUFFER_SIZE_BYTES, CU_JIT_ERROR_LOG_BUFFER};
  const auto expect_log = [&](const char* body, CUresult result, const std::string& text) {
    void* values[] = {reinterpret_cast<void*>(sizeof log), log};
    EXPECT_EQ(cuModuleLoadDataEx(&module_, ptx_kernel(body).c_str(), 2, options, values), result);
    EXPECT_EQ(log, text);
    EXPECT_EQ(reinterpret_cast<uintptr_t>(values[0]), text.size());
  };
  EXPECT_EQ(cuModuleLoadData(&module_, ptx_kernel("frobnicate;").c_str()), CUDA_ERROR_INVALID_PTX);
  const std::string message = extension().last_error();
  expect_log("frobnicate;", CUDA_ERROR_INVALID_PTX, message.substr(0, sizeof log - 1));
  expect_log("", CUDA_SUCCESS, "");
}

TEST_F(EntryPoints, LoadOptionsMayBeNullOnlyIfThereAreNone) {
  const std::string ptx = ptx_kernel("");
  EXPECT_EQ(cuModuleLoadDataEx(&module_, ptx.c_str(), 0, nullptr, nullptr), CUDA_SUCCESS);
  EXPECT_EQ(cuModuleLoadDataEx(&module_, ptx.c_str(), 1, nullptr, nullptr),
            CUDA_ERROR_INVALID_VALUE);
}

TEST_F(EntryPoints, AModuleLoadsFromAFileAndShowsItsVariables) {
  const std::string folder = ::testing::TempDir();
  const std::string path = folder + "kgen_emulator_" + std::to_string(getpid()) + ".ptx";
  std::ofstream(path) << replaced(ptx_kernel(""), ".extern",
                                  ".global .u32 pair[2] = {3, 4};\n.extern");
  const CUresult loaded = cuModuleLoad(&module_, path.c_str());
  std::remove(path.c_str());
  must(loaded);
  CUdeviceptr address = 0;
  size_t bytes = 0;
  must(cuModuleGetGlobal(&address, &bytes, module_, "pair"));
  EXPECT_EQ(bytes, 8u);
  EXPECT_EQ(download(address, 2), (Words{3, 4}));
  EXPECT_EQ(cuModuleGetGlobal(&address, nullptr, module_, "other"), CUDA_ERROR_NOT_FOUND);
  EXPECT_EQ(cuModuleLoad(&module_, path.c_str()), CUDA_ERROR_FILE_NOT_FOUND);
  EXPECT_EQ(cuModuleLoad(&module_, folder.c_str()), CUDA_ERROR_FILE_NOT_FOUND);
}

TEST_F(EntryPoints, QueuedWorkIsAlwaysDone) {
  CUevent event;
  must(cuEventCreate(&event, CU_EVENT_DISABLE_TIMING));
  must(cuMemsetD32Async(out, 1, 1, stream_));
  must(cuEventRecord(event, stream_));
  EXPECT_EQ(cuStreamQuery(stream_), CUDA_SUCCESS);
  EXPECT_EQ(cuEventQuery(event), CUDA_SUCCESS);
  EXPECT_EQ(cuStreamWaitEvent(nullptr, event, 0), CUDA_SUCCESS);
  must(cuEventDestroy(event));
  EXPECT_EQ(cuEventQuery(event), CUDA_ERROR_INVALID_HANDLE);
  EXPECT_EQ(cuStreamWaitEvent(stream_, event, 0), CUDA_ERROR_INVALID_HANDLE);
  must(cuStreamDestroy(stream_));
  EXPECT_EQ(cuStreamQuery(stream_), CUDA_ERROR_INVALID_HANDLE);
}

TEST_F(EntryPoints, AHostFunctionRunsAtOnceOrWithItsGraph) {
  int calls = 0;
  const auto count = [](void* user) { ++*static_cast<int*>(user); };
  must(cuLaunchHostFunc(stream_, count, &calls));
  EXPECT_EQ(calls, 1);
  CUgraph graph;
  CUgraphExec executable;
  must(cuStreamBeginCapture(stream_, CU_STREAM_CAPTURE_MODE_GLOBAL));
  must(cuLaunchHostFunc(stream_, count, &calls));
  must(cuStreamEndCapture(stream_, &graph));
  EXPECT_EQ(calls, 1);
  must(cuGraphInstantiate(&executable, graph, 0));
  must(cuGraphLaunch(executable, stream_));
  EXPECT_EQ(calls, 2);
  EXPECT_EQ(cuLaunchHostFunc(stream_, nullptr, nullptr), CUDA_ERROR_INVALID_VALUE);
}

TEST_F(EntryPoints, AStreamTellsTheStateOfItsCapture) {
  const auto status = [&] {
    CUstreamCaptureStatus result;
    must(cuStreamIsCapturing(stream_, &result));
    return result;
  };
  must(cuStreamBeginCapture(stream_, CU_STREAM_CAPTURE_MODE_GLOBAL));
  EXPECT_EQ(status(), CU_STREAM_CAPTURE_STATUS_ACTIVE);
  EXPECT_EQ(cuStreamQuery(stream_), CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED);
  EXPECT_EQ(status(), CU_STREAM_CAPTURE_STATUS_INVALIDATED);
  CUgraph graph;
  EXPECT_EQ(cuStreamEndCapture(stream_, &graph), CUDA_ERROR_STREAM_CAPTURE_INVALIDATED);
  EXPECT_EQ(status(), CU_STREAM_CAPTURE_STATUS_NONE);
}

TEST_F(EntryPoints, ArgumentsMayComeInOneBuffer) {
  struct {
    CUdeviceptr out, in;
    std::byte padding_and_map[176];  // the kernel aligns its map to 64 bytes
  } arguments{out, in + 8, {}};
  size_t bytes = sizeof arguments;
  void* extra[] = {CU_LAUNCH_PARAM_BUFFER_POINTER, &arguments, CU_LAUNCH_PARAM_BUFFER_SIZE, &bytes,
                   CU_LAUNCH_PARAM_END};
  const CUfunction function = load(ptx_kernel(kCopyWord));
  const auto launch_with = [&](void** separate) {
    return cuLaunchKernel(function, 1, 1, 1, 2, 1, 1, 0, nullptr, separate, extra);
  };
  must(launch_with(nullptr));
  EXPECT_EQ(download(out, 2), (Words{2, 3}));
  void* separate[] = {&out, &in, &map};
  EXPECT_EQ(launch_with(separate), CUDA_ERROR_INVALID_VALUE);
  --bytes;
  EXPECT_EQ(launch_with(nullptr), CUDA_ERROR_INVALID_VALUE);
}

TEST_F(EntryPoints, ATensorMapTakesANewAddress) {
  const auto pointer = [](CUdeviceptr address) { return reinterpret_cast<void*>(address); };
  EXPECT_EQ(cuTensorMapReplaceAddress(&map, pointer(in)), CUDA_ERROR_INVALID_VALUE);
  const cuuint64_t extent = 64;
  const cuuint32_t box = 8, step = 1;
  must(cuTensorMapEncodeTiled(&map, CU_TENSOR_MAP_DATA_TYPE_UINT32, 1, pointer(out), &extent,
                              nullptr, &box, &step, CU_TENSOR_MAP_INTERLEAVE_NONE,
                              CU_TENSOR_MAP_SWIZZLE_NONE, CU_TENSOR_MAP_L2_PROMOTION_NONE,
                              CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE));
  EXPECT_EQ(cuTensorMapReplaceAddress(&map, pointer(in + 4)), CUDA_ERROR_INVALID_VALUE);
  must(cuTensorMapReplaceAddress(&map, pointer(in + 16)));
  EXPECT_EQ(run(R"(@%p7 mbarrier.init.shared.b64 [%smem+128], 1;  bar.sync 0;
    @%p7 mbarrier.arrive.expect_tx.shared.b64 _, [%smem+128], 32;
    @%p7 cp.async.bulk.tensor.1d.shared::cluster.global.mbarrier::complete_tx::bytes
        [%smem], [%map, {0}], [%smem+128];
    WAIT: mbarrier.try_wait.parity.shared.b64 %p0, [%smem+128], 0;  @!%p0 bra WAIT;
    ld.shared.u32 %r0, [%my_smem];  st.global.u32 [%my_out], %r0;)",
                {.threads = 2}),
            (Words{4, 5}));
}

}  // namespace
}  // namespace kgen::emulator_test
