#include "codegen/prologues.h"

#include <algorithm>
#include <utility>

#include "codegen/plain/schedule_plain.h"
#include "codegen/tensor/mainloop_source.h"
#include "codegen/tensor/prologue.h"
#include "codegen/tensor/tile_space.h"
#include "hardware/cost_model.h"

namespace kgen::codegen {
namespace {

constexpr double kLeastGain = 0.02;  // of the two kernels' time

bool can_take_prologue(const ScheduledKernel& tiled) {
  return design_of(tiled) && tiled.layout.blocks_per_sample();
}

}  // namespace

std::optional<Prologue> Prologue::before(const ir::Plan& plan, size_t number,
                                         const hardware::Gpu& gpu) {
  if (number == 0 || plan.kernels[number].packs_at_launch) return std::nullopt;
  std::optional<ScheduledKernel> scheduled =
      schedule_prologue(plan.graph, plan.kernels[number - 1], gpu);
  if (!scheduled) return std::nullopt;
  return Prologue(plan, number, gpu, std::move(scheduled->work));
}

Prologue::Prologue(const ir::Plan& plan, size_t number, const hardware::Gpu& gpu,
                   hardware::Work work)
    : graph_(plan.graph),
      layer_(plan.kernels[number]),
      gpu_(gpu),
      work_(std::move(work)),
      alone_ms_(estimate_ms(schedule_plain(graph_, plan.kernels[number - 1], gpu).work, gpu)) {}

hardware::Work Prologue::work_with(const ScheduledKernel& tiled, Chunks chunks) const {
  return work_in_passes(work_, tiled.work, *design_of(tiled), chunks, graph_.batch, gpu_);
}

std::optional<ScheduledKernel> Prologue::join(const ScheduledKernel& tiled, Chunks chunks) const {
  if (!can_take_prologue(tiled)) return std::nullopt;
  Tile tile = design_of(tiled)->tile;
  tile.chunks = chunks;
  std::optional<ScheduledKernel> joined = schedule_tile(graph_, layer_, tile, gpu_);
  if (joined) joined->work = work_with(*joined, chunks);
  return joined;
}

std::optional<ScheduledKernel> Prologue::join_if_it_pays(const ScheduledKernel& tiled) const {
  if (!can_take_prologue(tiled)) return std::nullopt;
  const auto joined_ms = [&](Chunks chunks) { return estimate_ms(work_with(tiled, chunks), gpu_); };
  const Chunks best = std::ranges::min(chunk_choices(), {}, joined_ms);
  const double apart_ms = alone_ms_ + estimate_ms(tiled.work, gpu_) - dependent_saving_ms(gpu_);
  // The model does not know the time in which each pass fills and drains its rings.
  const double margin_ms = best.count * gpu_.launch_us / 1e3;
  const double most_ms = (1 - kLeastGain) * apart_ms - margin_ms;
  if (joined_ms(best) > most_ms) return std::nullopt;

  // With a prologue, the tile's own work may be more.
  std::optional<ScheduledKernel> joined = join(tiled, best);
  return joined && estimate_ms(joined->work, gpu_) <= most_ms ? joined : std::nullopt;
}

}  // namespace kgen::codegen
