#include "tuner/check/large/block_runner.h"

#include <algorithm>

#include "codegen/base/arithmetic.h"
#include "support/error.h"

namespace kgen::tuner {
namespace {

using codegen::kFloatBytes;
using runtime::Pointer;
using runtime::Program;
using runtime::Space;

// Where `pointer` of the program lies in the one that `exposed` gives.
Pointer exposed(const Pointer& pointer, const Program& program) {
  const auto inputs = static_cast<int>(program.inputs.size());
  const auto outputs = static_cast<int>(program.outputs.size());
  switch (pointer.space) {
    case Space::kWeight: return {Space::kInput, inputs + pointer.index, pointer.offset_bytes};
    case Space::kPacked: return {Space::kOutput, outputs, pointer.offset_bytes};
    default: return pointer;
  }
}

int64_t blocks_of(const runtime::Launch& launch, int64_t batch) {
  return launch.grid.turns(batch) * launch.grid.blocks_per_group;
}

// The same machine code with nothing hidden from the caller: the weights are inputs, the packed
// arena is an output, and the launches of bind time are like any other.
Program exposed(const Program& program) {
  Program result = program;
  result.inputs.insert(result.inputs.end(), program.weights.begin(), program.weights.end());
  result.weights.clear();
  result.outputs.push_back({.name = "the packed weights",
                            .shape = {std::max<int64_t>(program.packed_bytes / kFloatBytes, 1)},
                            .strides = {1},
                            .alignment_bytes = runtime::kArenaAlignmentBytes});
  result.packed_bytes = 0;
  result.launches.insert(result.launches.end(), program.bind_launches.begin(),
                         program.bind_launches.end());
  result.bind_launches.clear();

  for (runtime::Launch& launch : result.launches) {
    for (runtime::Argument& argument : launch.arguments) {
      auto* map = std::get_if<runtime::TensorMap>(&argument);
      if (Pointer* pointer = map ? &map->base : std::get_if<Pointer>(&argument)) {
        *pointer = exposed(*pointer, program);
      }
    }
    const int64_t idle_blocks = launch.grid.persistent ? launch.grid.blocks_per_group : 0;
    launch.grid = {.work_items = {blocks_of(launch, program.batch) + idle_blocks, 0}};
  }
  return result;
}

std::vector<runtime::Buffer> zeroed_buffers(const runtime::LoadedProgram& loaded,
                                            const std::vector<runtime::TensorInfo>& tensors) {
  const Program& program = loaded.program();
  std::vector<runtime::Buffer> buffers;
  for (const runtime::TensorInfo& tensor : tensors) {
    buffers.emplace_back(loaded.context(), program.bytes_at(tensor, program.batch)).fill(0);
  }
  return buffers;
}

std::vector<CUdeviceptr> addresses_of(const std::vector<runtime::Buffer>& buffers) {
  std::vector<CUdeviceptr> addresses(buffers.size());
  std::ranges::transform(buffers, addresses.begin(), &runtime::Buffer::address);
  return addresses;
}

class BlockSelection {
 public:
  BlockSelection(const KgenEmulator& emulator, std::span<const uint64_t> blocks)
      : emulator_(emulator) {
    emulator.select_blocks(blocks.data(), blocks.size());
  }
  ~BlockSelection() { emulator_.select_blocks(nullptr, 0); }
  BlockSelection(const BlockSelection&) = delete;
  BlockSelection& operator=(const BlockSelection&) = delete;

 private:
  const KgenEmulator& emulator_;
};

}  // namespace

BlockRunner::BlockRunner(const Program& program, const EmulatorSettings& settings)
    : program_(program),
      emulation_(program, settings),
      loaded_(emulation_.context(), exposed(program)),
      no_weights_(loaded_, {}),
      inputs_(zeroed_buffers(loaded_, loaded_.program().inputs)),
      outputs_(zeroed_buffers(loaded_, loaded_.program().outputs)),
      workspace_(emulation_.context(), program.workspace_bytes.at(program.batch)) {
  workspace_.fill(0);
}

int64_t BlockRunner::block_count(const std::string& kernel) const {
  for (const auto* launches : {&program_.launches, &program_.bind_launches}) {
    const auto found = std::ranges::find(*launches, kernel, &runtime::Launch::kernel);
    if (found != launches->end()) return blocks_of(*found, program_.batch);
  }
  KGEN_BUG("the program has no kernel {}", kernel);
}

void BlockRunner::run(const std::string& kernel, std::span<const uint64_t> blocks) {
  const std::vector<runtime::Launch>& launches = loaded_.program().launches;
  const auto launch = std::ranges::find(launches, kernel, &runtime::Launch::kernel);
  const BlockSelection selection(emulator(), blocks);
  loaded_.launch_one(launch - launches.begin(), no_weights_,
                     {.batch = program_.batch,
                      .inputs = addresses_of(inputs_),
                      .outputs = addresses_of(outputs_),
                      .workspace = workspace_.address(),
                      .workspace_bytes = workspace_.bytes()});
}

void BlockRunner::run(const codegen::Footprint& footprint, std::span<const uint64_t> tiles) {
  std::vector<uint64_t> blocks;
  for (const uint64_t tile : tiles) blocks.push_back(footprint.block_of(tile));
  run(footprint.name, blocks);
}

runtime::Buffer& BlockRunner::buffer_of(const Pointer& pointer) {
  const Pointer place = exposed(pointer, program_);
  if (place.space == Space::kWorkspace) return workspace_;
  return (place.space == Space::kInput ? inputs_ : outputs_)[place.index];
}

void BlockRunner::upload(const Pointer& tensor, ElementType type, int64_t first,
                         std::span<const float> values) {
  buffer_of(tensor).upload_bytes(
      encode_marked(values, type),
      tensor.offset_bytes.at(program_.batch) + first * element_bytes(type));
}

std::vector<float> BlockRunner::download(const Pointer& tensor, ElementType type,
                                         ir::Interval elements) {
  const int64_t start =
      tensor.offset_bytes.at(program_.batch) + elements.begin * element_bytes(type);
  return decode_marked(
      buffer_of(tensor).download_bytes(start, elements.size() * element_bytes(type)), type);
}

}  // namespace kgen::tuner
