// A program on a device.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include "runtime/context.h"
#include "runtime/program/program.h"

namespace kgen::runtime {

class WeightSet;

// What one call of a program works on. The caller owns it all, and keeps it until the stream has
// passed the call. Outputs and workspace overlap nothing; their old content does not matter.
struct Call {
  int64_t batch = 0;
  std::span<const CUdeviceptr> inputs;  // in the program's order
  std::span<const CUdeviceptr> outputs;
  CUdeviceptr workspace = 0;
  int64_t workspace_bytes = 0;  // at least Program::workspace_bytes at this batch
  CUstream stream = nullptr;
};

// Never changes once made, so any number of threads may launch it at once.
class LoadedProgram {
 public:
  // Throws MachineError if the device or its driver cannot run the program.
  LoadedProgram(const Context& context, Program program);
  LoadedProgram(const LoadedProgram&) = delete;
  LoadedProgram& operator=(const LoadedProgram&) = delete;

  const Context& context() const { return context_; }
  const Program& program() const { return program_; }

  // Queues the program's launches on the call's stream. It never compiles, allocates or
  // synchronises. A wrong call throws InputError before anything is queued.
  void launch(const WeightSet& weights, const Call& call) const;
  // Queues program().launches[index] alone, for those who look at each kernel in turn.
  void launch_one(size_t index, const WeightSet& weights, const Call& call) const;

 private:
  friend class WeightSet;
  struct Addresses;

  CUfunction load_kernel(const Launch& launch) const;
  Addresses checked_addresses(const WeightSet& weights, const Call& call) const;
  void check_weights(std::span<const CUdeviceptr> weights) const;
  void bind(std::span<const CUdeviceptr> weights, WeightSet& set, CUstream stream) const;
  void enqueue(const Launch& launch, CUfunction kernel, const Addresses& addresses, CUstream stream,
               bool follows_a_kernel = false) const;

  const Context& context_;
  Program program_;
  std::vector<LoadedModule> modules_;
  std::vector<CUfunction> bind_kernels_;  // the merged ones, where there are such
  std::vector<CUfunction> kernels_;
};

}  // namespace kgen::runtime
