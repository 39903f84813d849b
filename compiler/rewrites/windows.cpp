#include "compiler/rewrites/passes.h"
#include "compiler/rewrites/rewriter.h"

namespace kgen::compiler {
namespace {

// The windows' size, if they lie side by side from the start of the axis and within it.
std::optional<int64_t> tiling_size(const ir::Window& window, const ir::WindowAxis& axis,
                                   int64_t extent, int64_t count) {
  if (window.adaptive) return extent % count == 0 ? std::optional(extent / count) : std::nullopt;
  const bool are_dense = axis.dilation == 1 || axis.size == 1;
  const bool are_adjacent = axis.stride == axis.size || count == 1;
  const bool are_inside = axis.pad_before == 0 && count * axis.size <= extent;
  return are_dense && are_adjacent && are_inside ? std::optional(axis.size) : std::nullopt;
}

}  // namespace

ir::Graph windows_to_reductions(const ir::Graph& graph) {
  return Rewriter::apply(graph, [&](Rewriter& out, ir::NodeId id) -> std::optional<ir::NodeId> {
    const ir::Node& node = graph[id];
    const auto* window = node.as<ir::Window>();
    if (!window) return std::nullopt;

    // [..., H] becomes [..., H / size, size], of which the second axis is reduced.
    ir::Shape cropped = graph[node.operands[0]].shape;
    const size_t first = cropped.size() - window->axes.size();
    ir::Shape split(cropped.begin(), cropped.begin() + first);
    ir::Axes axes;
    for (size_t axis = first; axis < cropped.size(); ++axis) {
      const int64_t count = node.shape[axis];
      const auto size = tiling_size(*window, window->axes[axis - first], cropped[axis], count);
      if (!size) return std::nullopt;
      cropped[axis] = count * *size;
      if (count > 1 || *size == 1) split.push_back(count);
      if (*size == 1) continue;
      axes.push_back(static_cast<int>(split.size()));
      split.push_back(*size);
    }

    const ir::NodeId x = out.crop(out.copy_of(node.operands[0]), cropped);
    if (axes.empty()) return x;
    const ir::NodeId windows = out.reshape(x, split, node.batch_axis);
    return out.reshape_like(out.reduce(window->reducer, windows, axes), node);
  });
}

}  // namespace kgen::compiler
