// An op is proposed with little care and kept if the spec still lowers and stays small. Functions
// with a pole or an edge get operands that keep clear of it, since no tolerance can judge them
// there. A call's arguments are evaluated in no fixed order, so at most one of them draws a number.
#include "tests/chains/random_chain.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <span>
#include <vector>

#include "compiler/lowering/lower.h"
#include "ir/attention.h"
#include "ir/cost.h"
#include "ir/map_ops.h"
#include "ir/print.h"
#include "tests/chains/drafter.h"
#include "tuner/check/draw.h"

namespace kgen::testing {
namespace {

constexpr int64_t kMaxElements = 40'000;
constexpr double kMaxFlops = 12e6;

struct Draft {
  std::vector<std::string> inputs;
  std::vector<std::string> params;
  std::vector<std::string> ops;  // the result of ops[i] is labelled vi
  std::string outputs;
  std::string keys;

  std::string yaml() const {
    return kgen::format("{}inputs: {{{}}}\nparams: {{{}}}\nops:\n  - {}\n{}", keys,
                        join(inputs, ", "), join(params, ", "), join(ops, "\n  - "), outputs);
  }
};

class Generator final : Drafter {
 public:
  Generator(uint64_t seed, bool is_typed)
      : random_(seed), is_wide_(random_.chance(is_typed ? 55 : 35)), is_typed_(is_typed) {}

  std::string run(int more_layers, int model_moves = 0) {
    shape_ = is_wide_ ? wide_shape() : awkward_shape();
    if (is_typed_) draw_keys();
    draft_.inputs = {declaration("x", shape_)};
    if (is_wide_ && random_.chance(20)) attempt(&Generator::pool);
    if (is_wide_ || random_.chance(40)) attempt(&Generator::layer);

    using Move = void (Generator::*)();
    constexpr Move kMoves[] = {
        &Generator::layer,  &Generator::unary,     &Generator::unary,
        &Generator::binary, &Generator::binary,    &Generator::pool,
        &Generator::pool,   &Generator::reduction, &Generator::softmax,
        &Generator::norm,   &Generator::norm,      &Generator::view,
        &Generator::branch, &Generator::recombine, &Generator::norm_then_mean};
    for (; model_moves > 0; --model_moves) {
      attempt(&Generator::model_move);
      if (random_.chance(50)) attempt(random_.pick(std::span(kMoves)));
    }
    const int most_moves = draft_.ops.size() > 2 ? 1 : 5;
    for (int moves = random_.between(1, most_moves); moves > 0 || draft_.ops.empty(); --moves) {
      if (is_typed_ && random_.chance(8)) attempt(&Generator::cast);
      attempt(random_.pick(std::span(kMoves)));
    }
    for (int layers = 0; layers < more_layers; ++layers) {
      attempt(&Generator::layer);
      for (int moves = random_.between(0, 3); moves > 0; --moves) {
        attempt(random_.chance(40) ? &Generator::recombine : random_.pick(std::span(kMoves)));
      }
    }
    if (random_.chance(25)) {
      const std::string other = any_label();
      if (other != last_label())
        draft_.outputs = kgen::format("outputs: [{}, {}]\n", last_label(), other);
    } else if (is_typed_ && rank() >= 4 && rank() <= 5 && random_.chance(25)) {
      draft_.outputs =
          kgen::format("outputs: [{{name: {}, memory_format: {}}}]\n", last_label(), any_format());
    }
    return draft_.yaml();
  }

  std::string run_with_late_layer() {
    shape_ = wide_shape();
    is_wide_ = true;
    if (is_typed_) draw_keys();
    draft_.inputs = {declaration("x", shape_)};
    const auto move = [&] {
      attempt(random_.pick({&Generator::unary, &Generator::binary, &Generator::pool,
                            &Generator::norm, &Generator::softmax, &Generator::recombine}));
    };
    for (int moves = random_.between(1, 2); moves > 0; --moves) move();
    attempt(&Generator::layer);
    for (int moves = random_.between(0, 2); moves > 0; --moves) move();
    return draft_.yaml();
  }

 private:
  // ---- The draft ----

  void attempt(void (Generator::*move)()) {
    for (int tries = 0; tries < 8; ++tries) {
      const Draft draft = draft_;
      const ir::Shape shape = shape_;
      try {
        (this->*move)();
        return;
      } catch (const InputError&) {
        draft_ = draft;
        shape_ = shape;
      }
    }
  }

  void add(std::string_view op, const std::string& arguments = "", int results = 1) override {
    const std::string own = label(static_cast<int>(draft_.ops.size()));
    std::string labels = own;
    for (int number = results - 2; number >= 0; --number)
      labels.insert(0, kgen::format("{}_{}, ", own, number));
    draft_.ops.push_back(kgen::format("{}: {{{}{}as: {}}}", op, arguments,
                                      arguments.empty() ? "" : ", ",
                                      results > 1 ? "[" + labels + "]" : own));
    const ir::Graph graph = compiler::lower(compiler::parse_spec(draft_.yaml()));
    shape_ = graph[graph.outputs[0].node].shape;
    if (ir::element_count(shape_) > kMaxElements || ir::useful_flops(graph) > kMaxFlops) {
      throw InputError("too large");
    }
  }

  int rank() const { return static_cast<int>(shape_.size()); }
  std::string label(int index) const { return index < 0 ? "x" : kgen::format("v{}", index); }
  std::string last_label() const override { return label(static_cast<int>(draft_.ops.size()) - 1); }
  std::string any_label() override {
    return label(random_.between(-1, static_cast<int>(draft_.ops.size()) - 1));
  }

  Random& random() override { return random_; }
  ir::Shape shape() const override { return shape_; }
  void add_layer() override { layer(); }
  void add_unary() override { unary(); }
  void model_move() { add_model_move(*this); }

  std::string declare(bool is_input, const ir::Shape& shape, std::string_view dtype) override {
    std::vector<std::string>& list = is_input ? draft_.inputs : draft_.params;
    const std::string name = kgen::format("{}{}", is_input ? "y" : "p", list.size());
    list.push_back(dtype.empty() ? declaration(name, shape)
                                 : kgen::format("{}: {{shape: {}, dtype: {}}}", name,
                                                ir::to_string(shape), dtype));
    return name;
  }

  // ---- Types and formats ----

  const char* any_type() { return random_.pick({"fp16", "fp16", "bf16", "bf16", "fp32"}); }
  const char* any_format() {
    return random_.pick({"channels_last", "channels_last", "contiguous"});
  }

  void draw_keys() {
    const std::string_view type = any_type();
    draft_.keys = kgen::format("dtype: {}\nmemory_format: {}\n", type, any_format());
    if (type == "fp32") {
      draft_.keys += kgen::format("precision: {}\n", random_.pick({"tf32", "fp16", "bf16"}));
    }
  }

  std::string declaration(const std::string& name, const ir::Shape& shape) {
    std::string own;
    if (is_typed_ && random_.chance(15)) own += kgen::format(", dtype: {}", any_type());
    if (is_typed_ && (shape.size() == 4 || shape.size() == 5) && random_.chance(15)) {
      own += kgen::format(", memory_format: {}", any_format());
    }
    return own.empty() ? kgen::format("{}: {}", name, ir::to_string(shape))
                       : kgen::format("{}: {{shape: {}{}}}", name, ir::to_string(shape), own);
  }

  // ---- Sizes and arguments ----

  ir::Shape awkward_shape() {
    const int rank = random_.pick({1, 2, 2, 3, 3, 4, 4, 4, 5});
    ir::Shape shape = {random_.between(1, 4)};
    // Only a long reduction is shared among blocks.
    const bool is_long = random_.chance(20);
    int64_t room = is_long ? kMaxElements / shape[0] : 3000;
    for (int axis = 1; axis < rank; ++axis) {
      int most = rank == 5 ? 7 : rank == 4 ? 18 : random_.chance(25) ? 700 : 40;
      if (is_long && axis == rank - 1) most = kMaxElements;
      shape.push_back(random_.between(1, static_cast<int>(std::min<int64_t>(most, room))));
      room /= shape.back();
    }
    return shape;
  }

  // Rows of whole 16-byte units, as the tensor-core kernels want them.
  ir::Shape wide_shape() {
    ir::Shape shape = {random_.between(1, 3), random_.pick({3, 4, 8, 8, 12, 16})};
    const int rank = random_.pick({1, 2, 2, 2, 3});
    if (rank == 3) shape.push_back(random_.between(2, 4));
    if (rank >= 2) shape.push_back(random_.between(3, rank == 3 ? 6 : 12));
    shape.push_back(4 * random_.between(4, rank == 3 ? 8 : 18));
    return shape;
  }

  std::string sizes(std::string_view name, int count, int least, int most) {
    ir::Shape sizes(random_.chance(60) ? 1 : std::max(count, 1));
    for (int64_t& size : sizes) size = random_.between(least, most);
    return kgen::format(", {}: {}", name, ir::to_string(sizes));
  }

  std::string maybe(int percent, const std::string& text) {
    return random_.chance(percent) ? text : "";
  }

  std::string dims() {
    std::vector<int> axes;
    const int style = random_.between(0, 3);
    for (int axis = random_.chance(12) ? 0 : 1; axis < rank(); ++axis) {
      if (style == 0 ? axis >= 2 : style == 1 ? axis == 1 : random_.chance(50))
        axes.push_back(axis);
    }
    if (axes.empty()) axes.push_back(-1);
    return kgen::format("dim: [{}]", join(axes, ", "));
  }

  int64_t divisor_of(int64_t number) {
    std::vector<int64_t> divisors;
    for (int64_t i = 1; i <= number; ++i) {
      if (number % i == 0) divisors.push_back(i);
    }
    return random_.pick(divisors);
  }

  std::string new_tensor(std::vector<std::string>& list, std::string_view prefix,
                         int keep_percent) {
    ir::Shape shape = shape_;
    for (int axis = 0; axis < rank(); ++axis) {
      if (!random_.chance(axis == 0 && keep_percent <= 50 ? 10 : keep_percent)) shape[axis] = 1;
    }
    while (!shape.empty() && shape[0] == 1 && random_.chance(60)) shape.erase(shape.begin());
    const std::string name = kgen::format("{}{}", prefix, list.size());
    list.push_back(declaration(name, shape));
    return name;
  }

  // ---- Moves ----

  void layer() {
    const int spatial = rank() - 2;
    const int width = is_wide_ ? random_.pick({8, 8, 16, 16, 24, 32, 12}) : random_.between(1, 13);
    std::string arguments = maybe(20, ", bias: false");
    if (spatial < 1 || spatial > 3 || random_.chance(is_wide_ ? 5 : 20)) {
      return add("linear",
                 kgen::format("out_features: {}{}", width * random_.between(1, 4), arguments));
    }
    const bool transposed = random_.chance(35);
    const int odd = is_wide_ ? 10 : 35;
    const int64_t groups = random_.chance(odd) ? divisor_of(shape_[1]) : 1;
    arguments += sizes("kernel_size", spatial, 1, 4);
    arguments += maybe(transposed ? 70 : odd, sizes("stride", spatial, 1, is_wide_ ? 2 : 3));
    arguments += maybe(odd, sizes("dilation", spatial, 1, 3));
    arguments +=
        random_.chance(15) ? ", padding: same" : maybe(60, sizes("padding", spatial, 0, 2));
    if (transposed) arguments += maybe(50, sizes("output_padding", spatial, 0, 1));
    add(kgen::format("conv{}{}d", transposed ? "_transpose" : "", spatial),
        kgen::format("out_channels: {}, groups: {}{}", (width + groups - 1) / groups * groups,
                     groups, arguments));
  }

  void cast() { add("to", kgen::format("dtype: {}", any_type())); }

  void move_off_zero() {
    add("abs");
    add("add", "other: 0.5");
  }

  void unary() {
    if (random_.chance(3)) return add("dropout");
    ir::MapOp op = random_.pick(ir::map_ops());
    while (op.arity != 1 || !op.is_op || op.result == ir::MapOp::Result::kBool)
      op = random_.pick(ir::map_ops());
    std::vector<std::string> arguments;
    std::vector<double> values;
    for (const ir::MapParameter& parameter : op.parameters) {
      if (parameter.words.empty()) {
        values.push_back(random_.pick({-1.0, -0.5, 0.2, 0.5, 1.0, 2.0, 3.0}));
        arguments.push_back(kgen::format("{}: {}", parameter.name, values.back()));
      } else {
        values.push_back(random_.between(0, static_cast<int>(parameter.words.size()) - 1));
        arguments.push_back(kgen::format("{}: {}", parameter.name,
                                         parameter.words[static_cast<size_t>(values.back())]));
      }
    }
    if (std::abs(op.evaluate(100, 0, values)) > 1e3) add("hardtanh", "min_val: -3, max_val: 2");
    if (!std::isfinite(op.evaluate(-1, 0, values) + op.evaluate(0, 0, values))) move_off_zero();
    add(op.name, join(arguments, ", "));
  }

  // Params keep away from zero, so they are fit to divide by.
  void binary() {
    const char* op = random_.pick({"add", "sub", "mul", "div", "minimum", "maximum"});
    const int kind = random_.between(0, op == std::string_view("div") ? 1 : 3);
    const std::string other = kind == 0   ? kgen::format("{}", random_.pick({-2.0, 0.3, 1.0, 1.5}))
                              : kind == 1 ? new_tensor(draft_.params, "p", 50)
                              : kind == 2 ? new_tensor(draft_.inputs, "y", 85)
                                          : any_label();
    add(op, "other: " + other);
  }

  void pool() {
    const int spatial = rank() - (random_.chance(90) ? 2 : 1);
    const int kind = random_.between(0, 4);
    if (kind == 0) {
      const std::string size = sizes("output_size", spatial, 1, random_.pick({1, 5}));
      return add(kgen::format("adaptive_avg_pool{}d", spatial), size.substr(2));
    }
    const bool is_max = kind > 2;
    std::string arguments = sizes("kernel_size", spatial, 2, random_.pick({2, 2, 4}));
    if (random_.chance(35)) {
      arguments += maybe(60, sizes("stride", spatial, 1, 3));
      arguments += maybe(50, sizes("padding", spatial, 0, 1));
      arguments += maybe(40, ", ceil_mode: true");
      arguments +=
          maybe(30, is_max ? sizes("dilation", spatial, 1, 2) : ", count_include_pad: false");
    }
    add(kgen::format("{}_pool{}d", is_max ? "max" : "avg", spatial), arguments.substr(2));
  }

  void reduce_with(const std::string& more_arguments) {
    const char* op = random_.pick({"sum", "mean", "mean", "amax", "amin", "logsumexp"});
    add(op, dims() + more_arguments);
  }

  void reduction() { reduce_with(maybe(60, ", keepdim: true")); }

  void softmax() {
    if (random_.chance(30)) add(random_.pick({"tanh", "sigmoid", "relu6"}));
    if (random_.chance(15)) add("add", "other: 30");
    const char* op = random_.pick({"softmax", "softmax", "log_softmax"});
    add(op, dims());
  }

  void norm() {
    const int kind = random_.between(0, 4);
    const std::string affine = kgen::format("affine: {}", random_.chance(70));
    if (kind == 0 && rank() > 0) {
      const ir::Shape last(shape_.end() - random_.between(1, std::max(rank() - 1, 1)),
                           shape_.end());
      add("layer_norm",
          kgen::format("normalized_shape: {}, elementwise_{}", ir::to_string(last), affine));
    } else if (kind <= 2 && rank() > 1) {
      add("group_norm", kgen::format("num_groups: {}, {}", divisor_of(shape_[1]), affine));
    } else if (random_.chance(35)) {
      add("instance_norm", affine);
    } else {
      add("batch_norm", kgen::format("training: {}, {}", random_.chance(60), affine));
    }
  }

  void norm_then_mean() {
    norm();
    if (random_.chance(40)) binary();
    const char* op = random_.pick({"mean", "mean", "sum"});
    add(op, dims() + ", keepdim: true");
  }

  void view() {
    const int axis = random_.between(0, std::max(rank() - 1, 0));
    switch (random_.between(0, 4)) {
      case 0: return add("unsqueeze", kgen::format("dim: {}", random_.between(0, rank())));
      case 1: return add("squeeze", maybe(70, kgen::format("dim: {}", axis)));
      case 2:
        return add("flatten",
                   kgen::format("start_dim: {}, end_dim: {}", axis, random_.pick({axis + 1, -1})));
      default: break;
    }
    // Any factors will do, so the new axes need not line up with the old ones.
    int64_t rest = ir::element_count(shape_);
    ir::Shape shape = {-1};
    if (rank() > 0 && random_.chance(80)) rest /= shape_[0];
    for (int count = random_.between(0, 2); count > 0; --count) {
      shape.push_back(divisor_of(rest));
      rest /= shape.back();
    }
    shape.push_back(rest);
    add("reshape", "shape: " + ir::to_string(shape));
  }

  // Goes on from an earlier result or from a new param, and joins the two branches.
  void branch() {
    const std::string trunk = last_label();
    const std::string start = random_.chance(30) ? new_tensor(draft_.params, "p", 50) : any_label();
    add(random_.pick({"relu", "sigmoid", "neg"}), "input: " + start);
    if (random_.chance(60))
      (this->*random_.pick({&Generator::layer, &Generator::norm, &Generator::softmax}))();
    add(random_.pick({"add", "mul", "maximum"}), "other: " + trunk);
  }

  // A hand-made norm: a tensor with a reduction of itself.
  void recombine() {
    const std::string whole = last_label();
    reduce_with(", keepdim: true");
    const char* op = random_.pick({"sub", "mul", "div"});
    if (op == std::string_view("div")) move_off_zero();
    add(op, kgen::format("input: {}, other: {}", whole, last_label()));
  }

  Random random_;
  bool is_wide_;
  bool is_typed_;
  Draft draft_;
  ir::Shape shape_;  // of the last result
};

bool may_differ_at_infinity(const ir::Node& node) {
  const auto* map = node.as<ir::Map>();
  return map && map->op->name == "gelu";
}

}  // namespace

std::string random_late_layer_spec(uint64_t seed) {
  return Generator(seed, /*is_typed=*/seed % 2 == 1).run_with_late_layer();
}

std::string random_spec(uint64_t seed, int more_layers) {
  return Generator(seed, /*is_typed=*/false).run(more_layers);
}

std::string random_typed_spec(uint64_t seed, int more_layers) {
  return Generator(seed, /*is_typed=*/true).run(more_layers);
}

std::string random_model_spec(uint64_t seed) {
  return Generator(seed, /*is_typed=*/seed % 2 == 1).run(0, 1 + static_cast<int>(seed / 2 % 3));
}

tuner::Tensors random_tensors(const ir::Graph& graph, uint64_t seed) {
  using Limits = std::numeric_limits<float>;
  tuner::Tensors tensors = tuner::draw_tensors(graph, seed);
  Random random(~seed);
  // One kernel for attention never multiplies what a causal mask hides, whatever that holds.
  const bool has_attention = std::ranges::any_of(graph.nodes, [&](const ir::Node& node) {
    return ir::find_attention(graph, graph.id_of(node)).has_value();
  });
  if (!random.chance(15) || has_attention) return tensors;
  const bool allows_infinity = std::ranges::none_of(graph.nodes, may_differ_at_infinity);
  std::vector<float>& values = tensors[0].values;
  for (int count = random.between(1, 2); count > 0; --count) {
    const float odd = random.pick({Limits::quiet_NaN(), Limits::infinity(), -Limits::infinity()});
    values[random.between(0, static_cast<int>(values.size()) - 1)] =
        allows_infinity ? odd : Limits::quiet_NaN();
  }
  return tensors;
}

}  // namespace kgen::testing
