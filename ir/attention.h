// Attention is no primitive: it is two products with maps and a softmax between them, whether a
// spec names it or writes it out. This finds that structure.
//
//   scores = query @ keys,  logits = maps(scores),  result = softmax(mask(logits)) @ values
#pragma once

#include <optional>
#include <vector>

#include "ir/graph.h"

namespace kgen::ir {

struct Attention {
  static constexpr int64_t kMaxHeadSize = 128;

  NodeId query = 0;   // [..., L, d]
  NodeId keys = 0;    // [..., d, S]
  NodeId values = 0;  // [..., S, any size]
  NodeId scores = 0;
  NodeId logits = 0;  // before a causal mask
  bool is_causal = false;
  bool zeroes_masked_rows = false;  // which a softmax alone turns into NaN
  std::vector<NodeId> inner;        // from the scores on, in order; nothing else reads any of them
  std::vector<NodeId> sides;        // what the maps read beside the scores: a bias, a mask, a scale

  std::vector<NodeId> operands() const;  // all that it reads from outside
};

// The attention that ends in this product, if there is one.
std::optional<Attention> find_attention(const Graph& graph, NodeId product);

// Likewise, if one kernel can compute it without storing the scores.
std::optional<Attention> find_fusable_attention(const Graph& graph, NodeId product);

// That such a kernel reads the query, the keys and the values in.
ElementType operand_type(const Graph& graph, const Attention& attention);

// Tensor cores read a 16-bit operand either way round, but a TF32 one only with its terms
// innermost. For the values, those are the keys.
bool reads_values_transposed(const Graph& graph, const Attention& attention);

}  // namespace kgen::ir
