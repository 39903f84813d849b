#include "tuner/check/large/reduced.h"

#include <algorithm>
#include <optional>
#include <utility>
#include <vector>

#include "codegen/build.h"
#include "compiler/plan/make_plans.h"
#include "ir/cost.h"
#include "ir/print.h"
#include "support/error.h"
#include "tuner/check/large/shrink.h"

namespace kgen::tuner {
namespace {

constexpr double kLargeMacs = 10e9;
constexpr double kLargeBytes = 1e9;
// A check holds each tensor on the host, on the device, and in fp64.
constexpr double kCopiesInCheck = 4;

// What the emulator gets through in a few seconds, on tensor cores and on ordinary threads.
constexpr double kQuickTensorMacs = 2e9;
constexpr double kQuickPlainMacs = 2e8;
constexpr double kQuickBytes = 4e7;

// At fp32, tensor cores form three products for each term.
double executed_macs(const ir::Graph& graph, bool uses_tensor_cores) {
  const bool is_split = uses_tensor_cores && graph.precision == ir::Precision::kFp32;
  return ir::useful_flops(graph) / 2 * (is_split ? 3 : 1);
}

// A check holds all of a table, however few of its rows are read.
double held_bytes(const ir::Graph& graph) {
  double bytes = 0;
  for (const ir::Node& node : graph.nodes) {
    if (node.tensor_name()) bytes += static_cast<double>(ir::bytes_of(node));
  }
  for (const ir::Output& output : graph.outputs)
    bytes += static_cast<double>(ir::bytes_of(graph[output.node]));
  return bytes;
}

bool is_quick(const ir::Graph& graph, const codegen::Variant& variant) {
  const bool has_plain_layer = std::ranges::count(variant.kernels, runtime::Product::kFfma,
                                                  &codegen::KernelSummary::product) > 0;
  int64_t most_bytes = 0;
  for (const ir::Node& node : graph.nodes) {
    most_bytes = std::max(most_bytes, ir::bytes_of(node));
  }
  return executed_macs(graph, !has_plain_layer) <=
             (has_plain_layer ? kQuickPlainMacs : kQuickTensorMacs) &&
         std::max(held_bytes(graph), static_cast<double>(most_bytes)) <= kQuickBytes;
}

bool has_same_kernels(const codegen::Variant& a, const codegen::Variant& b) {
  return std::ranges::equal(a.kernels, b.kernels, [](const auto& x, const auto& y) {
    return x.name == y.name && x.product == y.product;
  });
}

std::optional<Reduced> one_step_smaller(const Reduced& from) {
  const codegen::Recipe& recipe = from.variant.recipe;
  const hardware::Gpu& gpu = from.variant.gpu;
  for (ir::Graph& graph : shrink_one_size(from.graph)) {
    auto variant = codegen::instantiate(compiler::make_plan(graph, recipe.plan, gpu), recipe, gpu);
    if (variant && has_same_kernels(*variant, from.variant)) {
      return Reduced{.graph = std::move(graph), .variant = std::move(*variant)};
    }
  }
  return std::nullopt;
}

}  // namespace

bool is_large(const ir::Graph& graph, const runtime::Program& program) {
  const int64_t batch = graph.fixed_batch ? graph.batch : 1;
  // A tile that spans samples forms the products of all of them, however few there are.
  int64_t tile_batch = batch;
  bool uses_tensor_cores = false;
  for (const runtime::Launch& launch : program.launches) {
    if (!on_tensor_cores(launch.product)) continue;
    uses_tensor_cores = true;
    if (!graph.fixed_batch) tile_batch = std::max(tile_batch, launch.grid.samples_per_turn());
  }
  const double bytes =
      kCopiesInCheck * held_bytes(ir::with_batch(graph, batch)) +
      static_cast<double>(program.packed_bytes + program.workspace_bytes.at(batch));
  return executed_macs(ir::with_batch(graph, tile_batch), uses_tensor_cores) > kLargeMacs ||
         bytes > kLargeBytes;
}

std::string Reduced::shapes_text() const {
  std::vector<std::string> texts;
  for (const ir::Node& node : graph.nodes) {
    const auto* weight = node.as<ir::Weight>();
    if (node.is<ir::Input>() || (weight && weight->role == ir::Weight::Role::kFilter)) {
      texts.push_back(*node.tensor_name() + " " + ir::to_string(node.shape));
    }
  }
  return join(texts, ", ");
}

Reduced reduce(const ir::Graph& graph, const codegen::Variant& variant) {
  std::vector<Reduced> steps = {{.graph = graph, .variant = variant}};
  while (!is_quick(steps.back().graph, variant)) {
    std::optional<Reduced> smaller = one_step_smaller(steps.back());
    if (!smaller) break;
    steps.push_back(std::move(*smaller));
  }

  // A tile at the edge of the register file may spill at one shape and not at the next.
  constexpr int kMostTries = 3;
  std::string rejection;
  for (int tries = 0; tries < kMostTries && !steps.empty(); ++tries, steps.pop_back()) {
    codegen::Build build = codegen::build_program(steps.back().variant);
    if (build.program) {
      steps.back().program = std::move(*build.program);
      return std::move(steps.back());
    }
    rejection = std::move(build.rejection);
  }
  throw KernelError(
      kgen::format("{} does not compile at a reduced shape: {}", variant.name, rejection));
}

codegen::Variant plain_variant(const ir::Graph& graph, const hardware::Gpu& gpu) {
  const ir::Plan plan = compiler::make_plan(graph, "plain", gpu);
  return codegen::enumerate_variants({&plan, 1}, gpu).variants.front();
}

}  // namespace kgen::tuner
