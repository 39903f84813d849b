#include "compiler/lowering/chain.h"

#include <algorithm>
#include <cmath>
#include <span>
#include <utility>

#include "compiler/lowering/batch_first.h"
#include "compiler/spec/limits.h"
#include "ir/map_ops.h"
#include "ir/print.h"
#include "ir/strides.h"
#include "ir/view.h"

namespace kgen::compiler {

Chain::Chain(const Spec& spec)
    : dtype_(spec.dtype), written_dtype_(spec.written_dtype), memory_format_(spec.memory_format) {
  for (const TensorDeclaration& input : spec.inputs) {
    declare(input, ir::Input{input.name}, default_format(input.shape));
  }
  for (const TensorDeclaration& param : spec.params) {
    declare(param, ir::Weight{param.name}, MemoryFormat::kContiguous);
  }
}

MemoryFormat Chain::default_format(const ir::Shape& shape) const {
  return may_be_channels_last(shape) ? memory_format_ : MemoryFormat::kContiguous;
}

void Chain::declare(const TensorDeclaration& tensor, ir::Op op, MemoryFormat format) {
  if (tensors_.contains(tensor.name)) {
    throw InputError(tensor.where, kgen::format("{} is already an input; give this param another "
                                                "name",
                                                quote(tensor.name)));
  }
  ir::Node node{.op = std::move(op), .shape = tensor.shape, .type = tensor.dtype.value_or(dtype_)};
  ir::set_format(node, tensor.memory_format.value_or(format));
  labels_[tensor.name] = tensors_[tensor.name] = append(std::move(node));
}

void Chain::begin_op(const SpecOp& op, std::string layer_name, ir::NodeId x) {
  set_origin(static_cast<int>(graph_.origins.size()));
  graph_.origins.push_back({op.name, op.where, layer_name});
  layer_name_ = std::move(layer_name);
  result_type_ = type(x);
  parts_.clear();
}

void Chain::end_op(ir::NodeId result) { set_type(result, result_type_); }

void Chain::set_type(ir::NodeId id, ElementType own) {
  id = ir::storage_of(graph_, id);
  if (graph_[id].origin != origin_) return;  // the op computes nothing
  graph_.nodes[id].type = own;
  for (ir::Node& node : std::span(graph_.nodes).subspan(id)) {
    if (node.is<ir::View>()) node.type = type(node.operands[0]);
  }
}

ir::NodeId Chain::rounded_to(ElementType type, ir::NodeId x) {
  if (graph_[x].type == type) return x;
  if (type == ElementType::kBool)
    return typed_map(type, {&ir::map_op("ne")}, {x, constant(0, rank(x))});
  const bool drops_fractions = !is_float(type) && is_float(graph_[x].type);
  return typed_map(type, {drops_fractions ? &ir::map_op("trunc") : &ir::rounding_to(type)}, {x});
}

ir::NodeId Chain::typed_map(ElementType type, ir::Map op, llvm::ArrayRef<ir::NodeId> operands) {
  const ir::NodeId result = map(std::move(op), operands);
  set_type(result, type);
  return result;
}

ir::NodeId Chain::repeated_like(ir::NodeId x, ir::NodeId like) {
  ir::Shape repeated = shape(x);
  repeated[0] = shape(like)[0];
  const bool scales = batch_axis(like) == 0 && has_batch_outermost(like);
  if (scales && batch_axis(x) == 0 && batch_rule_.are_tied(x, like) && repeated == shape(x))
    return x;
  fix_batch(x, "it repeats the batch");
  if (batch_axis(like) == 0 && (!scales || shape(x)[0] > 1))
    fix_batch(like, "its input has a fixed size where the batch lies");
  if (shape(x)[0] > 1) return x;
  ir::View view = ir::View::whole_slice(rank(x));
  view.steps[0] = 0;
  const ir::NodeId result = add(view, {x}, repeated, scales ? std::optional(0) : std::nullopt);
  batch_rule_.adopt(result, like);
  return result;
}

ir::NodeId Chain::filled_like(ir::NodeId like, int axis, int64_t size, double value) {
  ir::Shape filled = shape(like);
  filled[axis] = size;
  const ir::NodeId number = constant(value, rank(like));
  const ir::NodeId result = expand(number, filled, batch_axis(like));
  if (result != number) batch_rule_.adopt(result, like);
  return result;
}

ir::Output Chain::output(const std::string& name, ir::NodeId id, std::optional<MemoryFormat> own) {
  const MemoryFormat format = own.value_or(default_format(shape(id)));
  if (format == MemoryFormat::kContiguous || !ir::formats_differ(shape(id))) return {name, id};
  set_origin(std::max(graph_[id].origin, 0));
  if (batch_axis(id) > 0) fix_batch(id, "channels_last puts the samples of its result innermost");
  return {name, id, format};
}

ir::NodeId Chain::labelled(const Value& name, std::string_view what) const {
  const auto found = labels_.find(name.as_text(what));
  if (found != labels_.end()) return found->second;
  std::vector<std::string> known;
  for (const auto& [label, id] : labels_) known.push_back(label);
  name.fail(kgen::format("{} names no input, param or earlier result (`as: label`); {}",
                         quote(name.text), suggest_name(name.text, known)));
}

ir::NodeId Chain::weight(std::string_view suffix, const ir::Shape& shape, ir::Weight::Role role,
                         double fan_in) {
  const std::string name =
      layer_name_.empty() ? std::string(suffix) : kgen::format("{}.{}", layer_name_, suffix);
  const auto found = tensors_.find(name);
  if (found == tensors_.end()) {
    return tensors_[name] = append({.op = ir::Weight{name, role, fan_in},
                                    .shape = shape,
                                    .origin = origin_,
                                    .type = dtype_});
  }
  ir::Node& earlier = graph_.nodes[found->second];
  if (earlier.is<ir::Input>() || earlier.shape != shape) {
    throw InputError(
        where(), kgen::format("this layer needs {} of shape {}, which is already {} of shape {}; "
                              "give the layer another name",
                              quote(name), ir::to_string(shape),
                              earlier.is<ir::Input>() ? "an input" : "a weight",
                              ir::to_string(earlier.shape)));
  }
  if (earlier.origin < 0) earlier.op = ir::Weight{name, role, fan_in};  // declared as a param
  return found->second;
}

ir::NodeId Chain::with_unit_axes(ir::NodeId x, int before, int after) {
  ir::Shape padded(before, 1);
  padded.append(shape(x));
  padded.append(after, 1);
  std::optional<int> axis = batch_axis(x);
  if (axis) *axis += before;
  return reshape(x, padded, axis);
}

ir::NodeId Chain::without_axes(ir::NodeId x, const ir::Axes& axes) {
  ir::Shape rest = shape(x);
  std::optional<int> rest_batch_axis = batch_axis(x);
  for (auto axis = axes.rbegin(); axis != axes.rend(); ++axis) {
    rest.erase(rest.begin() + *axis);
    if (rest_batch_axis == *axis) {
      fix_batch(x, "it removes the batch axis");
      rest_batch_axis.reset();
    } else if (rest_batch_axis > *axis) {
      --*rest_batch_axis;
    }
  }
  return reshape(x, rest, rest_batch_axis);
}

double Chain::number_for(ElementType type, double number) const {
  const double limit = largest_finite(written_dtype_);
  if (type != dtype_ || std::abs(static_cast<float>(number)) != limit) return number;
  return largest_finite(type) < limit ? std::copysign(largest_finite(type), number) : number;
}

void Chain::fix_batch(ir::NodeId x, const std::string& reason) {
  batch_rule_.pin(graph_, x, origin_, reason);
}

ir::NodeId Chain::append(ir::Node node) {
  if (origin_ >= 0) check_elements(node.shape, where());
  const ir::NodeId id = Builder::append(std::move(node));
  batch_rule_.follow(graph_);
  return id;
}

ir::Graph Chain::finish(std::vector<ir::Output> outputs, ir::Precision precision) && {
  graph_.outputs = std::move(outputs);
  graph_.precision = precision;
  batch_rule_.finish(graph_);
  std::vector<int64_t> outer_counts(graph_.size());
  for (ir::NodeId id = 0; id < graph_.size(); ++id)
    outer_counts[id] = batch_rule_.outer_count(graph_, id);
  graph_ = with_batch_first(graph_, outer_counts);

  // A view has no memory of its own. Only a contiguous reshape can be that of its operand.
  for (ir::Output& output : graph_.outputs) {
    const bool is_contiguous = output.format == MemoryFormat::kContiguous;
    ir::Node node = graph_[output.node];
    if (!graph_[is_contiguous ? ir::before_reshapes(graph_, output.node) : output.node]
             .is<ir::View>())
      continue;
    node.op = ir::Map{&ir::map_op("identity")};
    node.operands = {output.node};
    output.node = Builder::append(std::move(node));
  }
  return std::move(graph_);
}

}  // namespace kgen::compiler
