// A spec and its graph.
#pragma once

#include <filesystem>
#include <optional>

#include "compiler/spec/spec.h"
#include "hardware/gpu.h"
#include "ir/graph.h"
#include "runtime/program/program.h"
#include "runtime/tensor_io/tensor_files.h"
#include "tuner/base/progress.h"
#include "tuner/check/tensors.h"

namespace kgen::tuner {

struct Workload {
  compiler::Spec spec;
  ir::Graph graph;  // as written
};

Workload load_workload(const std::filesystem::path& spec_path,
                       const compiler::Overrides& overrides = {});

// Throws InputError, at the op that fixes the batch, if the chain cannot take it.
Workload with_batch(Workload workload, int64_t batch);

// Gives a program what it says of its spec, since specs with the same graph share cache entries.
void label(runtime::Program& program, const Workload& workload);

// What no program for the graph beats: its useful FLOPs, or its least bytes, at the full rate.
double floor_ms(const ir::Graph& graph, const hardware::Gpu& gpu);

// A user's inputs and weights.
struct Feed {
  ir::Graph graph;  // the workload's, at the batch of these tensors
  Tensors tensors;
};

// Tells of the tensors that it leaves. The batch is the first input's; if the chain cannot take it,
// the InputError is located at the op that fixes the batch.
Feed read_feed(const Workload& workload, const runtime::TensorFiles& source, Progress& progress);

}  // namespace kgen::tuner
