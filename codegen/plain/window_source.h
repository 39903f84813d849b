// Overlapping or padded windows, each reduced by one thread.
#pragma once

#include "codegen/plain/plain_source.h"

namespace kgen::codegen {

class WindowSource : public PlainSource {
 public:
  Layout layout(const ir::Graph& graph, const ir::Kernel& kernel) const override;

 protected:
  std::optional<WarpLoad> warp_load(const ir::Graph& graph, const ir::Kernel& kernel,
                                    const Layout& layout) const override;
  std::optional<runtime::Launch> declare(const KernelWriter& writer,
                                         Signature& signature) const override;
  void fill_accumulators(const KernelWriter& writer) const override;
};

}  // namespace kgen::codegen
