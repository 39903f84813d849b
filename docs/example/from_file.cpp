// Runs blur.yaml from a program file, in C++.
//
//   from_file blur.kgen [emulator]
#include <cstdint>
#include <iostream>
#include <kgen.hpp>
#include <string>
#include <vector>

int main(int argc, char** argv) try {
  if (argc < 2) {
    std::cerr << "usage: from_file PROGRAM_FILE [emulator]\n";
    return 2;
  }
  const bool emulates = argc > 2 && std::string(argv[2]) == "emulator";
  const auto device = emulates ? kgen::Device::emulator() : kgen::Device::gpu();
  const auto program = kgen::Program::from_file(device, argv[1], "blur");

  // Or kgen::Weights::from_file(program, "model.safetensors").
  const int64_t filter_shape[] = {8, 8, 3, 3};
  const kgen::Memory filter(device, std::vector<float>(8 * 8 * 3 * 3, 0.125f));
  const kgen::Weights weights(program, {kgen::tensor("conv.weight", filter.data(), filter_shape)});

  // The program was tuned for a batch of 4, and takes any. Memory from cudaMalloc does as well.
  const int64_t batch = 3;
  const int64_t shape[] = {batch, 8, 16, 16};
  const kgen::Memory x(device, std::vector<float>(batch * 8 * 16 * 16, 1.0f));
  const kgen::Memory y(device, program.tensor(KGEN_OUTPUT, 0, batch).bytes);
  const kgen::Memory workspace(device, program.workspace_bytes(batch));
  program.launch(weights, {kgen::tensor("x", x.data(), shape)},
                 {kgen::tensor("output", y.data(), shape)}, workspace.data(), workspace.bytes());

  const std::vector<float> values = y.download();
  std::cout << "output [" << batch << ", 8, 16, 16]: corner " << values.back() << ", middle "
            << values[8 * 16 + 8] << "\n";
  return 0;
} catch (const kgen::Exception& error) {
  std::cerr << kgen_status_name(error.status()) << ": " << error.what() << "\n";
  return 1;
}
