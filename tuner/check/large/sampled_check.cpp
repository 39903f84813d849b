#include "tuner/check/large/sampled_check.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <map>
#include <numeric>
#include <set>
#include <unordered_map>

#include "ir/builder.h"
#include "ir/reference/evaluate_element.h"
#include "ir/strides.h"
#include "support/error.h"
#include "tuner/check/large/block_runner.h"
#include "tuner/check/runner.h"
#include "tuner/check/stability.h"

namespace kgen::tuner {
namespace {

using codegen::Footprint;

constexpr int64_t kEndElements = 8 << 20;
constexpr int64_t kMostPackBlocks = 1 << 17;

// Of each tensor that a kernel stores. The reference stops early where elements are dear.
constexpr size_t kMostValues = 512;
constexpr size_t kLeastValues = 32;
constexpr int64_t kMostVisits = 100'000'000;

// The reduced shape has shown that the arithmetic is right. What is left to go wrong at the full
// one is an address or a count, which moves a value by about its spread; and these few values give
// only a rough idea of that spread.
constexpr double kLeastTolerance = 1e-2;

// A layer's results spread by 1 or 2, so this is some eight times a right kernel's error in them. A
// value that it moves by over the limit lies at a pole or a step; see check/stability.h.
constexpr double kNudge = 4e-3;
constexpr double kStabilityLimit = 4 * kLeastTolerance;

// In elements, gaps included.
int64_t memory_size(const ir::Graph& graph, ir::NodeId id) {
  return ir::sample_span(graph, id) * (graph[id].batch_axis ? graph.batch : 1);
}

// Where the element with this offset under one set of strides lies under the other.
int64_t restride(int64_t offset, const ir::Shape& shape, const ir::Strides& from,
                 const ir::Strides& to) {
  ir::Axes axes = ir::axis_range(0, static_cast<int>(shape.size()));
  std::ranges::sort(axes, std::greater(), [&](int axis) { return from[axis]; });
  int64_t moved = 0;
  for (const int axis : axes) {
    if (shape[axis] == 1) continue;
    moved += offset / from[axis] * to[axis];
    offset %= from[axis];
  }
  return moved;
}

// The parts of a tensor's memory that are drawn or watched.
std::vector<ir::Interval> ends_of(const ir::Graph& graph, ir::NodeId id) {
  const int64_t count = memory_size(graph, id);
  if (count <= 2 * kEndElements) return {{0, count}};
  return {{0, kEndElements}, {count - kEndElements, count}};
}

// The first, the last and the middle block, and those that leave the first or the last along one
// axis for its other end.
std::vector<uint64_t> edge_blocks(const std::vector<codegen::BlockDigit>& digits) {
  int64_t last = 0, middle = 0;
  for (const auto& [place, extent, is_uneven] : digits) {
    last += place * (extent - 1);
    middle += place * (extent / 2);
  }
  std::set<int64_t> blocks = {0, middle, last};
  for (const auto& [place, extent, is_uneven] : digits) {
    blocks.insert({place * (extent - 1), last - place * (extent - 1)});
  }
  return {blocks.begin(), blocks.end()};
}

// Reads a tensor on the device a page at a time.
ir::ElementReader reader_of(BlockRunner& runner, const runtime::Pointer& tensor,
                            const ir::Graph& graph, ir::NodeId id) {
  constexpr int64_t kPage = 1024;
  return [&runner, tensor, &node = graph[id], count = memory_size(graph, id),
          is_row_major = ir::is_row_major(graph[id]),
          pages = std::unordered_map<int64_t, std::vector<float>>()](int64_t index) mutable {
    if (!is_row_major)
      index = restride(index, node.shape, ir::row_major_strides(node.shape), node.strides);
    index += node.offset;
    const int64_t first = index - index % kPage;
    std::vector<float>& page = pages[first];
    if (page.empty())
      page = runner.download(tensor, node.type, {first, std::min(first + kPage, count)});
    return page[index - first];
  };
}

class SampledCheck {
 public:
  SampledCheck(const ir::Graph& graph, const runtime::Program& program, const Tolerance& tolerance)
      : graph_(graph),
        tolerance_{std::max(tolerance.rms, kLeastTolerance)},
        runner_(program, {{"checks", "1"}}) {}

  void check(const Footprint& footprint, SampledBlocks& sampled) {
    const std::vector<uint64_t> blocks = edge_blocks(footprint.digits);
    draw_operands(graph_, footprint, runner_);
    for (const auto& [id, pointer] : footprint.stores) poison(id, pointer);
    const bool has_weights = footprint.pack_name.empty() || pack(footprint, blocks);
    runner_.run(footprint, blocks);
    if (!footprint.is_prologue) {
      sampled.blocks += runner_.block_count(footprint.name);
      sampled.blocks_run += std::ssize(blocks);
    }

    int64_t compared = 0;
    // Partial reductions are no tensor of the graph, so the reference can neither read nor give
    // them.
    if (has_weights && footprint.kernel->source != ir::Source::kPartials) {
      for (const auto& [id, pointer] : footprint.stores) compared += compare_stored(footprint, id);
    }
    sampled.values_compared += compared;
    if (compared == 0) sampled.uncompared_kernels.push_back(footprint.name);
  }

 private:
  void poison(ir::NodeId id, const runtime::Pointer& pointer) {
    for (const ir::Interval part : ends_of(graph_, id)) {
      runner_.upload(pointer, graph_[id].type, part.begin,
                     std::vector(part.size(), std::bit_cast<float>(kPoison)));
    }
  }

  // Packs the slices of weights that these blocks read, and says whether that was affordable.
  bool pack(const Footprint& footprint, const std::vector<uint64_t>& blocks) {
    const int64_t count = runner_.block_count(footprint.pack_name);
    std::set<int64_t> slices;
    for (const uint64_t block : blocks)
      slices.insert(footprint.slice_of(static_cast<int64_t>(block)));

    const bool is_affordable = count / footprint.slices * std::ssize(slices) <= kMostPackBlocks;
    std::vector<uint64_t> chosen = {0, static_cast<uint64_t>(count - 1)};
    for (const int64_t slice : is_affordable ? slices : std::set<int64_t>()) {
      // The grid is rounded up to whole blocks, which moves a slice's ends by less than one.
      const int64_t begin = std::max<int64_t>(slice * count / footprint.slices - 1, 0);
      const int64_t end = std::min((slice + 1) * count / footprint.slices + 1, count);
      for (int64_t block = begin; block < end; ++block) chosen.push_back(block);
    }
    runner_.run(footprint.pack_name, chosen);
    return is_affordable;
  }

  // The elements that have lost their poison, with their values.
  std::vector<std::pair<int64_t, float>> written(ir::NodeId id, const runtime::Pointer& pointer) {
    std::vector<std::pair<int64_t, float>> elements;
    const ir::Node& node = graph_[id];
    const ir::Strides logical = ir::row_major_strides(node.shape);
    for (const ir::Interval part : ends_of(graph_, id)) {
      const std::vector<float> values = runner_.download(pointer, node.type, part);
      for (int64_t i = 0; i < part.size(); ++i) {
        if (is_poison(values[i])) continue;
        elements.emplace_back(
            restride(part.begin + i - node.offset, node.shape, node.strides, logical), values[i]);
      }
    }
    return elements;
  }

  // Gives the number of values compared, or throws KernelError.
  int64_t compare_stored(const Footprint& footprint, ir::NodeId id) {
    const auto elements = written(id, footprint.stores.at(id));
    if (elements.empty()) throw KernelError("its sampled blocks stored nothing");
    if (elements.size() < kLeastValues) return 0;

    std::map<ir::NodeId, ir::ElementReader> readers;
    for (const auto& [load, pointer] : footprint.loads) {
      readers[load] = reader_of(runner_, pointer, graph_, load);
    }
    ir::ElementEvaluator evaluator(graph_, readers);

    // A stride near the golden ratio spreads any number of picks evenly. The last element is first.
    const size_t count = elements.size();
    auto stride = static_cast<size_t>(0.618 * static_cast<double>(count));
    while (std::gcd(stride, count) != 1) ++stride;
    std::vector<int64_t> indices;
    std::vector<float> actual, expected;
    for (size_t i = 0; i < std::min(count, kMostValues); ++i) {
      if (i >= kLeastValues && evaluator.visits() > kMostVisits) break;
      const auto& [index, value] = elements[(count - 1 + i * stride) % count];
      indices.push_back(index);
      actual.push_back(value);
      expected.push_back(static_cast<float>(evaluator.at(id, index)));
    }
    mark_poles(*footprint.kernel, readers, evaluator, id, indices, expected);

    const Deviation deviation = measure_deviation(actual, expected);
    if (!tolerance_.allows(deviation)) {
      const int64_t worst = deviation.worst_index();
      throw KernelError(kgen::format(
          "element {} of its result is {}, not {}; the error is {:.2g}, and the tolerance {:.2g}",
          indices[worst], actual[worst], expected[worst], deviation.rms, tolerance_.rms));
    }
    return std::ssize(actual);
  }

  // All of the layer's results are nudged one way, which a mean keeps; and then each its own way,
  // which a norm does not take out.
  void mark_poles(const ir::Kernel& kernel, std::map<ir::NodeId, ir::ElementReader> readers,
                  ir::ElementEvaluator& exact, ir::NodeId id, const std::vector<int64_t>& indices,
                  std::vector<float>& expected) const {
    if (!graph_[kernel.root()].is_product()) return;
    for (const bool is_mixed : {false, true}) {
      for (const double nudge : {kNudge, -kNudge}) {
        readers[kernel.root()] = [&](int64_t index) {
          const bool flips = is_mixed && std::popcount(static_cast<uint64_t>(index)) % 2 == 1;
          return exact.at(kernel.root(), index) + (flips ? -nudge : nudge);
        };
        ir::ElementEvaluator evaluator(graph_, readers);
        std::vector<float> nudged;
        for (const int64_t index : indices) {
          nudged.push_back(static_cast<float>(evaluator.at(id, index)));
        }
        mark_unstable(expected, nudged, kStabilityLimit);
      }
    }
  }

  const ir::Graph& graph_;
  Tolerance tolerance_;
  BlockRunner runner_;
};

// For a tensor that an earlier kernel would have left.
TensorRecipe recipe_for_result(const ir::Graph& graph, const ir::Kernel& kernel, ir::NodeId id) {
  using enum TensorRecipe::Distribution;
  if (!is_float(graph[id].type)) return {.distribution = kMask};
  const ir::Node& root = graph[kernel.root()];
  if (const auto* layer = root.as<ir::Contraction>();
      layer && ir::storage_of(graph, root.operands[1]) == id) {
    const ir::Shape& filter = graph[root.operands[1]].shape;
    const int64_t terms =
        layer->has_image_filters ? filter.back() : ir::element_count(filter) / root.shape[1];
    return {.distribution = kNormal, .spread = 1 / std::sqrt(std::max<int64_t>(terms, 1))};
  }
  return {.distribution = graph[id].is<ir::Reduce>() ? kVariance : kScale};
}

}  // namespace

void draw_operands(const ir::Graph& graph, const Footprint& footprint, BlockRunner& runner) {
  const std::vector<TensorRecipe> given = recipes_for(graph);
  for (const auto& [id, pointer] : footprint.loads) {
    const std::string* name = graph[id].tensor_name();
    TensorRecipe recipe = name ? *std::ranges::find(given, *name, &TensorRecipe::name)
                               : recipe_for_result(graph, *footprint.kernel, id);
    for (const ir::Interval part : ends_of(graph, id)) {
      recipe.shape = {part.size()};
      runner.upload(pointer, graph[id].type, part.begin,
                    draw_tensors({&recipe, 1}, id + part.begin)[0].values);
    }
  }
}

SampledBlocks check_sampled_blocks(const codegen::Variant& variant, const runtime::Program& program,
                                   const Tolerance& tolerance) {
  SampledCheck check(variant.plan->graph, program, tolerance);
  SampledBlocks sampled;
  for (const Footprint& footprint : codegen::footprints(variant)) {
    try {
      check.check(footprint, sampled);
    } catch (const KernelError& error) {
      throw KernelError(kgen::format("at the full size, {}: {}", footprint.name, error.what()));
    }
  }
  return sampled;
}

}  // namespace kgen::tuner
