#include "tuner/store/cache_export.h"

#include <cstdint>
#include <map>
#include <set>
#include <tuple>
#include <utility>

#include "codegen/kernel/storage.h"
#include "support/error.h"
#include "tuner/base/identity.h"

namespace kgen::tuner {
namespace {

std::vector<Tuned> best_of_each_architecture(const runtime::Cache& cache, const ir::Graph& graph) {
  using Merit = std::tuple<runtime::Evidence, bool, int64_t>;
  std::map<std::string, std::pair<Merit, Tuned>> best;
  for (runtime::CacheEntry& entry : cache.find_workload(workload_key(graph))) {
    std::optional<Tuned> tuned = tuned_in(entry);
    if (!tuned || entry.key.fields.contains(kShardField)) continue;
    const Merit merit = {entry.evidence, entry.key.fields[kGeneratorField] == generator_identity(),
                         tuned->record.unix_time_s};
    const auto rival = best.find(entry.program.architecture);
    if (rival == best.end() || rival->second.first < merit) {
      best[entry.program.architecture] = {merit, std::move(*tuned)};
    }
  }
  std::vector<Tuned> winners;
  for (auto& [architecture, found] : best) winners.push_back(std::move(found.second));
  return winners;
}

}  // namespace

std::vector<Tuned> choose_exports(const runtime::Cache& cache, std::span<const Workload> workloads,
                                  bool allow_estimated) {
  std::vector<Tuned> exports;
  std::set<std::tuple<std::string, ir::Precision, std::string, int64_t>> selectors;
  for (const Workload& workload : workloads) {
    const auto& [spec, graph] = workload;
    const std::string numerics = codegen::interface_of(graph).numerics().text();
    if (!selectors.emplace(spec.name, graph.precision, numerics, graph.batch).second) {
      throw InputError(kgen::format(
          "two specs are named {}, and a loader could not tell them apart; rename one", spec.name));
    }
    std::vector<Tuned> winners = best_of_each_architecture(cache, graph);
    if (winners.empty()) {
      throw InputError(kgen::format(
          "the cache {} has no winner for {} at {} and a batch of {}; run `kgen tune` first",
          cache.directory().string(), spec.name, numerics, graph.batch));
    }
    for (Tuned& winner : winners) {
      if (!winner.record.is_measured() && !allow_estimated) {
        throw InputError(
            kgen::format("the {} winner of {} is estimated, and has never run on a GPU; tune it on "
                         "one, or give --allow-estimated",
                         winner.program.architecture, spec.name));
      }
      label(winner.program, workload);
      winner.program.evidence = winner.evidence();
      exports.push_back(std::move(winner));
    }
  }
  return exports;
}

}  // namespace kgen::tuner
