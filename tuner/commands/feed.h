// The tensors that `kgen run` is given.
#pragma once

#include "runtime/tensor_io/tensor_files.h"
#include "tuner/base/progress.h"
#include "tuner/base/workload.h"
#include "tuner/check/tensors.h"

namespace kgen::tuner {

// A user's inputs and weights.
struct Feed {
  ir::Graph graph;  // the workload's, at the batch of these tensors
  Tensors tensors;
};

// Tells of the tensors that it leaves. The batch is the first input's; if the chain cannot take it,
// the InputError is located at the op that fixes the batch.
Feed read_feed(const Workload& workload, const runtime::TensorFiles& source, Progress& progress);

}  // namespace kgen::tuner
