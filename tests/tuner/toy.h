// A chain that doubles rows of 64 values, and hand-written programs for it, right and wrong.
#pragma once

#include <cstdint>
#include <string>

#include "ir/graph.h"
#include "runtime/program/program.h"

namespace kgen::tuner::toy {

ir::Graph graph_of(const std::string& spec_text);
ir::Graph graph(int64_t batch);

inline constexpr const char* kRight = "y[i] = 2 * x[i];";

// One kernel of a block for each row. `body` sees x, y, workspace, batch and its element's index i.
runtime::Program program(const std::string& kernel, const std::string& body, int64_t batch);

}  // namespace kgen::tuner::toy
