// Which step of a model computes each node. There is a step for each layer; see segments.h.
#pragma once

#include <set>
#include <vector>

#include "ir/graph.h"

namespace kgen::compiler {

class Assignment {
 public:
  static constexpr int kNoStep = -1;

  // `joined` are the Concats that no kernel computes, since their parts are stored into them. Such
  // a one has the step of its last part.
  explicit Assignment(const ir::Graph& graph, const std::set<ir::NodeId>& joined = {});

  const std::vector<ir::NodeId>& layers() const { return layers_; }  // one for each step
  bool varies(ir::NodeId id) const { return nodes_[id].varies; }     // with the model's inputs
  // Inputs have no step. Nor have views and work on weights alone, which each reader repeats.
  int step_of(ir::NodeId id) const { return is_computed(id) ? nodes_[id].step : kNoStep; }

 private:
  struct Facts {
    bool is_live = false;
    bool varies = false;
    int step = kNoStep;
    bool follows_layer = false;  // it might be in the epilogue of its step's layer
    bool is_joined = false;
    bool is_inside_attention = false;  // which is one layer
  };

  bool is_computed(ir::NodeId id) const;
  void follow_operands(ir::NodeId id);
  void join_readers();

  const ir::Graph& graph_;
  std::vector<Facts> nodes_;
  std::vector<ir::NodeId> layers_;
};

}  // namespace kgen::compiler
