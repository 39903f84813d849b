// The layout of a contraction on ordinary threads.
#pragma once

#include <optional>

#include "codegen/fusion/layout.h"
#include "codegen/plain/patch.h"

namespace kgen::codegen {

// What one thread computes.
struct DirectTile {
  int64_t channels = 1;  // all in one group
  // A depthwise layer's thread has a patch; any other's, a few pixels in a row.
  std::optional<Patch> patch;
  // If set, the patch's filter is too large for registers, and passes through them this many taps
  // of a row at a time.
  std::optional<int64_t> taps_at_once;

  bool has_channels_innermost = false;  // in the input, with a group for each of them
};

DirectTile direct_tile(const ir::Graph& graph, const ir::Node& contraction);

Layout direct_layout(const ir::Graph& graph, const ir::Kernel& kernel);

}  // namespace kgen::codegen
