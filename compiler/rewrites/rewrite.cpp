#include "compiler/rewrites/rewrite.h"

#include "compiler/rewrites/passes.h"
#include "ir/verify.h"

namespace kgen::compiler {

std::span<const Pass> rewrite_passes() {
  static constexpr Pass kPasses[] = {
      {"windows_to_reductions", windows_to_reductions},  // first, so that pools join the algebra
      {"simplify", simplify},
      {"hoist_means", hoist_means},
      {"split_moments", split_moments},  // after hoisting, to share the means that it has moved
      {"keep_near_certainty", keep_near_certainty},  // while the maxima are still there
      {"drop_needless_maxima", drop_needless_maxima},
      {"keep_tiny_values", keep_tiny_values},
  };
  return kPasses;
}

ir::Graph rewrite(const ir::Graph& graph) {
  ir::Graph result = graph;
  for (const Pass& pass : rewrite_passes()) {
    result = pass.run(result);
    ir::verify(result, pass.name);
  }
  return result;
}

}  // namespace kgen::compiler
