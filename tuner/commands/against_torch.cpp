#include "tuner/commands/against_torch.h"

#include <nlohmann/json.hpp>

#include "compiler/lowering/filled_in.h"
#include "runtime/program/program_file.h"
#include "support/error.h"
#include "tuner/commands/python.h"
#include "tuner/search/gpu_session.h"

namespace kgen::tuner {
namespace {

// Python's own status for an exception is 1, so a disagreement has another.
constexpr int kDisagreement = 4;

}  // namespace

std::vector<PeerTime> time_torch(const Workload& workload, const runtime::Program& program,
                                 const Setup& setup) {
  const auto lock = reserve_gpu(setup);
  setup.progress.note("timing PyTorch, which first compiles the chain");
  const auto [python, ending, answer] = run_python(
      "kgen._peer.against",
      {std::to_string(workload.graph.batch), setup.device.name(), program.precision},
      compiler::filled_in(workload.spec).dump() + '\n' + runtime::encode_programs({&program, 1}));
  if (ending.status == kDisagreement) {
    throw KernelError("PyTorch was not timed, since it computes something else than the program");
  }
  if (ending.status != 0) {
    throw MachineError(kgen::format(
        "{} could not time PyTorch; see above. KGEN_PYTHON names the Python, which needs kgen's "
        "package and a PyTorch that sees the GPU",
        python));
  }

  std::vector<PeerTime> times;
  for (const nlohmann::json& peer : nlohmann::json::parse(answer)) {
    times.push_back({peer.at("implementation"), peer.at("version"), peer.at("samples_ms")});
  }
  return times;
}

}  // namespace kgen::tuner
