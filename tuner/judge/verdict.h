// Whether a new program is slower than an old one.
#pragma once

#include "tuner/judge/ratio.h"
#include "tuner/judge/timer.h"

namespace kgen::judge {

enum class Verdict { kFaster, kSame, kSlower, kUndecided };
const char* name_of(Verdict verdict);

inline constexpr double kDefaultThreshold = 0.05;

// Where a ratio that has no noise falls.
Verdict classify(double ratio, double threshold);

struct Duel {
  static constexpr int kOld = 0;  // the timer's entrants
  static constexpr int kNew = 1;

  Verdict verdict = Verdict::kUndecided;
  Ratio ratio;  // new over old, with its 99% interval
  Samples old_ms;
  Samples new_ms;
};

// Times pairs until the whole interval has one verdict, or patience ends.
Duel run_duel(Timer& timer, double threshold);

}  // namespace kgen::judge
