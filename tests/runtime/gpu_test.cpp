// What a GPU's driver is asked to do, seen through the recording driver.
#include <dlfcn.h>
#include <gtest/gtest.h>

#include <cstdlib>

#include "runtime/loaded_program.h"
#include "runtime/weight_set.h"
#include "support/error.h"
#include "tests/runtime/recording_driver.h"
#include "tests/runtime/sample.h"
#include "tests/testing/errors.h"

namespace kgen::runtime {
namespace {

using Calls = std::vector<std::string>;
using testing::throws;

class GpuTest : public ::testing::Test {
 protected:
  GpuTest() {
    recorder = {};
    setenv("KGEN_DRIVER", KGEN_RECORDING_DRIVER, 1);
  }
  ~GpuTest() override {
    EXPECT_EQ(recorder.live_objects, 0);
    unsetenv("KGEN_DRIVER");
  }

  Calls take_calls() { return std::exchange(recorder.calls, {}); }

  RecordingDriver& recorder = *reinterpret_cast<decltype(&recording_driver)>(
      dlsym(dlopen(KGEN_RECORDING_DRIVER, RTLD_NOW), "recording_driver"))();
  CUstream stream = reinterpret_cast<CUstream>(0x51);
  std::vector<CUdeviceptr> weights = {1000, 2000};
  CUdeviceptr x = 0x1000000;
  CUdeviceptr y = 0x2000000;
  Call call{.batch = 200,
            .inputs = {&x, 1},
            .outputs = {&y, 1},
            .workspace = 0x3000000,
            .workspace_bytes = 256 + 400 * kRowBytes,
            .stream = stream};
};

TEST_F(GpuTest, DescribesTheDevice) {
  recorder.compute_capability = 89;
  const Context context(Driver::open_gpu());
  EXPECT_FALSE(context.driver().is_emulator());
  EXPECT_EQ(context.device().name, "Recorder");
  EXPECT_EQ(context.device().compute_capability, 89);
  EXPECT_EQ(context.device().sm_count, 114);
  EXPECT_EQ(context.device().memory_bytes, int64_t{80} << 30);
  EXPECT_TRUE(throws<MachineError>([] { Context(Driver::open_gpu(), 1); }, {"no device 1"}));
}

TEST_F(GpuTest, SaysWhyThereIsNone) {
  recorder.device_count = 0;
  EXPECT_TRUE(throws<MachineError>(Driver::open_gpu, {"no GPU", "has no device"}));
  recorder.init_result = CUDA_ERROR_NO_DEVICE;
  EXPECT_TRUE(throws<MachineError>(Driver::open_gpu, {"CUDA error 100", "as scripted"}));
  recorder.version_result = CUDA_ERROR_STUB_LIBRARY;
  EXPECT_TRUE(throws<MachineError>(Driver::open_gpu, {"stub for linking"}));
  setenv("KGEN_DRIVER", "libm.so.6", 1);
  EXPECT_TRUE(throws<MachineError>(Driver::open_gpu, {"libm.so.6 is not a CUDA driver"}));
  setenv("KGEN_DRIVER", "/nowhere/libcuda.so.1", 1);
  EXPECT_TRUE(throws<MachineError>(Driver::open_gpu, {"/nowhere/libcuda.so.1", "KGEN_DRIVER"}));
}

TEST_F(GpuTest, GetsTheCubinAndNeverThePtx) {
  const Context context(Driver::open_gpu());
  Program program = sample_program();
  const LoadedProgram loaded(context, program);
  EXPECT_EQ(take_calls(), (Calls{"load " + program.modules[0].cubin, "find double_scale",
                                 "find scale_rows", "find add_bias", "opt in to 49280"}));

  program.modules[0].cubin = program.modules[0].ptx;
  EXPECT_TRUE(throws<InputError>([&] { LoadedProgram(context, program); }, {"has no cubin"}));
  EXPECT_EQ(take_calls(), Calls{});
}

TEST_F(GpuTest, AKernelKeepsTheLargestOptInOfItsLaunches) {
  const Context context(Driver::open_gpu());
  Program program = sample_program();
  program.launches.push_back(program.launches.back());
  program.launches.back().dynamic_shared_bytes = 128;
  const LoadedProgram loaded(context, program);
  EXPECT_EQ(take_calls().back(), "opt in to 49280");
}

TEST_F(GpuTest, RefusesAnotherArchitectureAndAnOldDriver) {
  const auto load = [] {
    const Context context(Driver::open_gpu());
    const LoadedProgram loaded(context, sample_program());
  };
  recorder.version = 12040;
  EXPECT_TRUE(throws<MachineError>(load, {"CUDA 13.0", "supports 12.4", "update"}));
  recorder.compute_capability = 80;
  EXPECT_TRUE(throws<MachineError>(load, {"sm_90a", "Recorder is sm_80", "--arch sm_80"}));
}

TEST_F(GpuTest, BindingCopiesOnlyWhatLaunchesRead) {
  const Context context(Driver::open_gpu());
  const LoadedProgram loaded(context, sample_program());
  take_calls();
  const WeightSet set(loaded, weights, stream);
  EXPECT_EQ(take_calls(), (Calls{"allocate 384", "allocate 128", "copy 128 from 2000 on 0x51",
                                 "launch 1 x 32 shared 0 on 0x51", "wait"}));
}

TEST_F(GpuTest, ALaunchOnlyQueuesKernelsOnTheCallersStream) {
  const Context context(Driver::open_gpu());
  Program program = sample_program();
  auto& map = std::get<TensorMap>(program.launches[1].arguments[1]);
  map.type = TensorMap::Type::kTfloat32;
  map.swizzle_bytes = 128;
  const LoadedProgram loaded(context, program);
  const WeightSet set(loaded, weights);
  take_calls();

  loaded.launch(set, call);
  const std::string encoding =
      kgen::format("map 200 type {} swizzle {} promotion {}", int{CU_TENSOR_MAP_DATA_TYPE_TFLOAT32},
                   int{CU_TENSOR_MAP_SWIZZLE_128B}, int{CU_TENSOR_MAP_L2_PROMOTION_L2_128B});
  EXPECT_EQ(take_calls(), (Calls{"launch 114 x 32 shared 0 on 0x51", encoding,
                                 "launch 200 x 32 shared 49280 on 0x51"}));
  loaded.launch_one(0, set, call);
  EXPECT_EQ(take_calls(), Calls{"launch 114 x 32 shared 0 on 0x51"});
}

TEST_F(GpuTest, AWrongCallQueuesNothing) {
  const Context context(Driver::open_gpu());
  Program program = sample_program();
  program.launches[1].grid.blocks_per_group = 1 << 12;
  const LoadedProgram loaded(context, program);
  const LoadedProgram twin(context, program);
  const WeightSet set(loaded, weights);
  take_calls();
  EXPECT_TRUE(throws<InputError>([&] { twin.launch(set, call); }, {"another program"}));

  const auto refuses = [&](auto& field, auto value, std::string_view words) {
    const auto right = std::exchange(field, value);
    auto result = throws<InputError>([&] { loaded.launch(set, call); }, {words});
    field = right;
    return result;
  };
  EXPECT_TRUE(refuses(call.batch, 0, "a batch from 1"));
  EXPECT_TRUE(refuses(call.batch, 201, "a batch of 201 needs 51712"));
  EXPECT_TRUE(refuses(call.batch, 1 << 19, "more blocks than a grid holds"));
  EXPECT_TRUE(refuses(call.inputs, std::span(weights), "takes 1 inputs (x), but was given 2"));
  EXPECT_TRUE(refuses(x, x + 4, "input 'x' is at 0x1000004, which is no multiple of 16"));
  EXPECT_TRUE(refuses(y, 0, "output 'y' is null"));
  EXPECT_TRUE(refuses(y, x + 199 * kRowBytes, "output 'y' overlaps input 'x'"));
  EXPECT_TRUE(refuses(call.workspace, y - 256, "workspace of 'sample' overlaps output 'y'"));
  EXPECT_TRUE(refuses(call.workspace, 0, "the workspace has 0 bytes"));
  EXPECT_TRUE(refuses(call.workspace, call.workspace + 16, "no multiple of 256"));
  EXPECT_EQ(take_calls(), Calls{});

  y = x + 200 * kRowBytes;  // touching is not overlapping
  loaded.launch(set, call);
  EXPECT_EQ(take_calls().size(), 3u);
}

TEST_F(GpuTest, EventsWaitForTheLaterOne) {
  const Context context(Driver::open_gpu());
  Event start(context);
  Event end(context);
  start.record(stream);
  end.record(stream);
  EXPECT_EQ(end.milliseconds_since(start), 1.5);
  EXPECT_EQ(take_calls(), (Calls{"event on 0x51", "event on 0x51", "wait"}));
}

TEST_F(GpuTest, TellsAKernelsFaultFromTheMachines) {
  const Context context(Driver::open_gpu());
  recorder.synchronize_result = CUDA_ERROR_ILLEGAL_ADDRESS;
  EXPECT_THROW(context.synchronize(), KernelError);
  recorder.synchronize_result = CUDA_ERROR_ECC_UNCORRECTABLE;
  EXPECT_THROW(context.synchronize(), MachineError);
}

}  // namespace
}  // namespace kgen::runtime
