// What gives a kernel its first values: loads, partials, windows, or a contraction on ordinary
// threads or on tensor cores. The epilogue, which is all the rest, is the same for each.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "codegen/fusion/layout.h"
#include "hardware/gpu.h"
#include "hardware/work.h"
#include "runtime/program/program.h"

namespace kgen::codegen {

struct KernelWriter;
struct Launches;

struct SourceTraits {
  runtime::Product product = runtime::Product::kNone;
  std::vector<std::string_view> headers;  // of device/, beyond those that every kernel has
  // The equal parts of its packed filter, if it has one. A block reads one, as does a cluster.
  int64_t filter_slices = 0;
  int cluster_blocks = 1;
  bool has_prologue = false;  // it also runs the kernel before it; see tensor/prologue.h

  // The tile that was chosen for it, if there is a choice.
  std::string tile_name;
  std::vector<std::pair<std::string, int64_t>> tile_parameters;

  bool has_tile() const { return !tile_name.empty(); }
};

// A source holds only what was chosen for it, so variants share it, whatever becomes of their
// plans.
class Source {
 public:
  virtual ~Source() = default;

  virtual SourceTraits traits() const = 0;

  // Where its values lie.
  virtual Layout layout(const ir::Graph& graph, const ir::Kernel& kernel) const = 0;

  // Of one image's filter, once it is packed.
  virtual int64_t packed_floats(const ir::Graph&, const ir::Kernel&) const { return 0; }

  // That of the whole launch, given the epilogue's on that layout.
  virtual hardware::Work work(const ir::Graph& graph, const ir::Kernel& kernel,
                              const Layout& layout, hardware::Work of_epilogue,
                              const hardware::Gpu& gpu) const = 0;

  // The kernel's definition, around the writer's epilogue.
  virtual Launches write(const KernelWriter& writer) const = 0;
};

}  // namespace kgen::codegen
