#include "ir/reference/evaluate.h"

#include <algorithm>
#include <bit>
#include <cmath>

#include <limits>
#include "ir/geometry.h"
#include "ir/map_ops.h"
#include "ir/print.h"
#include "ir/reference/evaluate_contraction.h"
#include "ir/reference/evaluate_parts.h"
#include "support/parallel.h"

namespace kgen::ir {
namespace {

// Shares [0, count) among the cores, in pieces worth a thread. An index reads `cost` elements.
void for_each_piece(int64_t count, int64_t cost, const std::function<void(Interval)>& body) {
  const int64_t piece = std::max<int64_t>(1, (1 << 16) / cost);
  parallel_chunks(count, [&](int64_t begin, int64_t end) { body({begin, end}); }, piece);
}

// ---- Primitives ----

// The last elements of a map's result along which an operand moves evenly: by one, or not at all.
struct Stretch {
  int64_t length = 1;
  int64_t step = 0;
};

Stretch stretch_of(const Shape& shape, const Shape& operand) {
  Stretch stretch;
  for (size_t axis = shape.size(); axis-- > 0;) {
    if (shape[axis] == 1) continue;
    const int64_t step = operand[axis] > 1 ? 1 : 0;
    if (stretch.length > 1 && step != stretch.step) break;
    stretch = {stretch.length * shape[axis], step};
  }
  return stretch;
}

// `x` or `y` may be `result` itself.
void evaluate_map(const Map& map, const Tensor& x, const Tensor& y, Tensor& result) {
  const Stretch x_stretch = stretch_of(result.shape, x.shape);
  const Stretch y_stretch = stretch_of(result.shape, y.shape);
  const int64_t length = std::min(x_stretch.length, y_stretch.length);
  const MapOp::Parameters parameters = map.arguments();
  for_each_piece(std::ssize(result.values), 1, [&](Interval piece) {
    for (int64_t i = piece.begin; i < piece.end;) {
      int64_t x_at = offset_of(i, result.shape, x.shape);
      int64_t y_at = offset_of(i, result.shape, y.shape);
      const int64_t end = std::min((i / length + 1) * length, piece.end);
      for (; i < end; ++i, x_at += x_stretch.step, y_at += y_stretch.step) {
        result.values[i] = map.op->evaluate(x.values[x_at], y.values[y_at], parameters);
      }
    }
  });
}

void evaluate_reduce(const Reduce& reduce, const Tensor& x, Tensor& result) {
  Shape reduced(x.shape.size(), 1);
  for (const int axis : reduce.axes) reduced[axis] = x.shape[axis];
  std::vector<int64_t> offsets(element_count(reduced));
  for (int64_t i = 0; i < std::ssize(offsets); ++i) offsets[i] = offset_of(i, reduced, x.shape);

  for_each_piece(std::ssize(result.values), std::ssize(offsets), [&](Interval piece) {
    std::vector<double> members(offsets.size());
    for (int64_t i = piece.begin; i < piece.end; ++i) {
      const double* first = &x.values[offset_of(i, result.shape, x.shape)];
      for (size_t j = 0; j < offsets.size(); ++j) members[j] = first[offsets[j]];
      result.values[i] = reduce_values(reduce.reducer, members);
    }
  });
}

void evaluate_window(const Window& window, const Tensor& x, Tensor& result) {
  const size_t first_axis = x.shape.size() - window.axes.size();
  const Shape in_plane(x.shape.begin() + first_axis, x.shape.end());
  const Shape out_plane(result.shape.begin() + first_axis, result.shape.end());
  const int64_t in_count = element_count(in_plane);
  const int64_t out_count = element_count(out_plane);

  // A window covers the same offsets in every plane.
  for_each_piece(out_count, std::ssize(x.values) / in_count, [&](Interval piece) {
    for (int64_t i = piece.begin; i < piece.end; ++i) {
      const auto [offsets, divisor] = window_members(window, i, in_plane, out_plane);
      std::vector<double> members(offsets.size());
      for (int64_t plane = 0; plane * in_count < std::ssize(x.values); ++plane) {
        for (size_t j = 0; j < offsets.size(); ++j) {
          members[j] = x.values[plane * in_count + offsets[j]];
        }
        result.values[plane * out_count + i] = reduce_window(window, members, divisor);
      }
    }
  });
}

void round_values(Tensor& tensor, ElementType type) {
  for_each_piece(std::ssize(tensor.values), 1, [&](Interval piece) {
    for (int64_t i = piece.begin; i < piece.end; ++i) {
      tensor.values[i] = round_to(type, static_cast<float>(tensor.values[i]));
    }
  });
}

Tensor rounded_to_tf32(Tensor tensor, Tf32Rounding rounding) {
  constexpr uint32_t kDroppedBits = (1u << 13) - 1;
  const uint32_t bump = rounding == Tf32Rounding::kNearest ? 1u << 12 : 0;
  for (double& value : tensor.values) {
    if (std::isnan(value)) continue;
    const auto bits = std::bit_cast<uint32_t>(static_cast<float>(value));
    value = std::bit_cast<float>((bits + bump) & ~kDroppedBits);
  }
  return tensor;
}

// ---- The graph ----

class Evaluator {
 public:
  Evaluator(const Graph& graph, const Bindings& bindings, const EvaluateOptions& options)
      : graph_(graph),
        bindings_(bindings),
        options_(options),
        values_(graph.size()),
        uses_left_(graph.size()) {
    for (const Output& output : graph.outputs) ++uses_left_[output.node];
    for (NodeId id = graph.size() - 1; id >= 0; --id) {
      if (uses_left_[id] == 0) continue;
      for (const NodeId operand : graph[id].operands) ++uses_left_[operand];
    }
  }

  std::vector<Tensor> run() {
    for (NodeId id = 0; id < graph_.size(); ++id) {
      if (uses_left_[id] == 0) continue;
      const Node& node = graph_[id];
      Tensor& result = values_[id];
      result = std::visit([&](const auto& op) { return compute(op, node); }, node.op);
      if (options_.rounds_results || (node.tensor_name() && node.type != ElementType::kFp32)) {
        round_values(result, node.type);
      }
      if (options_.visit) options_.visit(id, result.values);
      for (const NodeId operand : node.operands) {
        if (--uses_left_[operand] == 0) values_[operand] = {};
      }
    }
    std::vector<Tensor> outputs;
    for (const Output& output : graph_.outputs) {
      outputs.push_back(take(output.node));
      --uses_left_[output.node];
    }
    return outputs;
  }

 private:
  static Tensor blank(const Node& node) {
    return {node.shape, std::vector<double>(element_count(node.shape))};
  }

  const Tensor& operand(const Node& node, int index) const { return values_[node.operands[index]]; }

  // The value to keep or change: its own storage at its last use, else a copy.
  Tensor take(NodeId id) { return uses_left_[id] == 1 ? std::move(values_[id]) : values_[id]; }

  Tensor take_rounded(NodeId id, ElementType type) {
    Tensor tensor = take(id);
    round_values(tensor, type);
    return tensor;
  }

  Tensor load(const std::string& name, const Node& node) const {
    const auto bound = bindings_.find(name);
    KGEN_CHECK(bound != bindings_.end(), "tensor '{}' is not bound", name);
    KGEN_CHECK(std::ssize(bound->second) == element_count(node.shape),
               "tensor '{}' has {} elements, which is not {}", name, bound->second.size(),
               to_string(node.shape));
    return {node.shape, {bound->second.begin(), bound->second.end()}};
  }

  Tensor compute(const Input& input, const Node& node) { return load(input.name, node); }
  Tensor compute(const Weight& weight, const Node& node) { return load(weight.name, node); }
  Tensor compute(const Constant& constant, const Node& node) {
    return {node.shape, {constant.value}};
  }

  Tensor compute(const Map& map, const Node& node) {
    const NodeId x = node.operands.front();
    const NodeId y = node.operands.back();
    const bool is_in_place = uses_left_[x] == 1 && graph_[x].shape == node.shape;
    Tensor result = is_in_place ? take(x) : blank(node);
    const Tensor& first = is_in_place ? result : values_[x];
    evaluate_map(map, first, y == x ? first : values_[y], result);
    return result;
  }

  // `multiply(first, second, result)`, on operands that are rounded as the options say.
  Tensor product(const Node& node, const auto& multiply) {
    Tensor result = blank(node);
    const NodeId first = node.operands[0], second = node.operands[1];
    if (const ElementType type = graph_[first].type; is_16_bit(type)) {
      multiply(values_[first], take_rounded(second, type), result);
    } else if (is_16_bit(options_.fp32_layers)) {
      multiply(take_rounded(first, options_.fp32_layers),
               take_rounded(second, options_.fp32_layers), result);
    } else if (options_.operands != Tf32Rounding::kNone) {
      multiply(rounded_to_tf32(take(first), options_.operands),
               rounded_to_tf32(take(second), options_.operands), result);
    } else {
      multiply(values_[first], values_[second], result);
    }
    return result;
  }

  Tensor compute(const Contraction& contraction, const Node& node) {
    return product(node, std::bind_front(evaluate_contraction, contraction));
  }

  Tensor compute(const Matmul&, const Node& node) { return product(node, evaluate_matmul); }

  static Tensor by_element(const Node& node, const std::function<double(int64_t)>& element) {
    Tensor result = blank(node);
    for_each_piece(std::ssize(result.values), 1, [&](Interval piece) {
      for (int64_t i = piece.begin; i < piece.end; ++i) result.values[i] = element(i);
    });
    return result;
  }

  Tensor compute(const Iota&, const Node& node) {
    return by_element(node, [](int64_t i) { return static_cast<double>(i); });
  }

  Tensor compute(const Concat&, const Node& node) {
    return by_element(node, [&](int64_t i) {
      const auto [part, offset] = concat_source(graph_, node, i);
      return values_[part].values[offset];
    });
  }

  Tensor compute(const Gather&, const Node& node) {
    return by_element(node, [&](int64_t i) {
      const auto offset = gather_source(
          graph_, node, i, [&](NodeId id, int64_t at) { return values_[id].values[at]; });
      return offset ? operand(node, 0).values[*offset] : std::numeric_limits<double>::quiet_NaN();
    });
  }

  Tensor compute(const Window& window, const Node& node) {
    Tensor result = blank(node);
    evaluate_window(window, operand(node, 0), result);
    return result;
  }

  Tensor compute(const Reduce& reduce, const Node& node) {
    Tensor result = blank(node);
    evaluate_reduce(reduce, operand(node, 0), result);
    return result;
  }

  Tensor compute(const View&, const Node& node) {
    if (node.is_reshape()) return {node.shape, take(node.operands[0]).values};
    const ViewOffsets source(graph_, graph_.id_of(node));
    return by_element(node, [&](int64_t i) { return operand(node, 0).values[source(i)]; });
  }

  const Graph& graph_;
  const Bindings& bindings_;
  const EvaluateOptions& options_;
  std::vector<Tensor> values_;
  std::vector<int> uses_left_;
};

}  // namespace

std::vector<Tensor> evaluate(const Graph& graph, const Bindings& bindings,
                             const EvaluateOptions& options) {
  return Evaluator(graph, bindings, options).run();
}

}  // namespace kgen::ir
