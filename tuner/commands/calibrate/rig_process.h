// A Rig in a child process, where a kernel that faults or hangs can be killed.
#pragma once

#include <cstddef>

#include "tuner/base/device.h"
#include "tuner/commands/calibrate/benchmark.h"
#include "tuner/gpu/worker.h"

namespace kgen::calibrate {

// `kgen calibrate-worker` is the child.
inline constexpr const char* kRigCommand = "calibrate-worker";

// Each call throws KernelError after a fault, a crash or the time limit, and MachineError for what
// the driver refuses. The process is then gone, and `start` must be called again.
class RigProcess {
 public:
  RigProcess(tuner::Device device, const Chip& chip, const tuner::WorkerOptions& options);

  bool is_running() const { return process_.is_running(); }
  void start();
  // Runs the benchmark that has this index in the chip's suite.
  Timings run(size_t index, const Kernel& kernel, double seconds);

 private:
  tuner::Bytes image_of(const Kernel& kernel) const;

  tuner::Device device_;
  Chip chip_;
  double time_limit_s_;
  tuner::WorkerProcess process_;
};

// The child's side: answers requests until the channel ends.
void serve_as_rig();

}  // namespace kgen::calibrate
