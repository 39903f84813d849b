#include "compiler/plan/make_plans.h"

#include <llvm/ADT/STLExtras.h>

#include <tuple>

#include "compiler/plan/fuse.h"
#include "compiler/rewrite.h"

namespace kgen::compiler {
namespace {

struct Offer {
  const char* name;
  Policy policy;
};

constexpr Offer kOffers[] = {
    {"plain", {}},
    {"maps", {true, Reach::kMaps}},
    {"fused", {true, Reach::kWindows}},
    {"fused-twice", {true, Reach::kWindows, true}},
    {"channels", {true, Reach::kChannels}},
    {"channels-twice", {true, Reach::kChannels, true}},
    {"rows", {true, Reach::kRows}},
};

bool same_kernels(const ir::Plan& a, const ir::Plan& b) {
  const auto content = [](const ir::Kernel& kernel) {
    return std::tie(kernel.tensor_cores, kernel.nodes, kernel.stores, kernel.partials);
  };
  return std::equal(a.kernels.begin(), a.kernels.end(), b.kernels.begin(), b.kernels.end(),
                    [&](const auto& x, const auto& y) { return content(x) == content(y); });
}

}  // namespace

std::vector<ir::Plan> make_plans(const ir::Graph& as_written) {
  const ir::Graph graph = rewrite(as_written);
  std::vector<ir::Plan> plans;
  for (const auto& [name, policy] : kOffers) {
    ir::Plan plan = fuse(graph, policy);
    plan.name = name;
    if (llvm::none_of(plans, [&](const ir::Plan& other) { return same_kernels(plan, other); })) {
      plans.push_back(std::move(plan));
    }
  }
  return plans;
}

}  // namespace kgen::compiler
