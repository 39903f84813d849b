#include "tuner/judge/verdict.h"

namespace kgen::judge {
namespace {

constexpr int kPairsPerRound = 50;
constexpr int kRounds = 10;
// Each look at the interval is another chance to err, so the looks share the 1%.
constexpr double kConfidence = 1 - 0.01 / kRounds;

void append(Samples& samples, const Samples& more) {
  samples.insert(samples.end(), more.begin(), more.end());
}

}  // namespace

const char* name_of(Verdict verdict) {
  constexpr const char* kNames[] = {"faster", "same", "slower", "undecided"};
  return kNames[static_cast<int>(verdict)];
}

Verdict classify(double ratio, double threshold) {
  if (ratio > 1 + threshold) return Verdict::kSlower;
  return ratio < 1 / (1 + threshold) ? Verdict::kFaster : Verdict::kSame;
}

Duel run_duel(Timer& timer, double threshold) {
  Duel duel;
  for (int round = 0; round < kRounds; ++round) {
    const std::vector<Samples> samples = timer.time({Duel::kOld, Duel::kNew}, kPairsPerRound);
    append(duel.old_ms, samples[0]);
    append(duel.new_ms, samples[1]);
    duel.ratio = estimate_ratio(pair_up(duel.new_ms, duel.old_ms), kConfidence);
    if (classify(duel.ratio.low, threshold) == classify(duel.ratio.high, threshold)) {
      duel.verdict = classify(duel.ratio.value, threshold);
      return duel;
    }
  }
  // A doubt between faster and same is no reason to stop anybody's build.
  if (classify(duel.ratio.high, threshold) != Verdict::kSlower) duel.verdict = Verdict::kSame;
  return duel;
}

}  // namespace kgen::judge
