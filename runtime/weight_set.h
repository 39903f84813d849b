// The weights that a program runs with.
#pragma once

#include <span>
#include <vector>

#include "runtime/loaded_program.h"

namespace kgen::runtime {

// One set of a program's weights, packed as its kernels want them. The program must outlive it.
class WeightSet {
 public:
  // `weights` are on the device, in the program's order. Waits for `stream`: once made, the set is
  // ready on every stream and no longer needs the caller's tensors.
  WeightSet(const LoadedProgram& program, std::span<const CUdeviceptr> weights,
            CUstream stream = nullptr)
      : WeightSet(std::vector{&program}, weights, stream) {}
  // For several programs that share an arena; see program/shared_arena.h.
  WeightSet(std::vector<const LoadedProgram*> programs, std::span<const CUdeviceptr> weights,
            CUstream stream);

  const LoadedProgram& program() const { return *programs_.front(); }

  // Queues the packing of other values into the same memory. It neither allocates nor synchronises.
  void update(std::span<const CUdeviceptr> weights, CUstream stream);

 private:
  friend class LoadedProgram;

  std::vector<const LoadedProgram*> programs_;
  Buffer packed_;
  std::vector<Buffer> copies_;          // of each weight; empty unless launches read it as it is
  std::vector<CUdeviceptr> addresses_;  // of the copies
  std::vector<int> copied_singly_;      // the weights that no merged bind copies
  std::vector<CUdeviceptr> table_;      // room for the addresses that a merged bind takes
};

}  // namespace kgen::runtime
