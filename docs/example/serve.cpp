// Runs any model with one input and one output, in C++. Both files hold a tensor's bytes as they
// lie in memory, and the input's length gives the batch.
//
//   serve model.kgen model.safetensors input.bin output.bin [emulator]
#include <cstdint>
#include <fstream>
#include <iostream>
#include <iterator>
#include <kgen.hpp>
#include <stdexcept>
#include <string>
#include <vector>

static void check(kgen_status status) {
  if (status != KGEN_OK) throw std::runtime_error(kgen_last_error());
}

int main(int argc, char** argv) try {
  if (argc < 5) {
    std::cerr << "usage: serve PROGRAM_FILE WEIGHTS INPUT OUTPUT [emulator]\n";
    return 2;
  }
  const bool emulates = argc > 5 && std::string(argv[5]) == "emulator";
  const auto device = emulates ? kgen::Device::emulator() : kgen::Device::gpu();
  const auto program = kgen::Program::from_file(device, argv[1]);
  const kgen_program_info info = program.info();
  if (!emulates && std::string(info.evidence) == "estimated") {
    throw std::runtime_error("no GPU has checked this program; run `kgen tune` on one");
  }
  const auto weights = kgen::Weights::from_file(program, argv[2]);

  std::ifstream file(argv[3], std::ios::binary);
  const std::vector<char> bytes(std::istreambuf_iterator<char>(file), {});
  const size_t sample_bytes = program.tensor(KGEN_INPUT, 0).bytes / info.tuned_batch;
  if (bytes.empty() || bytes.size() % sample_bytes != 0) {
    throw std::runtime_error(std::string(argv[3]) + " must hold samples of " +
                             std::to_string(sample_bytes) + " bytes");
  }
  const auto batch = static_cast<int64_t>(bytes.size() / sample_bytes);

  const kgen_tensor_info input = program.tensor(KGEN_INPUT, 0, batch);
  const kgen_tensor_info output = program.tensor(KGEN_OUTPUT, 0, batch);
  const kgen::Memory x(device, input.bytes);
  check(kgen_memory_upload(device.get(), x.data(), bytes.data(), bytes.size()));
  const kgen::Memory y(device, output.bytes);
  const kgen::Memory workspace(device, program.workspace_bytes(batch));
  program.launch(weights, {kgen::tensor(input, x.data())}, {kgen::tensor(output, y.data())},
                 workspace.data(), workspace.bytes());

  std::vector<char> result(output.bytes);
  check(kgen_memory_download(device.get(), result.data(), y.data(), result.size()));
  std::ofstream out(argv[4], std::ios::binary);
  if (!out.write(result.data(), static_cast<std::streamsize>(result.size())).flush()) {
    throw std::runtime_error(std::string("cannot write ") + argv[4]);
  }
  return 0;
} catch (const std::exception& error) {
  std::cerr << error.what() << "\n";
  return 1;
}
