#include "tuner/choice.h"

#include <algorithm>
#include <utility>

#include "codegen/merge_binds.h"
#include "codegen/tensor/effort.h"
#include "codegen/tensor/mainloop_source.h"
#include "support/error.h"
#include "tuner/base/segment_work.h"
#include "tuner/store/linking.h"

namespace kgen::tuner {
namespace {

double compile_effort(const codegen::Variant& variant) {
  double effort = 0;
  for (const codegen::KernelSummary& kernel : variant.kernels) effort += kernel.compile_effort;
  return effort;
}

bool is_short_of_registers(const codegen::Variant& variant) {
  return std::ranges::any_of(variant.schedule->kernels, [](const codegen::ScheduledKernel& kernel) {
    const codegen::Design* design = design_of(kernel);
    return design && (design->tile.step.folds_taps() || design->tile.has_prologue());
  });
}

bool compiles(Candidate& candidate, const Sweep& sweep, Progress& progress) {
  progress.advance("compiling " + candidate.variant, 0, 0);
  return sweep.compile(candidate);
}

Candidate& best_of(const std::vector<std::string>& names, Sweep& sweep, Progress& progress) {
  sweep.restrict_to(names);
  for (Candidate* candidate : sweep.contenders()) {
    if (compiles(*candidate, sweep, progress)) return *candidate;
  }
  sweep.fail_for_want_of_winner();
}

Tuned compile_part(const ir::Graph& graph, const std::vector<std::string>& picked,
                   const Setup& setup) {
  Sweep sweep(graph, setup.device.target, setup.build);
  const Candidate& chosen =
      picked.empty() ? first_choice(sweep, setup.progress) : best_of(picked, sweep, setup.progress);
  Tuned part = describe(chosen, sweep, graph);
  part.record.chosen_by_hand = !picked.empty();
  return part;
}

// A digest cannot be read back. It stands for the program that is chosen without it, or for none.
std::string spelled_out(const std::string& digest, const Workload& workload, Setup setup) {
  setup.variants.clear();
  const Record record = choose_program(workload, setup).record;
  if (record.variant != digest) {
    throw InputError(kgen::format(
        "{} names what another cache or GPU chose, and here that is {}; give LAYER=VARIANT for the "
        "layers that you want to choose for",
        digest, record.variant));
  }
  return join(record.layer_times(), std::string(1, kVariantSeparator),
              [](const report::LayerTime& segment) { return segment.variant; });
}

}  // namespace

codegen::Variant Choice::variant(size_t segment) const {
  return variant_of(record.of_segment(segment), segments.distinct[segment].graph);
}

const char* name_of(Choice::Source source) {
  constexpr const char* kNames[] = {"hand", "cache", "model", "fallback"};
  return kNames[static_cast<int>(source)];
}

// A try may take half of the effort that is left. So after rejections only smaller kernels are
// tried, which are also the less likely to spill. Tiles with folded taps or a prologue all come
// near the limit of registers, and would use up the effort, so they get one try.
Candidate& first_choice(Sweep& sweep, Progress& progress) {
  double effort_left = 2 * codegen::kQuickEffort;
  bool has_tried_tight_one = false;
  for (Candidate* candidate : sweep.contenders()) {
    const double effort = compile_effort(candidate->definition);
    if (effort > effort_left / 2) {
      candidate->reason = "slow to compile, so it is left to `kgen tune`";
      continue;
    }
    if (is_short_of_registers(candidate->definition) && std::exchange(has_tried_tight_one, true)) {
      candidate->reason = "like one that was rejected, so it is left to `kgen tune`";
      continue;
    }
    if (compiles(*candidate, sweep, progress)) return *candidate;
    effort_left -= effort;
  }
  sweep.fail_for_want_of_winner();
}

Choice choose_program(const Workload& workload, const Setup& setup, Keep keep) {
  using enum Choice::Source;
  compiler::Segments segments = compiler::cut_into_segments(workload.graph);
  const bool by_hand = !setup.variants.empty();
  if (std::optional<Tuned> tuned = by_hand ? std::nullopt : find_usable(workload, setup)) {
    return {std::move(*tuned), kCache, std::move(segments)};
  }

  std::vector<std::optional<Tuned>> parts(segments.distinct.size());
  choose_parts(parts, workload, segments, picks_of(workload, segments, setup), setup, keep);
  Tuned whole = assemble(std::move(parts), workload, segments, setup);
  const Choice::Source source = by_hand ? kHand : whole.record.is_checked() ? kCache : kModel;
  return {std::move(whole), source, std::move(segments)};
}

void choose_parts(std::vector<std::optional<Tuned>>& parts, const Workload& workload,
                  const compiler::Segments& segments, const Picks& picks, const Setup& setup,
                  Keep keep) {
  std::vector<size_t> missing;
  for (size_t i = 0; i < parts.size(); ++i) {
    if (!parts[i] && picks[i].empty()) {
      parts[i] = find_usable(segments.distinct[i], setup);
      if (!parts[i]) parts[i] = find_first_choice(segments.distinct[i], setup);
    }
    if (!parts[i]) missing.push_back(i);
  }
  for_segments_at_once(segments, missing, setup, "compiling segments",
                       [&](size_t i, const Setup& own) {
                         parts[i] = compile_part(segments.distinct[i].graph, picks[i], own);
                         parts[i]->program.name = name_of_segment(workload, segments, i);
                       });
  if (keep == Keep::kNothing) return;
  try {
    for (const size_t i : missing) {
      if (picks[i].empty()) store_first_choice(segments.distinct[i], *parts[i], setup);
    }
  } catch (const Error& error) {
    setup.progress.note(kgen::format("the next call will compile again: {}", error.what()));
  }
}

Picks picks_of(const Workload& workload, const compiler::Segments& segments, const Setup& setup) {
  std::vector<std::string> names = setup.variants;
  for (std::string& name : names) {
    if (!segments.is_single() && is_digest(name)) name = spelled_out(name, workload, setup);
  }
  return read_picks(names, segments, setup.device.target);
}

Tuned assemble(std::vector<std::optional<Tuned>> parts, const Workload& workload,
               const compiler::Segments& segments, const Setup& setup) {
  std::vector<Tuned> all;
  all.reserve(parts.size());
  for (std::optional<Tuned>& part : parts) all.push_back(std::move(part.value()));
  Tuned whole = link(outline(workload.graph, segments, setup.device.target), std::move(all));
  label(whole.program, workload);
  if (whole.program.linkage)
    codegen::merge_binds(whole.program, setup.device.target.compute_capability);
  // A name that stands for the whole stays as it was given.
  if (setup.variants.size() == 1 && setup.variants[0].find('=') == std::string::npos) {
    whole.record.variant = setup.variants[0];
  }
  return whole;
}

}  // namespace kgen::tuner
