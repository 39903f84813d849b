// The Driver API: its limits, its error codes, and the extension.
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cstdlib>
#include <thread>

#include "tests/emulator/harness.h"

namespace kgen::emulator_test {
namespace {

using Driver = EmulatorTest;

constexpr const char* kMarkBlock =
    "mad.wide.u32 %rd0, %block, 4, %out; add.u32 %r0, %block, 1; @%p7 st.global.u32 [%rd0], %r0;";

int device_attribute(CUdevice_attribute attribute) {
  int value = -1;
  must(cuDeviceGetAttribute(&value, attribute, 0));
  return value;
}

TEST_F(Driver, TheDeviceFollowsTheSettings) {
  set("sms", "5");
  EXPECT_EQ(device_attribute(CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT), 5);
  EXPECT_EQ(device_attribute(CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN), 232448);
  set("capability", "8.0");
  EXPECT_EQ(device_attribute(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR), 8);
  EXPECT_EQ(device_attribute(CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN), 166912);
  CUmodule module;
  EXPECT_EQ(cuModuleLoadData(&module, ptx_kernel("").c_str()), CUDA_ERROR_NO_BINARY_FOR_GPU);
}

TEST_F(Driver, ABadSettingSaysWhatIsAllowedAndChangesNothing) {
  EXPECT_EQ(extension().set("sms", "4x"), 1);
  EXPECT_STREQ(extension().last_error(), "sms is a whole number from 1 to 1024, not '4x'");
  EXPECT_EQ(extension().set("colour", "1"), 1);
  EXPECT_EQ(extension().get("colour"), nullptr);
  const std::string before = extension().get("hazards");
  EXPECT_EQ(extension().set("hazards", "shared-race=waive,deadlock=waive"), 1);
  EXPECT_EQ(extension().get("hazards"), before);
}

// Each of these runs in a fresh process, which has not read the environment yet.
TEST(DriverStart, SettingsComeFromTheEnvironment) {
  GTEST_FLAG_SET(death_test_style, "threadsafe");
  const auto count_sms = [](const char* value) {
    setenv("KGEN_EMULATOR_SMS", value, 1);
    int count = 0;
    if (cuDeviceGetCount(&count) != CUDA_ERROR_NOT_INITIALIZED) std::exit(100);
    std::exit(cuInit(0) == CUDA_SUCCESS ? device_attribute(CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT)
                                        : 101);
  };
  EXPECT_EXIT(count_sms("7"), ::testing::ExitedWithCode(7), "");
  EXPECT_EXIT(count_sms("many"), ::testing::ExitedWithCode(101),
              "KGEN_EMULATOR_SMS: sms is a whole number");
}

TEST_F(Driver, LaunchLimits) {
  const CUfunction function = load(ptx_kernel(""));
  EXPECT_EQ(launch(function, {.threads = 1024, .shared_bytes = 49152}), CUDA_SUCCESS);
  EXPECT_EQ(launch(function, {.threads = 1025}), CUDA_ERROR_INVALID_VALUE);
  EXPECT_EQ(launch(function, {.blocks = 0}), CUDA_ERROR_INVALID_VALUE);
  EXPECT_EQ(launch(function, {.shared_bytes = 49153}), CUDA_ERROR_INVALID_VALUE);
  EXPECT_EQ(cuFuncSetAttribute(function, CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES, 232449),
            CUDA_ERROR_INVALID_VALUE);
  must(cuFuncSetAttribute(function, CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES, 232448));
  EXPECT_EQ(launch(function, {.shared_bytes = 232448}), CUDA_SUCCESS);
  void* arguments[] = {&out, &in, &map};
  EXPECT_EQ(cuLaunchKernel(function, 1, 65536, 1, 32, 1, 1, 0, nullptr, arguments, nullptr),
            CUDA_ERROR_INVALID_VALUE);
  EXPECT_EQ(cuLaunchKernel(function, 1, 1, 1, 32, 1, 1, 0, nullptr, nullptr, nullptr),
            CUDA_ERROR_INVALID_VALUE);

  extension().set_register_count(function, 168);
  EXPECT_EQ(launch(function, {.threads = 384}), CUDA_SUCCESS);
  EXPECT_EQ(launch(function, {.threads = 416}), CUDA_ERROR_LAUNCH_OUT_OF_RESOURCES);
  EXPECT_EQ(launch(load(ptx_kernel("", ".maxntid 64, 1, 1")), {.threads = 96}),
            CUDA_ERROR_INVALID_VALUE);
  EXPECT_EQ(launch(load(ptx_kernel("", ".reqntid 64")), {.threads = 32}), CUDA_ERROR_INVALID_VALUE);
}

TEST_F(Driver, Occupancy) {
  const CUfunction function = load(ptx_kernel(""));
  const auto blocks = [&](int registers, int threads, size_t shared_bytes) {
    int count = -1;
    extension().set_register_count(function, registers);
    must(cuOccupancyMaxActiveBlocksPerMultiprocessor(&count, function, threads, shared_bytes));
    return count;
  };
  EXPECT_EQ(blocks(32, 32, 0), 32);
  EXPECT_EQ(blocks(32, 256, 0), 8);
  EXPECT_EQ(blocks(72, 256, 0), 3);
  EXPECT_EQ(blocks(32, 256, 49152), 4);
}

TEST_F(Driver, StaleHandlesAndBadRangesAreErrors) {
  CUmodule module;
  CUfunction function;
  EXPECT_EQ(cuModuleLoadData(&module, "\177ELF"), CUDA_ERROR_NO_BINARY_FOR_GPU);
  must(cuModuleLoadData(&module, ptx_kernel("").c_str()));
  EXPECT_EQ(cuModuleGetFunction(&function, module, "other"), CUDA_ERROR_NOT_FOUND);
  must(cuModuleGetFunction(&function, module, "test"));
  must(cuModuleUnload(module));
  EXPECT_EQ(launch(function), CUDA_ERROR_INVALID_HANDLE);

  uint32_t word = 0;
  CUdeviceptr address;
  EXPECT_EQ(cuMemcpyDtoH(&word, in + 4 * kWords - 3, 4), CUDA_ERROR_INVALID_VALUE);
  EXPECT_EQ(cuMemsetD32(in + 2, 0, 1), CUDA_ERROR_INVALID_VALUE);
  EXPECT_EQ(cuMemAlloc(&address, 0), CUDA_ERROR_INVALID_VALUE);
  EXPECT_EQ(cuMemAlloc(&address, size_t{81} << 30), CUDA_ERROR_OUT_OF_MEMORY);
  EXPECT_EQ(cuMemFree(in + 4), CUDA_ERROR_INVALID_VALUE);
  must(cuMemFree(in));
  EXPECT_EQ(cuMemFree(in), CUDA_ERROR_INVALID_VALUE);
  const char* name = nullptr;
  must(cuGetErrorName(CUDA_ERROR_INVALID_VALUE, &name));
  EXPECT_STREQ(name, "CUDA_ERROR_INVALID_VALUE");
}

TEST_F(Driver, AContextBelongsToAThreadAndOwnsItsMemory) {
  CUdeviceptr address = 0;
  std::thread([&] {
    EXPECT_EQ(cuMemAlloc(&address, 4), CUDA_ERROR_INVALID_CONTEXT);
    CUcontext primary;
    must(cuDevicePrimaryCtxRetain(&primary, 0));
    must(cuCtxPushCurrent(primary));
    EXPECT_EQ(cuMemAlloc(&address, 4), CUDA_SUCCESS);
    must(cuDevicePrimaryCtxRelease(0));
    EXPECT_EQ(cuCtxSynchronize(), CUDA_ERROR_INVALID_CONTEXT);
  }).join();
  EXPECT_EQ(cuMemsetD32(address, 0, 1), CUDA_ERROR_INVALID_VALUE);
  EXPECT_EQ(cuMemsetD32(in, 0, 1), CUDA_SUCCESS);
}

TEST_F(Driver, StreamsAndEvents) {
  CUstream stream;
  CUevent start, end;
  must(cuStreamCreate(&stream, CU_STREAM_NON_BLOCKING));
  must(cuEventCreate(&start, 0));
  must(cuEventCreate(&end, 0));
  must(cuEventRecord(start, stream));
  float milliseconds = -1;
  EXPECT_EQ(cuEventElapsedTime(&milliseconds, start, end), CUDA_ERROR_INVALID_HANDLE);
  must(cuMemcpyDtoDAsync(out, in + 8, 8, stream));
  must(cuMemsetD16Async(out + 8, 0x1234, 2, stream));
  must(cuEventRecord(end, stream));
  must(cuEventElapsedTime(&milliseconds, start, end));
  EXPECT_GE(milliseconds, 0);
  EXPECT_EQ(download(out, 3), (std::vector<uint32_t>{2, 3, 0x12341234}));
  must(cuStreamDestroy(stream));
  EXPECT_EQ(cuStreamSynchronize(stream), CUDA_ERROR_INVALID_HANDLE);
}

TEST_F(Driver, EntryPointsAreFoundByTheirPlainNames) {
  void* found = nullptr;
  CUdriverProcAddressQueryResult status;
  must(cuGetProcAddress("cuMemAlloc", &found, CUDA_VERSION, 0, &status));
  EXPECT_EQ(found, reinterpret_cast<void*>(&cuMemAlloc));
  must(cuGetProcAddress("cuCtxCreate", &found, CUDA_VERSION, 0, &status));
  EXPECT_EQ(found, reinterpret_cast<void*>(&cuCtxCreate));
  must(cuGetProcAddress("cuTexObjectCreate", &found, CUDA_VERSION, 0, &status));
  EXPECT_EQ(found, nullptr);
  EXPECT_EQ(status, CU_GET_PROC_ADDRESS_SYMBOL_NOT_FOUND);
}

TEST_F(Driver, TenGigabytesCostOnlyThePagesTouched) {
  const auto peak_megabytes = [] {
    rusage usage;
    getrusage(RUSAGE_SELF, &usage);
    return usage.ru_maxrss >> 10;
  };
  const auto before = peak_megabytes();
  constexpr size_t kBytes = size_t{10} << 30;
  set("counters", "1");
  in = allocate(kBytes);
  out = allocate(kBytes);
  must(cuMemsetD8(in, 0, kBytes));
  must(cuMemsetD32(in + kBytes - 4, 41, 1));
  const uint64_t last_block = kBytes / 1024 - 1;
  extension().select_blocks(&last_block, 1);
  must(launch(
      R"(mad.wide.u32 %rd0, %block, 1024, %my_in;  ld.global.u32 %r0, [%rd0];  add.u32 %r0, %r0, 1;
                 mad.wide.u32 %rd0, %block, 1024, %my_out;  st.global.u32 [%rd0], %r0;)",
      {.threads = 256, .blocks = last_block + 1}));
  EXPECT_EQ(download(out + kBytes - 8, 2), (std::vector<uint32_t>{1, 42}));
  EXPECT_LT(peak_megabytes() - before, 100);
}

TEST_F(Driver, EveryBlockRunsOnceOnEverySchedule) {
  set("threads", "3");
  for (const char* seed : {"0", "1", "2"}) {
    set("seed", seed);
    must(cuMemsetD32(out, 0, kWords));
    must(launch(kMarkBlock, {.blocks = 6000}));
    const auto marks = download(out, 6000);
    for (uint32_t block = 0; block < 6000; ++block) ASSERT_EQ(marks[block], block + 1);
  }
}

TEST_F(Driver, ThreadsLaunchAtOnceAndKeepTheirOwnReports) {
  CUcontext context;
  must(cuCtxGetCurrent(&context));
  const auto launch_often = [&](const char* body, const char* expected) {
    must(cuCtxSetCurrent(context));
    for (int i = 0; i < 100; ++i)
      EXPECT_EQ(verdict_of(body, {.threads = 64, .blocks = 8}), expected);
  };
  std::thread clean(launch_often, kMarkBlock, ""),
      racy(launch_often, "st.shared.u32 [%smem], %t;", "shared-race");
  clean.join();
  racy.join();
}

TEST_F(Driver, AForkedChildCanLaunch) {
  must(launch(kMarkBlock, {.blocks = 6000}));
  const pid_t child = fork();
  if (child == 0) _exit(launch(kMarkBlock, {.blocks = 6000}) == CUDA_SUCCESS ? 0 : 1);
  int status = -1;
  waitpid(child, &status, 0);
  EXPECT_EQ(status, 0);
}

TEST_F(Driver, TheProgressCallbackCanStopAKernelThatNeverEnds) {
  uint64_t total = 0;
  const auto stop = [](void* user, uint64_t, uint64_t blocks) {
    *static_cast<uint64_t*>(user) = blocks;
    return 1;
  };
  extension().set_progress(stop, &total);
  EXPECT_EQ(launch("FOREVER: bra FOREVER;", {.blocks = 5}), CUDA_ERROR_LAUNCH_TIMEOUT);
  EXPECT_EQ(total, 5u);
}

}  // namespace
}  // namespace kgen::emulator_test
