// The analyses that finish a decoded kernel, whose branch targets are resolved.
#pragma once

#include <cstdint>
#include <vector>

#include "emulator/code/kernel.h"

namespace kgen::emulator {

// The first instruction of each basic block in ascending order, then the length of the code.
std::vector<uint32_t> find_basic_blocks(const Kernel& kernel);

// Sets each instruction's rank so that running the lowest first makes divergent lanes meet again
// where the hardware's would: after an `if`, and at the exit of a loop.
void rank_for_reconvergence(Kernel& kernel, const std::vector<uint32_t>& block_starts);

// Replaces register numbers by offsets. PTX never reuses a register, so temporaries are made to
// share rows: a warp then fits in the host's cache.
void assign_registers(Kernel& kernel, uint32_t num_registers,
                      const std::vector<uint32_t>& block_starts);

}  // namespace kgen::emulator
