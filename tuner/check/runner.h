// Runs programs so that what they leave unwritten, or write out of place, shows.
#pragma once

#include <bit>
#include <cstdint>
#include <map>
#include <string>
#include <vector>

#include "runtime/loaded_program.h"
#include "tuner/check/tensors.h"

namespace kgen::tuner {

// A quiet NaN with a payload of our own, so that it is not taken for a NaN that the chain gives.
inline constexpr uint32_t kPoison = 0x7fdead42;

inline bool is_poison(float value) { return std::bit_cast<uint32_t>(value) == kPoison; }

// Device memory between two guard bands.
class GuardedBuffer {
 public:
  GuardedBuffer(const runtime::Context& context, int64_t bytes);

  CUdeviceptr address() const;
  int64_t bytes() const { return bytes_; }

  // Fills it, bands and all, with a NaN that no computation gives.
  void poison();
  // Throws KernelError if a band has lost its poison.
  void check_guards(const std::string& name) const;
  std::vector<float> download() const;

 private:
  int64_t bytes_;
  runtime::Buffer buffer_;
};

// A chain's inputs, weights and outputs on a device. Any number of its programs may share them.
class Operands {
 public:
  // `program` is any of the chain's. The batch is that of the tensors.
  Operands(const runtime::Context& context, const runtime::Program& program,
           const Tensors& tensors);

 private:
  friend class Runner;

  const runtime::Context& context_;
  int64_t batch_;
  std::map<std::string, runtime::Buffer> given_;
  std::map<std::string, GuardedBuffer> outputs_;
};

// A program with its weights bound and its workspace allocated.
class Runner {
 public:
  Runner(const runtime::Program& program, Operands& operands);

  // Queues the whole chain on the default stream, and does nothing else.
  void launch() const;

  // Poisons the outputs and the workspace, runs the chain and gives its outputs. Throws KernelError
  // if it faults, writes beside a buffer or leaves poison in an output.
  Tensors run();

 private:
  static std::vector<CUdeviceptr> addresses_of(const std::vector<runtime::TensorInfo>& tensors,
                                               const Operands& operands);

  Operands& operands_;
  runtime::LoadedProgram program_;
  runtime::WeightSet weights_;
  GuardedBuffer workspace_;
  std::vector<CUdeviceptr> inputs_;
  std::vector<CUdeviceptr> outputs_;
};

// Runner::run, for one program and one set of tensors.
Tensors run_program(const runtime::Context& context, const runtime::Program& program,
                    const Tensors& tensors);

}  // namespace kgen::tuner
