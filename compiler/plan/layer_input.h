// How a tensor has to lie for a kernel's source to read it. The nodes have their strides. Each
// function gives the strides of the copy that is needed, to read the tensor as `type`, or none if
// it can be read where it is.
#pragma once

#include <optional>

#include "ir/graph.h"

namespace kgen::compiler {

// Whether a pixel's channels are enough for the products of a channels-last feed.
bool fills_products(const ir::Shape& input, const ir::Contraction& layer, ElementType type);

// For a layer on tensor cores. With `transposes`, it wants channels-last wherever that fills them.
std::optional<ir::Strides> strides_of_needed_copy(const ir::Graph& graph, ir::NodeId input,
                                                  const ir::Contraction& layer, ElementType type,
                                                  bool transposes);

// For windows, and a layer on ordinary threads.
std::optional<ir::Strides> strides_of_plain_copy(const ir::Graph& graph, ir::NodeId input);

// For an operand of attention, whose heads lie along `head_axis`.
std::optional<ir::Strides> strides_of_attention_copy(const ir::Graph& graph, ir::NodeId operand,
                                                     int head_axis, ElementType type);

}  // namespace kgen::compiler
