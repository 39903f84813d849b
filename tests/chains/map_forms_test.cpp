// Each row's CUDA forms against its reference, on the emulator, whose approximate instructions are
// moved about within their documented errors.
#include <gtest/gtest.h>

#include <cmath>

#include "ir/builder.h"
#include "ir/map_ops.h"
#include "tests/chains/programs.h"
#include "tests/chains/random_chain.h"
#include "tests/ir/map_cases.h"
#include "tuner/check/emulation.h"

namespace kgen::testing {
namespace {

using Limits = std::numeric_limits<float>;

std::vector<float> landmarks() {
  std::vector<float> values = {Limits::quiet_NaN()};
  for (const float value :
       {0.0f, Limits::min(), 1.0f, 3.0f, 6.0f, 20.0f, 88.0f, 1e38f, Limits::infinity()}) {
    values.insert(values.end(), {value, -value});
  }
  return values;
}

// Every pair of landmarks, then numbers of all magnitudes, most of them where activations bend.
tuner::Tensors operands() {
  constexpr int64_t kCount = 12'000;
  tuner::Tensors tensors = {{"x", {kCount}}, {"y", {kCount}}};
  for (const float x : landmarks()) {
    for (const float y : landmarks()) {
      tensors[0].values.push_back(x);
      tensors[1].values.push_back(y);
    }
  }
  Random random(0);
  for (tuner::HostTensor& tensor : tensors) {
    while (std::ssize(tensor.values) < kCount) {
      const int exponent = random.chance(25) ? random.between(-100, 127) : random.between(-8, 7);
      tensor.values.push_back(static_cast<float>(std::ldexp(random.signed_unit(), exponent)));
    }
  }
  return tensors;
}

// One output for each case, named by its index.
ir::Graph all_cases(int64_t count, ir::Precision precision) {
  ir::Builder builder;
  const ir::NodeId operands[] = {builder.add(ir::Input{"x"}, {}, {count}, 0),
                                 builder.add(ir::Input{"y"}, {}, {count}, 0)};
  std::vector<ir::Output> outputs;
  for (const auto& [name, parameters, expected] : ir::kMapCases) {
    const ir::Map map{&ir::map_op(name), {parameters.begin(), parameters.end()}};
    const ir::NodeId result = builder.map(map, {operands, operands + map.op->arity});
    outputs.push_back({std::to_string(outputs.size()), result});
  }
  ir::Graph graph = builder.graph();
  graph.outputs = outputs;
  graph.precision = precision;
  graph.batch = count;
  return graph;
}

bool is_within(float actual, double right, ir::ErrorBound bound) {
  if (std::isnan(right)) return std::isnan(actual);
  if (actual == static_cast<float>(right)) return true;
  if (std::abs(right) < Limits::min()) bound.absolute += Limits::min();
  return std::isfinite(right) &&
         std::abs(actual - right) <= bound.absolute + bound.relative * std::abs(right);
}

void expect_stated_errors(ir::Precision precision) {
  const tuner::Tensors tensors = operands();
  const std::vector<float>& xs = tensors[0].values;
  const std::vector<float>& ys = tensors[1].values;
  const runtime::Program program = program_of(variants_of(all_cases(std::ssize(xs), precision))[0]);
  const tuner::Tensors outputs = tuner::run_on_emulator(program, tensors, {{"perturb", "1"}});

  for (size_t index = 0; index < ir::kMapCases.size(); ++index) {
    const auto& [name, given, expected] = ir::kMapCases[index];
    const ir::MapOp& op = ir::map_op(name);
    std::vector<double> parameters;
    for (const double parameter : given) parameters.push_back(static_cast<float>(parameter));
    const std::vector<float>& results = tuner::find_tensor(outputs, std::to_string(index)).values;
    for (size_t i = 0; i < xs.size(); ++i) {
      const double right = op.evaluate(xs[i], ys[i], parameters);
      // Where PyTorch multiplies -infinity by a gate of zero, the function's limit will do.
      const bool is_limit = xs[i] == -Limits::infinity() && std::isnan(right) &&
                            op.evaluate(-1e30, 1, parameters) == 0 &&
                            is_within(results[i], 0, op.error);
      if (is_limit || is_within(results[i], right, op.error)) continue;
      ADD_FAILURE() << kgen::format("{}({}) of {} and {} is {}, not {}", name, join(given, ", "),
                                    xs[i], ys[i], results[i], right);
      break;
    }
  }
}

TEST(MapForms, ExactFormsKeepTheirStatedError) { expect_stated_errors(ir::Precision::kFp32); }
TEST(MapForms, FastFormsKeepTheirStatedError) { expect_stated_errors(ir::Precision::kTf32); }

}  // namespace
}  // namespace kgen::testing
