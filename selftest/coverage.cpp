#include "selftest/coverage.h"

#include <llvm/ADT/StringExtras.h>

#include <algorithm>
#include <bit>
#include <memory>

#include "codegen/plain/direct_layout.h"
#include "codegen/plain/transposing_layout.h"
#include "codegen/tensor/mainloop_source.h"
#include "support/parallel.h"

namespace kgen::selftest {
namespace {

using Traits = std::set<std::string>;

constexpr int64_t kLeastTilesOfATeam = 3;
constexpr int64_t kLeastBatch = 3;

// Small values each have code of their own. Of larger ones, each power of two will do.
int64_t class_of(int64_t value) {
  return value <= 3 ? value : static_cast<int64_t>(std::bit_ceil(static_cast<uint64_t>(value)));
}

// Of a layer: "tf32", "fp32" for three TF32 products, "fp16" or "bf16".
std::string_view operands_of(const ir::Graph& graph, const ir::Kernel& kernel) {
  const ir::Node& root = graph[kernel.root()];
  const ElementType type = root.operands.empty() ? root.type : graph[root.operands[0]].type;
  if (is_16_bit(type)) return name_of(type);
  return graph.precision == ir::Precision::kFp32 ? "fp32" : "tf32";
}

void add_mainloop_traits(const codegen::ScheduledKernel& kernel, const std::string& product,
                         Traits& traits) {
  const codegen::Design& design = *design_of(kernel);
  const codegen::Tile& tile = design.tile;
  const codegen::Layer& layer = design.layer;
  for (const auto& [name, value] : tile.parameters()) {
    if (name != "feed") traits.insert(kgen::format("{} {}", name, class_of(value)));
  }
  const char* copy = design.uses_tma ? "TMA" : "cp.async";
  const std::string_view input = design.feed.name;
  const char* weights = tile.streamed ? "streamed" : "resident";
  traits.insert({kgen::format("{} by {}", product, copy), kgen::format("{} on {}", product, input),
                 kgen::format("{} with {} weights, swizzled {}", product, weights, tile.swizzled),
                 kgen::format("{} by {} with {} weights", input, copy, weights),
                 kgen::format("{} teams by {}", tile.teams, copy),
                 kgen::format("{} by {} in pieces of {}", input, copy, design.copy_elements)});

  const auto note = [&](bool is_so, const char* trait) {
    if (is_so) traits.insert(trait);
  };
  for (const codegen::LayerAxis& axis : layer.axes) {
    note(axis.step > 1, "stride");
    note(axis.dilation > 1, "dilation");
    note(axis.first_offset() < 0, "padding");
  }
  note(layer.phases() > 1, "phases");
  note(layer.groups > 1, "groups");
  note(layer.has_image_filters, "a filter for each image");
  note(design.resident_slices() > layer.groups, "resident slices");
  note(design.products->stages.size() > 1, "stages in a step");
  note(codegen::loops_over_planes(layer, tile.step), "a loop over planes");
  note(design.skips_planes, "planes of padding");
  note(tile.has_prologue(), "a prologue");
  note(kernel.epilogue.scratch_bytes > 0, "a reduction across warps");
}

class Chooser {
 public:
  Chooser(std::span<const Case> cases, const hardware::Gpu& gpu)
      : cases_(cases), sweeps_(cases.size()) {
    parallel_for(std::ssize(cases), [&](int64_t i) {
      sweeps_[i] = std::make_unique<tuner::Sweep>(cases[i].graph(), gpu);
    });
  }

  std::vector<Sample> run() {
    while (true) {
      std::vector<Pick> picks = pick();
      std::erase_if(picks, [](const Pick& each) { return each.candidate->program.has_value(); });
      if (picks.empty()) break;
      parallel_for(std::ssize(picks),
                   [&](int64_t i) { sweeps_[picks[i].chain]->compile(*picks[i].candidate); });
    }
    std::vector<Sample> samples;
    for (const Case& chain : cases_) samples.push_back({&chain, chain.graph()});
    for (const auto& [chain, candidate] : pick()) samples[chain].candidates.push_back(*candidate);
    return samples;
  }

 private:
  struct Pick {
    size_t chain;
    tuner::Candidate* candidate;
  };

  // Among those that the compiler has not rejected so far.
  std::vector<Pick> pick() const {
    std::vector<Pick> picks;
    Traits covered;
    for (size_t chain = 0; chain < sweeps_.size(); ++chain) {
      tuner::Sweep& sweep = *sweeps_[chain];
      picks.push_back({chain, &sweep.find("plain")});
      bool is_first = true;
      for (tuner::Candidate* candidate : sweep.contenders()) {
        if (sweep.is_plain(*candidate) || candidate->outcome == tuner::Outcome::kRejected) continue;
        const size_t before = covered.size();
        covered.merge(traits_of(candidate->definition));
        if (std::exchange(is_first, false) || covered.size() > before) {
          picks.push_back({chain, candidate});
        }
      }
    }
    return picks;
  }

  std::span<const Case> cases_;
  std::vector<std::unique_ptr<tuner::Sweep>> sweeps_;
};

}  // namespace

Traits traits_of(const codegen::Variant& variant) {
  const ir::Plan& plan = *variant.plan;
  Traits traits;
  for (const llvm::StringRef word : llvm::split(plan.name, "-narrowed")) {
    traits.insert(word.empty() ? "a narrowed input" : "plan " + word.str());
  }
  if (!plan.bind_kernels.empty()) traits.insert("work on weights alone");
  for (const codegen::KernelSummary& summary : variant.kernels) {
    if (summary.packs) continue;
    const int i = summary.number;
    const ir::Kernel& kernel = plan.kernels[i];
    const std::string kind = summary.name.substr(0, summary.name.rfind('_'));
    const std::string product =
        kgen::format("{} {}", operands_of(plan.graph, kernel), name_of(summary.product));
    traits.insert(kgen::format("{} kernel, {}", kind, name_of(summary.product)));
    if (!kernel.partials.empty()) traits.insert(kgen::format("partials after {}", product));
    if (design_of(variant.schedule->kernels[i])) {
      add_mainloop_traits(variant.schedule->kernels[i], product, traits);
    } else if (kernel.source == ir::Source::kAttention) {
      traits.insert("attention by " + product);
      const auto parameters = variant.schedule->kernels[i].source->traits().tile_parameters;
      for (const auto& [name, value] : parameters) {
        traits.insert(kgen::format("attention with {} {}", name, class_of(value)));
      }
    } else if (kernel.source == ir::Source::kContraction) {
      const codegen::DirectTile tile = codegen::direct_tile(plan.graph, plan.graph[kernel.root()]);
      traits.insert(!tile.patch                   ? product
                    : tile.taps_at_once           ? "depthwise, with a large filter"
                    : tile.has_channels_innermost ? "depthwise, channels-last"
                                                  : "depthwise");
    } else if (codegen::transposing_layout(plan.graph, kernel)) {
      traits.insert("a transposing copy");
    }
  }
  return traits;
}

std::vector<Sample> choose_samples(std::span<const Case> cases, const hardware::Gpu& gpu) {
  return Chooser(cases, gpu).run();
}

int64_t filling_batch(const Sample& sample, int sm_count) {
  int64_t batch = kLeastBatch;
  for (const tuner::Candidate& candidate : sample.candidates) {
    for (const codegen::ScheduledKernel& kernel : candidate.definition.schedule->kernels) {
      if (!design_of(kernel) && kernel.source->traits().has_tile()) {  // attention
        batch =
            std::max(batch, kLeastTilesOfATeam * sm_count / kernel.layout.blocks_per_group() + 1);
      }
      if (!design_of(kernel)) continue;
      const codegen::Design& design = *design_of(kernel);
      const int64_t stages = design.steps * std::ssize(design.products->stages);
      const int64_t each = std::max(kLeastTilesOfATeam, design.tile.ring_depth / stages + 1);
      while (design.tile_count(batch) <=
             each * design.tile.teams * design.tile.chunks.count * sm_count)
        ++batch;
    }
  }
  return batch;
}

}  // namespace kgen::selftest
