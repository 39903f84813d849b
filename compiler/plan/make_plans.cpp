#include "compiler/plan/make_plans.h"

#include <llvm/ADT/STLExtras.h>

#include <tuple>

#include "compiler/plan/assign_strides.h"
#include "compiler/plan/blocks.h"
#include "compiler/plan/cancel_shifts.h"
#include "compiler/plan/fuse.h"
#include "compiler/plan/matmuls.h"
#include "compiler/plan/patches.h"
#include "compiler/plan/reduce_first.h"
#include "compiler/plan/split_sums.h"
#include "compiler/plan/two_passes.h"
#include "compiler/plan/unfold.h"
#include "compiler/rewrites/rewrite.h"

namespace kgen::compiler {
namespace {

// What becomes of the products before they are planned.
enum class Form {
  kAsWritten,
  kSplitSums,
  kPatches,
  kSplitPatches,
  kBlocks,
  kPhases,
  kUnfolded,
  kAttention
};

struct Offer {
  std::string name;
  Policy policy;
  Form form = Form::kAsWritten;
};

// Narrowing an input takes a pass over it, so only the tuner can tell whether that pays.
const std::vector<Offer>& offers() {
  static const std::vector<Offer> all = [] {
    std::vector<Offer> list = {
        {"plain", {}},
        {"maps", {true, Reach::kMaps}},
        {"fused", {true, Reach::kWindows}},
        {"fused-twice", {true, Reach::kWindows, true}},
        {"channels", {true, Reach::kChannels}},
        {"channels-twice", {true, Reach::kChannels, true}},
        {"rows", {true, Reach::kRows}},
        {"split", {true, Reach::kMaps}, Form::kSplitSums},
        {"patches", {true, Reach::kMaps}, Form::kPatches},
        {"patches-split", {true, Reach::kMaps}, Form::kSplitPatches},
        {"blocks", {true, Reach::kMaps}, Form::kBlocks},
        {"phases", {true, Reach::kRows}, Form::kPhases},
        {"unfolded", {true, Reach::kMaps}, Form::kUnfolded},
    };
    for (Offer offer : std::vector(list.begin() + 1, list.end())) {
      offer.name += "-narrowed";
      offer.policy.narrows = true;
      list.push_back(offer);
    }
    list.push_back({"attention", {true, Reach::kMaps}, Form::kAttention});
    list.push_back({"loads", {.tensor_cores = true, .maps_inputs = true}});
    list.push_back({"nhwc", {.tensor_cores = true, .transposes = true}});
    return list;
  }();
  return all;
}

ir::Graph in_form(Form form, const ir::Graph& rewritten, const hardware::Gpu& gpu) {
  ir::Graph graph = matmuls_to_layers(rewritten, form == Form::kAttention && gpu.has_wgmma());
  switch (form) {
    case Form::kSplitSums: return split_sums(graph, gpu.sm_count);
    case Form::kPatches: return patches_to_rows(graph);
    case Form::kSplitPatches: return split_sums(patches_to_rows(graph), gpu.sm_count);
    case Form::kBlocks: return blocks_to_channels(graph);
    case Form::kPhases: return phases_to_channels(graph);
    case Form::kUnfolded: return unfold_wide_layers(graph);
    default: return graph;
  }
}

ir::Plan plan_for(const ir::Graph& rewritten, const Offer& offer, const hardware::Gpu& gpu) {
  const auto plan_of = [&](const ir::Graph& graph) {
    return fuse(assign_strides(graph, offer.policy), offer.policy);
  };
  ir::Plan plan = plan_of(in_form(offer.form, rewritten, gpu));
  for (const auto refined :
       {with_reductions_first, with_two_passes_in_tiles, with_shifts_cancelled}) {
    if (const std::optional<ir::Graph> graph = refined(plan)) plan = plan_of(*graph);
  }
  plan.name = offer.name;
  return plan;
}

bool same_kernels(const ir::Plan& a, const ir::Plan& b) {
  const auto content = [](const ir::Kernel& kernel) {
    return std::tie(kernel.tensor_cores, kernel.nodes, kernel.stores, kernel.partials,
                    kernel.mapped_input);
  };
  return std::ranges::equal(a.graph.nodes, b.graph.nodes, ir::same_definition) &&
         std::equal(a.kernels.begin(), a.kernels.end(), b.kernels.begin(), b.kernels.end(),
                    [&](const auto& x, const auto& y) { return content(x) == content(y); });
}

}  // namespace

std::vector<ir::Plan> make_plans(const ir::Graph& as_written, const hardware::Gpu& gpu) {
  const ir::Graph graph = rewrite(as_written);
  std::vector<ir::Plan> plans;
  for (const Offer& offer : offers()) {
    if (offer.policy.narrows && !is_16_bit(ir::narrowest_type(graph.precision))) continue;
    ir::Plan plan = plan_for(graph, offer, gpu);
    if (llvm::none_of(plans, [&](const ir::Plan& other) { return same_kernels(plan, other); })) {
      plans.push_back(std::move(plan));
    }
  }
  return plans;
}

std::vector<std::string_view> plan_names() {
  std::vector<std::string_view> names;
  for (const Offer& offer : offers()) names.push_back(offer.name);
  return names;
}

ir::Plan make_plan(const ir::Graph& as_written, std::string_view name, const hardware::Gpu& gpu) {
  const auto offer = std::ranges::find(offers(), name, &Offer::name);
  KGEN_CHECK(offer != offers().end(), "no plan is called {}", name);
  return plan_for(rewrite(as_written), *offer, gpu);
}

}  // namespace kgen::compiler
