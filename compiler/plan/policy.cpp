#include "compiler/plan/policy.h"

#include <algorithm>
#include <bit>
#include <optional>
#include <set>

#include "compiler/plan/domain.h"

namespace kgen::compiler {
namespace {

using Kind = Placement::Kind;

// A block keeps a reduction to itself unless it is long and there are too few to fill a GPU.
constexpr int64_t kLongReduction = 8192;
constexpr int64_t kEnoughReductions = 2048;

// The most of a row, or of another axis, that a tensor-core tile holds.
constexpr int64_t kMaxTileWidth = 64;

// The least reach that keeps a dim of a contraction's result within a tile.
std::optional<Reach> reach_of(const ir::Dim& dim, const ir::Shape& shape) {
  if (dim.axis == 0) return std::nullopt;
  if (dim.stride * dim.extent < shape[dim.axis]) return Reach::kWindows;
  if (dim.axis == 1) return Reach::kChannels;
  if (shape[dim.axis] <= kMaxTileWidth) return Reach::kRows;
  return std::nullopt;
}

Placement judge_in_tile(const ir::Graph& graph, const ir::Kernel& kernel, ir::VariableSet reduced,
                        Reach reach) {
  if (reach == Reach::kMaps) return {Kind::kOutside, "is left to a kernel of its own"};
  const ir::Shape shape = graph.sample_shape(kernel.root());
  Kind kind = Kind::kInBlock;
  std::set<int> whole_axes;
  for (size_t number = 0; number < kernel.domain.dims.size(); ++number) {
    if (!reduced[number]) continue;
    const ir::Dim& dim = kernel.domain.dims[number];
    const std::optional<Reach> needed = reach_of(dim, shape);
    const auto span = static_cast<uint64_t>(dim.stride * dim.extent);
    if (needed == Reach::kWindows && dim.axis + 1 == std::ssize(shape) &&
        (!std::has_single_bit(span) || span > kMaxTileWidth)) {
      return {Kind::kOutside, "has windows that do not line up with a warp's lanes"};
    }
    if (needed == Reach::kRows) whole_axes.insert(dim.axis);
    if (!needed || *needed > reach || whole_axes.size() > 1) kind = Kind::kAcrossBlocks;
  }
  return {kind};
}

Placement judge_in_loops(const ir::Graph& graph, const ir::Kernel& kernel, ir::NodeId reduction) {
  const ir::Domain& domain = kernel.domain;
  const ir::Node& node = graph[reduction];
  const ir::VariableSet reduced = domain.reduced_dims(node);
  const ir::VariableSet spanned = ir::variables_of(domain.positions.at(node.operands[0]));
  const ir::VariableSet kept = spanned & ~reduced;
  if ((spanned & added_dims(domain)).any()) return {Kind::kOutside, "reads a broadcast result"};

  // A block's loops nest, so what its reductions keep must nest too.
  ir::VariableSet in_block;
  for (const auto& [id, position] : domain.positions) {
    if (!graph[id].is<ir::Reduce>() || !domain.contains(graph[id].operands[0])) continue;
    const ir::VariableSet other = ir::variables_of(position);
    if ((other & ~kept).any() && (kept & ~other).any()) {
      return {Kind::kOutside, "runs across the reduction before it"};
    }
    in_block |= domain.reduced_dims(graph[id]);
  }

  int64_t length = 1;
  int64_t count = node.batch_axis ? graph.batch : 1;
  for (size_t dim = 0; dim < domain.dims.size(); ++dim) {
    (reduced[dim] || in_block[dim] ? length : count) *= domain.dims[dim].extent;
  }
  // Blocks that each took one channel's partials through the batch would load them one at a time.
  if (kernel.source == ir::Source::kPartials && node.as<ir::Reduce>()->axes.front() == 0 &&
      count < kEnoughReductions && count * length >= kLongReduction) {
    return {Kind::kOutside, "leaves too few results to merge so many partials"};
  }
  const bool spreads =
      (reduced & ~in_block).any() && length > kLongReduction && count < kEnoughReductions;
  return {spreads ? Kind::kAcrossBlocks : Kind::kInBlock};
}

}  // namespace

bool takes_tensor_cores(const ir::Graph& graph, ir::NodeId contraction, const Policy& policy) {
  // A depthwise layer has no sum over channels to give them.
  const ir::Node& node = graph[contraction];
  if (node.is<ir::Matmul>()) return true;
  const int64_t groups = node.as<ir::Contraction>()->groups;
  return policy.tensor_cores && (groups == 1 || groups < graph[node.operands[0]].shape[1]);
}

Placement judge_reduction(const ir::Graph& graph, const ir::Kernel& kernel, ir::NodeId reduction,
                          const Policy& policy) {
  if (kernel.source == ir::Source::kLoads || kernel.source == ir::Source::kPartials) {
    return judge_in_loops(graph, kernel, reduction);
  }
  return judge_in_tile(graph, kernel, kernel.domain.reduced_dims(graph[reduction]),
                       kernel.tensor_cores ? policy.reach : Reach::kMaps);
}

}  // namespace kgen::compiler
