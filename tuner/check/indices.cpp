#include "tuner/check/indices.h"

#include <algorithm>

#include "ir/dependence.h"
#include "support/error.h"
#include "tuner/check/reference.h"

namespace kgen::tuner {

void check_indices(const ir::Graph& graph, const Tensors& tensors) {
  for (const ir::Node& node : graph.nodes) {
    const auto* gather = node.as<ir::Gather>();
    for (size_t i = 0; gather && i < gather->axes.size(); ++i) {
      const ir::NodeId indices = node.operands[1 + i];
      const std::vector<ir::NodeId> sources = ir::ancestors(graph, indices);
      std::vector<std::string> names;
      for (const ir::NodeId id : sources) {
        if (const std::string* name = graph[id].tensor_name())
          names.push_back(kgen::format("'{}'", *name));
      }
      if (names.empty() ||
          std::ranges::any_of(sources, [&](ir::NodeId id) { return graph[id].is_product(); })) {
        continue;
      }
      ir::Graph part = graph;
      part.outputs = {{"indices", indices}};
      const auto [least, most] =
          std::ranges::minmax(evaluate_reference(part, tensors).front().values);
      const int64_t rows = graph[node.operands[0]].shape[gather->axes[i]];
      if (least >= 0 && most < static_cast<float>(rows)) continue;
      const ir::Origin& origin = graph.origins[node.origin];
      const std::string subject = names.size() == 1
                                      ? kgen::format("tensor {} gives", names.front())
                                      : kgen::format("tensors {} give", join(names, " and "));
      throw InputError(origin.where,
                       kgen::format("{} {} the index {:.0f}, but its table has {} rows; give "
                                    "indices from 0 to {}",
                                    subject, origin.op, least < 0 ? least : most, rows, rows - 1));
    }
  }
}

}  // namespace kgen::tuner
