#include "tuner/check/draw.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "ir/dependence.h"
#include "runtime/program/program.h"
#include "support/parallel.h"

namespace kgen::tuner {
namespace {

using Distribution = TensorRecipe::Distribution;

constexpr double kFirstLayerGain = 2;

// Random numbers as a function of their index (SplitMix64), so that any core can draw any part.
class Stream {
 public:
  explicit Stream(uint64_t seed) : seed_(seed) {}

  Stream substream(uint64_t index) const { return Stream(bits(index)); }

  double uniform(uint64_t index) const { return static_cast<double>(bits(index) >> 11) * 0x1p-53; }

  // The sum of four uniform numbers: bell-shaped enough, and gigabytes a second.
  double normal(uint64_t index) const {
    const uint64_t word = bits(index);
    const uint64_t sum =
        (word & 0xffff) + (word >> 16 & 0xffff) + (word >> 32 & 0xffff) + (word >> 48);
    return (static_cast<double>(sum) / 0xffff - 2) * std::sqrt(3.0);
  }

 private:
  uint64_t bits(uint64_t index) const {
    uint64_t z = seed_ + (index + 1) * 0x9e3779b97f4a7c15;
    z = (z ^ z >> 30) * 0xbf58476d1ce4e5b9;
    z = (z ^ z >> 27) * 0x94d049bb133111eb;
    return z ^ z >> 31;
  }

  uint64_t seed_;
};

// A plane is what follows the sample and the channel, or the last axis of a matrix.
int64_t plane_elements(std::span<const int64_t> shape) {
  if (shape.empty()) return 1;
  return runtime::element_count(shape.subspan(std::min<size_t>(2, shape.size() - 1)));
}

HostTensor draw(const TensorRecipe& recipe, const Stream& stream) {
  const Stream first = stream.substream(0);
  const Stream second = stream.substream(1);
  const int64_t plane = plane_elements(recipe.shape);
  const auto value_at = [&](int64_t i) {
    switch (recipe.distribution) {
      case Distribution::kPlanes: return 0.9 * first.normal(i) + 0.4 * second.normal(i / plane);
      case Distribution::kNormal: return first.normal(i);
      case Distribution::kScale:
        return (0.4 + 1.2 * first.uniform(i)) * (second.uniform(i) < 0.35 ? -1 : 1);
      case Distribution::kVariance: return 0.5 + 1.5 * first.uniform(i);
      case Distribution::kIndex: return first.uniform(i);
      case Distribution::kMask: return first.uniform(i) < 0.6 ? 1.0 : 0.0;
    }
    KGEN_BUG("{} has an unknown distribution", recipe.name);
  };

  const int64_t count = runtime::element_count(recipe.shape);
  HostTensor tensor{recipe.name, recipe.shape, std::vector<float>(count)};
  parallel_chunks(count, [&](int64_t begin, int64_t end) {
    for (int64_t i = begin; i < end; ++i) {
      const double value = recipe.spread * value_at(i);
      tensor.values[i] = static_cast<float>(
          recipe.distribution == Distribution::kIndex ? std::floor(value) : value);
    }
  });
  return tensor;
}

}  // namespace

std::vector<TensorRecipe> recipes_for(const ir::Graph& graph) {
  std::vector<TensorRecipe> recipes;
  double gain = kFirstLayerGain;
  for (const ir::Node& node : graph.nodes) {
    const auto add = [&](const std::string& name, Distribution distribution, double spread = 1) {
      recipes.push_back(
          {name, {node.shape.begin(), node.shape.end()}, distribution, spread, node.type});
    };
    if (const std::string* name = node.tensor_name(); name && !is_float(node.type)) {
      if (node.type == ElementType::kBool) {
        add(*name, Distribution::kMask);
      } else {
        add(*name, Distribution::kIndex,
            static_cast<double>(ir::smallest_table(graph, graph.id_of(node)).value_or(2)));
      }
      continue;
    }
    if (const auto* input = node.as<ir::Input>()) add(input->name, Distribution::kPlanes);
    const auto* weight = node.as<ir::Weight>();
    if (!weight) continue;
    switch (weight->role) {
      using enum ir::Weight::Role;
      case kFilter:
        add(weight->name, Distribution::kNormal,
            std::exchange(gain, 1) / std::sqrt(weight->fan_in));
        break;
      case kBias:
      case kOffset: add(weight->name, Distribution::kNormal, 0.5); break;
      case kScale: add(weight->name, Distribution::kScale); break;
      case kVariance: add(weight->name, Distribution::kVariance); break;
    }
  }
  return recipes;
}

Tensors draw_tensors(std::span<const TensorRecipe> recipes, uint64_t seed) {
  Tensors tensors;
  for (const TensorRecipe& recipe : recipes) {
    tensors.push_back(draw(recipe, Stream(seed).substream(tensors.size())));
  }
  return tensors;
}

Tensors draw_tensors(const ir::Graph& graph, uint64_t seed) {
  return draw_tensors(recipes_for(graph), seed);
}

}  // namespace kgen::tuner
