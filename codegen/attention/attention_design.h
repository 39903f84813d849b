// An attention kernel's tile, and all that follows from it. device/attention.cuh takes these
// numbers as constants.
#pragma once

#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "codegen/fusion/epilogue.h"
#include "codegen/tensor/design.h"
#include "ir/attention.h"

namespace kgen::codegen {

inline constexpr int kChunkRowBytes = 128;  // a row under the 128-byte swizzle
inline constexpr int kKeyUnit = 16;         // a step takes a multiple of this many keys

// For example, in q192-k128-d4 three warpgroups have 64 queries each, a step takes 128 keys, and
// the ring has 4 stages.
struct AttentionTile {
  int warpgroups = 2;
  int keys = 128;
  int ring_depth = 2;

  int queries() const { return kWarpgroupRows * warpgroups; }
  std::string name() const;
  std::vector<std::pair<std::string, int64_t>> parameters() const;
};

struct AttentionDesign {
  AttentionTile tile;
  ir::Attention attention;
  int64_t length = 0;  // of the keys
  int64_t head_size = 0;
  int64_t value_size = 0;
  ElementType type = ElementType::kBf16;  // of the operands. In fp32 the values lie transposed.
  double scale = 1;  // a positive factor of the logits, which costs nothing in the exponential
  RegisterShares registers;

  int chunk_elements() const { return kChunkRowBytes / static_cast<int>(element_bytes(type)); }
  int product_terms() const { return kProductWords * (is_16_bit(type) ? 2 : 1); }
  int64_t key_chunks() const { return ceil_div(head_size, chunk_elements()); }  // in a row

  // The ring, two slots of queries, and the barriers.
  int64_t key_bytes() const { return key_chunks() * tile.keys * kChunkRowBytes; }
  int64_t value_bytes() const {
    const int64_t keys = is_16_bit(type) ? tile.keys : round_up(tile.keys, chunk_elements());
    return keys * result_columns() * element_bytes(type);
  }
  int64_t stage_bytes() const { return std::max(key_bytes(), value_bytes()); }
  int64_t query_bytes() const { return key_chunks() * tile.queries() * kChunkRowBytes; }
  int64_t barriers_offset() const { return tile.ring_depth * stage_bytes() + 2 * query_bytes(); }
  int64_t shared_bytes() const {
    return barriers_offset() + (tile.ring_depth + 2) * 2 * int64_t{sizeof(uint64_t)};
  }

  int64_t result_columns() const {
    return round_up(value_size, is_16_bit(type) ? chunk_elements() : kChannelUnit);
  }
  int64_t steps(int64_t first_query) const;  // of the tile that begins there
};

AttentionDesign design_attention(const ir::Graph& graph, const ir::Kernel& kernel,
                                 const AttentionTile& tile, const hardware::Gpu& gpu);

// Tiles are numbered by their queries, then by their heads and samples.
struct AttentionLayout {
  Layout layout;
  Layout::AxisId query = 0;
  Layout::AxisId head = 0;  // all the axes before the matrices
};
AttentionLayout attention_layout(const ir::Graph& graph, const ir::Kernel& kernel,
                                 const AttentionDesign& design);

// The maps from a step's scores to its logits, on the layout of those. The step is its one loop.
std::optional<Update> score_maps(const ir::Graph& graph, const ir::Kernel& kernel,
                                 const AttentionDesign& design);

}  // namespace kgen::codegen
