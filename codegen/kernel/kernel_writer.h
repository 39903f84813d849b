// What every source writes its kernel with.
#pragma once

#include <optional>
#include <string>

#include "codegen/base/text.h"
#include "codegen/kernel/schedule.h"
#include "codegen/kernel/storage.h"

namespace kgen::codegen {

struct Launches {
  std::optional<runtime::Launch> pack;  // lays a layer's filter out
  runtime::Launch kernel;
};

// One block for each of the layout's.
runtime::Grid grid_of(const Layout& layout);

struct KernelWriter {
  const ir::Graph& graph;
  const ir::Kernel& kernel;
  const ScheduledKernel& scheduled;
  std::string name;
  bool at_bind_time = false;
  Storage& storage;
  Code& code;
  const KernelWriter* prologue = nullptr;  // of the kernel before, if this one runs that too

  const ir::Node& root() const { return graph[kernel.root()]; }
  bool fast_math() const { return !at_bind_time && graph.precision != ir::Precision::kFp32; }

  // The root's input and, of a layer, its filter; and where they are stored.
  const ir::Node& input() const { return graph[kernel.mapped_input.value_or(root().operands[0])]; }
  const ir::Node& filter() const { return graph[root().operands[1]]; }
  runtime::Pointer home(const ir::Node& operand) const;

  // The members of a `Layer` that device/filter.cuh reads.
  void filter_constants() const;

  // Writes a kernel whose threads each make one float of packed weights by `statement`: number `i`,
  // from `filter` to `packed`. Adds where they are to the signature of the kernel that reads them.
  runtime::Launch pack_kernel(std::string_view statement, Signature& reader) const;

  // Adds the tensors of the epilogue, of any further one and of the prologue, and `batch`, and
  // opens the kernel's definition.
  void open_kernel(Signature signature, runtime::Launch& launch,
                   const Epilogue& further = {}) const;
  void epilogue() const;
  // The same as a lambda, which a persistent kernel calls for each tile.
  void tile_epilogue() const;
  // And as one that a warp calls for each block of a prologue.
  void warp_prologue() const;
  // A lambda that changes `acc`, and else does nothing.
  void update(std::string_view lambda, std::string_view loops,
              const std::optional<Update>& maps) const;
};

}  // namespace kgen::codegen
