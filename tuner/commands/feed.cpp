#include "tuner/commands/feed.h"

#include <algorithm>
#include <utility>

#include "compiler/lowering/lower.h"
#include "support/error.h"
#include "support/spelling.h"
#include "support/text.h"
#include "tuner/check/draw.h"
#include "tuner/check/indices.h"

namespace kgen::tuner {
namespace {

using Spare = runtime::TensorFiles::Spare;

bool belongs_to(const std::string& tensor, const std::string& layer) {
  if (!layer.empty()) return tensor.starts_with(layer + ".");
  return tensor.starts_with("weight") || tensor == "bias" || tensor.starts_with("running_");
}

// A checkpoint may hold a whole model. But a spare tensor of one of the spec's own layers means
// that the layer is not the one that was saved.
void tell_of(const std::vector<Spare>& spares, const Workload& workload, Progress& progress) {
  const std::vector<std::string> layers = compiler::layer_names(workload.spec);
  std::vector<std::string> others;
  for (const Spare& spare : spares) {
    if (spare.name.ends_with("num_batches_tracked")) continue;  // only training reads it
    const bool is_of_layer = std::ranges::any_of(
        layers, [&](const std::string& layer) { return belongs_to(spare.name, layer); });
    if (is_of_layer || spare.has_own_file) {
      progress.warn(escaped(kgen::format(
          "{}: '{}' is not used; {}", spare.file, spare.name,
          is_of_layer ? "its layer in the spec has no such tensor, so check that layer's arguments"
                      : "the spec has no tensor of that name, so give it as NAME=FILE")));
    } else {
      others.push_back(spare.name);
    }
  }
  if (others.empty()) return;
  progress.note(kgen::format("the spec has no use for {} in the files, such as '{}'",
                             counted(others.size(), "other tensor"), escaped(others.front())));
}

}  // namespace

Feed read_feed(const Workload& workload, const runtime::TensorFiles& source, Progress& progress) {
  std::vector<std::string> names;
  for (const TensorRecipe& recipe : recipes_for(workload.graph)) names.push_back(recipe.name);
  // First, since a misspelt name also leaves a tensor missing.
  const std::vector<Spare> spares = source.spares(names);

  const compiler::TensorDeclaration& declared = workload.spec.inputs.front();
  const bool has_batch = !declared.shape.empty();
  HostTensor first =
      source.read(declared.name, declared.shape, has_batch ? std::optional(0) : std::nullopt,
                  workload.graph[0].type);

  Feed feed{at_batch(workload, has_batch ? first.shape.front() : 1,
                     declared.name + " has a batch of",
                     kgen::format("Give {} samples", workload.graph.batch))};
  feed.tensors.push_back(std::move(first));
  for (const TensorRecipe& needed : recipes_for(feed.graph)) {
    if (needed.name != declared.name)
      feed.tensors.push_back(source.read(needed.name, needed.shape, std::nullopt, needed.type));
  }
  check_indices(feed.graph, feed.tensors);
  tell_of(spares, workload, progress);
  return feed;
}

}  // namespace kgen::tuner
