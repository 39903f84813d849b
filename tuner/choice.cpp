#include "tuner/choice.h"

#include <utility>

#include "tuner/sweep.h"

namespace kgen::tuner {

const char* name_of(Choice::Source source) {
  constexpr const char* kNames[] = {"hand", "cache", "model", "fallback"};
  return kNames[static_cast<int>(source)];
}

Choice choose_program(const Workload& workload, const Setup& setup) {
  const bool by_hand = !setup.variants.empty();
  if (std::optional<Tuned> tuned = by_hand ? std::nullopt : find_usable(workload, setup)) {
    return {Choice::Source::kCache, tuned->record.variant, std::move(tuned->program),
            std::move(tuned->record.measurement), std::move(tuned->record.sweep)};
  }

  Sweep sweep(workload.graph, setup.device.target);
  sweep.restrict_to(setup.variants);
  for (Candidate* candidate : sweep.contenders()) {
    setup.progress.advance("compiling " + candidate->variant, 0, 0);
    if (!sweep.compile(*candidate)) continue;
    candidate->program->name = workload.spec.name;
    return {by_hand ? Choice::Source::kHand : Choice::Source::kModel, candidate->variant,
            std::move(*candidate->program), std::nullopt, sweep.attempts()};
  }
  sweep.fail_for_want_of_winner();
}

}  // namespace kgen::tuner
