#include "codegen/prologues.h"

#include <algorithm>

#include "codegen/plain/schedule_plain.h"
#include "codegen/tensor/mainloop_source.h"
#include "codegen/tensor/prologue.h"
#include "codegen/tensor/tile_space.h"
#include "hardware/cost_model.h"

namespace kgen::codegen {
namespace {

constexpr double kLeastGain = 0.02;  // of the two kernels' time

std::optional<ScheduledKernel> prologue_of(const ir::Plan& plan, size_t number,
                                           const ScheduledKernel& tiled, const hardware::Gpu& gpu) {
  if (number == 0 || plan.kernels[number].packs_at_launch || !design_of(tiled) ||
      !tiled.layout.blocks_per_sample())
    return std::nullopt;
  return schedule_prologue(plan.graph, plan.kernels[number - 1], gpu);
}

}  // namespace

std::optional<ScheduledKernel> with_prologue(const ir::Plan& plan, size_t number,
                                             const ScheduledKernel& tiled, Chunks chunks,
                                             const hardware::Gpu& gpu) {
  const std::optional<ScheduledKernel> prologue = prologue_of(plan, number, tiled, gpu);
  if (!prologue) return std::nullopt;
  Tile tile = design_of(tiled)->tile;
  tile.chunks = chunks;
  std::optional<ScheduledKernel> joined =
      schedule_tile(plan.graph, plan.kernels[number], tile, gpu);
  if (joined) {
    joined->work = work_in_passes(prologue->work, joined->work, *design_of(*joined), chunks,
                                  plan.graph.batch, gpu);
  }
  return joined;
}

std::optional<ScheduledKernel> with_best_prologue(const ir::Plan& plan, size_t number,
                                                  const ScheduledKernel& tiled,
                                                  const hardware::Gpu& gpu) {
  const std::optional<ScheduledKernel> prologue = prologue_of(plan, number, tiled, gpu);
  if (!prologue) return std::nullopt;
  const auto joined_ms = [&](Chunks chunks) {
    return estimate_ms(work_in_passes(prologue->work, tiled.work, *design_of(tiled), chunks,
                                      plan.graph.batch, gpu),
                       gpu);
  };
  const Chunks best = std::ranges::min(chunk_choices(), {}, joined_ms);
  const double apart_ms =
      estimate_ms(schedule_plain(plan.graph, plan.kernels[number - 1], gpu).work, gpu) +
      estimate_ms(tiled.work, gpu) - dependent_saving_ms(gpu);
  // The model does not know the time in which each pass fills and drains its rings.
  const double margin_ms = best.count * gpu.launch_us / 1e3;
  const double most_ms = (1 - kLeastGain) * apart_ms - margin_ms;
  if (joined_ms(best) > most_ms) return std::nullopt;

  // With a prologue, the tile's own work may be more.
  std::optional<ScheduledKernel> joined = with_prologue(plan, number, tiled, best, gpu);
  return joined && estimate_ms(joined->work, gpu) <= most_ms ? joined : std::nullopt;
}

}  // namespace kgen::codegen
