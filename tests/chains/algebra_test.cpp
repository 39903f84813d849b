// Random chains against the reference alone: each rewrite, the ranges and the batch rule.
#include <gtest/gtest.h>

#include <cmath>
#include <map>

#include "compiler/lowering/lower.h"
#include "compiler/rewrites/rewrite.h"
#include "ir/print.h"
#include "ir/ranges.h"
#include "ir/verify.h"
#include "tests/chains/expectation.h"
#include "tests/chains/random_chain.h"
#include "tests/chains/seeds.h"

namespace kgen::testing {
namespace {

struct Chain {
  explicit Chain(uint64_t seed)
      : yaml(random_spec(seed)),
        trace(__FILE__, __LINE__, kgen::format("seed {}\n{}", seed, yaml)),
        graph(compiler::lower(compiler::parse_spec(yaml))) {}

  std::string yaml;
  ::testing::ScopedTrace trace;
  ir::Graph graph;
};

// Rewritten at the spec's batch, a graph must hold at any other that the spec allows.
ir::Graph at_next_batch(const ir::Graph& graph) {
  return graph.fixed_batch ? graph : ir::with_batch(graph, graph.batch % 3 + 1);
}

TEST(RandomChains, EachRewriteKeepsTheValue) {
  const std::vector<uint64_t> seeds = chain_seeds(300);
  std::map<std::string_view, int> changes;
  for (const uint64_t seed : seeds) {
    const Chain chain(seed);
    const ir::Graph written = at_next_batch(chain.graph);
    const tuner::Tensors tensors = random_tensors(written, seed);
    const Expectation expectation(written, tensors, Arithmetic::kFp64);
    for (const ir::Precision precision : {ir::Precision::kTf32, ir::Precision::kFp32}) {
      ir::Graph graph = chain.graph;
      graph.precision = precision;
      for (const compiler::Pass& pass : compiler::rewrite_passes()) {
        const std::string before = ir::print(graph);
        graph = pass.run(graph);
        if (ir::print(graph) == before) continue;
        ++changes[pass.name];
        const ir::Graph resized = at_next_batch(graph);
        ir::verify(resized, pass.name);
        EXPECT_EQ(expectation.mismatch(ir::evaluate(resized, bindings_of(tensors))), std::nullopt)
            << "after " << pass.name << " at " << ir::name_of(precision);
      }
    }
  }
  if (seeds.size() < 300) return;
  for (const compiler::Pass& pass : compiler::rewrite_passes()) {
    EXPECT_GE(changes[pass.name], 5) << "too few chains reach " << pass.name;
  }
}

TEST(RandomChains, RangesHoldEveryValue) {
  for (const uint64_t seed : chain_seeds(200)) {
    const Chain chain(seed);
    const std::vector<ir::Range> ranges = ir::infer_ranges(chain.graph);
    const auto check = [&](ir::NodeId id, std::span<double> values) {
      for (const double value : values) {
        const double slack = std::isfinite(value) ? 1e-10 * (1 + std::abs(value)) : 0;
        ASSERT_FALSE(value + slack < ranges[id].low || value - slack > ranges[id].high)
            << value << " in " << ir::print(chain.graph, id);
      }
    };
    ir::evaluate(chain.graph, bindings_of(random_tensors(chain.graph, seed)), {.visit = check});
  }
}

TEST(RandomChains, AFreeBatchKeepsSamplesApart) {
  for (const uint64_t seed : chain_seeds(200)) {
    const Chain chain(seed);
    if (chain.graph.fixed_batch) continue;
    const ir::Graph pair = ir::with_batch(chain.graph, 2);
    const tuner::Tensors tensors = random_tensors(pair, seed);
    const Expectation expectation(pair, tensors, Arithmetic::kFp64);

    std::vector<ir::Tensor> joined;
    for (const ir::Output& output : pair.outputs) joined.push_back({pair[output.node].shape});
    for (const size_t sample : {0, 1}) {
      ir::Bindings bindings = bindings_of(tensors);
      for (const ir::Node& node : pair.nodes) {
        if (!node.is<ir::Input>() || !node.batch_axis) continue;
        std::span<const float>& values = bindings[*node.tensor_name()];
        values = values.subspan(sample * values.size() / 2, values.size() / 2);
      }
      const std::vector<ir::Tensor> alone = ir::evaluate(ir::with_batch(pair, 1), bindings);
      for (size_t i = 0; i < alone.size(); ++i) {
        if (!pair[pair.outputs[i].node].batch_axis) joined[i].values.clear();
        joined[i].values.insert(joined[i].values.end(), alone[i].values.begin(),
                                alone[i].values.end());
      }
    }
    EXPECT_EQ(expectation.mismatch(joined), std::nullopt);
  }
}

// The tolerance follows the chain, so it has to be shown not to follow it too far.
TEST(Expectation, TellsRoundingFromMistakes) {
  constexpr int kCount = 100;
  int missed_at_fp32 = 0;
  int missed_at_tf32 = 0;
  for (uint64_t seed = 0; seed < kCount; ++seed) {
    const Chain chain(seed);
    const tuner::Tensors tensors = random_tensors(chain.graph, seed);
    const auto misses = [&](Arithmetic arithmetic, ir::Tf32Rounding rounding, double mistake) {
      const Expectation expectation(chain.graph, tensors, arithmetic);
      auto outputs = ir::evaluate(chain.graph, bindings_of(tensors), {rounding, true});
      EXPECT_EQ(expectation.mismatch(outputs), std::nullopt);
      for (double& value : outputs[0].values) value *= 1 + mistake;
      return !expectation.mismatch(outputs);
    };
    missed_at_fp32 += misses(Arithmetic::kFp32, ir::Tf32Rounding::kNone, 1e-4);
    missed_at_tf32 += misses(Arithmetic::kTf32, ir::Tf32Rounding::kNearest, 3e-2);
  }
  // Some chains give zeros, NaN or the noise of a cancellation, where no factor shows.
  EXPECT_LE(missed_at_fp32, kCount / 5);
  EXPECT_LE(missed_at_tf32, kCount / 5);
}

TEST(Expectation, TakesEitherSideOfAStepOnlyWithinTheErrors) {
  const ir::Graph graph =
      compiler::lower(compiler::parse_spec("inputs: {x: [1, 1000]}\ndtype: bf16\nops: [mul: 1.504, "
                                           "softplus: {beta: 2, threshold: -1}]"));
  tuner::Tensors tensors = {{"x", {1, 1000}, std::vector<float>(1000, -1)}};
  tensors[0].values[0] = -0.33203125F;  // 0.13% short of the step
  const Expectation expectation(graph, tensors, Arithmetic::kFp32);
  const auto with_a_jump_at = [&](size_t at) {
    auto outputs = ir::evaluate(graph, bindings_of(tensors));
    outputs[0].values[at] = 0.156;
    return expectation.mismatch(outputs);
  };
  EXPECT_EQ(with_a_jump_at(0), std::nullopt);
  EXPECT_NE(with_a_jump_at(1), std::nullopt);
}

}  // namespace
}  // namespace kgen::testing
