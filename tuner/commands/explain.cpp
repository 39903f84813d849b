#include "tuner/commands/explain.h"

#include <algorithm>
#include <utility>

#include "ir/cost.h"
#include "support/parallel.h"
#include "tuner/search/sweep.h"
#include "tuner/store/linking.h"

namespace kgen::tuner {
namespace {

void add_shapes(const ir::Graph& graph, Explanation& explanation) {
  std::vector<const ir::Node*> results(graph.origins.size());  // the last node of each op
  for (const ir::Node& node : graph.nodes) {
    if (const auto* input = node.as<ir::Input>()) {
      explanation.inputs.push_back({input->name, node.shape, node.type});
    } else if (const auto* weight = node.as<ir::Weight>()) {
      explanation.weights.push_back({weight->name, node.shape, node.type});
    } else if (node.origin >= 0) {
      results[node.origin] = &node;
    }
  }
  for (size_t op = 0; op < results.size(); ++op) {
    if (results[op])
      explanation.ops.push_back({graph.origins[op].op, results[op]->shape, results[op]->type});
  }
  for (const ir::Output& output : graph.outputs) {
    explanation.outputs.push_back({output.name, graph[output.node].shape, graph[output.node].type});
  }
}

std::vector<KernelExplanation> kernels_of(const codegen::Variant& variant,
                                          const hardware::Gpu& gpu) {
  std::vector<KernelExplanation> kernels;
  for (const codegen::KernelSummary& kernel : variant.kernels) {
    std::string description = ir::describe_kernel(*variant.plan, kernel.number);
    if (kernel.has_prologue) {
      description = kgen::format("{}; and a chunk of the batch behind that, in {} passes: {}",
                                 ir::describe_kernel(*variant.plan, kernel.number - 1),
                                 kernel.work.passes.size(), description);
    }
    kernels.push_back(
        {kernel.name, kernel.product,
         kernel.packs ? "copy: the second operand, into the order in which products read it"
                      : description,
         price(kernel.work, gpu), estimate_ms(kernel.work, gpu), dram_bytes(kernel.work, gpu),
         kernel.packs || ir::is_copy(variant.plan->graph, variant.plan->kernels[kernel.number])});
  }
  return kernels;
}

// The parts of an explanation that each segment has of its own.
Explanation explain_segment(const Choice& choice, size_t segment, const hardware::Gpu& gpu) {
  const ir::Graph& graph = choice.segments.distinct[segment].graph;
  const std::vector<Attempt>& attempts = choice.record.of_segment(segment).sweep;
  Sweep sweep(graph, gpu);
  for (Candidate* candidate : sweep.contenders()) {
    const auto attempt = std::ranges::find(attempts, candidate->variant, &Attempt::variant);
    if (attempt != attempts.end()) candidate->take_over(*attempt);
  }
  const codegen::Variant variant = choice.variant(segment);
  Explanation explanation{.kernels = kernels_of(variant, gpu),
                          .floor_ms = floor_ms(graph, gpu),
                          .estimated_ms = estimate_ms(variant, gpu),
                          .variants = sweep.attempts(),
                          .rejected = sweep.unbuildable()};
  for (const Attempt& attempt : explanation.variants) {
    if (!attempt.reason.empty()) explanation.rejected.push_back({attempt.variant, attempt.reason});
  }
  return explanation;
}

void add_kernels(const Choice& choice, const std::vector<Explanation>& parts, Explanation& whole) {
  const std::vector<std::string> names = kernel_names(choice.program);
  for (const compiler::Step& step : choice.segments.steps) {
    double saving_ms = whole.kernels.empty() ? 0 : hardware::dependent_saving_ms(whole.gpu);
    whole.estimated_ms += parts[step.segment].estimated_ms - saving_ms;
    for (KernelExplanation kernel : parts[step.segment].kernels) {
      kernel.estimated_ms -= std::exchange(saving_ms, 0);
      kernel.name = names.at(whole.kernels.size());
      whole.dram_bytes += kernel.dram_bytes;
      whole.kernels.push_back(std::move(kernel));
    }
  }
}

void add_variants(const compiler::Segment& segment, const Explanation& part, Explanation& whole) {
  const std::string prefix = segment.name() + "=";
  for (Attempt attempt : part.variants) {
    attempt.variant.insert(0, prefix);
    attempt.estimated_ms =
        whole.estimated_ms + (attempt.estimated_ms - part.estimated_ms) * segment.layers.size();
    whole.variants.push_back(std::move(attempt));
  }
  for (const auto& [name, reason] : part.rejected)
    whole.rejected.push_back({prefix + name, reason});
}

}  // namespace

Explanation explain(const Workload& workload, const Choice& choice, const hardware::Gpu& gpu) {
  std::vector<Explanation> parts(choice.segments.distinct.size());
  parallel_for(std::ssize(parts), [&](int64_t i) { parts[i] = explain_segment(choice, i, gpu); });

  Explanation whole{.gpu = gpu,
                    .parameters = choice.record.parameters,
                    .plan = plan_text(choice),
                    .floor_ms = floor_ms(workload.graph, gpu),
                    .least_dram_bytes = ir::least_dram_bytes(workload.graph),
                    .segments = choice.record.layer_times()};
  for (const auto& [flops, bytes] : ir::layer_costs(workload.graph)) {
    whole.layer_floor_ms += hardware::floor_ms(flops, bytes, gpu);
  }
  add_shapes(workload.graph, whole);
  add_kernels(choice, parts, whole);
  for (size_t i = 0; i < parts.size(); ++i) {
    whole.segments[i].floor_ms = parts[i].floor_ms;
    whole.segments[i].estimated_ms =
        estimate_in_model_ms(parts[i].estimated_ms, i, whole.segments[i].layers.size(), gpu);
    if (choice.segments.is_single()) {
      whole.variants = parts[i].variants;
      whole.rejected = parts[i].rejected;
    } else {
      add_variants(choice.segments.distinct[i], parts[i], whole);
    }
  }
  std::ranges::stable_sort(whole.variants, {}, &Attempt::estimated_ms);
  return whole;
}

std::string plan_text(const Choice& choice) {
  if (choice.segments.is_single()) return ir::describe(*choice.variant(0).plan);
  std::string text;
  for (size_t i = 0; i < choice.segments.distinct.size(); ++i) {
    text += kgen::format("{}segment {}: {}\n{}", i > 0 ? "\n" : "", i,
                         join(choice.segments.distinct[i].layers, ", "),
                         ir::describe(*choice.variant(i).plan));
  }
  return text;
}

}  // namespace kgen::tuner
