// The runtime's sample program, y = 2 * scale * x + bias, driven through kgen.hpp.
#pragma once

#include <dlfcn.h>
#include <gtest/gtest.h>

#include <array>
#include <cstdlib>
#include <kgen.hpp>
#include <vector>

#include "tests/runtime/recording_driver.h"
#include "tests/runtime/sample.h"
#include "tests/testing/errors.h"

namespace kgen {

using runtime::kColumns;
inline constexpr int64_t kRow[] = {kColumns};

inline Program version1_program(const Device& device) {
  return Program::from_file(device, runtime::data_file("version1.kgen"));
}

struct SampleWeights {
  SampleWeights(const Device& device, float scale_value, float bias_value)
      : scale(device, std::vector<float>(kColumns, scale_value)),
        bias(device, std::vector<float>(kColumns, bias_value)) {}

  Memory scale;
  Memory bias;
  // Not in the program's order.
  std::vector<kgen_tensor> tensors = {tensor("bias", bias.data(), kRow),
                                      tensor("scale", scale.data(), kRow)};
};

struct SampleCall {
  SampleCall(const Device& device, const Program& program, int64_t batch, float x_value)
      : shape{batch, kColumns},
        x(device, std::vector<float>(batch * kColumns, x_value)),
        y(device, x.bytes()),
        workspace(device, program.workspace_bytes(batch)) {}

  void launch(const Program& program, const Weights& weights, CUstream stream = nullptr) const {
    program.launch(weights, {input}, {output}, workspace.data(), workspace.bytes(), stream);
  }
  bool gave(float value) const { return y.download() == std::vector(shape[0] * kColumns, value); }

  std::array<int64_t, 2> shape;
  Memory x;
  Memory y;
  Memory workspace;
  kgen_tensor input = tensor("x", x.data(), shape);
  kgen_tensor output = tensor("y", y.data(), shape);
};

template <typename Action>
::testing::AssertionResult fails(kgen_status status, Action action,
                                 std::initializer_list<std::string_view> parts) {
  try {
    action();
  } catch (const Exception& error) {
    if (error.status() == status) return testing::contains(error.what(), parts);
    return ::testing::AssertionFailure()
           << kgen_status_name(error.status()) << ": " << error.what();
  }
  return ::testing::AssertionFailure() << "it succeeded";
}

// Device::gpu() is the recording driver, and must be left with nothing allocated.
class RecordedGpu : public ::testing::Test {
 protected:
  RecordedGpu() {
    recorder = {};
    setenv("KGEN_DRIVER", KGEN_RECORDING_DRIVER, 1);
  }
  ~RecordedGpu() override {
    EXPECT_EQ(recorder.live_objects, 0);
    unsetenv("KGEN_DRIVER");
  }

  void* driver = dlopen(KGEN_RECORDING_DRIVER, RTLD_NOW);
  RecordingDriver& recorder =
      *reinterpret_cast<decltype(&recording_driver)>(dlsym(driver, "recording_driver"))();
};

}  // namespace kgen
