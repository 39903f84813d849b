#include "compiler/passed_tensors.h"

#include <llvm/ADT/STLExtras.h>

#include "ir/attention.h"
#include "ir/map_ops.h"
#include "ir/strides.h"
#include "ir/view.h"

namespace kgen::compiler {
namespace {

using ir::NodeId;

// Whether it is a convolution of an earlier result, whose rows TMA could not take.
bool reads_odd_rows(const ir::Graph& model, const ir::Node& node) {
  constexpr int64_t kRowFloats = 4;
  const auto* layer = node.as<ir::Contraction>();
  if (!layer || layer->axes.empty()) return false;
  const ir::Node& input = model[node.operands[0]];
  return !input.tensor_name() && input.shape.back() % kRowFloats != 0;
}

bool prefers_channels_last(const ir::Graph& model) {
  return llvm::any_of(model.nodes, [&](const ir::Node& node) {
    return is_16_bit(node.type) || !ir::is_row_major(node) || reads_odd_rows(model, node);
  });
}

// A tensor that tensor cores read, and the axis that they want innermost.
struct Read {
  NodeId tensor;
  int axis;
};

std::vector<Read> reads_of(const ir::Graph& model, NodeId layer, bool as_channels_last) {
  const ir::Node& node = model[layer];
  const int last = static_cast<int>(node.shape.size()) - 1;
  if (const std::optional<ir::Attention> attention = ir::find_fusable_attention(model, layer)) {
    const int of_values = ir::reads_values_transposed(model, *attention) ? last - 1 : last;
    return {{attention->query, last}, {attention->keys, last - 1}, {attention->values, of_values}};
  }
  return {{node.operands[0], node.is<ir::Contraction>() && as_channels_last ? 1 : last}};
}

// Slices and reshapes alone leave the axes in their order.
bool is_permuted(const ir::Graph& model, NodeId id) {
  const auto* view = model[id].as<ir::View>();
  return view &&
         (view->kind == ir::View::Kind::kPermute || is_permuted(model, model[id].operands[0]));
}

// Appends the views that lead to a node, on storage in that format. Says whether they need no copy.
bool append_views(const ir::Graph& model, NodeId id, MemoryFormat format, ir::Graph& views) {
  ir::Node node = model[id];
  if (!node.is<ir::View>()) {
    views.nodes.push_back({.op = ir::Input{},
                           .shape = node.shape,
                           .batch_axis = node.batch_axis,
                           .strides = ir::strides_in(format, node.shape)});
    return format == MemoryFormat::kContiguous || node.batch_axis.value_or(0) == 0;
  }
  if (!append_views(model, node.operands[0], format, views)) return false;
  node.operands = {views.size() - 1};
  views.nodes.push_back(std::move(node));
  const std::optional<ir::Node> placed = ir::placed_in_operand(views, views.size() - 1);
  if (placed) views.nodes.back() = *placed;
  return placed && ir::has_samples_outermost(views, views.size() - 1);
}

// The format of a view's storage under which it can be read in place.
std::optional<MemoryFormat> format_behind(const ir::Graph& model, const Read& read) {
  for (const MemoryFormat format : kMemoryFormats) {
    ir::Graph views{.batch = model.batch};
    if (!append_views(model, read.tensor, format, views)) continue;
    const ir::Node& seen = views.nodes.back();
    if (seen.strides[read.axis] == 1 || seen.shape[read.axis] == 1) return format;
  }
  return std::nullopt;
}

void narrow(ir::Graph& model, NodeId view) {
  const NodeId id = ir::storage_of(model, view);
  const bool is_output = llvm::any_of(model.outputs, [&](const ir::Output& output) {
    return ir::storage_of(model, output.node) == id;
  });
  ir::Node& node = model.nodes[id];
  if (node.tensor_name() || is_output || node.type != ElementType::kFp32) return;
  // An extreme must stay equal to one of its operand's elements.
  if (const auto* reduce = node.as<ir::Reduce>(); reduce && reduce->is_extreme()) return;
  node.type = ir::narrowest_type(model.precision);
  if (!node.is<ir::Concat>() || !is_16_bit(node.type)) return;
  for (const NodeId part : node.operands) narrow(model, part);
}

}  // namespace

ir::Graph narrow_layer_inputs(ir::Graph model, const Assignment& assignment) {
  for (const NodeId layer : assignment.layers()) {
    for (const Read& read : reads_of(model, layer, true)) narrow(model, read.tensor);
  }
  for (ir::Node& node : model.nodes) {
    if (node.is<ir::View>()) node.type = model[node.operands[0]].type;
  }
  return model;
}

ir::Graph copy_unreadable_views(const ir::Graph& model) {
  const Assignment assignment(model);
  const bool as_channels_last = prefers_channels_last(model);
  std::set<Use> uses;
  for (const NodeId layer : assignment.layers()) {
    if (!model[layer].is<ir::Contraction>()) continue;
    const Read read = reads_of(model, layer, as_channels_last).front();
    if (is_permuted(model, read.tensor) && !format_behind(model, read)) uses.insert({layer, 0});
  }
  std::vector<NodeId> new_ids;
  return with_copies(model, uses, new_ids);
}

std::vector<MemoryFormat> passed_formats(const ir::Graph& model, const Assignment& assignment) {
  // An image has the rank of its step's layer, and no reshape or permutation reads it; or a
  // convolution does.
  std::vector<bool> is_image(model.size());
  for (NodeId id = 0; id < model.size(); ++id) {
    if (const int step = assignment.step_of(id); step != Assignment::kNoStep) {
      const ir::Node& layer = model[assignment.layers()[step]];
      is_image[id] = model[id].shape.size() == layer.shape.size() && layer.is<ir::Contraction>();
    }
    const auto* view = model[id].as<ir::View>();
    if (view && view->kind != ir::View::Kind::kSlice) is_image[model[id].operands[0]] = false;
  }
  for (const NodeId layer : assignment.layers()) {
    if (model[layer].is<ir::Contraction>()) is_image[model[layer].operands[0]] = true;
  }

  const bool as_channels_last = prefers_channels_last(model);
  std::vector<MemoryFormat> formats;
  for (const ir::Node& node : model.nodes) {
    const bool moves_channels = as_channels_last && is_image[model.id_of(node)] &&
                                ir::formats_differ(node.shape) && node.batch_axis.value_or(0) == 0;
    formats.push_back(moves_channels && !node.is<ir::Input>() ? MemoryFormat::kChannelsLast
                                                              : ir::format_of(node));
  }
  for (const NodeId layer : assignment.layers()) {
    for (const Read& read : reads_of(model, layer, as_channels_last)) {
      const NodeId storage = ir::storage_of(model, read.tensor);
      if (model[storage].tensor_name() ||
          !model[ir::before_reshapes(model, read.tensor)].is<ir::View>())
        continue;
      formats[storage] = format_behind(model, read).value_or(formats[storage]);
    }
  }
  // Of several outputs that are one tensor, later steps read the first.
  for (const ir::Output& output : llvm::reverse(model.outputs)) {
    const NodeId id = ir::storage_of(model, output.node);
    if (!model[id].is<ir::Input>()) formats[id] = output.format;
  }
  return formats;
}

ir::Graph with_copies(const ir::Graph& model, const std::set<Use>& uses,
                      std::vector<NodeId>& new_ids) {
  ir::Graph result = model;
  result.nodes.clear();
  for (ir::Node node : model.nodes) {
    for (size_t i = 0; i < node.operands.size(); ++i) {
      NodeId& operand = node.operands[i] = new_ids[node.operands[i]];
      if (!uses.contains({static_cast<NodeId>(new_ids.size()), i})) continue;
      const ir::Node source = result[operand];
      result.nodes.push_back({ir::Map{&ir::map_op("identity")},
                              {operand},
                              source.shape,
                              source.batch_axis,
                              node.origin,
                              node.is<ir::Concat>() ? node.type : source.type});
      operand = result.size() - 1;
    }
    new_ids.push_back(result.size());
    result.nodes.push_back(std::move(node));
  }
  for (ir::Output& output : result.outputs) output.node = new_ids[output.node];
  return result;
}

}  // namespace kgen::compiler
