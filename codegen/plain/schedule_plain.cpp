#include "codegen/plain/schedule_plain.h"

#include <algorithm>
#include <memory>
#include <utility>

#include "codegen/base/arithmetic.h"
#include "codegen/fusion/work.h"
#include "codegen/plain/direct_source.h"
#include "codegen/plain/patch_pool_source.h"
#include "codegen/plain/plain_layout.h"
#include "codegen/plain/transposing_layout.h"
#include "codegen/plain/window_source.h"
#include "hardware/cost_model.h"

namespace kgen::codegen {
namespace {

// Loads or partials, which the epilogue reads.
class LaidOutSource final : public PlainSource {
 public:
  explicit LaidOutSource(Layout layout) : layout_(std::move(layout)) {}

  Layout layout(const ir::Graph&, const ir::Kernel&) const override { return layout_; }

 private:
  Layout layout_;
};

// With few warps, only many loads in flight from each keep DRAM busy.
Layout prologue_layout(const ir::Graph& graph, const ir::Kernel& kernel) {
  constexpr int64_t kBytesInFlight = 256;  // of a thread
  constexpr int64_t kMostRepeats = 16;
  const int64_t bytes = std::max(ir::loaded_bytes(graph, kernel), ir::stored_bytes(graph, kernel));
  const int64_t thread_bytes =
      ceil_div(bytes, warp_layout(graph, kernel, 1).block_count() * kWarpLanes);
  return warp_layout(graph, kernel,
                     std::clamp<int64_t>(kBytesInFlight / thread_bytes, 1, kMostRepeats));
}

using Sources = std::vector<std::shared_ptr<const Source>>;

Sources load_sources(const ir::Graph& graph, const ir::Kernel& kernel) {
  if (const std::optional<Layout> layout = transposing_layout(graph, kernel))
    return {std::make_shared<LaidOutSource>(*layout)};
  Sources sources = {std::make_shared<LaidOutSource>(plain_layout(graph, kernel))};
  if (const auto layout =
          has_reductions(graph, kernel) ? long_loop_layout(graph, kernel) : std::nullopt)
    sources.push_back(std::make_shared<LaidOutSource>(*layout));
  return sources;
}

Sources window_sources(const ir::Graph& graph, const ir::Node& pool) {
  Sources sources = {std::make_shared<WindowSource>()};
  for (const Patch& patch : PatchPoolSource::patches_for(graph, pool)) {
    sources.push_back(std::make_shared<PatchPoolSource>(patch));
  }
  return sources;
}

Sources plain_sources(const ir::Graph& graph, const ir::Kernel& kernel, const SlotCounts& slots) {
  switch (kernel.source) {
    case ir::Source::kLoads: return load_sources(graph, kernel);
    case ir::Source::kPartials:
      return {std::make_shared<LaidOutSource>(
          plain_layout(graph, kernel, slots.at(ir::state_of(graph, kernel.root()).owner)))};
    case ir::Source::kWindow: return window_sources(graph, graph[kernel.root()]);
    case ir::Source::kContraction: return {std::make_shared<DirectSource>()};
    case ir::Source::kAttention: break;
  }
  KGEN_BUG("ordinary threads cannot run this source");
}

ScheduledKernel schedule_on(const std::shared_ptr<const Source>& source, const ir::Graph& graph,
                            const ir::Kernel& kernel, const hardware::Gpu& gpu) {
  const Layout layout = source->layout(graph, kernel);
  const std::optional<std::string> unfit = why_unfit(graph, kernel, layout);
  KGEN_CHECK(!unfit, "a plain layout is unfit: {}", *unfit);
  const Epilogue epilogue = make_epilogue(graph, kernel, layout);
  return {source, layout, epilogue,
          source->work(graph, kernel, layout, epilogue_work(graph, kernel, layout, epilogue), gpu)};
}

}  // namespace

ScheduledKernel schedule_plain(const ir::Graph& graph, const ir::Kernel& kernel,
                               const hardware::Gpu& gpu, const SlotCounts& slots) {
  std::optional<ScheduledKernel> best;
  for (const std::shared_ptr<const Source>& source : plain_sources(graph, kernel, slots)) {
    ScheduledKernel next = schedule_on(source, graph, kernel, gpu);
    if (!best || estimate_ms(next.work, gpu) < estimate_ms(best->work, gpu)) best = std::move(next);
  }
  return std::move(best).value();
}

std::optional<ScheduledKernel> schedule_prologue(const ir::Graph& graph, const ir::Kernel& kernel,
                                                 const hardware::Gpu& gpu) {
  if (kernel.source != ir::Source::kLoads || !kernel.partials.empty() ||
      transposing_layout(graph, kernel))
    return std::nullopt;
  const Layout layout = prologue_layout(graph, kernel);
  if (layout.at_level(Level::kLoop).any() || !layout.blocks_per_sample()) return std::nullopt;
  return schedule_on(std::make_shared<LaidOutSource>(layout), graph, kernel, gpu);
}

}  // namespace kgen::codegen
