// The graph that a spec's ops add to, with the names that they can refer to.
#pragma once

#include <map>
#include <string>
#include <string_view>

#include "compiler/lowering/batch.h"
#include "compiler/spec/spec.h"
#include "ir/builder.h"

namespace kgen::compiler {

class Chain : public ir::Builder {
 public:
  // Declares the inputs, the first of them as node 0, and the params.
  explicit Chain(const Spec& spec);

  // The nodes added from now on belong to this op, and the weights to the layer of that name.
  // Its result has the type of its operand `x`, unless it sets another.
  void begin_op(const SpecOp& op, std::string layer_name, ir::NodeId x);
  void set_result_type(ElementType type) { result_type_ = type; }
  // Gives the result its type. The nodes inside an op stay fp32.
  void end_op(ir::NodeId result);

  // The results of an op that has several.
  void set_parts(std::vector<ir::NodeId> parts) { parts_ = std::move(parts); }
  const std::vector<ir::NodeId>& parts() const { return parts_; }

  void label(const std::string& name, ir::NodeId id) { labels_[name] = id; }
  bool has_label(const std::string& name) const { return labels_.contains(name); }
  ir::NodeId labelled(const Value& name, std::string_view what) const;

  // A tensor of the current layer. Layers of one name share their tensors.
  ir::NodeId weight(std::string_view suffix, const ir::Shape& shape, ir::Weight::Role role,
                    double fan_in = 1);

  // What `to` makes of a type. Integers that become the spec's own floats follow its `--dtype`.
  ElementType conversion_target(ElementType from, ElementType to) const {
    return !is_float(from) && to == written_dtype_ ? dtype_ : to;
  }
  // A number for a result of this type. A mask's `finfo(dtype).min` follows `--dtype` too, or it
  // would be stored as infinity, and a row that is hidden wholly would give NaN.
  double number_for(ElementType type, double number) const;

  // For a node inside the current op, which would else be fp32.
  void set_type(ir::NodeId id, ElementType own);
  ir::NodeId typed_map(ElementType type, ir::Map op, llvm::ArrayRef<ir::NodeId> operands);

  // `x` with its values rounded to the type.
  ir::NodeId rounded_to(ElementType type, ir::NodeId x);

  // `x` with `before` and `after` more axes of size 1.
  ir::NodeId with_unit_axes(ir::NodeId x, int before, int after);
  // `x` without these axes, which ascend and have size 1.
  ir::NodeId without_axes(ir::NodeId x, const ir::Axes& axes);

  // `x`, of size 1 along its first axis, once for each position of that axis of `like`.
  ir::NodeId repeated_like(ir::NodeId x, ir::NodeId like);
  // One number throughout a tensor that is like `like`, but for its size along an axis.
  ir::NodeId filled_like(ir::NodeId like, int axis, int64_t size, double value);

  bool has_batch_outermost(ir::NodeId x) const { return batch_rule_.outer_count(graph_, x) == 1; }

  // The current op means something else at another size of this node's batch axis.
  void fix_batch(ir::NodeId x, const std::string& reason);

  // `own` is the format that the output asks for, in place of the spec's.
  ir::Output output(const std::string& name, ir::NodeId id, std::optional<MemoryFormat> own);

  ir::Graph finish(std::vector<ir::Output> outputs, ir::Precision precision) &&;

 private:
  ir::NodeId append(ir::Node node) override;
  void declare(const TensorDeclaration& tensor, ir::Op op, MemoryFormat format);
  MemoryFormat default_format(const ir::Shape& shape) const;
  const Location& where() const { return graph_.origins[origin_].where; }

  const ElementType dtype_;
  const ElementType written_dtype_;
  const MemoryFormat memory_format_;
  ElementType result_type_ = ElementType::kFp32;
  std::vector<ir::NodeId> parts_;
  BatchRule batch_rule_;
  std::map<std::string, ir::NodeId> labels_;
  std::map<std::string, ir::NodeId> tensors_;  // inputs and weights
  std::string layer_name_;
};

}  // namespace kgen::compiler
