// Runs programs so that what they leave unwritten, or write out of place, shows.
#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <vector>

#include <optional>
#include "runtime/loaded_program.h"
#include "runtime/weight_set.h"
#include "tuner/check/sums.h"
#include "tuner/check/tensors.h"

namespace kgen::tuner {

inline bool is_poison(float value) { return bits_of(value) == kPoison; }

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
  std::vector<float> download(ElementType type) const;  // in the order of memory

 private:
  int64_t bytes_;
  runtime::Buffer buffer_;
};

// A chain's inputs, weights and outputs on a device. Any number of its programs may share them.
class Operands {
 public:
  struct Output {
    std::string name;
    runtime::Shape shape;
    ElementType type;
    MemoryFormat format;
    GuardedBuffer buffer;
    // For one that is written only in a window: poison there, and around it the plain NaN that the
    // reference expects.
    std::optional<runtime::Buffer> blank;
  };

  // `program` is any of the chain's. The batch is that of the tensors.
  Operands(const runtime::Context& context, const runtime::Program& program,
           const Tensors& tensors);

  const std::vector<Output>& outputs() const { return outputs_; }

 private:
  friend class Runner;

  const runtime::Context& context_;
  int64_t batch_;
  std::map<std::string, runtime::Buffer> given_;
  std::vector<Output> outputs_;
};

// A program with its weights bound and its workspace allocated.
class Runner {
 public:
  Runner(const runtime::Program& program, Operands& operands);

  // Queues the whole chain on the default stream, and does nothing else.
  void launch() const;

  // Poisons the outputs and the workspace, and runs the chain. Throws KernelError if it faults or
  // writes beside a buffer.
  void run_on_poison();
  // Likewise, and gives the outputs. Also throws if poison is left in one.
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
