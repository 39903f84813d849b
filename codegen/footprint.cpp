#include "codegen/footprint.h"

#include "codegen/kernel/storage.h"
#include "codegen/tensor/mainloop_source.h"

namespace kgen::codegen {
namespace {

std::vector<BlockDigit> block_digits(const ScheduledKernel& kernel) {
  const Layout& layout = kernel.layout;
  const auto skips_planes_along = [design = design_of(kernel)](const Factor& factor) {
    if (!design || !design->skips_planes) return false;
    const auto [depth, height, width] = design->tiles_along;
    const int64_t slabs = factor.place / (design->slices * height * width);
    return slabs >= 1 && slabs < depth;
  };
  const int64_t per_sample_group = layout.blocks_per_group();
  std::vector<BlockDigit> digits;
  for (const Factor& factor : layout.factors()) {
    if (factor.level == Level::kBlock && factor.place < per_sample_group) {
      digits.push_back({factor.place, factor.extent, skips_planes_along(factor)});
    }
  }
  digits.push_back({per_sample_group, layout.block_count() / per_sample_group});
  std::erase_if(digits, [](const BlockDigit& digit) { return digit.extent == 1; });
  return digits;
}

}  // namespace

std::vector<Footprint> footprints(const Variant& variant) {
  const ir::Plan& plan = *variant.plan;
  runtime::Program unused;
  const Storage storage(plan, *variant.schedule, unused);

  std::vector<Footprint> result;
  for (const bool at_bind_time : {true, false}) {
    const auto& kernels = at_bind_time ? plan.bind_kernels : plan.kernels;
    const auto& schedule =
        at_bind_time ? variant.schedule->bind_kernels : variant.schedule->kernels;
    for (size_t i = 0; i < kernels.size(); ++i) {
      const ir::Kernel& kernel = kernels[i];
      const bool is_prologue = !at_bind_time && variant.schedule->is_prologue(i);
      const size_t host = i + is_prologue;
      Footprint& footprint = result.emplace_back(
          Footprint{.name = kernel_name(plan.graph, kernels[host], host, at_bind_time),
                    .at_bind_time = at_bind_time,
                    .is_prologue = is_prologue,
                    .kernel = &kernel,
                    .digits = block_digits(schedule[host])});
      for (const ir::NodeId id : kernel.loads) footprint.loads[id] = storage.home({id});
      for (const ir::NodeId id : kernel.stores) {
        footprint.stores[id] = storage.destinations({id}, at_bind_time).front();
      }
      if (const int64_t slices = schedule[i].source->traits().filter_slices; slices > 0) {
        footprint.pack_name = pack_name(footprint.name);
        const int64_t images =
            filter_count(plan.graph, plan.graph[kernel.root()]).at(plan.graph.batch);
        if (images > 1 && schedule[i].source->traits().has_tile()) {
          footprint.images = images;
          footprint.blocks_per_image = schedule[i].layout.block_count() / images;
        }
        footprint.slices = footprint.images * slices;
        footprint.cluster_blocks = schedule[i].source->traits().cluster_blocks;
      }
    }
  }
  return result;
}

}  // namespace kgen::codegen
