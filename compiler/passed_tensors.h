// The types and memory formats of the tensors that pass between a model's segments. They are chosen
// before the cut, so that each segment can be planned by itself.
#pragma once

#include <vector>

#include "compiler/assignment.h"
#include "ir/graph.h"

namespace kgen::compiler {

// At a precision of 16 bits, what a layer reads is stored in that type, unless the caller sees it.
ir::Graph narrow_layer_inputs(ir::Graph model, const Assignment& assignment);

// Where a layer could not read a view in place, in either format, the view gets a copy. That goes
// with the layer before, which can store it in place of the original.
ir::Graph copy_unreadable_views(const ir::Graph& model);

// By node. Inputs and outputs have their own. Other images are channels-last, which tensor cores
// read best, except in a model that is fp32 and contiguous and has only rows of whole 16 bytes.
std::vector<MemoryFormat> passed_formats(const ir::Graph& model, const Assignment& assignment);

// An operand, by its place among those of a node.
struct Use {
  ir::NodeId user;
  size_t operand;

  auto operator<=>(const Use&) const = default;
};

// The model with a copy of each of these operands, in its user's type if that is a Concat.
// `new_ids` gains the new number of each node.
ir::Graph with_copies(const ir::Graph& model, const std::set<Use>& uses,
                      std::vector<ir::NodeId>& new_ids);

}  // namespace kgen::compiler
