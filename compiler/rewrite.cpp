#include "compiler/rewrite.h"

#include "ir/verify.h"

namespace kgen::compiler {

ir::Graph rewrite(const ir::Graph& graph) {
  ir::verify(graph, "lowering");
  return graph;
}

}  // namespace kgen::compiler
