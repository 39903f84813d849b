// Ordinary CUDA C++, compiled by NVRTC, against the host's results.
#include <algorithm>
#include <bit>
#include <cmath>
#include <cstdint>

#include "codegen/nvrtc/compile.h"
#include "tests/emulator/harness.h"

namespace kgen::emulator_test {
namespace {

class CudaSource : public EmulatorTest {
 protected:
  CUfunction compile(const std::string& source, int arch = 90) {
    return load(codegen::nvrtc::compile("test", source, arch).ptx);
  }
};

// `ulps` is the bound in the CUDA programming guide's table of mathematical functions.
struct Function {
  const char* code;
  double (*reference)(double);
  int ulps;
};

constexpr Function kFunctions[] = {
    {"expf(x)", [](double x) { return std::exp(x); }, 2},
    {"expm1f(x)", [](double x) { return std::expm1(x); }, 1},
    {"logf(fabsf(x))", [](double x) { return std::log(std::fabs(x)); }, 1},
    {"log1pf(fabsf(x))", [](double x) { return std::log1p(std::fabs(x)); }, 1},
    {"erff(x)", [](double x) { return std::erf(x); }, 2},
    {"tanhf(x)", [](double x) { return std::tanh(x); }, 2},
    {"powf(fabsf(x), 2.5f)", [](double x) { return std::pow(std::fabs(x), 2.5); }, 4},
    {"sinf(x * 1048576)", [](double x) { return std::sin(x * 1048576); }, 2},
    {"sqrtf(fabsf(x))", [](double x) { return std::sqrt(std::fabs(x)); }, 0},
    {"rsqrtf(fabsf(x))", [](double x) { return 1 / std::sqrt(std::fabs(x)); }, 2},
    {"3 / x", [](double x) { return 3 / x; }, 0},
    {"roundf(x)", [](double x) { return std::round(x); }, 0},
    {"fmodf(x, 0.75f)", [](double x) { return std::fmod(x, 0.75); }, 0},
    {"exp((double)x)", [](double x) { return std::exp(x); }, 0},
    {"log(fabs((double)x))", [](double x) { return std::log(std::fabs(x)); }, 0},
    {"pow(fabs((double)x), 1.7)", [](double x) { return std::pow(std::fabs(x), 1.7); }, 0},
    {"cos(x * 0x1p40)", [](double x) { return std::cos(x * 0x1p40); }, 0},
    {"erf((double)x)", [](double x) { return std::erf(x); }, 0},
    {"rsqrt(fabs((double)x))", [](double x) { return 1 / std::sqrt(std::fabs(x)); }, 0},
};

TEST_F(CudaSource, TheMathLibraryIsWithinItsStatedError) {
  constexpr size_t kCount = 256, kNumFunctions = std::size(kFunctions);
  std::string source = R"(extern "C" __global__ void test(float* out, const float* in) {
    const float x = in[threadIdx.x];
    out += threadIdx.x;)";
  for (const Function& function : kFunctions)
    source += std::string("*out = ") + function.code + "; out += blockDim.x;\n";
  std::vector<float> inputs;
  for (size_t i = 0; i < kCount; ++i)
    inputs.push_back((i % 2 ? 1e-4f : -1e-4f) * std::pow(1.053f, i));
  in = upload(inputs);
  must(launch(compile(source + "}"), {.threads = kCount}));
  const auto results = download<int32_t>(out, kCount * kNumFunctions);
  for (size_t i = 0; i < results.size(); ++i) {
    const Function& function = kFunctions[i / kCount];
    const auto expected = static_cast<float>(function.reference(inputs[i % kCount]));
    ASSERT_LE(std::abs(int64_t{results[i]} - std::bit_cast<int32_t>(expected)), function.ulps)
        << function.code << " at " << inputs[i % kCount];
  }
}

TEST_F(CudaSource, ClusterDimsHoldUnderAPlainLaunch) {
  const CUfunction function = compile(R"(
    extern "C" __global__ __cluster_dims__(3) void test(unsigned* out) {
      __cluster_barrier_arrive();
      __cluster_barrier_wait();
      out[blockIdx.x] = 100 * __clusterIdx().x + 10 * __clusterSizeInBlocks() +
                        __clusterRelativeBlockRank();
    })");
  must(launch(function, {.blocks = 6}));
  EXPECT_EQ(download(out, 6), std::vector<uint32_t>({30, 31, 32, 130, 131, 132}));
  EXPECT_EQ(launch(function, {.blocks = 4}), CUDA_ERROR_INVALID_CLUSTER_SIZE);
}

constexpr const char* kProgram = R"(
  __constant__ int kPrimes[] = {2, 3, 5, 7, 11, 13, 17, 19};
  __device__ const double kScales[] = {0.5, 2};
  __device__ __noinline__ int steps_to_one(long long n) {
    int steps = 0;
    for (; n != 1; ++steps) n = n % 2 ? 3 * n + 1 : n / 2;
    return steps;
  }
  extern "C" __global__ void test(int* out, const int* __restrict__ in) {
    __shared__ int partial[4];
    const int t = threadIdx.x;
    int own[16];
    for (int i = 0; i < 16; ++i) own[in[i] ^ 5] = i * t;
    int value = own[in[t] % 16] + kPrimes[t % 8] * kScales[t % 2] + steps_to_one(in[t] + 1);
    out[t] = value;
    for (int step = 16; step; step /= 2) value += __shfl_down_sync(~0u, value, step);
    if (t % 32 == 0) partial[t / 32] = value;
    __syncthreads();
    if (t == 0) out[128] = partial[0] + partial[1] + partial[2] + partial[3];
  })";

TEST_F(CudaSource, CallsTablesLocalArraysAndAReductionOnBothArchitectures) {
  std::vector<int> expected(129);
  for (int t = 0; t < 128; ++t) {
    constexpr int kPrimes[] = {2, 3, 5, 7, 11, 13, 17, 19};
    int steps = 0;
    for (int64_t n = t + 1; n != 1; ++steps) n = n % 2 ? 3 * n + 1 : n / 2;
    expected[t] = static_cast<int>((t % 16 ^ 5) * t + kPrimes[t % 8] * (t % 2 ? 2 : 0.5) + steps);
    expected[128] += expected[t];
  }
  for (const int arch : {90, 80}) {
    set("capability", arch == 90 ? "9.0" : "8.0");
    must(cuMemsetD32(out, 0, 129));
    must(launch(compile(kProgram, arch), {.threads = 128}));
    EXPECT_EQ(download<int>(out, 129), expected);
  }
}

TEST_F(CudaSource, AReportGivesTheLinesOfTheSource) {
  EXPECT_EQ(launch(compile(replaced(kProgram, "__syncthreads();", "")), {.threads = 128}),
            CUDA_ERROR_LAUNCH_FAILED);
  const std::string text = extension().last_error();
  EXPECT_EQ(verdict(), "shared-race");
  EXPECT_NE(text.find("test.cu:17"), std::string::npos) << text;
  EXPECT_NE(text.find("test.cu:19"), std::string::npos) << text;
}

using Perturbation = EmulatorTest;

TEST_F(Perturbation, MovesApproximationsWithinTheirStatedError) {
  struct Approximation {
    const char* instruction;
    double relative_error;
  };
  for (const auto [instruction, bound] : {Approximation{"ex2.approx.f32", 0x1p-22},
                                          {"rcp.approx.f32", 0x1p-23},
                                          {"tanh.approx.f32", 0x1p-11},
                                          {"rcp.rn.f32", 0}}) {
    const std::string body =
        std::string("cvt.rn.f32.u32 %f0, %t; fma.rn.f32 %f0, %f0, 0.003, 0.1;") + instruction +
        " %f1, %f0; st.global.f32 [%my_out], %f1;";
    set("perturb", "0");
    const auto exact = run(body, {.threads = 1024});
    set("perturb", "9");
    const auto moved = run(body, {.threads = 1024});
    EXPECT_EQ(run(body, {.threads = 1024}), moved);
    double worst = 0;
    for (size_t i = 0; i < exact.size(); ++i) {
      worst = std::max(
          worst,
          std::fabs(double{std::bit_cast<float>(moved[i])} / std::bit_cast<float>(exact[i]) - 1));
    }
    EXPECT_LE(worst, bound) << instruction;
    EXPECT_GE(worst, bound / 2) << instruction;
  }
}

}  // namespace
}  // namespace kgen::emulator_test
