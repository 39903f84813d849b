// What a view means. The reference, the verifier, the planner and codegen all take it from here.
//
// A view pairs groups of its own axes with groups of its operand's. Each group is read as the
// digits of one number. An element has the same number in both, except in a slice:
//
//   reshape [6, 4, 5] to [3, 8, 5]   (6, 4) with (3, 8), and 5 with 5   [2, 1, 4] is [4, 1, 4]
//   permute [6, 4]    to [4, 6]      6 with 6, and 4 with 4             [1, 2]    is [2, 1]
//   slice   [7]       to [3]         7 with 3, from 1 in steps of 2     [2]       is [5]
//
// Positions are those within one sample.
#pragma once

#include <optional>
#include <vector>

#include "ir/index.h"

namespace kgen::ir {

// Axes [begin, end) of the operand, and those of the view that they are paired with. Axes of size 1
// between groups belong to none.
struct AxisGroup {
  size_t from_begin, from_end, to_begin, to_end;
};

// For a view that makes shape `to` of shape `from`. The groups are as short as they can be.
llvm::SmallVector<AxisGroup> axis_groups(const View& view, const Shape& from, const Shape& to);

struct ViewSource {
  Position position;          // in the operand
  std::vector<Bound> bounds;  // it lies inside the operand where all of these hold
};

// Where an element of a view comes from. Any number of reshapes leave the indices as small as one
// does. In a linear position, an index past the end of a group's first axis stays past it.
ViewSource source_of(const Graph& graph, NodeId view, const Position& position);

// The inverse, for all but slices with steps: where an element of the operand goes. One that the
// view leaves out lands past an end.
Position image_of(const Graph& graph, NodeId view, const Position& in_operand);

// The view, with the strides and the offset under which it finds its elements in its operand's
// memory. None if a group's axes are not neighbours there, so that only a copy can give the view.
std::optional<Node> placed_in_operand(const Graph& graph, NodeId view);

// The node whose memory holds this one.
NodeId storage_of(const Graph& graph, NodeId id);

// For a Gather that gives each element of its table a block of the result, as nearest upsampling by
// a power of two does: the shape of that block.
std::optional<Shape> repeats_of(const Graph& graph, NodeId id);

// The first node behind any reshapes.
NodeId before_reshapes(const Graph& graph, NodeId id);

}  // namespace kgen::ir
