#include "tests/chains/expectation.h"

#include <algorithm>
#include <cmath>
#include <limits>

#include "ir/dependence.h"
#include "ir/map_ops.h"
#include "ir/print.h"
#include "tests/chains/random_chain.h"

namespace kgen::testing {
namespace {

constexpr int kTrials = 6;
constexpr double kMargin = 4;
constexpr size_t kLoneElements = 4;
constexpr int kFurtherTrials = 100;
constexpr double kInfinity = std::numeric_limits<double>::infinity();

// Of the finite values.
struct Magnitude {
  double rms = 0;
  double max = 0;
};

Magnitude magnitude_of(std::span<const double> values) {
  Magnitude magnitude;
  double count = 0;
  for (const double value : values) {
    if (!std::isfinite(value)) continue;
    magnitude = {magnitude.rms + value * value, std::max(magnitude.max, std::abs(value))};
    ++count;
  }
  magnitude.rms = std::sqrt(magnitude.rms / std::max(count, 1.0));
  return magnitude;
}

double distance(double a, double b) {
  if (a == b || (std::isnan(a) && std::isnan(b))) return 0;
  return std::isfinite(a) && std::isfinite(b) ? std::abs(a - b) : kInfinity;
}

// Of a layer's operands, relative to them.
double operand_error(const ir::Graph& graph, Arithmetic arithmetic, double unit) {
  if (arithmetic != Arithmetic::kTf32) return unit;
  return std::max(0x1p-11, unit_roundoff(ir::narrowest_type(graph.precision)));
}

// A sum errs in proportion to its terms, not to its result.
ir::ErrorBound error_of(const ir::Graph& graph, const ir::Node& node, Arithmetic arithmetic,
                        const std::vector<Magnitude>& magnitudes) {
  const double unit = arithmetic == Arithmetic::kFp64 ? 0x1p-46 : 0x1p-22;
  if (node.operands.empty()) return {unit / 2};
  const Magnitude x = magnitudes[node.operands[0]];

  if (const auto* map = node.as<ir::Map>(); map && arithmetic != Arithmetic::kFp64) {
    // The exact forms are a few library calls, whatever the fast ones allow themselves.
    const ir::ErrorBound stated = map->op->error;
    if (arithmetic == Arithmetic::kTf32) return stated;
    return {std::min(stated.relative, 4 * unit), stated.absolute};
  }
  if (node.is_product()) {
    const auto* layer = node.as<ir::Contraction>();
    const ir::Shape& second = graph[node.operands[1]].shape;
    const double terms =
        !layer ? static_cast<double>(second.end()[-2])
        : layer->has_image_filters
            ? static_cast<double>(second.back())
            : static_cast<double>(ir::element_count(second)) / static_cast<double>(node.shape[1]);
    const double size = magnitudes[node.operands[1]].rms * (x.rms * std::sqrt(terms) + x.max);
    return {unit, size * operand_error(graph, arithmetic, unit)};
  }
  const auto* reduce = node.as<ir::Reduce>();
  const auto* window = node.as<ir::Window>();
  if (!reduce && !window) return {unit / 2};
  const auto terms = static_cast<double>(ir::element_count(graph[node.operands[0]].shape)) /
                     static_cast<double>(ir::element_count(node.shape));
  switch (reduce ? reduce->reducer : window->reducer) {
    case ir::Reducer::kSum: return {2 * unit, unit * x.rms * terms};
    case ir::Reducer::kMean: return {2 * unit, unit * x.rms};
    case ir::Reducer::kVariance:
    case ir::Reducer::kSumExp: return {4 * unit};
    case ir::Reducer::kLogSumExp: return {2 * unit, 4 * unit};
    case ir::Reducer::kMax:
    case ir::Reducer::kMin: break;
  }
  return {0};
}

std::vector<ir::Tensor> evaluate_with_errors(const ir::Graph& graph, const ir::Bindings& bindings,
                                             Arithmetic arithmetic, Random& random) {
  std::vector<Magnitude> magnitudes(graph.size());
  const std::vector<bool> is_generated = ir::find_generated(graph);
  const auto disturb = [&](ir::NodeId id, std::span<double> values) {
    magnitudes[id] = magnitude_of(values);
    const ir::Node& node = graph[id];
    // Indices, masks and positions are exact.
    if (!is_float(node.type) || is_generated[id]) return;
    ir::ErrorBound bound = error_of(graph, node, arithmetic, magnitudes);
    // A kernel may round such a result, or keep it in fp32.
    if (is_16_bit(node.type) && !node.operands.empty() && !node.is<ir::View>()) {
      bound.relative += unit_roundoff(node.type) / 2;
    }
    const double bias = random.signed_unit();  // errors that agree do not average out
    for (double& value : values) {
      if (!std::isfinite(value)) continue;
      value += (bias + random.signed_unit()) * (bound.absolute + bound.relative * std::abs(value));
    }
  };
  // A filter's rounding is shared by a whole channel, which noise on the results would miss.
  const auto rounding =
      arithmetic == Arithmetic::kTf32 ? ir::Tf32Rounding::kNearest : ir::Tf32Rounding::kNone;
  return ir::evaluate(graph, bindings,
                      {.operands = rounding,
                       .rounds_results = arithmetic != Arithmetic::kFp64,
                       .fp32_layers = ir::narrowest_type(graph.precision),
                       .visit = disturb});
}

}  // namespace

ir::Bindings bindings_of(const tuner::Tensors& tensors) {
  ir::Bindings bindings;
  for (const tuner::HostTensor& tensor : tensors) bindings[tensor.name] = tensor.values;
  return bindings;
}

Expectation::Expectation(const ir::Graph& graph, const tuner::Tensors& tensors,
                         Arithmetic arithmetic)
    : graph_(graph),
      tensors_(tensors),
      arithmetic_(arithmetic),
      expected_(ir::evaluate(graph, bindings_of(tensors))) {
  for (const ir::Tensor& tensor : expected_) allowed_.emplace_back(tensor.values.size());

  Random random(1);
  for (int trial = 0; trial < kTrials; ++trial) {
    const auto strayed = evaluate_with_errors(graph, bindings_of(tensors), arithmetic, random);
    for (size_t i = 0; i < strayed.size(); ++i) {
      for (size_t at = 0; at < allowed_[i].size(); ++at) {
        allowed_[i][at] =
            std::max(allowed_[i][at], distance(strayed[i].values[at], expected_[i].values[at]));
      }
    }
  }
  // By chance, some elements stray little in every trial.
  for (std::vector<double>& allowed : allowed_) {
    const double typical = magnitude_of(allowed).rms;
    for (double& each : allowed) each = kMargin * std::max(each, typical);
  }
}

void Expectation::drop_reachable(std::vector<Element>& elements,
                                 std::span<const ir::Tensor> outputs) const {
  Random random(2);
  for (int trial = 0; trial < kFurtherTrials && !elements.empty(); ++trial) {
    const auto strayed = evaluate_with_errors(graph_, bindings_of(tensors_), arithmetic_, random);
    std::erase_if(elements, [&](const Element& element) {
      const auto [i, at] = element;
      const double given = outputs[i].values[at], reached = strayed[i].values[at];
      return (reached - given) * (given - expected_[i].values[at]) >= 0;
    });
  }
}

std::optional<std::string> Expectation::mismatch(std::span<const ir::Tensor> outputs) const {
  std::vector<Element> beyond;
  for (size_t i = 0; i < expected_.size(); ++i) {
    const auto& [shape, values] = expected_[i];
    if (outputs[i].shape != shape) {
      return kgen::format("{} is {}, not {}", graph_.outputs[i].name,
                          ir::to_string(outputs[i].shape), ir::to_string(shape));
    }
    for (size_t at = 0; at < values.size(); ++at) {
      if (distance(outputs[i].values[at], values[at]) > allowed_[i][at]) beyond.push_back({i, at});
    }
  }
  if (beyond.size() <= kLoneElements) drop_reachable(beyond, outputs);
  if (beyond.empty()) return std::nullopt;
  const auto [i, at] = beyond.front();
  return kgen::format("element {} of {} {} is {:.9g}, not {:.9g} to within {:.2g}", at,
                      graph_.outputs[i].name, ir::to_string(expected_[i].shape),
                      outputs[i].values[at], expected_[i].values[at], allowed_[i][at]);
}

}  // namespace kgen::testing
