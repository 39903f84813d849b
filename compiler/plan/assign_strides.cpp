#include "compiler/plan/assign_strides.h"

#include <llvm/ADT/STLExtras.h>

#include <algorithm>
#include <utility>
#include <vector>

#include "compiler/plan/layer_input.h"
#include "ir/attention.h"
#include "ir/builder.h"
#include "ir/dependence.h"
#include "ir/strides.h"
#include "ir/verify.h"
#include "ir/view.h"

namespace kgen::compiler {
namespace {

using enum MemoryFormat;
using ir::NodeId;

// Whether the node is a convolution's result, or follows from one, with its channels moved last.
bool moves_channels_last(const ir::Graph& graph, const ir::Node& node) {
  const auto* view = node.as<ir::View>();
  if (!view || view->axes.size() < 3 || view->axes.back() != 1) return false;
  return std::ranges::any_of(ir::ancestors(graph, graph.id_of(node)), [&](NodeId id) {
    const auto* layer = graph[id].as<ir::Contraction>();
    return layer && !layer->axes.empty() && !layer->has_image_filters;
  });
}

// That of the outputs, or else that of the inputs, where the formats differ.
MemoryFormat format_of_results(const ir::Graph& graph) {
  for (const ir::Node& node : graph.nodes) {
    if (moves_channels_last(graph, node)) return kChannelsLast;
  }
  for (const ir::Output& output : graph.outputs) {
    if (ir::formats_differ(graph[output.node].shape)) return output.format;
  }
  for (const ir::Node& node : graph.nodes) {
    if (node.is<ir::Input>() && ir::formats_differ(node.shape)) return ir::format_of(node);
  }
  return kContiguous;
}

// Dense, with the axes in the order that they have in `model`, and the samples outermost.
ir::Strides strides_like(const ir::Node& model, const ir::Node& node) {
  if (ir::is_row_major(model) || llvm::is_contained(model.strides, 0))
    return ir::row_major_strides(node.shape);
  ir::Axes order = ir::axis_range(0, static_cast<int>(node.shape.size()));
  std::stable_sort(order.begin() + node.batch_axis.value_or(-1) + 1, order.end(),
                   [&](int a, int b) { return model.strides[a] > model.strides[b]; });
  ir::Strides strides(order.size());
  int64_t stride = 1;
  for (const int axis : llvm::reverse(order)) stride = (strides[axis] = stride) * node.shape[axis];
  return strides;
}

class Assigner : ir::Builder {
 public:
  Assigner(const ir::Graph& graph, const Policy& policy)
      : old_(graph), policy_(policy), result_format_(format_of_results(graph)) {
    graph_ = graph;
    graph_.nodes.clear();
  }

  ir::Graph run() && {
    std::vector<NodeId> new_ids;
    for (ir::Node node : old_.nodes) {
      const auto old = static_cast<NodeId>(new_ids.size());
      for (NodeId& operand : node.operands) operand = new_ids[operand];
      set_origin(node.origin);
      copy_operands(old, node);
      if (const ir::Output* part = part_of_a_join(old)) ir::place_as(*part, node);
      new_ids.push_back(node.is<ir::View>() ? add_view(node) : add_result(node));
    }
    for (ir::Output& output : graph_.outputs) {
      set_origin(std::max(old_[output.node].origin, 0));
      output.node = placed_as(output, new_ids[output.node]);
    }
    ir::verify(graph_, "assign_strides");
    return std::move(graph_);
  }

 private:
  // Such a node is computed into its place, and read from there.
  const ir::Output* part_of_a_join(NodeId old) const {
    const auto output = std::ranges::find(old_.outputs, old, &ir::Output::node);
    const bool is_computed = !old_[old].is<ir::View>() && !old_[old].tensor_name();
    return output != old_.outputs.end() && output->margins && is_computed ? &*output : nullptr;
  }

  NodeId placed_as(const ir::Output& output, NodeId id) {
    ir::Node wanted = graph_[id];
    ir::place_as(output, wanted);
    const bool is_there = output.margins
                              ? graph_[id].strides == wanted.strides &&
                                    graph_[id].offset == wanted.offset && !wanted.is<ir::View>()
                              : ir::lies_in(output.format, graph_[id]) && graph_[id].offset == 0;
    if (is_there && !graph_[ir::before_reshapes(graph_, id)].is<ir::View>()) return id;
    id = copy(id, type(id));
    ir::place_as(output, graph_.nodes[id]);
    return id;
  }

  void copy_if_needed(NodeId& operand, std::optional<ir::Strides> strides, ElementType read_as) {
    if (strides) operand = copy(operand, read_as, std::move(*strides));
  }

  void copy_operands(NodeId old, ir::Node& node) {
    if (node.is<ir::Matmul>()) return copy_for_attention(old, node);
    const auto* layer = node.as<ir::Contraction>();
    if (!layer && !node.is<ir::Window>()) return;
    NodeId &input = node.operands[0], &filter = node.operands.back();
    // A matrix is packed from wherever it lies.
    const bool is_convolution = layer && !layer->axes.empty() && !layer->has_image_filters;
    if (is_convolution && !ir::is_row_major(graph_[filter])) {
      copy_if_needed(filter, ir::row_major_strides(shape(filter)), type(filter));
    }
    if (!layer || !takes_tensor_cores(old_, old, policy_)) {
      return copy_if_needed(input, strides_of_plain_copy(graph_, input), type(input));
    }
    const bool narrows = policy_.narrows && !is_16_bit(type(input));
    const ElementType read_as = narrows ? ir::narrowest_type(graph_.precision) : type(input);
    copy_if_needed(
        input, strides_of_needed_copy(graph_, input, *layer, read_as, policy_.transposes), read_as);
  }

  // Any Matmul that is left is one of an attention's two.
  void copy_for_attention(NodeId old, ir::Node& product) {
    NodeId last = old;
    std::optional<ir::Attention> attention = ir::find_attention(old_, last);
    while (!attention || (last != old && attention->scores != old))
      attention = ir::find_attention(old_, ++last);
    const ElementType read_as = ir::operand_type(old_, *attention);
    const auto read_by_heads = [&](NodeId& operand, int from_end) {
      copy_if_needed(operand,
                     strides_of_attention_copy(graph_, operand, rank(operand) - from_end, read_as),
                     read_as);
    };
    if (last != old) read_by_heads(product.operands[0], 1);
    const bool has_terms_innermost = last != old || ir::reads_values_transposed(old_, *attention);
    read_by_heads(product.operands[1], has_terms_innermost ? 2 : 1);
  }

  NodeId add_view(ir::Node node) {
    const NodeId id = append(node);
    if (std::optional<ir::Node> placed = ir::placed_in_operand(graph_, id)) {
      graph_.nodes[id] = std::move(*placed);
      if (ir::has_samples_outermost(graph_, id)) return id;
    }
    graph_.nodes.pop_back();
    NodeId& operand = node.operands[0];
    operand = copy(operand, node.type, ir::row_major_strides(shape(operand)));
    return add_view(std::move(node));
  }

  NodeId add_result(ir::Node node) {
    if (!node.has_strides()) node.strides = strides_of_result(node);
    return append(std::move(node));
  }

  ir::Strides strides_of_result(const ir::Node& node) const {
    if (node.operands.empty() || node.is<ir::Matmul>()) return ir::row_major_strides(node.shape);
    if (const auto* layer = node.as<ir::Contraction>()) {
      return ir::strides_in(layer->has_image_filters ? kChannelsLast : result_format_, node.shape);
    }
    if (node.is<ir::Gather>()) return strides_like(graph_[node.operands[0]], node);
    const auto size = [&](NodeId id) {
      return std::min(ir::element_count(shape(id)),
                      ir::element_count(shape(ir::storage_of(graph_, id))));
    };
    return strides_like(graph_[std::ranges::max(node.operands, {}, size)], node);
  }

  const ir::Graph& old_;
  const Policy& policy_;
  const MemoryFormat result_format_;
};

}  // namespace

ir::Graph assign_strides(const ir::Graph& graph, const Policy& policy) {
  return Assigner(graph, policy).run();
}

}  // namespace kgen::compiler
