#include "compiler/plan/input_maps.h"

#include <algorithm>
#include <set>

#include "compiler/plan/layer_input.h"
#include "ir/code_size.h"
#include "ir/dependence.h"
#include "ir/view.h"

namespace kgen::compiler {
namespace {

using ir::NodeId;

// See ir/code_size.h. The mainloop has it for each term of each fragment.
constexpr int kMaxSize = 60;

bool is_pointwise(const ir::Contraction& layer) {
  return layer.groups == 1 && !layer.transposed && !layer.has_image_filters &&
         std::ranges::count(layer.axes, ir::WindowAxis{}) == std::ssize(layer.axes);
}

bool is_read_only_by(const ir::Graph& graph, NodeId id, const std::set<NodeId>& readers) {
  for (NodeId other = id + 1; other < graph.size(); ++other) {
    if (!readers.contains(other) && std::ranges::count(graph[other].operands, id) > 0) return false;
  }
  return std::ranges::count(graph.outputs, id, &ir::Output::node) == 0;
}

}  // namespace

// Walks back for as long as one tensor of the full size leads to the layer. Of the tensors on that
// way, it takes the earliest that the layer could read.
std::optional<InputMaps> find_input_maps(const ir::Graph& graph, NodeId id) {
  const auto* layer = graph[id].as<ir::Contraction>();
  if (!layer || !is_pointwise(*layer)) return std::nullopt;
  const ir::Node& operand = graph[graph[id].operands[0]];
  if (!ir::find_varying(graph)[graph[id].operands[0]]) return std::nullopt;
  if (ir::storage_of(graph, graph[id].operands[1]) == graph[id].operands[0]) return std::nullopt;

  std::optional<InputMaps> found;
  std::set<NodeId> readers = {id};
  InputMaps maps{graph[id].operands[0]};
  int size = 0;
  while (graph[maps.input].is<ir::Map>() && is_read_only_by(graph, maps.input, readers)) {
    const ir::Node& node = graph[maps.input];
    readers.insert(maps.input);
    std::set<NodeId> full;
    for (const NodeId each : node.operands) {
      if (graph[each].shape == node.shape && graph[each].batch_axis == node.batch_axis) {
        full.insert(each);
      } else {
        maps.sides.push_back(each);
        size += ir::kLoadSize;
      }
    }
    size += ir::code_size(*node.as<ir::Map>(), graph.precision);
    if (full.size() != 1 || size > kMaxSize) break;
    const ir::Node& input = graph[maps.input = *full.begin()];
    if (input.strides[1] == 1 &&
        !strides_of_needed_copy(graph, maps.input, *layer, operand.type, /*transposes=*/false))
      found = maps;
  }
  return found;
}

}  // namespace kgen::compiler
