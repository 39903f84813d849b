// Tells the user of segments that are estimated far above their floors, and why.
#pragma once

#include "tuner/base/progress.h"
#include "tuner/store/record.h"

namespace kgen::tuner {

// `record` is the whole graph's.
void warn_of_cliffs(const ir::Graph& graph, const Record& record, Progress& progress);

}  // namespace kgen::tuner
