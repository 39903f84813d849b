// Joins a tile and the plain kernel before it; see tensor/prologue.h.
#pragma once

#include <cstddef>
#include <optional>

#include "codegen/kernel/schedule.h"
#include "codegen/tensor/tile.h"

namespace kgen::codegen {

// The kernel before a plan's kernel of some number, as a prologue of any tile of that one.
class Prologue {
 public:
  // None if it cannot be one. The plan and the GPU must outlive the result.
  static std::optional<Prologue> before(const ir::Plan& plan, size_t number,
                                        const hardware::Gpu& gpu);

  // `tiled` with these chunks, and with the work of both kernels. None if they cannot be joined.
  std::optional<ScheduledKernel> join(const ScheduledKernel& tiled, Chunks chunks) const;
  // The same with the best chunks. None also if the cost model expects too little of them.
  std::optional<ScheduledKernel> join_if_it_pays(const ScheduledKernel& tiled) const;

 private:
  Prologue(const ir::Plan& plan, size_t number, const hardware::Gpu& gpu, hardware::Work work);

  hardware::Work work_with(const ScheduledKernel& tiled, Chunks chunks) const;

  const ir::Graph& graph_;
  const ir::Kernel& layer_;
  const hardware::Gpu& gpu_;
  hardware::Work work_;
  double alone_ms_;  // as a kernel of its own
};

}  // namespace kgen::codegen
