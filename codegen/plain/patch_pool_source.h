// Overlapping windows, of which a thread reduces a whole patch. See `pool_patch` in
// device/pool.cuh.
#pragma once

#include <vector>

#include "codegen/plain/patch.h"
#include "codegen/plain/window_source.h"

namespace kgen::codegen {

class PatchPoolSource final : public WindowSource {
 public:
  // Those that are worth pricing. None unless the windows overlap.
  static std::vector<Patch> patches_for(const ir::Graph& graph, const ir::Node& pool);

  explicit PatchPoolSource(const Patch& patch) : patch_(patch) {}

  Layout layout(const ir::Graph& graph, const ir::Kernel& kernel) const override;

 private:
  std::optional<WarpLoad> warp_load(const ir::Graph& graph, const ir::Kernel& kernel,
                                    const Layout& layout) const override;
  void fill_accumulators(const KernelWriter& writer) const override;

  Patch patch_;
};

}  // namespace kgen::codegen
