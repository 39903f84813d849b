#include "tuner/gpu_session.h"

#include <utility>

#include "support/error.h"
#include "tuner/gpu/lock.h"

namespace kgen::tuner {

std::optional<FileLock> reserve_gpu(const Setup& setup) {
  return lock_gpu(setup.device.gpu, [&] {
    setup.progress.note("waiting for another kgen that times on " + setup.device.name());
  });
}

void require_gpu(const Setup& setup) {
  const Device& device = setup.device;
  if (device.is_gpu()) return;
  throw MachineError(kgen::format(
      "timing needs a GPU ({}); without one there are `kgen profile` and `kgen regress --static`",
      device.why_no_gpu.empty() ? "--device is " + device.name() : device.why_no_gpu));
}

GpuSession::GpuSession(const ir::Graph& graph, const Setup& setup)
    : setup_(setup),
      batch_(graph.batch),
      lock_(reserve_gpu(setup)),
      worker_(setup.device.gpu.ordinal, setup.worker),
      tolerance_(establish_baseline(graph, *Sweep(graph, setup.device.target).plain().program,
                                    worker_, setup.progress)) {}

Check GpuSession::check(const runtime::Program& program) {
  setup_.progress.advance("checking " + program.name, 0, 0);
  return check_on_gpu(program, batch_, tolerance_, worker_);
}

report::Measurement GpuSession::measure(const runtime::Program& program) {
  return measurement_on(setup_.device, run_protocol(program, worker_, setup_.progress));
}

std::vector<Samples> GpuSession::time(std::span<const runtime::Program> programs, int trials) {
  return worker_.time(programs, trials);
}

report::Measurement measurement_on(const Device& device, Samples samples_ms) {
  return {device.gpu.name, device.gpu.compute_capability, device.gpu.memory_bytes,
          device.driver_version, std::move(samples_ms)};
}

}  // namespace kgen::tuner
