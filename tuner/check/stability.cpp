#include "tuner/check/stability.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <limits>
#include <map>
#include <numeric>
#include <utility>

#include "ir/map_ops.h"
#include "support/parallel.h"
#include "support/quantile.h"
#include "tuner/check/compare.h"

namespace kgen::tuner {
namespace {

constexpr size_t kSampleSize = 4096;

// A nudge is this many times the RMS error under truncation, which is itself over twice a right
// kernel's. The least is for sums in another order and approximate instructions.
constexpr double kNudgeMargin = 4;
constexpr double kLeastRelativeNudge = 2e-5;

// A function is steep where it multiplies a relative error by more than this. Activations stay
// under 5.
constexpr double kSteepGain = 25;
constexpr int kMostProbes = 1 << 15;

// Evenly spread, and in step with no axis.
template <typename T>
std::vector<double> some_of(std::span<const T> values) {
  size_t stride = values.size() / kSampleSize + 1;
  while (std::gcd(stride, values.size()) != 1) ++stride;
  std::vector<double> some;
  for (size_t i = 0; i < values.size(); i += stride) some.push_back(values[i]);
  return some;
}

// The median of the finite magnitudes that are not 0, which the values beside a pole do not move.
double typical(std::vector<double> values) {
  std::erase_if(values, [](double value) { return !std::isfinite(value) || value == 0; });
  if (values.empty()) return 0;
  for (double& value : values) value = std::abs(value);
  return median(std::move(values));
}

// The relative change from one value to another, as a comparison counts it.
double change(float from, float to, double scale) {
  Differences difference{};
  difference.add(0, to, from, scale);
  return difference.misplaced.count > 0 ? std::numeric_limits<double>::infinity()
                                        : difference.pointwise;
}

class NudgeFinder {
 public:
  NudgeFinder(const ir::Graph& graph, std::span<const NodeSample> exact,
              std::span<const NodeSample> rounded)
      : graph_(graph), exact_(exact), rounded_(rounded) {
    for (const ir::Node& node : graph.nodes) {
      const auto varies = [&](ir::NodeId operand) { return follows_an_input_[operand]; };
      follows_an_input_.push_back(node.is<ir::Input>() ||
                                  std::ranges::any_of(node.operands, varies));
    }
  }

  std::vector<Nudge> find() const {
    std::map<ir::NodeId, double> amounts;
    for (ir::NodeId id = 0; id < graph_.size(); ++id) {
      const auto* map = graph_[id].as<ir::Map>();
      if (!map || ir::is_rounding(*map->op)) continue;  // its steps are in every tolerance
      for (size_t side = 0; side < graph_[id].operands.size(); ++side) {
        const ir::NodeId operand = graph_[id].operands[side];
        if (!follows_an_input_[operand] || !is_float(graph_[operand].type) || !is_steep(id, side))
          continue;
        const ir::NodeId site = before_the_maps(operand);
        if (!is_float(graph_[site].type)) continue;  // it is exact
        amounts[site] = amount_for(site);
      }
    }
    std::vector<Nudge> nudges;
    for (const auto& [node, amount] : amounts) nudges.push_back({node, amount});
    return nudges;
  }

 private:
  double amount_for(ir::NodeId id) const {
    std::vector<double> errors = exact_[id].values;
    for (size_t i = 0; i < errors.size(); ++i) errors[i] -= rounded_[id].values[i];
    constexpr double kRmsOverMedian = 1.5;  // of a normal distribution's magnitudes
    return kRmsOverMedian * std::max(kNudgeMargin * typical(errors),
                                     kLeastRelativeNudge * typical(exact_[id].values));
  }

  // Walks the operand's range, a little beyond each end. The other operand has a typical value.
  bool is_steep(ir::NodeId id, size_t side) const {
    const ir::Node& node = graph_[id];
    const ir::Map& map = *node.as<ir::Map>();
    const NodeSample& operand = exact_[node.operands[side]];
    const double nudge = amount_for(node.operands[side]);
    if (nudge == 0) return false;
    const double other = typical(exact_[node.operands[node.operands.size() - 1 - side]].values);
    const auto at = [&](double x) {
      return static_cast<float>(
          map.op->evaluate(side == 0 ? x : other, side == 0 ? other : x, map.arguments()));
    };
    const double scale = typical(exact_[id].values), size = typical(operand.values);
    const double step = std::max(nudge, (operand.high - operand.low) / kMostProbes);
    for (int i = -1; i <= kMostProbes && operand.low + i * step <= operand.high; ++i) {
      const double x = operand.low + i * step;
      // Beyond 1/kSteepGain a step is too coarse to tell; a jump of the whole scale shows even so.
      const double allowed = std::min(kSteepGain * step / (size + std::abs(x)), 0.5);
      if (change(at(x), at(x + step), scale) > allowed) return true;
    }
    return false;
  }

  // The maps that lead to a steep one pass a nudge on as they would an error: after a ReLU, zeros
  // stay exact. So it goes in where the value was last summed, or joined with another.
  ir::NodeId before_the_maps(ir::NodeId id) const {
    while (graph_[id].is<ir::Map>() || graph_[id].is<ir::View>()) {
      const ir::NodeId x = graph_[id].operands.front(), y = graph_[id].operands.back();
      if (x != y && follows_an_input_[x] && follows_an_input_[y]) break;
      id = follows_an_input_[x] ? x : y;
    }
    return id;
  }

  const ir::Graph& graph_;
  std::span<const NodeSample> exact_;
  std::span<const NodeSample> rounded_;
  std::vector<bool> follows_an_input_;
};

ir::Graph nudged(const ir::Graph& graph, std::span<const Nudge> nudges, double sign) {
  ir::Graph result = graph;
  result.nodes.clear();
  const auto append = [&](const ir::Node& node) {
    result.nodes.push_back(node);
    return result.size() - 1;
  };
  std::vector<ir::NodeId> copies;
  for (ir::Node node : graph.nodes) {
    for (ir::NodeId& operand : node.operands) operand = copies[operand];
    const auto nudge = std::ranges::find(nudges, std::ssize(copies), &Nudge::node);
    copies.push_back(append(node));
    if (nudge == nudges.end()) continue;
    node.origin = std::max(node.origin, 0);
    const ir::NodeId amount = append({.op = ir::Constant{sign * nudge->amount},
                                      .shape = ir::Shape(node.shape.size(), 1),
                                      .origin = node.origin});
    node.op = ir::Map{&ir::map_op("add")};
    node.strides.clear();
    node.operands = {copies.back(), amount};
    copies.back() = append(node);
  }
  for (ir::Output& output : result.outputs) output.node = copies[output.node];
  return result;
}

}  // namespace

NodeSample sample_of(std::span<const double> values) {
  constexpr double kInfinity = std::numeric_limits<double>::infinity();
  NodeSample sample{some_of(values), kInfinity, -kInfinity};
  for (const double value : values) {
    if (!std::isfinite(value)) continue;
    sample.low = std::min(sample.low, value);
    sample.high = std::max(sample.high, value);
  }
  return sample;
}

std::vector<Nudge> find_nudges(const ir::Graph& graph, std::span<const NodeSample> exact,
                               std::span<const NodeSample> rounded) {
  return NudgeFinder(graph, exact, rounded).find();
}

std::vector<ir::Graph> nudged_graphs(const ir::Graph& graph, std::span<const Nudge> nudges) {
  if (nudges.empty()) return {};
  return {nudged(graph, nudges, 1), nudged(graph, nudges, -1)};
}

void mark_unstable(std::span<float> expected, std::span<const float> nudged, double limit) {
  // The comparison's own scale would be that of the very values that are to go.
  const double scale =
      std::min(scale_of(expected), typical(some_of(std::span<const float>(expected))));
  parallel_chunks(std::ssize(expected), [&](int64_t begin, int64_t end) {
    for (int64_t i = begin; i < end; ++i) {
      if (change(expected[i], nudged[i], scale) > limit) {
        expected[i] = std::bit_cast<float>(kUnstable);
      }
    }
  });
}

void mark_unstable(Tensors& expected, const Tensors& nudged, double limit) {
  for (HostTensor& tensor : expected) {
    mark_unstable(tensor.values, find_tensor(nudged, tensor.name).values, limit);
  }
}

}  // namespace kgen::tuner
