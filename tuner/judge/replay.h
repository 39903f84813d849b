// Trying a strategy on a recorded sweep, without a GPU.
#pragma once

#include <vector>

#include "tuner/judge/race.h"

namespace kgen::judge {

struct Replay {
  static constexpr int kRaces = 200;
  static constexpr double kNearBest = 1.02;

  std::vector<int> wins;       // of each entrant
  double near_best_share = 0;  // of the races, whose winner is within kNearBest of the best
  double mean_loss = 0;        // the winner's recorded time over the best one's, less 1
  double mean_trials = 0;      // in a race
};

// `recorded` has each entrant's trials in one unit, in the model's order. Only the first
// `candidates` race, on trials drawn from their own; the best is that of all.
Replay replay(const std::vector<Samples>& recorded, int candidates, const Strategy& strategy);

}  // namespace kgen::judge
