// A contraction on tensor cores, under one tile.
#pragma once

#include <memory>
#include <utility>

#include "codegen/kernel/schedule.h"
#include "codegen/tensor/design.h"

namespace kgen::codegen {

class MainloopSource final : public Source {
 public:
  explicit MainloopSource(std::shared_ptr<const Design> design) : design_(std::move(design)) {}

  const Design& design() const { return *design_; }

  SourceTraits traits() const override;
  Layout layout(const ir::Graph& graph, const ir::Kernel& kernel) const override;
  int64_t packed_floats(const ir::Graph&, const ir::Kernel&) const override {
    return design_->packed_bytes() / kFloatBytes;
  }
  hardware::Work work(const ir::Graph& graph, const ir::Kernel& kernel, const Layout& layout,
                      hardware::Work of_epilogue, const hardware::Gpu& gpu) const override;
  Launches write(const KernelWriter& writer) const override;

  // The part of `work` that tiles are ranked by: all but the epilogue's rereads.
  hardware::Work with_mainloop(const ir::Graph& graph, const ir::Kernel& kernel,
                               hardware::Work of_epilogue, const hardware::Gpu& gpu) const;

 private:
  std::shared_ptr<const Design> design_;
};

// Null if the kernel has another source.
const Design* design_of(const ScheduledKernel& kernel);

}  // namespace kgen::codegen
