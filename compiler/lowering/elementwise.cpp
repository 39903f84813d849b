#include <algorithm>
#include <cmath>

#include "compiler/lowering/ops.h"
#include "ir/map_ops.h"
#include "ir/print.h"
#include "ir/view.h"

namespace kgen::compiler {
namespace {

using enum ArgumentType;
using Result = ir::MapOp::Result;

double read_parameter(const Chain& chain, ir::NodeId x, Arguments& args,
                      const ir::MapParameter& parameter) {
  if (!parameter.words.empty()) return static_cast<double>(args.word(parameter.name));
  const double number = args.number(parameter.name);
  if (std::isnan(number))
    args.fail(parameter.name, kgen::format("{} cannot be NaN", parameter.name));
  return args.settle(parameter.name, chain.number_for(chain.type(x), number));
}

// Booleans, then integers, then floats.
int category_of(ElementType type) {
  return is_float(type) ? 2 : type == ElementType::kBool ? 0 : 1;
}

// A number gives way to a tensor's type, unless that cannot hold its kind. Python tells 2 from 2.0.
ElementType promoted(ElementType tensor, const Value& number) {
  if (is_float(tensor)) return tensor;
  if (number.text.find_first_not_of("+-0123456789") != std::string::npos) return ElementType::kFp32;
  return tensor == ElementType::kBool ? ElementType::kInt64 : tensor;
}

// `other`, and the type of what is computed from it and `x`.
std::pair<ir::NodeId, ElementType> read_other(Chain& chain, ir::NodeId x, Arguments& args) {
  const Value& other = args.require("other");
  if (!other.is(Value::Kind::kScalar)) {
    other.fail("other must be a number or a name; declare a tensor under `params`");
  }
  const bool looks_numeric = other.text.find_first_not_of("+-0123456789.,") == std::string::npos;
  if (chain.has_label(other.text) || !(other.is_number() || looks_numeric)) {
    const ir::NodeId y = read_label(chain, args, "other");
    return {y, compiler::promoted(chain.node(x), chain.node(y))};
  }
  const ElementType type = promoted(chain.type(x), other);
  const double number = args.settle("other", chain.number_for(type, other.as_number("other")));
  if (!is_float(type)) args.settle("other", other.as_integer("other"));
  return {chain.constant(number, chain.rank(x)), type};
}

// A step magnifies any rounding, so it takes a 16-bit operand as PyTorch would have stored it.
ir::NodeId as_stored(Chain& chain, ir::NodeId x, ElementType type) {
  if (!is_16_bit(type)) return x;
  const ir::Node source = chain.node(ir::storage_of(chain.graph(), x));
  if (source.tensor_name() && source.type == type) return x;
  if (chain.node(x).is<ir::Constant>()) {
    const auto number = static_cast<float>(source.as<ir::Constant>()->value);
    return chain.constant(round_to(type, number), chain.rank(x));
  }
  return chain.typed_map(type, {&ir::rounding_to(type)}, {x});
}

ir::NodeId lower_map(const ir::MapOp& op, Chain& chain, ir::NodeId x, Arguments& args) {
  ir::Map map{&op};
  for (const ir::MapParameter& parameter : op.parameters) {
    map.parameters.push_back(read_parameter(chain, x, args, parameter));
  }
  if (op.name == "clamp" && !args.find("min") && !args.find("max"))
    args.fail(kgen::format("{} needs min or max", args.op_name()));
  if (op.objection) {
    const std::string_view objection = op.objection(map.arguments());
    if (!objection.empty()) args.fail(kgen::format("{} {}", args.op_name(), objection));
  }
  ElementType type = chain.type(x);
  llvm::SmallVector<ir::NodeId, 2> operands = {x};
  if (op.arity == 2) {
    const auto [y, of_both] = read_other(chain, x, args);
    const auto [first, second] = broadcast(chain, x, y, args, "other");
    operands = {first, second};
    type = of_both;
  }
  // A quotient of integers that is whole must come out whole, or `to: int64` would lose 1.
  if (op.name == "div" && !is_float(type)) map.op = &ir::exact_twin(op);
  if (op.result == Result::kOperands && type == ElementType::kBool && op.name != "identity" &&
      op.name != "mul") {
    args.fail(
        kgen::format("{} takes numbers, not booleans; use logical_and, logical_or or logical_not, "
                     "or convert them with `to`",
                     args.op_name()));
  }
  if (op.result == Result::kBool) {
    for (ir::NodeId& operand : operands)
      operand = as_stored(chain, operand, is_16_bit(type) ? type : chain.type(operand));
  }
  const bool has_fractions =
      std::ranges::any_of(map.parameters, [](double p) { return p != std::trunc(p); });
  if (!is_float(type) && (op.result == Result::kFloat || has_fractions)) type = ElementType::kFp32;
  chain.set_result_type(op.result == Result::kBool ? ElementType::kBool : type);
  return chain.map(map, operands);
}

// The argument of that name, and `x`, at one rank.
std::pair<ir::NodeId, ir::NodeId> with_mask(Chain& chain, ir::NodeId x, Arguments& args,
                                            std::string_view name) {
  const ir::NodeId mask = read_label(chain, args, name);
  if (chain.type(mask) != ElementType::kBool) {
    args.fail(name,
              kgen::format(
                  "{} must be booleans, but {} is {}; make them with a comparison, as in `ne: 0`",
                  name, quote(args.require(name).text), name_of(chain.type(mask))));
  }
  return broadcast(chain, x, mask, args, name);
}

ir::NodeId lower_masked_fill(Chain& chain, ir::NodeId x, Arguments& args) {
  const auto [values, mask] = with_mask(chain, x, args, "mask");
  return chain.map({&ir::map_op("masked_fill"), {read_fill(chain, chain.type(x), args)}},
                   {values, mask});
}

// Adding -0 changes no number, and no sign of a zero.
ir::NodeId lower_where(Chain& chain, ir::NodeId x, Arguments& args) {
  const auto [y, type] = read_other(chain, x, args);
  chain.set_result_type(type);
  const auto [chosen, condition] = with_mask(chain, x, args, "condition");
  const ir::Node other = chain.node(y);
  const auto* number = other.as<ir::Constant>();
  const ir::NodeId kept =
      chain.map({&ir::map_op("where"), {number ? number->value : -0.0}}, {chosen, condition});
  if (number) return kept;
  const auto [whole, rest] = broadcast(chain, kept, y, args, "other");
  const ir::NodeId mask =
      chain.with_unit_axes(condition, chain.rank(whole) - chain.rank(condition), 0);
  return chain.map("add", whole, chain.map({&ir::map_op("masked_fill"), {-0.0}}, {rest, mask}));
}

ir::NodeId lower_prelu(Chain& chain, ir::NodeId x, Arguments& args) {
  const int64_t count = args.count("num_parameters"),
                channels = chain.rank(x) > 1 ? chain.shape(x)[1] : 1;
  if (count != 1 && count != channels) {
    args.fail("num_parameters",
              kgen::format("num_parameters is {}, but the input has {} channels; write 1 or {}",
                           count, channels, channels));
  }
  ir::Shape along_channels(chain.rank(x), 1);
  if (count > 1) along_channels[1] = count;
  const ir::NodeId slopes = chain.weight("weight", {count}, ir::Weight::Role::kOffset);
  return chain.map("prelu", x, chain.reshape(slopes, along_channels, std::nullopt));
}

ir::NodeId lower_to(Chain& chain, ir::NodeId x, Arguments& args) {
  const ElementType type =
      chain.conversion_target(chain.type(x), read_dtype(args.require("dtype")));
  args.settle("dtype", std::string(name_of(type)));
  chain.set_result_type(type);
  return chain.rounded_to(type, is_float(type) ? x : as_stored(chain, x, chain.type(x)));
}

ir::NodeId lower_dropout(Chain&, ir::NodeId x, Arguments& args) {
  const double p = args.number("p");
  if (!(p >= 0 && p <= 1)) args.fail("p", kgen::format("p must be from 0 to 1, not {}", p));
  if (args.flag("training")) {
    args.fail("training", "kgen runs inference, where dropout changes nothing; remove `training`");
  }
  return x;
}

}  // namespace

std::pair<ir::NodeId, ir::NodeId> broadcast(Chain& chain, ir::NodeId x, ir::NodeId y,
                                            const Arguments& args, std::string_view name,
                                            size_t matrix_axes) {
  const ir::Shape x_shape = chain.shape(x);
  const ir::Shape y_shape = chain.shape(y);
  for (size_t back = matrix_axes + 1; back <= std::min(x_shape.size(), y_shape.size()); ++back) {
    const int64_t x_size = x_shape[x_shape.size() - back];
    const int64_t y_size = y_shape[y_shape.size() - back];
    if (x_size == y_size || x_size == 1 || y_size == 1) continue;
    args.fail(name, kgen::format("{} cannot broadcast {} with {} of shape {}: counted from the "
                                 "last axis{}, sizes must be equal or 1, and {} meets {}",
                                 args.op_name(), ir::to_string(x_shape),
                                 quote(args.require(name).text), ir::to_string(y_shape),
                                 matrix_axes > 0 ? " before the matrices" : "", x_size, y_size));
  }
  const int rank = std::max(chain.rank(x), chain.rank(y));
  return {chain.with_unit_axes(x, rank - chain.rank(x), 0),
          chain.with_unit_axes(y, rank - chain.rank(y), 0)};
}

double read_fill(const Chain& chain, ElementType type, Arguments& args) {
  const double value = args.number("value");
  if (is_float(type)) return args.settle("value", chain.number_for(type, value));
  if (!std::isfinite(value)) {
    args.fail("value", kgen::format("{} cannot hold {}; convert the input to floats first",
                                    name_of(type), value));
  }
  return round_to(type, static_cast<float>(value));
}

// Beside a tensor with axes, one without counts as a number.
ElementType promoted(const ir::Node& x, const ir::Node& y) {
  if (category_of(x.type) != category_of(y.type))
    return std::ranges::max(x.type, y.type, {}, category_of);
  if (x.shape.empty() != y.shape.empty()) return x.shape.empty() ? y.type : x.type;
  if (x.type == y.type) return x.type;
  return is_float(x.type) ? ElementType::kFp32 : ElementType::kInt64;
}

void add_elementwise_ops(OpTable& table) {
  for (const ir::MapOp& op : ir::map_ops()) {
    if (!op.is_op) continue;
    std::vector<ArgumentDefinition> arguments;
    if (op.arity == 2) arguments.push_back(required("other", kText));
    for (const auto& [name, default_value, words] : op.parameters) {
      arguments.push_back(
          {name, words.empty() ? kNumber : kWord, default_value, words, !default_value});
    }
    table.push_back(
        {std::string(op.name), arguments, std::bind_front(lower_map, std::cref(op)), true});
  }
  table.push_back({"masked_fill",
                   {required("mask", kText), required("value", kNumber)},
                   lower_masked_fill,
                   true});
  table.push_back(
      {"where", {required("condition", kText), required("other", kText)}, lower_where, true});
  table.push_back({"prelu", {{"num_parameters", kCount, 1}, {"name", kText}}, lower_prelu});
  table.push_back({"to", {required("dtype", kDtype)}, lower_to, true});
  table.push_back({"dropout", {{"p", kNumber, 0.5}, {"training", kFlag, false}}, lower_dropout});
}

}  // namespace kgen::compiler
