#include "ir/cost.h"

#include "ir/geometry.h"

namespace kgen::ir {

double useful_flops(const Graph& graph, NodeId id) {
  const Node& node = graph[id];
  const Contraction& contraction = *node.as<Contraction>();
  const Shape& input = graph[node.operands[0]].shape;

  double products = static_cast<double>(input[0]) * static_cast<double>(node.shape[1]) *
                    static_cast<double>(input[1] / contraction.groups);
  const Shape& stepped = contraction.transposed ? input : node.shape;
  const Shape& reached = contraction.transposed ? node.shape : input;
  for (size_t i = 0; i < contraction.axes.size(); ++i) {
    double pairs = 0;
    for (int64_t tap = 0; tap < contraction.axes[i].size; ++tap) {
      const Interval steps =
          steps_in_bounds(contraction.axes[i], tap, stepped[i + 2], reached[i + 2]);
      pairs += static_cast<double>(steps.size());
    }
    products *= pairs;
  }
  return 2 * products;
}

double useful_flops(const Graph& graph) {
  double flops = 0;
  for (NodeId id = 0; id < graph.size(); ++id) {
    if (graph[id].is<Contraction>()) flops += useful_flops(graph, id);
  }
  return flops;
}

double least_dram_bytes(const Graph& graph) {
  double elements = 0;
  for (const Node& node : graph.nodes) {
    if (node.is<Input>() || node.is<Weight>()) {
      elements += static_cast<double>(element_count(node.shape));
    }
  }
  for (const Output& output : graph.outputs) {
    elements += static_cast<double>(element_count(graph[output.node].shape));
  }
  return elements * sizeof(float);
}

}  // namespace kgen::ir
