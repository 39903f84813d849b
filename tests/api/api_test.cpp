// Weights, launches and the rules of kgen.h, through libkgen.so.
#include <malloc.h>

#include <algorithm>
#include <filesystem>
#include <optional>
#include <utility>

#include "runtime/tensor_io/tensor_files.h"
#include "support/files.h"
#include "tests/api/fixture.h"
#include "tests/testing/files.h"

static thread_local int allocations = 0;  // by every library of the process

#ifdef __SANITIZE_ADDRESS__
constexpr bool kIsSanitized = true;
extern "C" [[gnu::visibility("default")]] void __sanitizer_malloc_hook(const void*, size_t) {
  ++allocations;
}
#else
constexpr bool kIsSanitized = false;
extern "C" void* __libc_malloc(size_t bytes);
extern "C" [[gnu::visibility("default")]] void* malloc(size_t bytes) noexcept {
  ++allocations;
  return __libc_malloc(bytes);
}
#endif

namespace kgen {
namespace {

using Calls = std::vector<std::string>;

class Api : public ::testing::Test {
 protected:
  Device device = Device::emulator();
  Program program = version1_program(device);
  Weights weights{program, SampleWeights(device, 2, 1).tensors};
  SampleCall call{device, program, 5, 10};
};

TEST_F(Api, AVersion1FileLoadsAndRuns) {
  call.launch(program, weights);
  EXPECT_TRUE(call.gave(41));
}

TEST_F(Api, DescribesTheProgramAtAnyBatch) {
  const kgen_program_info info = program.info();
  EXPECT_STREQ(info.name, "sample");
  EXPECT_STREQ(info.architecture, "sm_90a");
  EXPECT_STREQ(info.precision, "fp32");
  EXPECT_EQ(std::tuple(info.tuned_batch, info.min_batch, info.max_batch),
            std::tuple(4, 1, 1 << 20));
  EXPECT_EQ(std::tuple(info.input_count, info.weight_count, info.output_count, info.kernel_count),
            std::tuple(1u, 2u, 1u, 2u));

  const kgen_tensor_info y = program.tensor(KGEN_OUTPUT, 0, 7);
  EXPECT_STREQ(y.name, "y");
  EXPECT_EQ(std::tuple(y.dtype, y.rank, y.shape[0], y.shape[1], y.strides[0], y.strides[1]),
            std::tuple(KGEN_FLOAT32, 2, 7, 32, 32, 1));
  EXPECT_EQ(std::tuple(y.batch_axis, y.bytes, y.alignment_bytes), std::tuple(0, 7u * 128, 16u));
  EXPECT_EQ(program.tensor(KGEN_INPUT, 0).shape[0], 4);
  EXPECT_EQ(program.tensor(KGEN_WEIGHT, 1, 7).batch_axis, -1);
  EXPECT_EQ(program.workspace_bytes(7), 256u + 7 * 256);

  constexpr kgen_status kInvalid = KGEN_ERROR_INVALID_ARGUMENT;
  EXPECT_TRUE(fails(kInvalid, [&] { program.tensor(KGEN_WEIGHT, 2); }, {"index 2"}));
  EXPECT_TRUE(fails(kInvalid, [&] { program.tensor(3, 0); }, {"no role"}));
  EXPECT_TRUE(fails(kInvalid, [&] { program.workspace_bytes(-1); }, {"a batch from 1"}));
}

TEST_F(Api, WeightsAreUpdatedInPlaceAndReadFromFiles) {
  weights.update(SampleWeights(device, 3, 2).tensors);
  call.launch(program, weights);
  EXPECT_TRUE(call.gave(62));

  const testing::ScratchDir scratch;
  std::vector<runtime::HostTensor> stored = {{"scale", {32}, std::vector<float>(32, 4)},
                                             {"unused", {1}, {0}},
                                             {"bias", {32}, std::vector<float>(32, 3)}};
  const auto load = [&] { return Weights::from_file(program, scratch / "w.safetensors"); };
  EXPECT_TRUE(fails(KGEN_ERROR_FILE, load, {"w.safetensors", "No such file"}));
  runtime::write_safetensors(scratch / "w.safetensors", stored);
  call.launch(program, load());
  EXPECT_TRUE(call.gave(83));
  stored.pop_back();
  runtime::write_safetensors(scratch / "w.safetensors", stored);
  EXPECT_TRUE(fails(KGEN_ERROR_FILE, load, {"'bias'", "missing"}));
}

TEST_F(Api, WeightsAreUpdatedFromAddressesInTheProgramsOrder) {
  const SampleWeights given(device, 3, 2);
  std::vector<const void*> addresses;
  for (size_t index = 0; index < 2; ++index) {
    const std::string name = program.tensor(KGEN_WEIGHT, index).name;
    addresses.push_back(std::ranges::find(given.tensors, name, &kgen_tensor::name)->data);
  }
  const auto update = [&](size_t count) {
    return kgen_weights_update_at(weights.get(), addresses.data(), count, nullptr);
  };
  ASSERT_EQ(update(2), KGEN_OK);
  call.launch(program, weights);
  EXPECT_TRUE(call.gave(62));

  EXPECT_EQ(update(1), KGEN_ERROR_INVALID_ARGUMENT);
  EXPECT_EQ(update(5000), KGEN_ERROR_INVALID_ARGUMENT);
  EXPECT_EQ(kgen_weights_update_at(weights.get(), nullptr, 2, nullptr),
            KGEN_ERROR_INVALID_ARGUMENT);
  addresses[1] = nullptr;
  EXPECT_EQ(update(2), KGEN_ERROR_INVALID_ARGUMENT);
}

TEST_F(Api, RefusesOtherTypesAndStrides) {
  const auto launch = [&] { call.launch(program, weights); };
  const int64_t transposed[] = {1, 5};
  call.input.strides = transposed;
  EXPECT_TRUE(fails(KGEN_ERROR_UNSUPPORTED_TENSOR, launch, {"input 'x'", "[1, 5]", "contiguous"}));
  const int64_t contiguous[] = {32, 1};
  call.input.strides = contiguous;
  launch();
  call.output.dtype = KGEN_BFLOAT16;
  EXPECT_TRUE(fails(KGEN_ERROR_UNSUPPORTED_TENSOR, launch, {"output 'y' is bf16", "takes fp32"}));

  SampleWeights half(device, 1, 1);
  half.tensors[0].dtype = KGEN_FLOAT16;
  EXPECT_TRUE(fails(KGEN_ERROR_UNSUPPORTED_TENSOR, [&] { weights.update(half.tensors); },
                    {"weight 'bias' is fp16"}));
}

TEST_F(Api, SaysWhatIsWrongWithACall) {
  const auto refuses = [&](auto& field, auto value, std::string_view words) {
    const auto right = std::exchange(field, value);
    auto result =
        fails(KGEN_ERROR_INVALID_ARGUMENT, [&] { call.launch(program, weights); }, {words});
    field = right;
    return result;
  };
  const int64_t four_rows[] = {4, 32};
  EXPECT_TRUE(refuses(call.output.shape, four_rows, "[4, 32], but sample needs [5, 32]"));
  EXPECT_TRUE(refuses(call.shape[1], 31, "input 'x' has shape [5, 31]"));
  EXPECT_TRUE(refuses(call.shape[0], 0, "a batch from 1"));
  EXPECT_TRUE(refuses(call.shape[0], 6, "a batch of 6 needs"));
  EXPECT_TRUE(refuses(call.input.rank, 1, "input 'x' has shape [5]"));
  EXPECT_TRUE(refuses(call.input.rank, 9, "a rank from 0 to 8"));
  EXPECT_TRUE(refuses(call.input.shape, nullptr, "a shape of that length"));
  EXPECT_TRUE(refuses(call.input.name, "input", "no input 'input'; it has x"));
  EXPECT_TRUE(refuses(call.input.name, nullptr, "input 0 needs a name"));
  EXPECT_TRUE(refuses(call.input.data, call.x.data() + 1, "no multiple of 16"));
  EXPECT_TRUE(refuses(call.output.data, call.x.data(), "overlaps input 'x'"));
  EXPECT_TRUE(refuses(call.output.struct_size, 0, "sizeof(kgen_tensor)"));

  SampleWeights given(device, 1, 1);
  const auto create = [&] { Weights(program, given.tensors); };
  given.tensors[0].name = "scale";
  EXPECT_TRUE(fails(KGEN_ERROR_INVALID_ARGUMENT, create, {"'scale' is given twice"}));
  given.tensors[0].name = "unused";
  EXPECT_TRUE(fails(KGEN_ERROR_INVALID_ARGUMENT, create, {"weight 'bias' is missing"}));
  EXPECT_TRUE(fails(KGEN_ERROR_INVALID_ARGUMENT,
                    [&] { call.launch(version1_program(device), weights); }, {"another program"}));
}

TEST_F(Api, NullIsAnErrorAndNeverACrash) {
  kgen_program* handle = program.get();
  kgen_weights* set = nullptr;
  const kgen_launch_args no_arrays{.struct_size = sizeof no_arrays, .input_count = 1};
  for (kgen_status status :
       {kgen_device_open(nullptr, nullptr), kgen_program_load_file(nullptr, "a", nullptr, &handle),
        kgen_program_load_file(device.get(), nullptr, nullptr, &handle),
        kgen_program_load_memory(device.get(), nullptr, 1, nullptr, &handle),
        kgen_program_load_cache(device.get(), "a", nullptr, &handle),
        kgen_program_get_info(program.get(), nullptr),
        kgen_program_get_workspace(program.get(), 0, nullptr),
        kgen_weights_create(program.get(), nullptr, 2, nullptr, &set),
        kgen_weights_load_file(program.get(), nullptr, &set),
        kgen_weights_update(nullptr, nullptr, 0, nullptr),
        kgen_memory_allocate(device.get(), 4, nullptr),
        kgen_memory_download(device.get(), nullptr, call.x.data(), 4),
        kgen_launch(program.get(), weights.get(), nullptr),
        kgen_launch(program.get(), weights.get(), &no_arrays)}) {
    EXPECT_EQ(status, KGEN_ERROR_INVALID_ARGUMENT);
  }
  EXPECT_EQ(handle, nullptr);
  kgen_weights_free(nullptr);
  kgen_program_free(nullptr);
  kgen_memory_free(device.get(), nullptr);
  kgen_device_free(nullptr);
  EXPECT_STREQ(kgen_status_name(-1), "unknown status");
}

TEST_F(Api, ServesTheStructsOfALaterRelease) {
  struct {
    kgen_program_info info{.struct_size = sizeof(kgen_program_info) + 8};
    int64_t added = 7;
    int64_t beyond = 7;
  } asked;
  ASSERT_EQ(kgen_program_get_info(program.get(), &asked.info), KGEN_OK);
  EXPECT_EQ(std::tuple(asked.info.kernel_count, asked.added, asked.beyond), std::tuple(2u, 0, 7));

  struct Longer {
    kgen_tensor tensor;
    int64_t added = 0;
  };
  const SampleWeights given(device, 1, 5);
  Longer longer[] = {{given.tensors[0]}, {given.tensors[1]}};
  for (Longer& each : longer) each.tensor.struct_size = sizeof each;
  const auto update = [&] { weights.update({&longer[0].tensor, 2}); };
  update();
  call.launch(program, weights);
  EXPECT_TRUE(call.gave(25));
  longer[1].added = 1;
  EXPECT_TRUE(fails(KGEN_ERROR_INVALID_ARGUMENT, update, {"does not know; upgrade"}));
}

using ApiOnAGpu = RecordedGpu;

TEST_F(ApiOnAGpu, ALaunchAndAnUpdateOnlyQueueWork) {
  const Device device = Device::gpu();
  const Program program = version1_program(device);
  const SampleWeights given(device, 1, 1);
  Weights weights(program, given.tensors);
  const SampleCall call(device, program, 3, 0);
  const auto queue = [&] {
    weights.update(given.tensors, reinterpret_cast<CUstream>(0x51));
    call.launch(program, weights, reinterpret_cast<CUstream>(0x51));
  };

  recorder.calls.clear();
  queue();
  Calls verbs;
  for (const std::string& line : recorder.calls) {
    verbs.push_back(line.substr(0, line.find(' ')));
    EXPECT_TRUE(verbs.back() == "map" || line.ends_with("on 0x51")) << line;
  }
  EXPECT_EQ(verbs, (Calls{"copy", "launch", "launch", "map", "launch"}));

  recorder.is_recording = false;
  allocations = 0;
  queue();
  EXPECT_EQ(allocations, 0);
  program.tensor(KGEN_INPUT, 0);
  EXPECT_GT(allocations, 0) << "the library's allocations are not being counted";
}

TEST_F(ApiOnAGpu, RunsInTheGivenContextAndLeavesTheThreadsAlone) {
  const auto set_current =
      reinterpret_cast<decltype(&cuCtxSetCurrent)>(dlsym(driver, "cuCtxSetCurrent"));
  const auto get_current =
      reinterpret_cast<decltype(&cuCtxGetCurrent)>(dlsym(driver, "cuCtxGetCurrent"));
  const auto given = reinterpret_cast<CUcontext>(0xA0);
  const auto other = reinterpret_cast<CUcontext>(0xB0);
  set_current(other);
  for (const bool is_primary : {false, true}) {
    const Device device = is_primary ? Device::gpu() : Device::in_context(given);
    const Program program = version1_program(device);
    SampleCall(device, program, 1, 0)
        .launch(program, {program, SampleWeights(device, 1, 1).tensors});
    EXPECT_NE(recorder.launch_context, other);
    EXPECT_EQ(recorder.launch_context == given, !is_primary);
  }
  CUcontext current = nullptr;
  get_current(&current);
  EXPECT_EQ(current, other);
}

TEST_F(ApiOnAGpu, HandlesAreFreedInAnyOrderAfterAWait) {
  std::optional<Device> device = Device::gpu();
  std::optional<Program> program = version1_program(*device);
  std::optional<Weights> weights(std::in_place, *program, SampleWeights(*device, 1, 1).tensors);
  const int live_objects = recorder.live_objects;
  device.reset();
  program.reset();
  EXPECT_EQ(recorder.live_objects, live_objects);
  recorder.calls.clear();
  weights.reset();
  EXPECT_EQ(recorder.calls, (Calls{"wait", "wait"}));
}

TEST_F(ApiOnAGpu, TheDriversFailuresHaveTheirOwnStatuses) {
  EXPECT_TRUE(fails(KGEN_ERROR_DEVICE, [] { Device::gpu(1); }, {"no device 1"}));
  const Device device = Device::gpu();
  const Program program = version1_program(device);
  const SampleWeights given(device, 1, 1);
  recorder.synchronize_result = CUDA_ERROR_ILLEGAL_ADDRESS;
  EXPECT_TRUE(fails(KGEN_ERROR_KERNEL, [&] { Weights(program, given.tensors); }, {"pack"}));
  recorder.allocate_result = CUDA_ERROR_OUT_OF_MEMORY;
  EXPECT_TRUE(
      fails(KGEN_ERROR_OUT_OF_MEMORY, [&] { Weights(program, given.tensors); }, {"allocate"}));
  recorder.device_count = 0;
  EXPECT_TRUE(fails(KGEN_ERROR_DEVICE, [] { Device::gpu(); }, {"no GPU"}));
}

// Counting the heap also finds growth that a leak checker would call reachable.
TEST_F(ApiOnAGpu, TenThousandLoadsLeakNothing) {
  recorder.is_recording = false;
  const auto cycle = [](int count) {
    for (int turn = 0; turn < count; ++turn) {
      const Device device = Device::gpu();
      const Program program = version1_program(device);
      const Weights weights(program, SampleWeights(device, 1, 1).tensors);
      ASSERT_TRUE(fails(KGEN_ERROR_INVALID_ARGUMENT, [&] { Weights(program, {}); }, {"missing"}));
    }
  };
  const auto files = [] {
    return std::distance(std::filesystem::directory_iterator("/proc/self/fd"), {});
  };
  const auto mappings = [] {
    const std::string maps = read_file("/proc/self/maps");
    return std::count(maps.begin(), maps.end(), '\n');
  };
  cycle(100);
  const auto files_before = files();
  const auto mappings_before = mappings();
  const size_t heap_bytes = mallinfo2().uordblks;
  cycle(10'000);
  EXPECT_EQ(files(), files_before);
  if (kIsSanitized) return;  // its allocator maps as it goes, and reports leaks itself
  // The allocator's own caches count as in use, and move a little. One block a cycle is 320 kB.
  EXPECT_LT(mallinfo2().uordblks, heap_bytes + 16'000);
  EXPECT_EQ(mappings(), mappings_before);
}

}  // namespace
}  // namespace kgen
