// A plan with its tiles chosen.
#pragma once

#include <memory>
#include <string>
#include <vector>

#include "codegen/fusion/epilogue.h"
#include "codegen/kernel/source.h"
#include "hardware/work.h"

namespace kgen::codegen {

struct ScheduledKernel {
  std::shared_ptr<const Source> source;
  Layout layout;
  Epilogue epilogue;
  hardware::Work work;
  // See tensor/effort.h. Zero on ordinary threads: the plan bounds that code, and no such kernel is
  // rejected.
  double compile_effort = 0;
};

// One entry for each kernel of the plan.
struct Schedule {
  std::vector<ScheduledKernel> bind_kernels;
  std::vector<ScheduledKernel> kernels;

  // Whether the next kernel runs this one, so that it has no launch of its own.
  bool is_prologue(size_t number) const {
    return number + 1 < kernels.size() && kernels[number + 1].source->traits().has_prologue;
  }
};

bool has_reductions(const ir::Graph& graph, const ir::Kernel& kernel);

// What a kernel is called in the code, in profiles and in reports.
std::string kernel_name(const ir::Graph& graph, const ir::Kernel& kernel, size_t number,
                        bool at_bind_time = false);

// How many filters a layer has, in a launch of any batch.
runtime::Affine filter_count(const ir::Graph& graph, const ir::Node& layer);

// Of the launch that packs a kernel's filter.
hardware::Work packing_work(const ir::Graph& graph, const ir::Kernel& kernel, const Source& source);

// The kernel that packs a layer's weights for it.
inline std::string pack_name(const std::string& kernel) { return kernel + "_pack"; }

}  // namespace kgen::codegen
