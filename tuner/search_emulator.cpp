#include <algorithm>
#include <cstddef>

#include "support/format.h"
#include "support/parallel.h"
#include "tuner/check/emulation.h"
#include "tuner/cost_model.h"
#include "tuner/search.h"

namespace kgen::tuner {
namespace {

// Only the first that passes is kept. The others show how much of the space the compiler accepts,
// and stand ready if the first fails.
constexpr int kLeastCompiled = 24;

constexpr int64_t kLeastSmCount = 12;

// A small batch on as many SMs as a GPU has would leave most blocks one tile, and their rings would
// never wrap. So the SMs shrink with the batch.
EmulatorSettings settings_for(int64_t batch, int64_t check_batch) {
  const int64_t sm_count = std::max(kModelSmCount * check_batch / batch, kLeastSmCount);
  return {{"sms", std::to_string(sm_count)}, {"checks", "1"}};
}

}  // namespace

Winner search_on_emulator(const ir::Graph& graph, Sweep& sweep, const Budget& budget,
                          Progress& progress) {
  const std::span<Candidate* const> ranking = sweep.contenders();
  const size_t count = std::min<size_t>(std::max(kLeastCompiled, core_count()), ranking.size());
  sweep.compile(ranking.first(count), progress, [&] { return budget.is_spent(0.5); });

  const ir::Graph small = at_small_batch(graph);
  progress.advance(kgen::format("evaluating the reference at batch {}", small.batch), 0, 0);
  const Reference reference = make_reference(small);

  bool has_checked = false;
  for (Candidate* candidate : ranking) {
    // When time is up, only the last resort is still tried.
    const bool is_last_resort = sweep.is_plain(*candidate) || candidate == ranking.back();
    if (has_checked && budget.is_spent() && !is_last_resort) continue;
    if (!sweep.compile(*candidate)) continue;

    has_checked = true;
    const std::string activity = kgen::format("checking {} on the emulator", candidate->variant);
    progress.advance(activity, 0, 0);
    const Verdict verdict =
        check_on_emulator(*candidate->program, reference, settings_for(graph.batch, small.batch),
                          progress.counter(activity));
    if (verdict.failure) {
      candidate->fail(*verdict.failure, progress);
      continue;
    }
    candidate->outcome = Outcome::kPassed;
    return {candidate,
            {small.batch, reference.tolerance.rms, verdict.error, verdict.max_absolute_error}};
  }
  sweep.fail_for_want_of_winner();
}

}  // namespace kgen::tuner
