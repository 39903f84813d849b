// Chosen blocks of a program's kernels on the emulator, at the program's full size. Memory that no
// block touches costs nothing, so its tensors may be gigabytes.
#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "codegen/footprint.h"
#include "ir/geometry.h"
#include "runtime/loaded_program.h"
#include "runtime/weight_set.h"
#include "tuner/check/emulation.h"

namespace kgen::tuner {

class BlockRunner {
 public:
  // All memory begins as zeros, and no weights are packed.
  BlockRunner(const runtime::Program& program, const EmulatorSettings& settings);

  const KgenEmulator& emulator() const { return emulation_.emulator(); }

  // Kernels go by their names, those of bind time too. A persistent one has a block for each tile.
  int64_t block_count(const std::string& kernel) const;
  // A persistent kernel has more, which start up and find no tile.
  int64_t idle_block(const std::string& kernel) const { return block_count(kernel); }

  // Throws KernelError for a fault or a hazard.
  void run(const std::string& kernel, std::span<const uint64_t> blocks);
  void run(const codegen::Footprint& footprint, std::span<const uint64_t> tiles);

  // A part of the tensor at a pointer of the program, in the order of its memory.
  void upload(const runtime::Pointer& tensor, ElementType type, int64_t first,
              std::span<const float> values);
  std::vector<float> download(const runtime::Pointer& tensor, ElementType type,
                              ir::Interval elements);

 private:
  runtime::Buffer& buffer_of(const runtime::Pointer& pointer);

  const runtime::Program& program_;
  Emulation emulation_;
  runtime::LoadedProgram loaded_;
  runtime::WeightSet no_weights_;
  std::vector<runtime::Buffer> inputs_;
  std::vector<runtime::Buffer> outputs_;
  runtime::Buffer workspace_;
};

}  // namespace kgen::tuner
