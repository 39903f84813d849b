#include "codegen/plain/schedule_plain.h"

#include <memory>

#include "codegen/fusion/work.h"
#include "codegen/plain/direct_source.h"
#include "codegen/plain/patch_pool_source.h"
#include "codegen/plain/plain_layout.h"
#include "codegen/plain/transposing_layout.h"
#include "codegen/plain/window_source.h"
#include "hardware/cost_model.h"

namespace kgen::codegen {
namespace {

class LoadsSource final : public PlainSource {
 public:
  Layout layout(const ir::Graph& graph, const ir::Kernel& kernel) const override {
    if (const std::optional<Layout> layout = transposing_layout(graph, kernel)) return *layout;
    return plain_layout(graph, kernel);
  }
};

class PartialsSource final : public PlainSource {
 public:
  explicit PartialsSource(int64_t slots) : slots_(slots) {}

  Layout layout(const ir::Graph& graph, const ir::Kernel& kernel) const override {
    return plain_layout(graph, kernel, slots_);
  }

 private:
  int64_t slots_;  // the partials of each result
};

using Sources = std::vector<std::shared_ptr<const Source>>;

Sources window_sources(const ir::Graph& graph, const ir::Node& pool) {
  Sources sources = {std::make_shared<WindowSource>()};
  for (const Patch& patch : PatchPoolSource::patches_for(graph, pool)) {
    sources.push_back(std::make_shared<PatchPoolSource>(patch));
  }
  return sources;
}

Sources plain_sources(const ir::Graph& graph, const ir::Kernel& kernel, const SlotCounts& slots) {
  switch (kernel.source) {
    case ir::Source::kLoads: return {std::make_shared<LoadsSource>()};
    case ir::Source::kPartials:
      return {std::make_shared<PartialsSource>(slots.at(ir::state_of(graph, kernel.root()).owner))};
    case ir::Source::kWindow: return window_sources(graph, graph[kernel.root()]);
    case ir::Source::kContraction: return {std::make_shared<DirectSource>()};
    case ir::Source::kAttention: break;
  }
  KGEN_BUG("ordinary threads cannot run this source");
}

}  // namespace

ScheduledKernel schedule_plain(const ir::Graph& graph, const ir::Kernel& kernel,
                               const hardware::Gpu& gpu, const SlotCounts& slots) {
  std::optional<ScheduledKernel> best;
  for (const std::shared_ptr<const Source>& source : plain_sources(graph, kernel, slots)) {
    const Layout layout = source->layout(graph, kernel);
    const std::optional<std::string> unfit = why_unfit(graph, kernel, layout);
    KGEN_CHECK(!unfit, "a plain layout is unfit: {}", *unfit);
    const Epilogue epilogue = make_epilogue(graph, kernel, layout);
    const hardware::Work work =
        source->work(graph, kernel, layout, epilogue_work(graph, kernel, layout, epilogue), gpu);
    if (!best || estimate_ms(work, gpu) < estimate_ms(best->work, gpu)) {
      best = {source, layout, epilogue, work};
    }
  }
  return std::move(best).value();
}

}  // namespace kgen::codegen
