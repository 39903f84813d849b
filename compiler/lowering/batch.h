// The batch rule: which tensors scale with the batch, or which op fixes it.
//
// While a graph is built, any input might scale, so a node's `batch_axis` follows the first axis of
// whichever input reaches it. Inputs whose first axes meet are tied together, and one whose samples
// an op mixes is pinned. At the end, the axes that are tied to the first input's remain.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "ir/graph.h"

namespace kgen::compiler {

class BatchRule {
 public:
  // Sets the batch axis of the graph's newest node. That of a reshape is taken as given.
  void follow(ir::Graph& graph);

  // The op at `origin` gives another result at another size of this node's batch axis.
  void pin(const ir::Graph& graph, ir::NodeId id, int origin, const std::string& reason);

  void finish(ir::Graph& graph);

 private:
  // Each is named by the node of its first input.
  struct Family {
    ir::NodeId tied_to = 0;
    std::optional<ir::FixedBatch> pinned;
  };

  ir::NodeId family_of(ir::NodeId id) const;
  void follow_map(ir::Graph& graph, ir::NodeId id);

  std::vector<Family> families_;  // one for each node; it means nothing without a batch axis
};

}  // namespace kgen::compiler
