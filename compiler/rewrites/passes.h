// The rewrites. Each takes a verified graph, and gives one with the same value in exact arithmetic.
// compiler/rewrites/rewrite.cpp has their order.
#pragma once

#include "ir/graph.h"

namespace kgen::compiler {

// A window that takes each of its elements once becomes a view and a reduction over whole axes.
ir::Graph windows_to_reductions(const ir::Graph& graph);

// No reduction names an axis of size 1, nothing is multiplied by 1, and a division by a constant
// becomes a product. The passes below need this one first.
ir::Graph simplify(const ir::Graph& graph);

// mean(a * y + b) = a * mean(y) + b, where a and b are constant along the mean's axes and come from
// a reduction of y. The mean then needs no second pass over y.
ir::Graph hoist_means(const ir::Graph& graph);

// A mean or a variance over many planes becomes one for each plane, and a small one over those.
ir::Graph split_moments(const ir::Graph& graph);

// At fp32, log_softmax takes log1p of a small sum without its 1, which costs a second pass.
ir::Graph keep_near_certainty(const ir::Graph& graph);

// Values in a known, narrow range need no maximum taken from them before exp.
ir::Graph drop_needless_maxima(const ir::Graph& graph);

// Except at fp32, a map takes its exact form where a later one, such as a logarithm, would magnify
// what the fast form loses near zero. It renames those maps, so it runs last.
ir::Graph keep_tiny_values(const ir::Graph& graph);

}  // namespace kgen::compiler
