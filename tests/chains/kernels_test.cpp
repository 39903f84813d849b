// Random chains through the whole compiler, on the emulator with every hazard check on.
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <algorithm>
#include <map>
#include <utility>

#include "codegen/merge_binds.h"
#include "ir/print.h"
#include "tests/chains/expectation.h"
#include "tests/chains/programs.h"
#include "tests/chains/random_chain.h"
#include "tests/chains/seeds.h"
#include "tuner/check/emulation.h"
#include "tuner/store/linking.h"

namespace kgen::testing {
namespace {

std::vector<ir::Tensor> in_graph_order(const ir::Graph& graph, const tuner::Tensors& outputs) {
  std::vector<ir::Tensor> tensors;
  for (const ir::Output& output : graph.outputs) {
    const auto& [name, shape, values, type] = tuner::find_tensor(outputs, output.name);
    tensors.push_back({{shape.begin(), shape.end()}, {values.begin(), values.end()}});
  }
  return tensors;
}

tuner::Tuned draw_part(const std::vector<codegen::Variant>& variants, bool is_plain,
                       Random& random) {
  if (!is_plain && variants.size() > 1) {
    const auto& drawn = variants[random.between(1, static_cast<int>(variants.size()) - 1)];
    // The compiler may turn down any but the plain one.
    if (const auto program = codegen::build_program(drawn).program) return {*program, {drawn.name}};
  }
  return {program_of(variants.front()), {variants.front().name}};
}

void check_chain(const std::string& yaml, uint64_t seed) {
  Random random(seed + (uint64_t{1} << 32));
  const bool is_tf32 = random.chance(70);
  const ir::Graph graph =
      graph_of(yaml, is_tf32 ? std::nullopt : std::optional(ir::Precision::kFp32));
  const bool keeps_batch = graph.fixed_batch || random.chance(60);
  const ir::Graph launched = keeps_batch ? graph : ir::with_batch(graph, random.between(1, 5));
  const tuner::Tensors tensors = random_tensors(launched, seed);
  const Expectation expectation(launched, tensors, is_tf32 ? Arithmetic::kTf32 : Arithmetic::kFp32);
  const tuner::EmulatorSettings settings = {{"sms", std::to_string(random.between(1, 5))},
                                            {"seed", std::to_string(seed + 1)},
                                            {"perturb", std::to_string(seed + 1)}};

  const hardware::Gpu gpu = hardware::default_gpu(random.chance(80) ? 90 : 80);
  // A large batch reaches the plans and layouts of real workloads, at the cost of a small launch.
  const bool is_large = !graph.fixed_batch && random.chance(40);
  const ir::Graph tuned =
      is_large ? ir::with_batch(graph, random.pick({64, 1000, 100'000})) : graph;
  const compiler::Segments segments = compiler::cut_into_segments(tuned);
  for (const bool is_plain : {true, false}) {
    std::vector<tuner::Tuned> parts;
    for (const compiler::Segment& segment : segments.distinct) {
      parts.push_back(draw_part(variants_of(segment.graph, gpu), is_plain, random));
    }
    tuner::Tuned whole = tuner::link(tuner::outline(tuned, segments, gpu), parts);
    if (!is_plain && whole.record.variant == "plain") continue;
    SCOPED_TRACE(kgen::format("variant {} for sm_{} at {}, made for a batch of {}, run with {}",
                              whole.record.variant, gpu.compute_capability,
                              ir::name_of(graph.precision), tuned.batch, launched.batch));
    EXPECT_TRUE(tuner::link(whole, tuner::parts_of(whole)).program == whole.program)
        << "it does not come apart into what was linked";
    if (!is_plain) codegen::merge_binds(whole.program, gpu.compute_capability);
    try {
      const tuner::Tensors outputs = tuner::run_on_emulator(whole.program, tensors, settings);
      EXPECT_EQ(expectation.mismatch(in_graph_order(graph, outputs)), std::nullopt);
    } catch (const Error& error) {
      ADD_FAILURE() << error.what();
    }
  }
}

// Writing is cheap beside compiling, so this reaches many more of the planner's checks.
TEST(RandomChains, EveryPlanCanBeWritten) {
  for (const uint64_t seed : chain_seeds(60)) {
    const std::string yaml = seed % 3 == 0 ? random_model_spec(seed / 3) : random_spec(seed);
    SCOPED_TRACE(kgen::format("seed {}\n{}", seed, yaml));
    const auto write_plans = [&] {
      const ir::Graph graph = graph_of(yaml, ir::Precision::kTf32);
      for (const compiler::Segment& segment : compiler::cut_into_segments(graph).distinct) {
        const ir::Plan* last = nullptr;
        for (const codegen::Variant& variant : variants_of(segment.graph)) {
          if (std::exchange(last, variant.plan.get()) == variant.plan.get()) continue;
          EXPECT_FALSE(codegen::generate_sources(variant).empty());
        }
      }
    };
    EXPECT_NO_THROW(write_plans());
  }
}

TEST(RandomChains, KernelsMatchTheReference) {
  for (const uint64_t seed : chain_seeds(12)) {
    const std::string yaml = random_spec(seed);
    SCOPED_TRACE(kgen::format("seed {}\n{}", seed, yaml));
    EXPECT_NO_THROW(check_chain(yaml, seed));
  }
}

TEST(RandomChains, KernelsOfDrawnTypesAndFormatsMatchTheReference) {
  for (const uint64_t seed : chain_seeds(10)) {
    const std::string yaml = random_typed_spec(seed);
    SCOPED_TRACE(kgen::format("seed {}\n{}", seed, yaml));
    EXPECT_NO_THROW(check_chain(yaml, seed));
  }
}

// One of the variants in which a tile can take a prologue, whether or not that pays.
std::optional<codegen::Variant> draw_with_prologue(const ir::Graph& graph, Random& random) {
  std::vector<codegen::Variant> found;
  for (const codegen::Variant& variant : variants_of(graph)) {
    codegen::Recipe recipe = variant.recipe;
    if (recipe.tiles.empty() || !recipe.tiles.front().tile.contains("chunks")) continue;
    recipe.tiles.front().tile["chunks"] = random.between(2, 8);
    recipe.tiles.front().tile["chunk_growth"] = random.between(-1, 1);
    if (auto joined = instantiate(*variant.plan, recipe, variant.gpu))
      found.push_back(std::move(*joined));
  }
  return found.empty() ? std::nullopt : std::optional(random.pick(found));
}

// The chains are too small for the cost model to offer one.
TEST(RandomChains, ProloguesMatchTheReference) {
  int checked = 0;
  for (const uint64_t seed : chain_seeds(16)) {
    const std::string yaml = random_late_layer_spec(seed);
    const ir::Graph graph = graph_of(yaml, std::nullopt);
    Random random(seed);
    const std::optional<codegen::Variant> variant = draw_with_prologue(graph, random);
    const auto program = variant ? codegen::build_program(*variant).program : std::nullopt;
    if (!program) continue;
    ++checked;
    const ir::Graph launched = ir::with_batch(graph, random.between(1, 9));
    const tuner::Tensors tensors = random_tensors(launched, seed);
    const tuner::Tensors outputs = tuner::run_on_emulator(
        *program, tensors,
        {{"sms", std::to_string(random.between(1, 5))}, {"seed", std::to_string(seed + 1)}});
    EXPECT_EQ(
        Expectation(launched, tensors, Arithmetic::kTf32).mismatch(in_graph_order(graph, outputs)),
        std::nullopt)
        << kgen::format("seed {}, variant {}\n{}", seed, variant->name, yaml);
  }
  EXPECT_GE(checked, std::ssize(chain_seeds(16)) / 16);
}

TEST(RandomModels, LinkedKernelsMatchTheReference) {
  for (const uint64_t seed : chain_seeds(4)) {
    const std::string yaml = (seed % 2 ? random_typed_spec : random_spec)(seed, /*more_layers=*/3);
    SCOPED_TRACE(kgen::format("seed {}\n{}", seed, yaml));
    EXPECT_NO_THROW(check_chain(yaml, seed));
  }
}

TEST(RandomModels, JoinsPermutationsAndProductsMatchTheReference) {
  for (const uint64_t seed : chain_seeds(8)) {
    const std::string yaml = random_model_spec(seed);
    SCOPED_TRACE(kgen::format("seed {}\n{}", seed, yaml));
    EXPECT_NO_THROW(check_chain(yaml, seed));
  }
}

// The lowering that says so and the one at another batch share nothing but the ops.
TEST(RandomModels, AFreeBatchMeansWhatTheSpecWouldAtAnother) {
  int free = 0;
  for (const uint64_t seed : chain_seeds(150)) {
    const std::string yaml = random_model_spec(seed);
    SCOPED_TRACE(kgen::format("seed {}\n{}", seed, yaml));
    compiler::Spec spec = compiler::parse_spec(yaml);
    const ir::Graph graph = compiler::lower(spec);
    if (graph.fixed_batch) continue;
    ++free;
    const ir::Graph resized = ir::with_batch(graph, graph.batch + 2);
    for (size_t i = 0; i < spec.inputs.size(); ++i) spec.inputs[i].shape = resized.nodes[i].shape;
    const tuner::Tensors tensors = tuner::draw_tensors(resized, seed);
    const ir::Graph rewritten = compiler::lower(spec);
    EXPECT_EQ(Expectation(rewritten, tensors, Arithmetic::kFp64)
                  .mismatch(ir::evaluate(resized, bindings_of(tensors))),
              std::nullopt);
  }
  EXPECT_GT(free, std::ssize(chain_seeds(150)) / 3);
}

// Step by step on the reference, which gives the very same numbers.
TEST(RandomModels, SegmentsComputeWhatTheWholeDoes) {
  for (const uint64_t seed : chain_seeds(150)) {
    const std::string yaml = random_spec(seed, /*more_layers=*/4);
    SCOPED_TRACE(kgen::format("seed {}\n{}", seed, yaml));
    const ir::Graph graph = graph_of(yaml, ir::Precision::kTf32);
    const compiler::Segments segments = compiler::cut_into_segments(graph);
    if (segments.is_single()) continue;
    const tuner::Tensors tensors = tuner::draw_tensors(graph, seed);
    const std::vector<ir::Tensor> expected =
        ir::evaluate(graph, bindings_of(tensors), {.rounds_results = true});

    std::map<ir::NodeId, std::vector<float>> values;
    for (ir::NodeId id = 0; id < segments.model.size(); ++id) {
      if (const auto* name = segments.model[id].tensor_name())
        values[id] = tuner::find_tensor(tensors, *name).values;
    }
    size_t outputs = 0;
    for (const compiler::Step& step : segments.steps) {
      const ir::Graph& part = segments.distinct[step.segment].graph;
      ir::Bindings bindings;
      auto input = step.inputs.begin(), weight = step.weights.begin();
      for (const ir::Node& node : part.nodes) {
        if (!node.tensor_name()) continue;
        bindings[*node.tensor_name()] = values.at(node.is<ir::Input>() ? *input++ : *weight++);
      }
      auto result = step.results.begin();
      for (const ir::Tensor& tensor : ir::evaluate(part, bindings, {.rounds_results = true})) {
        const auto [node, output, joined_part] = *result++;
        values[node].assign(tensor.values.begin(), tensor.values.end());
        if (!output) continue;
        ++outputs;
        EXPECT_THAT(tensor.values, ::testing::Pointwise(::testing::NanSensitiveDoubleEq(),
                                                        expected[*output].values));
      }
    }
    EXPECT_EQ(outputs, graph.outputs.size());
  }
}

// Its pool rounds the number of a matmul's images up, and no filter may be read for the last one.
TEST(FoundChains, APoolAcrossTheImagesOfAMatmul) { check_chain(random_model_spec(1809), 1809); }

// Chains whose fragments are easy to give the wrong registers, on every third variant.
TEST(FoundChains, KernelsMatchTheReference) {
  const char* chains[] = {
      // The padding zeros of several fragments must not share one register.
      "inputs: {x: [1, 12, 4, 24]}\nops: [conv2d: {out_channels: 8, kernel_size: [3, 1]}]",
      // The next step's loads must not overwrite a fragment in flight.
      "inputs: {x: [1, 16, 24]}\nops: [conv1d: {out_channels: 8, kernel_size: 4}]",
  };
  for (const char* yaml : chains) {
    const ir::Graph graph = graph_of(yaml, ir::Precision::kTf32);
    const tuner::Reference reference = tuner::make_reference(graph);
    const std::vector<codegen::Variant> variants = variants_of(graph);
    for (size_t i = 1; i < variants.size(); i += 3) {
      EXPECT_EQ(tuner::check_on_emulator(program_of(variants[i]), reference).failure, std::nullopt)
          << variants[i].name << " of " << yaml;
    }
  }
}

}  // namespace
}  // namespace kgen::testing
