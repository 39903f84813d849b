// A GPU, reached through a worker process. A kernel's fault ruins its CUDA context for good and a
// hung one never returns, so untried kernels run where they can be killed.
#pragma once

#include <filesystem>
#include <memory>
#include <nlohmann/json_fwd.hpp>
#include <span>
#include <vector>

#include "runtime/program/program.h"
#include "tuner/check/compare.h"
#include "tuner/check/draw.h"
#include "tuner/gpu/timer.h"
#include "tuner/gpu/worker_process.h"

namespace kgen::tuner {

// `kgen gpu-worker` is the child.
inline constexpr const char* kWorkerCommand = "gpu-worker";

struct WorkerOptions {
  std::filesystem::path kgen = "/proc/self/exe";
  double time_limit_s = 60;  // for one check or one trial
};

// Each call throws KernelError after a fault, a crash or the time limit, and MachineError where the
// GPU lacks memory. The next call then starts a fresh process.
class GpuWorker {
 public:
  GpuWorker(int ordinal, WorkerOptions options);
  ~GpuWorker();

  void set_time_limit(double seconds) { options_.time_limit_s = seconds; }

  // The program's outputs on tensors drawn from the recipes.
  Tensors run(const runtime::Program& program, std::span<const TensorRecipe> recipes);

  // Likewise with the first program, but the GPU keeps the tensors and the outputs for the two
  // calls below. Any others are of its nudged graphs; see check/stability.h.
  void set_expected(std::span<const runtime::Program> programs,
                    std::span<const TensorRecipe> recipes, double stability_limit);
  Comparison check(const runtime::Program& program, const Tolerance& tolerance);
  std::vector<Samples> time(std::span<const runtime::Program> programs, int trials);

 private:
  nlohmann::json call(const nlohmann::json& request, double first_limit_s);
  void send_expected();
  nlohmann::json call_with_expected(const nlohmann::json& request);

  int ordinal_;
  WorkerOptions options_;
  std::unique_ptr<nlohmann::json> expected_request_;  // to be sent again to each fresh process
  WorkerProcess process_;
  bool has_expected_ = false;  // this process
};

// The worker's side: answers requests until the channel ends.
void serve_as_worker();

}  // namespace kgen::tuner
