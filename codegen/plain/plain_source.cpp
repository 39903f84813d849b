#include "codegen/plain/plain_source.h"

#include <utility>

#include "codegen/base/arithmetic.h"
#include "codegen/kernel/rereads.h"

namespace kgen::codegen {
namespace {

constexpr int kResidentThreads = 2048;  // on an SM

}  // namespace

hardware::Work PlainSource::work(const ir::Graph& graph, const ir::Kernel& kernel,
                                 const Layout& layout, hardware::Work of_epilogue,
                                 const hardware::Gpu& gpu) const {
  hardware::Work work = std::move(of_epilogue);
  if (const std::optional<WarpLoad> warp = warp_load(graph, kernel, layout)) {
    const auto warps = static_cast<double>(layout.warp_count());
    work += {.wavefronts = warps * static_cast<double>(warp->wavefronts),
             .issue_slots = warps * static_cast<double>(warp->slots),
             .l2_bytes = static_cast<double>(ir::loaded_bytes(graph, kernel))};
  }
  const int64_t blocks_on_an_sm = kResidentThreads / layout.threads;
  add_shared_tensor_rereads(work, graph, kernel.loads, layout, gpu.sm_count * blocks_on_an_sm);
  return work;
}

Launches PlainSource::write(const KernelWriter& writer) const {
  const Layout& layout = writer.scheduled.layout;
  Code& code = writer.code;
  Signature signature;
  Launches launches{.pack = declare(writer, signature),
                    .kernel = {.threads = layout.threads, .grid = grid_of(layout)}};
  writer.open_kernel(signature, launches.kernel);
  const int64_t scratch_floats = writer.scheduled.epilogue.scratch_bytes / kFloatBytes;
  code.line("const Team<{}> team{{threadIdx.x{}}};", layout.threads,
            scratch_floats > 0 ? kgen::format(", 0, shared_scratch<{}>()", scratch_floats) : "");
  code.line("const unsigned block = blockIdx.x;");
  code.append(
      layout.declarations(layout.at_level(Level::kThread) | layout.at_level(Level::kBlock)));
  fill_accumulators(writer);
  writer.epilogue();
  code.close("\n");
  return launches;
}

}  // namespace kgen::codegen
