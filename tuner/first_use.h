// A program that was not tuned on this GPU model has never met it, and is checked there first.
#pragma once

#include <cstdint>

#include "tuner/choice.h"

namespace kgen::tuner {

// The same choice if it agrees with the plain variant on the setup's GPU; else, with a warning, the
// plain variant. The cache remembers a pass. `batch` is that of the launch to come.
Choice prove_on_gpu(Choice choice, int64_t batch, const Workload& workload, const Setup& setup);

}  // namespace kgen::tuner
