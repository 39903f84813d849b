// Sources on ordinary threads: one block for each piece of the layout.
#pragma once

#include <cstdint>
#include <optional>

#include "codegen/kernel/kernel_writer.h"
#include "codegen/kernel/source.h"

namespace kgen::codegen {

// One warp's share of a loop of device/direct.cuh.
struct WarpLoad {
  int64_t slots, wavefronts;
};

// The frame that they all share. Loads and partials add nothing to it: the epilogue reads those.
class PlainSource : public Source {
 public:
  SourceTraits traits() const override {
    return {.headers = {"geometry", "direct", "depthwise", "pool"}};
  }
  hardware::Work work(const ir::Graph& graph, const ir::Kernel& kernel, const Layout& layout,
                      hardware::Work of_epilogue, const hardware::Gpu& gpu) const final;
  Launches write(const KernelWriter& writer) const final;

 private:
  // Of the code that fills `acc`, if there is any.
  virtual std::optional<WarpLoad> warp_load(const ir::Graph&, const ir::Kernel&,
                                            const Layout&) const {
    return std::nullopt;
  }

  // Writes what stands before the kernel, and adds the parameters that it needs. Gives the launch
  // that packs its filter, if it has one.
  virtual std::optional<runtime::Launch> declare(const KernelWriter&, Signature&) const {
    return std::nullopt;
  }

  virtual void fill_accumulators(const KernelWriter&) const {}
};

}  // namespace kgen::codegen
