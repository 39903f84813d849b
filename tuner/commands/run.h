// A chain's outputs on a user's tensors.
#pragma once

#include <optional>

#include "tuner/choice.h"
#include "tuner/commands/feed.h"

namespace kgen::tuner {

struct RunResult {
  std::optional<Choice> choice;  // none on the reference device
  Tensors outputs;
};

RunResult run(const Workload& workload, const Feed& feed, const Setup& setup);

}  // namespace kgen::tuner
