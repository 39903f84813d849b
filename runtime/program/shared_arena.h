// Lets the programs of one chain, tuned for different batches, keep their weights in one arena.
#pragma once

#include <span>

#include "runtime/program/program.h"

namespace kgen::runtime {

// Moves each layer's packed weights so that those which two programs pack alike lie in one place.
// All programs then have the same `packed_bytes`, and no linkage.
void share_packed_arena(std::span<Program> programs);

}  // namespace kgen::runtime
