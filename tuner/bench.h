// Timing a program again, without tuning.
#pragma once

#include <filesystem>
#include <optional>

#include "tuner/setup.h"
#include "tuner/winners.h"
#include "tuner/workload.h"

namespace kgen::tuner {

// The program of the file, or else the cached winner, checked and timed under the full protocol.
// The cache does not change.
Tuned bench(const Workload& workload, const Setup& setup,
            const std::optional<std::filesystem::path>& program_file);

// Checks and times it on the setup's GPU, and puts the results in its record.
void measure_again(Tuned& tuned, const Workload& workload, const Setup& setup);

// Whether the program has the graph's inputs, weights and outputs, at the graph's batch.
bool fits(const runtime::Program& program, const ir::Graph& graph);

// Of the file's programs that fit the workload and run on the device, the one nearest to it in
// name, precision and batch. Throws InputError if there is none, or nothing to choose by.
Tuned take_from_file(const std::filesystem::path& file, const Workload& workload,
                     const Device& device);

// The graph at the looser of its own precision and the program's: what the program can be held to.
ir::Graph at_precision_of(const runtime::Program& program, ir::Graph graph);

}  // namespace kgen::tuner
