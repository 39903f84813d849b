#include "codegen/variants.h"

#include <llvm/ADT/STLExtras.h>
#include <llvm/ADT/StringRef.h>

#include <functional>
#include <list>
#include <map>

#include "codegen/attention/attention_source.h"
#include "codegen/base/index_range.h"
#include "codegen/kernel/schedule.h"
#include "codegen/plain/schedule_plain.h"
#include "codegen/prologues.h"
#include "codegen/tensor/tile_space.h"
#include "hardware/cost_model.h"

namespace kgen::codegen {
namespace {

// In a variant's name, a layer that has tiles but runs on ordinary threads. Only users ask for
// that.
constexpr const char* kNoTile = "plain";

constexpr int kVariantsWithPrologues = 6;  // of a plan

bool needs_a_tile(const ir::Graph& graph, const ir::Kernel& kernel) {
  return kernel.mapped_input || has_reductions(graph, kernel);
}

bool is_attention(const ir::Kernel& kernel) { return kernel.source == ir::Source::kAttention; }

TileSpace tiles_of(const ir::Graph& graph, const ir::Kernel& kernel, const hardware::Gpu& gpu) {
  return (is_attention(kernel) ? attention_tiles : tile_space)(graph, kernel, gpu);
}

std::optional<ScheduledKernel> with_prologue(const ir::Plan& plan, size_t number,
                                             const ScheduledKernel& tiled, Chunks chunks,
                                             const hardware::Gpu& gpu) {
  const std::optional<Prologue> prologue = Prologue::before(plan, number, gpu);
  return prologue ? prologue->join(tiled, chunks) : std::nullopt;
}

std::optional<ScheduledKernel> tile_named(std::string name, const ir::Plan& plan, size_t number,
                                          const hardware::Gpu& gpu) {
  const ir::Graph& graph = plan.graph;
  const ir::Kernel& kernel = plan.kernels[number];
  if (!is_attention(kernel)) {
    const Chunks chunks = Chunks::split_off(name);
    const std::optional<ScheduledKernel> tiled = find_tile(graph, kernel, name, gpu);
    return tiled && chunks.count > 1 ? with_prologue(plan, number, *tiled, chunks, gpu) : tiled;
  }
  for (ScheduledKernel& choice : attention_tiles(graph, kernel, gpu).choices) {
    if (choice.source->traits().tile_name == name) return std::move(choice);
  }
  return std::nullopt;
}

// Schedules kernels in order, since one that merges partials must know how many there are.
std::vector<ScheduledKernel> schedule_kernels(const ir::Graph& graph,
                                              const std::vector<ir::Kernel>& kernels,
                                              const std::vector<const ScheduledKernel*>& tiled,
                                              const hardware::Gpu& gpu) {
  std::vector<ScheduledKernel> scheduled;
  SlotCounts slots;
  for (size_t i = 0; i < kernels.size(); ++i) {
    const ir::Kernel& kernel = kernels[i];
    const auto given = [&](size_t j) { return j < tiled.size() ? tiled[j] : nullptr; };
    const bool is_prologue = given(i + 1) && given(i + 1)->source->traits().has_prologue;
    scheduled.push_back(given(i)      ? *given(i)
                        : is_prologue ? schedule_prologue(graph, kernel, gpu).value()
                                      : schedule_plain(graph, kernel, gpu, slots));
    slots.merge(slot_counts(graph, kernel, scheduled.back().layout));
  }
  return scheduled;
}

Variant make_variant(const std::shared_ptr<const ir::Plan>& plan,
                     const std::vector<const ScheduledKernel*>& tiled, const hardware::Gpu& gpu) {
  const auto schedule = std::make_shared<const Schedule>(
      Schedule{schedule_kernels(plan->graph, plan->bind_kernels, {}, gpu),
               schedule_kernels(plan->graph, plan->kernels, tiled, gpu)});
  Variant variant{
      .name = plan->name, .recipe = {plan->name}, .plan = plan, .schedule = schedule, .gpu = gpu};
  for (size_t i = 0; i < plan->kernels.size(); ++i) {
    if (schedule->is_prologue(i)) continue;
    const ScheduledKernel& scheduled = schedule->kernels[i];
    const std::string name = kernel_name(plan->graph, plan->kernels[i], i);
    const SourceTraits source = scheduled.source->traits();
    const int number = static_cast<int>(i);
    if (plan->kernels[i].packs_at_launch) {
      variant.kernels.push_back(
          {.name = pack_name(name),
           .work = packing_work(plan->graph, plan->kernels[i], *scheduled.source),
           .number = number,
           .packs = true});
    }
    variant.kernels.push_back({name, source.product, scheduled.work, scheduled.compile_effort,
                               number, false, source.has_prologue});
    if (!plan->kernels[i].tensor_cores) continue;
    LayerRecipe& layer = variant.recipe.tiles.emplace_back();
    layer.had_choice = i < tiled.size() && tiled[i];
    if (!layer.had_choice) continue;
    variant.name += "+" + (source.has_tile() ? source.tile_name : kNoTile);
    for (const auto& [parameter, value] : source.tile_parameters) {
      layer.tile[parameter] = value;
      variant.parameters.emplace_back(name + "." + parameter, value);
    }
  }
  for (KernelSummary& later : llvm::drop_begin(variant.kernels))
    later.work.is_dependent = hardware::has_dependent_launch(gpu);
  return variant;
}

// Adds the variant again with a prologue wherever one pays, and says whether any does.
bool add_with_prologues(const std::shared_ptr<const ir::Plan>& plan,
                        std::vector<const ScheduledKernel*> tiled,
                        const std::map<size_t, Prologue>& prologues, const hardware::Gpu& gpu,
                        VariantSpace& space) {
  std::list<ScheduledKernel> joined;
  for (const auto& [i, prologue] : prologues) {
    if (std::optional<ScheduledKernel> kernel = prologue.join_if_it_pays(*tiled[i]))
      tiled[i] = &joined.emplace_back(std::move(*kernel));
  }
  if (!joined.empty()) space.variants.push_back(make_variant(plan, tiled, gpu));
  return !joined.empty();
}

// A plan may run its layer twice. The n-th variant takes each kernel's n-th best tile, so their
// number does not multiply.
void add_variants(const ir::Plan& source, const hardware::Gpu& gpu, VariantSpace& space) {
  const auto plan = std::make_shared<const ir::Plan>(source);
  std::vector<TileSpace> tiles(plan->kernels.size());
  std::map<size_t, Prologue> prologues;  // by the number of the kernel that may take it
  size_t count = llvm::none_of(plan->kernels, std::mem_fn(&ir::Kernel::tensor_cores)) ? 1 : 0;
  for (size_t i = 0; i < tiles.size(); ++i) {
    const ir::Kernel& kernel = plan->kernels[i];
    if (!kernel.tensor_cores) continue;
    tiles[i] = tiles_of(plan->graph, kernel, gpu);
    count = std::max(count, tiles[i].choices.size());
    if (!tiles[i].choices.empty()) {
      if (auto prologue = Prologue::before(*plan, i, gpu)) prologues.emplace(i, *prologue);
      continue;
    }
    space.rejections.push_back(
        {plan->name + ", " + kernel_name(plan->graph, kernel, i), tiles[i].why_empty});
    if (needs_a_tile(plan->graph, kernel)) return;  // else ordinary threads can run this layer
  }
  int joined_count = 0;
  for (size_t n = 0; n < count; ++n) {
    std::vector<const ScheduledKernel*> tiled;
    for (const auto& [choices, why_empty] : tiles) {
      tiled.push_back(choices.empty() ? nullptr : &choices[n % choices.size()]);
    }
    space.variants.push_back(make_variant(plan, tiled, gpu));
    if (joined_count < kVariantsWithPrologues)
      joined_count += add_with_prologues(plan, tiled, prologues, gpu, space);
  }
}

}  // namespace

double estimate_ms(const Variant& variant, const hardware::Gpu& gpu) {
  double total_ms = 0;
  for (const KernelSummary& kernel : variant.kernels) total_ms += estimate_ms(kernel.work, gpu);
  return total_ms;
}

std::optional<Variant> instantiate(const ir::Plan& plan, const Recipe& recipe,
                                   const hardware::Gpu& gpu) {
  const auto layers = std::ranges::count(plan.kernels, true, &ir::Kernel::tensor_cores);
  if (recipe.plan != plan.name || std::ssize(recipe.tiles) != layers) return std::nullopt;
  check_index_range(plan.graph);

  std::vector<std::optional<ScheduledKernel>> scheduled(plan.kernels.size());
  std::vector<const ScheduledKernel*> tiled(plan.kernels.size());
  auto next = recipe.tiles.begin();
  for (size_t i = 0; i < plan.kernels.size(); ++i) {
    const ir::Kernel& kernel = plan.kernels[i];
    if (!kernel.tensor_cores) continue;
    const LayerRecipe& layer = *next++;
    if (is_attention(kernel)) {
      scheduled[i] = schedule_attention(plan.graph, kernel, layer.tile, gpu);
    } else if (const std::optional<Tile> tile = Tile::from_parameters(layer.tile)) {
      scheduled[i] = schedule_tile(plan.graph, kernel, *tile, gpu);
      if (scheduled[i] && tile->has_prologue())
        scheduled[i] = with_prologue(plan, i, *scheduled[i], tile->chunks, gpu);
    } else if (layer.tile.empty() && !needs_a_tile(plan.graph, kernel)) {
      if (!layer.had_choice) continue;
      scheduled[i] = schedule_plain(plan.graph, kernel, gpu);
    }
    if (!scheduled[i]) return std::nullopt;
    tiled[i] = &*scheduled[i];
  }
  return make_variant(std::make_shared<const ir::Plan>(plan), tiled, gpu);
}

VariantSpace enumerate_variants(std::span<const ir::Plan> plans, const hardware::Gpu& gpu) {
  check_index_range(plans.front().graph);
  VariantSpace space;
  space.variants.push_back(make_variant(std::make_shared<const ir::Plan>(plans.front()), {}, gpu));
  for (const ir::Plan& plan : plans.subspan(1)) add_variants(plan, gpu, space);
  return space;
}

std::optional<Variant> find_variant(std::span<const ir::Plan> plans, const std::string& name,
                                    const hardware::Gpu& gpu) {
  auto [plan_name, tile_names] = llvm::StringRef(name).split('+');
  const auto plan = std::ranges::find(plans, plan_name.str(), &ir::Plan::name);
  if (plan == plans.end()) return std::nullopt;
  check_index_range(plans.front().graph);

  std::vector<std::optional<ScheduledKernel>> scheduled(plan->kernels.size());
  std::vector<const ScheduledKernel*> tiled(plan->kernels.size());
  for (size_t i = 0; i < plan->kernels.size(); ++i) {
    const ir::Kernel& kernel = plan->kernels[i];
    if (!kernel.tensor_cores) continue;
    const auto [tile_name, rest] = tile_names.split('+');
    scheduled[i] = tile_named(tile_name.str(), *plan, i, gpu);
    if (tile_name == kNoTile && !needs_a_tile(plan->graph, kernel) &&
        !tile_space(plan->graph, kernel, gpu).choices.empty()) {
      scheduled[i] = schedule_plain(plan->graph, kernel, gpu);
    }
    if (scheduled[i]) {
      tiled[i] = &*scheduled[i];
      tile_names = rest;
    } else if (needs_a_tile(plan->graph, kernel) ||
               !tile_space(plan->graph, kernel, gpu).choices.empty()) {
      return std::nullopt;
    }
  }
  Variant variant = make_variant(std::make_shared<const ir::Plan>(*plan), tiled, gpu);
  return variant.name == name ? std::optional(std::move(variant)) : std::nullopt;
}

}  // namespace kgen::codegen
