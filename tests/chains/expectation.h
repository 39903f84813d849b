// What a right implementation may give for each element, however ill-conditioned the chain is.
//
// The reference is run several more times, with each node's result moved at random by as much as
// that node's own arithmetic may err. How far an element then strays is what the rest of the chain
// makes of such errors, and a few times that is allowed. Beside a step, or in an exponential, few
// runs may all stray to one side. So a lone element beyond that is right if some later run, with no
// margin at all, strays as far.
#pragma once

#include <optional>
#include <span>
#include <string>
#include <vector>

#include "ir/reference/evaluate.h"
#include "tuner/check/tensors.h"

namespace kgen::testing {

// kTf32 stands for any precision that rounds a layer's operands, and takes the fast forms of maps.
enum class Arithmetic { kFp64, kFp32, kTf32 };

ir::Bindings bindings_of(const tuner::Tensors& tensors);

class Expectation {
 public:
  Expectation(const ir::Graph& graph, const tuner::Tensors& tensors, Arithmetic arithmetic);

  // The first element that is wrong, if there is one. Outputs are in the graph's order.
  std::optional<std::string> mismatch(std::span<const ir::Tensor> outputs) const;

 private:
  struct Element {
    size_t output, at;
  };

  // Takes out those that a further run reaches or passes.
  void drop_reachable(std::vector<Element>& elements, std::span<const ir::Tensor> outputs) const;

  ir::Graph graph_;
  tuner::Tensors tensors_;
  Arithmetic arithmetic_;
  std::vector<ir::Tensor> expected_;
  std::vector<std::vector<double>> allowed_;  // infinite where rounding decides if it is finite
};

}  // namespace kgen::testing
