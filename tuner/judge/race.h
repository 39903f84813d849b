// Finding the fastest of many entrants with few trials.
//
// Each is screened beside one common entrant, the anchor, and is known from then on by its ratio to
// it. So a ranking holds across a drifting clock, an interruption and different GPUs.
#pragma once

#include <optional>
#include <vector>

#include "tuner/judge/timer.h"

namespace kgen::judge {

struct Strategy {
  int screening_trials = 15;
  int finalists = 4;
  int final_trials = 40;
};

struct Standing {
  int entrant = 0;
  double ratio = 1;  // to the anchor
};

struct Screening {
  Samples ratios;  // to the anchor, trial by trial
  double median_ms = 0;
};

Screening screen(Timer& timer, int entrant, int anchor, int trials);

// The entrants by their ratios, the fastest first.
std::vector<int> rank(std::vector<Standing> standings);

// Likewise, but the leaders are timed again, together. The incumbent, or else the leader, keeps
// first place unless another beats it beyond the noise.
std::vector<int> run_final(Timer& timer, const std::vector<Standing>& standings,
                           std::optional<int> incumbent, const Strategy& strategy);

// The winner's ratio to the anchor, from fresh trials: those that chose it flatter it.
double confirm_ratio(Timer& timer, int winner, int anchor);

// All of the above, for entrants that never fail. The first is the anchor.
Standing race(Timer& timer, const std::vector<int>& entrants, const Strategy& strategy);

}  // namespace kgen::judge
