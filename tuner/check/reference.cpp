#include "tuner/check/reference.h"

#include <algorithm>
#include <utility>

#include "ir/cost.h"
#include "ir/evaluate.h"

namespace kgen::tuner {
namespace {

constexpr int kToleranceMargin = 4;
constexpr double kLeastTf32Tolerance = 2e-3;
constexpr double kLeastFp32Tolerance = 2e-5;

// What the emulator runs in some tens of seconds with all its checks on.
constexpr double kAffordableFlops = 1e10;
constexpr double kAffordableBytes = 2e8;

Tensors evaluate(const ir::Graph& graph, const Tensors& tensors,
                 const ir::EvaluateOptions& options) {
  ir::Bindings bindings;
  for (const HostTensor& tensor : tensors) bindings[tensor.name] = tensor.values;
  Tensors outputs;
  for (const ir::Tensor& result : ir::evaluate(graph, bindings, options)) {
    outputs.push_back({graph.outputs[outputs.size()].name,
                       {result.shape.begin(), result.shape.end()},
                       {result.values.begin(), result.values.end()}});
  }
  return outputs;
}

Tolerance tolerance_for(const ir::Graph& graph, const Tensors& tensors, const Tensors& expected) {
  const bool is_tf32 = graph.precision == ir::Precision::kTf32;
  const Tensors rounded =
      evaluate(graph, tensors,
               {.operands = is_tf32 ? ir::Tf32Rounding::kTruncate : ir::Tf32Rounding::kNone,
                .fp32_results = true});
  Tolerance tolerance{.rms = is_tf32 ? kLeastTf32Tolerance : kLeastFp32Tolerance};
  for (size_t i = 0; i < expected.size(); ++i) {
    const Deviation deviation = measure_deviation(rounded[i].values, expected[i].values);
    tolerance.rms = std::max(tolerance.rms, kToleranceMargin * deviation.rms);
    tolerance.misplaced = std::max(tolerance.misplaced, kToleranceMargin * deviation.misplaced);
  }
  return tolerance;
}

}  // namespace

Tensors evaluate_reference(const ir::Graph& graph, const Tensors& tensors) {
  return evaluate(graph, tensors, {});
}

Reference make_reference(const ir::Graph& graph, Tensors tensors) {
  Tensors expected = evaluate_reference(graph, tensors);
  const Tolerance tolerance = tolerance_for(graph, tensors, expected);
  return {std::move(tensors), std::move(expected), tolerance};
}

Reference make_reference(const ir::Graph& graph, uint64_t seed) {
  return make_reference(graph, draw_tensors(graph, seed));
}

ir::Graph at_small_batch(const ir::Graph& graph) {
  if (graph.fixed_batch || graph.batch == 1) return graph;
  ir::Graph pair = ir::with_batch(graph, 2);
  const bool is_affordable =
      ir::useful_flops(pair) <= kAffordableFlops && ir::least_dram_bytes(pair) <= kAffordableBytes;
  return is_affordable ? pair : ir::with_batch(graph, 1);
}

}  // namespace kgen::tuner
