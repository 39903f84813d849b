// Where a convolution's filter, stride and padding have a common factor g, its windows are whole
// blocks of g pixels. The pixels of a block can then count as channels, which leaves a layer with a
// smaller filter and stride, and the very same products:
//
//   1 channel, filter 512, stride 160      is  32 channels, filter 16, stride 5
//   transposed to 21, filter 16, stride 8  is  transposed to 21 * 4, filter 4, stride 2, with a
//   and padding 4                              padding of 1, whose channels are spread over pixels
#pragma once

#include "ir/graph.h"

namespace kgen::compiler {

// The rewrites must have run before it.
ir::Graph blocks_to_channels(const ir::Graph& graph);

// The same for a transposed layer's outermost axis alone, whatever its padding. Each phase along it
// has whole slices of the channels, so a tile has half the phases or fewer, and can be wider.
ir::Graph phases_to_channels(const ir::Graph& graph);

}  // namespace kgen::compiler
