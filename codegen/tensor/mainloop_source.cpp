#include "codegen/tensor/mainloop_source.h"

#include <utility>
#include <vector>

#include "codegen/fusion/work.h"
#include "codegen/kernel/rereads.h"
#include "codegen/tensor/fragment_maps.h"
#include "codegen/tensor/mainloop_rereads.h"
#include "codegen/tensor/mainloop_work.h"
#include "codegen/tensor/tensor_kernel.h"
#include "codegen/tensor/tensor_layout.h"

namespace kgen::codegen {

using hardware::Work;

SourceTraits MainloopSource::traits() const {
  return {
      .product = design_->instruction.product,
      .headers = {"async", "panel_layout", "panels", "product", "persistent", "feed", "mainloop"},
      .filter_slices = design_->slices,
      .cluster_blocks = design_->tile.cluster,
      .has_prologue = design_->tile.has_prologue(),
      .tile_name = design_->tile.name(),
      .tile_parameters = design_->tile.parameters()};
}

Layout MainloopSource::layout(const ir::Graph& graph, const ir::Kernel& kernel) const {
  return tensor_layout(graph, kernel, *design_).layout;
}

Work MainloopSource::with_mainloop(const ir::Graph& graph, const ir::Kernel& kernel,
                                   Work of_epilogue, const hardware::Gpu& gpu) const {
  Work work = std::move(of_epilogue);

  // The busiest SM has no spare tile, so each is priced as a whole one.
  const int64_t tiles = std::exchange(work.pieces, design_->with_spare_tiles(work.pieces));
  for (double* load : {&work.wavefronts, &work.special_results, &work.issue_slots}) {
    *load *= static_cast<double>(work.pieces) / static_cast<double>(tiles);
  }
  if (design_->tile.teams == 1) {
    work.exposed_issue_slots = work.issue_slots;
    work.exposed_special_results = work.special_results;
  }
  work += mainloop_work(*design_, work.pieces, gpu);
  if (const std::optional<Update> maps = fragment_maps(graph, kernel, *design_)) {
    constexpr double kConversionSlots = 12;  // to unpack a fragment, and to pack it again
    const int64_t each = design_->steps * std::ssize(design_->products->stages.front().fragments);
    const auto fragments =
        static_cast<double>(work.pieces * each * kWarpgroupWarps * design_->tile.warpgroups);
    const Work one = update_work(graph, maps->layout, maps->update);
    work += {.wavefronts = fragments * one.wavefronts,
             .special_results = fragments * one.special_results,
             .issue_slots = fragments * (one.issue_slots + kConversionSlots)};
  }
  work.l2_bytes += design_->resident_weight_loads(work.pieces, gpu);
  work.rereads = mainloop_rereads(graph, kernel, *design_, work.dram_bytes, gpu);
  work.group = design_->resident_slices() * design_->tile.cluster;
  return work;
}

Work MainloopSource::work(const ir::Graph& graph, const ir::Kernel& kernel, const Layout& layout,
                          Work of_epilogue, const hardware::Gpu& gpu) const {
  Work work = with_mainloop(graph, kernel, std::move(of_epilogue), gpu);
  std::vector<ir::NodeId> loads = kernel.loads;
  std::erase(loads, ir::storage_of(graph, graph[kernel.root()].operands[1]));  // the mainloop's
  add_shared_tensor_rereads(work, graph, loads, layout,
                            int64_t{gpu.sm_count} * design_->tile.teams);
  return work;
}

Launches MainloopSource::write(const KernelWriter& writer) const {
  return write_tensor_kernel(writer, *design_);
}

const Design* design_of(const ScheduledKernel& kernel) {
  const auto* mainloop = dynamic_cast<const MainloopSource*>(kernel.source.get());
  return mainloop ? &mainloop->design() : nullptr;
}

}  // namespace kgen::codegen
