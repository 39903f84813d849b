#include "codegen/tensor/tile_space.h"

#include <llvm/ADT/STLExtras.h>

#include <algorithm>
#include <functional>
#include <map>
#include <memory>
#include <tuple>
#include <utility>

#include "codegen/fusion/work.h"
#include "codegen/tensor/effort.h"
#include "codegen/tensor/mainloop_rereads.h"
#include "codegen/tensor/mainloop_source.h"
#include "codegen/tensor/mainloop_work.h"
#include "codegen/tensor/registers.h"
#include "codegen/tensor/tile_choices.h"
#include "hardware/cost_model.h"
#include "support/format.h"

namespace kgen::codegen {
namespace {

using hardware::Gpu;
using hardware::Work;
using SharedDesign = std::shared_ptr<const Design>;

constexpr int64_t kMaxTmaBoxSide = 256;
constexpr int64_t kMaxResidentSlices = 16;     // more would leave SMs without a block
constexpr int kEpilogueSlotsPerRegister = 64;  // a team's: a guess, until the epilogue is known
constexpr int kLeastCommitGroups = 3;          // in a stage, for longer ones to be worth a try
constexpr double kBusyL2 = 0.75;  // of the busiest pipe's time, for a cluster to be worth a try
constexpr size_t kShapesKept = 12;
constexpr size_t kShortlistFactor = 4;
constexpr size_t kShapesOfOneKind = 3;  // with the same feed, products, teams and place for weights

bool is_box_legal(const Design& design) {
  return !design.uses_tma || std::ranges::max(design.box.sizes) <= kMaxTmaBoxSide;
}

int64_t spare_registers(const Design& design) {
  return design.registers.consumer - design.accumulator_registers;
}

// A design with the kernel's epilogue on its layout. Neither depends on the design's ring.
struct Fused {
  SharedDesign design;
  Layout layout;
  Epilogue epilogue;
  Work epilogue_work;
};

// The layout must be fit for the kernel.
Fused attach_epilogue(const ir::Graph& graph, const ir::Kernel& kernel, const SharedDesign& design,
                      const Layout& layout) {
  Epilogue epilogue = make_epilogue(graph, kernel, layout);
  epilogue.lookahead_registers = lookahead_registers(layout, epilogue, spare_registers(*design));
  return {design, layout, epilogue, epilogue_work(graph, kernel, layout, epilogue)};
}

// Once the ring's depth is known.
ScheduledKernel schedule(const ir::Graph& graph, const ir::Kernel& kernel, const Fused& fused,
                         const Gpu& gpu) {
  const auto& [design, layout, epilogue, of_epilogue] = fused;
  const auto source = std::make_shared<const MainloopSource>(design);
  return {source, layout, epilogue, source->work(graph, kernel, layout, of_epilogue, gpu),
          compile_effort(graph, *design, layout, epilogue)};
}

class Enumerator {
 public:
  Enumerator(const ir::Graph& graph, const ir::Kernel& kernel, const Gpu& gpu)
      : graph_(graph),
        kernel_(kernel),
        gpu_(gpu),
        layer_(make_layer(graph, kernel)),
        tensor_bytes_(static_cast<double>(ir::loaded_bytes(graph, kernel) +
                                          ir::stored_bytes(graph, kernel))) {
    const std::vector<Tile> tiles = tile_choices(layer_, gpu);
    space_.why_empty =
        tiles.empty() ? why_no_choices(layer_, gpu)
                      : "no tile's input, with its halo and weights, fits in shared memory twice";
    for (const Tile& tile : tiles) add_shapes(tile);
  }

  TileSpace best() && {
    // The mainloop alone ranks thousands of shapes. The best of those are ranked with their
    // epilogues.
    std::vector<Shape> shortlist;
    keep_best(shapes_, kShortlistFactor, [&](const Tile& tile) {
      const std::optional<Fused> fused = fuse(tile);
      if (fused) shortlist.push_back({tile, estimate_with_epilogue_ms(*fused)});
      return fused.has_value();
    });
    keep_best(shortlist, 1, [&](const Tile& tile) { return offer(*fuse(tile)); });
    find_quick_choice();
    return std::move(space_);
  }

  // Among the forms of every shape, however the cost model ranks it.
  std::optional<ScheduledKernel> find(const std::string& name) && {
    for (const Shape& shape : shapes_) {
      if (!name.starts_with(shape.tile.shape_name())) continue;
      if (const auto fused = fuse(shape.tile)) offer(*fused);
    }
    for (ScheduledKernel& choice : space_.choices) {
      if (choice.source->traits().tile_name == name) return std::move(choice);
    }
    return std::nullopt;
  }

 private:
  struct Shape {
    Tile tile;
    double estimated_ms;
    double step_effort = 0;
  };

  // Goes through the shapes in order until `keep` has taken enough, and not too many of one kind.
  // A feed that has none by then, with or without folded taps, gets a few more tries, since only
  // hardware can rule it out.
  static void keep_best(std::vector<Shape>& shapes, size_t factor,
                        const std::function<bool(const Tile&)>& keep) {
    llvm::stable_sort(
        shapes, [](const Shape& a, const Shape& b) { return a.estimated_ms < b.estimated_ms; });
    std::map<std::tuple<FeedKind, int, int, bool, int, bool>, size_t> kinds;
    std::map<std::pair<FeedKind, bool>, size_t> late_tries;
    size_t kept = 0;
    for (const Shape& shape : shapes) {
      const Tile& tile = shape.tile;
      size_t& tries = late_tries[{tile.step.feed, tile.step.folds_taps()}];
      if (kept >= factor * kShapesKept && tries++ >= kShapesOfOneKind) continue;
      size_t& of_kind = kinds[{tile.step.feed, tile.out_channels, tile.teams, tile.streamed,
                               tile.cluster, tile.step.folds_taps()}];
      if (of_kind < factor * kShapesOfOneKind && keep(tile)) {
        ++of_kind;
        ++kept;
        tries = kShapesOfOneKind;
      }
    }
  }

  // If all the choices are slow to compile, the best shape that is not joins them.
  void find_quick_choice() {
    const auto is_quick = [](const ScheduledKernel& choice) {
      return choice.compile_effort <= kQuickEffort;
    };
    if (space_.choices.empty()) return;
    for (auto shape = shapes_.begin();
         shape != shapes_.end() && llvm::none_of(space_.choices, is_quick); ++shape) {
      if (shape->step_effort > kQuickEffort) continue;
      const std::optional<Fused> fused = fuse(shape->tile);
      if (fused &&
          compile_effort(graph_, *fused->design, fused->layout, fused->epilogue) <= kQuickEffort) {
        offer(*fused);
      }
    }
  }

  // What is written beyond the kernel's tensors is partials, which the next kernel must read.
  double estimate_with_epilogue_ms(const Fused& fused) const {
    const Work& epilogue = fused.epilogue_work;
    return estimate_ms(MainloopSource(fused.design).with_mainloop(graph_, kernel_, epilogue, gpu_),
                       gpu_) +
           estimate_ms(Work{.dram_bytes = epilogue.dram_bytes - tensor_bytes_}, gpu_);
  }

  SharedDesign design_of(const Tile& tile) {
    std::shared_ptr<const ProductTable>& table = tables_[tile.step];
    SharedDesign design = derive(layer_, tile, gpu_, table);
    table = design->products;
    return design;
  }

  // With all the stages that fit, up to `most`. Null if those are too few.
  SharedDesign with_deepest_ring(Tile tile, int64_t scratch_bytes, int most = kMaxRingDepth) {
    tile.ring_depth = deepest_ring(*design_of(tile), scratch_bytes, gpu_, most);
    return tile.ring_depth < kLeastRingDepth ? nullptr : design_of(tile);
  }

  // Its weights are resident if they can be. Where they would leave a short ring, a feed of small
  // stages is also tried without.
  void add_shapes(Tile tile) {
    const SharedDesign resident = with_deepest_ring(tile, 0);
    const bool can_reside =
        resident && !layer_.has_image_filters && resident->slices <= kMaxResidentSlices;
    if (can_reside) add_shape(resident);
    if (can_reside && (!resident->feed.is_flat || resident->tile.ring_depth == kMaxRingDepth))
      return;
    tile.streamed = true;
    add_shape(with_deepest_ring(tile, 0));
  }

  void add_shape(const SharedDesign& design) {
    if (!design) return;
    if (!is_box_legal(*design)) {
      space_.why_empty = kgen::format(
          "a tile's input, with its halo, is wider than the {} elements that TMA copies",
          kMaxTmaBoxSide);
      return;
    }
    // One team cannot overlap its epilogue, so it is for sharing what is large: streamed weights,
    // or the halo of a ring that two teams have no room for.
    Work work = mainloop_work(*design, design->tile_count(graph_.batch), gpu_);
    if (design->tile.teams == 1) {
      work.exposed_issue_slots = static_cast<double>(work.pieces) * kEpilogueSlotsPerRegister *
                                 static_cast<double>(design->accumulator_registers);
    }
    work.dram_bytes = tensor_bytes_;
    work.rereads = mainloop_rereads(graph_, kernel_, *design, tensor_bytes_, gpu_);
    shapes_.push_back({design->tile, estimate_ms(work, gpu_), step_effort(*design)});

    const hardware::PipeTimes times = price(work, gpu_);
    if (Tile tile = design->tile; tile.cluster == 1 && can_share_weights(layer_, tile, gpu_) &&
                                  design->tile_count(graph_.batch) > design->slices &&
                                  times.ms[hardware::kL2] >= kBusyL2 * times.busiest_ms()) {
      tile.cluster = kClusterBlocks;
      add_shape(design_of(tile));
    }
  }

  std::optional<Fused> fuse(const Tile& tile) {
    const SharedDesign design = design_of(tile);
    const Layout layout = MainloopSource(design).layout(graph_, kernel_);
    if (const auto why = why_unfit(graph_, kernel_, layout)) {
      space_.why_empty = *why;
      return std::nullopt;
    }
    Fused fused = attach_epilogue(graph_, kernel_, design, layout);
    if (least_registers(fused.epilogue) <= spare_registers(*design)) return fused;
    space_.why_empty = "what follows the layer needs more registers than its accumulators leave";
    return std::nullopt;
  }

  // Adds the shape with its deepest ring, in both forms of weights, with a shallower ring, and with
  // longer commit groups. Only hardware can tell these apart.
  bool offer(Fused fused) {
    const SharedDesign shape = fused.design;
    Tile tile = shape->tile;
    const size_t before = space_.choices.size();
    const auto add_if_it_fits = [&](bool swizzled, int most) {
      tile.swizzled = swizzled;
      fused.design = with_deepest_ring(tile, fused.epilogue.scratch_bytes, most);
      if (!fused.design) {
        space_.why_empty = "the scratch of its reductions leaves too little shared memory";
        return 0;
      }
      space_.choices.push_back(schedule(graph_, kernel_, fused, gpu_));
      return fused.design->tile.ring_depth;
    };
    // Swizzled panels share their rows, so they cannot be read as one wider panel.
    if (shape->instruction.takes_descriptors && !tile.step.folds_taps())
      add_if_it_fits(true, kMaxRingDepth);
    const int deepest = add_if_it_fits(false, kMaxRingDepth);
    if (deepest > kLeastRingDepth) add_if_it_fits(false, (deepest + 1) / 2);
    if (shape->instruction.is_asynchronous && !shape->summation.settles() &&
        std::ssize(shape->products->stages.front().fragments) >=
            kLeastCommitGroups * tile.commit_fragments) {
      tile.commit_fragments *= 2;
      add_if_it_fits(false, kMaxRingDepth);
    }
    return space_.choices.size() > before;
  }

  const ir::Graph& graph_;
  const ir::Kernel& kernel_;
  const Gpu& gpu_;
  const Layer layer_;
  const double tensor_bytes_;
  std::map<StepShape, std::shared_ptr<const ProductTable>> tables_;
  std::vector<Shape> shapes_;
  TileSpace space_;
};

}  // namespace

TileSpace tile_space(const ir::Graph& graph, const ir::Kernel& kernel, const Gpu& gpu) {
  return Enumerator(graph, kernel, gpu).best();
}

std::optional<ScheduledKernel> find_tile(const ir::Graph& graph, const ir::Kernel& kernel,
                                         const std::string& name, const Gpu& gpu) {
  return Enumerator(graph, kernel, gpu).find(name);
}

std::optional<ScheduledKernel> schedule_tile(const ir::Graph& graph, const ir::Kernel& kernel,
                                             const Tile& tile, const Gpu& gpu) {
  const Layer layer = make_layer(graph, kernel);
  if (!is_well_formed(layer, tile, gpu)) return std::nullopt;
  const SharedDesign design = derive(layer, tile, gpu);
  const Layout layout = MainloopSource(design).layout(graph, kernel);
  if (!is_box_legal(*design) || why_unfit(graph, kernel, layout)) return std::nullopt;
  const Fused fused = attach_epilogue(graph, kernel, design, layout);
  const SharedMemoryTail tail = shared_memory_tail(*design, fused.epilogue.scratch_bytes);
  if (tail.total_bytes > gpu.shared_bytes()) return std::nullopt;
  return schedule(graph, kernel, fused, gpu);
}

}  // namespace kgen::codegen
