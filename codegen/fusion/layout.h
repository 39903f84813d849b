// Where a kernel's elements live. A source publishes its layout, and that is all that the fused
// maps, reductions and stores know of it.
//
// A layout writes each axis of the result as a sum of hardware coordinates, as a thread-value
// layout does in CuTe. A coordinate, or factor, is one digit of the number of a register, a thread
// or a block. This is a result of [N, 64, 254, 254] under the tile n64-r1x4x1-s1x1x4x8, where 128
// threads of 128 accumulators each hold 64 channels of 16 by 16 pixels:
//
//   channel = (register % 2)       + 2 * (thread % 4)      + 8 * (register / 4 % 8)
//   width   = (register / 2 % 2)   + 2 * (thread / 4 % 8)  + 16 * (block % 16)
//   height  = (register / 32 % 4)  + 4 * (thread / 32 % 4) + 16 * (block / 16 % 16)
//   sample  = (block / 256)
//
// So register 70 of thread 37 in block 787 is sample 3, channel 10, row 22, column 51. The factors
// of the width count to 256, so stores are guarded by width < 254: that axis's edge. A sum over the
// channels adds 16 registers, and then shuffles across bits 0 and 1 of the lane.
#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "ir/plan.h"

namespace kgen::codegen {

enum class Level { kRegister, kThread, kLoop, kBlock };

// One digit of a register's, a thread's or a block's number: number / place % extent. A thread
// factor's place and extent are powers of two, so it names bits of the lane and the warp; only the
// last may be a count of three warpgroups. Loops
// nest in order of place.
struct Factor {
  std::string name;
  Level level = Level::kRegister;
  int64_t extent = 1;
  int64_t place = 1;
};

// One line of the table above: some of the kernel's dims, read as the digits of one number, and the
// factors that count through it.
struct LogicalAxis {
  std::string name;
  std::vector<int> dims;  // outermost first
  int64_t extent = 1;     // of the dims: 254
  ir::Index index;        // in factors
  int64_t covered = 1;    // by the factors so far: 256 in the end

  int64_t remaining() const { return (extent + covered - 1) / covered; }
};

using ir::Bound;
inline constexpr int64_t kLaunchBatch = -1;  // as a bound's limit: the batch that a launch is given

using Coordinates = std::vector<int64_t>;  // a value for each register factor, by factor number

class Layout {
 public:
  using AxisId = size_t;
  static constexpr AxisId kSample = 0;  // the batch, if the kernel scales with it
  static constexpr AxisId kSlot = 1;    // the partials of one result, in a kernel that merges them

  Layout(const ir::Graph& graph, const ir::Kernel& kernel, int64_t slots = 1);

  AxisId add_axis(std::string name, std::vector<int> dims);
  // An axis whose factors count on from one sample into the next, so that no tile is left part
  // empty at a sample's end. With 49 pixels a sample, row 100 is pixel 2 of sample 2.
  AxisId add_flat_axis(std::string name, std::vector<int> dims);
  std::vector<int> dims_of(const std::vector<int>& root_axes) const;  // outermost first

  // Each adds the next factor of an axis, from the innermost outward. A factor is split where a dim
  // ends within it, so that the two dims can be reduced apart.
  void add(AxisId axis, Level level, int64_t extent, int64_t place);
  void add_whole(AxisId axis, Level level, int64_t extent, int64_t place) {  // never split
    push_factor(axes_[axis], level, extent, place);
  }
  void add_blocks(AxisId axis, int64_t extent);
  void finish();  // gives the blocks that follow to the samples, or to the flat axis

  int threads = 0;  // that share a tile

  const std::vector<Factor>& factors() const { return factors_; }
  const LogicalAxis& axis(AxisId id) const { return axes_[id]; }
  bool is_batched() const { return is_batched_; }
  const ir::Index& flat_index() const { return flat_index_; }  // over all samples
  // An item is a sample, or a step along the flat axis. Each block holds a part of some items, and
  // a group of blocks holds all of those.
  int64_t items_per_sample() const { return items_per_sample_; }
  int64_t items_per_block() const { return items_per_block_; }
  int64_t blocks_per_group() const { return blocks_; }
  std::optional<int64_t> blocks_per_sample() const;  // if each block lies in one sample
  int64_t most_samples() const;  // whose blocks and items can be numbered in 31 bits
  int64_t block_count() const;   // at the graph's batch
  int64_t warp_count() const;

  // From dims to factors.
  ir::Index locate(const ir::Index& in_dims) const;
  ir::VariableSet factors_of(ir::VariableSet dims) const;
  // The edges of a tensor's position, in factors. The batch's edge is apart.
  std::vector<Bound> edges(const ir::Position& position, const ir::Shape& shape) const;
  std::vector<Bound> batch_edge() const;

  ir::VariableSet at_level(Level level) const;
  int64_t count(ir::VariableSet factors) const;         // the product of their extents
  unsigned thread_mask(ir::VariableSet factors) const;  // the bits that they name

  // Visits each combination of the register factors in `factors`; the others stay as in `base`.
  void for_each_register(ir::VariableSet factors, Coordinates base,
                         const std::function<void(const Coordinates&)>& visit) const;
  Coordinates origin() const { return Coordinates(factors_.size()); }
  ir::Index at(const ir::Index& index, const Coordinates& coordinates) const;
  ir::Index part(const ir::Index& index, Level level) const;  // its terms of that level

  // CUDA C++: an index, and the declarations of thread and block factors from `team` and `block`.
  std::string text(const ir::Index& index) const;
  std::string declarations(ir::VariableSet factors) const;

 private:
  void finish_flat_axis();
  void push_factor(LogicalAxis& axis, Level level, int64_t extent, int64_t place);

  std::vector<ir::Dim> dims_;
  std::vector<Factor> factors_;
  std::vector<LogicalAxis> axes_;
  bool is_batched_ = false;
  int64_t blocks_ = 1;
  std::optional<AxisId> flat_axis_;
  ir::Index flat_index_;
  int64_t items_per_sample_ = 1;
  int64_t items_per_block_ = 1;
};

// The largest batch whose offsets the generated code holds.
int64_t max_batch(int64_t graph_batch);

}  // namespace kgen::codegen
