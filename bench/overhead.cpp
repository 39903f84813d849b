// libkgen's own cost of loading and launching, against a driver that does nothing.
//
//   build/tests/bin/overhead PROGRAM_FILE...
#include <dlfcn.h>

#include <algorithm>
#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <deque>
#include <kgen.hpp>
#include <vector>

#include "tests/runtime/recording_driver.h"

namespace {

constexpr int kTrials = 101;
constexpr int kLaunchesPerTrial = 200;

template <typename Body>
double median_seconds(Body body) {
  std::vector<double> samples;
  for (int trial = 0; trial < kTrials; ++trial) {
    const auto start = std::chrono::steady_clock::now();
    body();
    const std::chrono::duration<double> took = std::chrono::steady_clock::now() - start;
    samples.push_back(took.count());
  }
  std::sort(samples.begin(), samples.end());
  return samples[kTrials / 2];
}

// All the program's tensors of one role.
struct Operands {
  Operands(const kgen::Device& device, const kgen::Program& program, kgen_role role, size_t count) {
    for (size_t index = 0; index < count; ++index) {
      const kgen_tensor_info& info = infos.emplace_back(program.tensor(role, index));
      tensors.push_back({sizeof(kgen_tensor), info.name,
                         memory.emplace_back(device, info.bytes).data(), info.dtype, info.rank,
                         info.shape, info.strides});
    }
  }

  std::deque<kgen_tensor_info> infos;
  std::vector<kgen::Memory> memory;
  std::vector<kgen_tensor> tensors;
};

void measure(const kgen::Device& device, const char* path) {
  const double load_s = median_seconds([&] { kgen::Program::from_file(device, path); });

  const auto program = kgen::Program::from_file(device, path);
  const kgen_program_info info = program.info();
  const kgen::Weights weights(program,
                              Operands(device, program, KGEN_WEIGHT, info.weight_count).tensors);
  const Operands inputs(device, program, KGEN_INPUT, info.input_count);
  const Operands outputs(device, program, KGEN_OUTPUT, info.output_count);
  const kgen::Memory workspace(device, program.workspace_bytes());
  const double trial_s = median_seconds([&] {
    for (int launch = 0; launch < kLaunchesPerTrial; ++launch) {
      program.launch(weights, inputs.tensors, outputs.tensors, workspace.data(), workspace.bytes());
    }
  });
  std::printf("%-36s load and free %5.2f ms, each kernel %5.2f us (of %zu)\n", info.name,
              1e3 * load_s, 1e6 * trial_s / kLaunchesPerTrial / info.kernel_count,
              info.kernel_count);
}

}  // namespace

int main(int argc, char** argv) try {
  void* driver = dlopen(KGEN_RECORDING_DRIVER, RTLD_NOW);
  if (argc < 2 || !driver) {
    std::fprintf(stderr, "%s\n", driver ? "usage: overhead PROGRAM_FILE..." : dlerror());
    return 2;
  }
  reinterpret_cast<decltype(&recording_driver)>(dlsym(driver, "recording_driver"))()->is_recording =
      false;
  setenv("KGEN_DRIVER", KGEN_RECORDING_DRIVER, 1);
  const auto device = kgen::Device::gpu();
  for (int index = 1; index < argc; ++index) measure(device, argv[index]);
  return 0;
} catch (const kgen::Exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
