// A spec and its graph.
#pragma once

#include <cstdint>
#include <filesystem>
#include <string>

#include "compiler/spec/spec.h"
#include "hardware/gpu.h"
#include "ir/graph.h"
#include "runtime/program/program.h"

namespace kgen::tuner {

struct Workload {
  compiler::Spec spec;
  ir::Graph graph;  // as written
};

Workload load_workload(const std::filesystem::path& spec_path,
                       const compiler::Overrides& overrides = {});

// Throws InputError, at the op that fixes the batch, if the chain cannot take it.
Workload with_batch(Workload workload, int64_t batch);
// The same for its graph alone. `subject` and `remedy` word the error.
ir::Graph at_batch(const Workload& workload, int64_t batch, const std::string& subject,
                   const std::string& remedy);

// Gives a program what it says of its spec, since specs with the same graph share cache entries.
void label(runtime::Program& program, const Workload& workload);

// What no program for the graph beats: its useful FLOPs, or its least bytes, at the full rate.
double floor_ms(const ir::Graph& graph, const hardware::Gpu& gpu);

}  // namespace kgen::tuner
