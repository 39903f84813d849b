#include <algorithm>
#include <cstdint>
#include <filesystem>

#include "cli/console.h"
#include "cli/file_guard.h"
#include "cli/json_lines.h"
#include "cli/shared_options.h"
#include "runtime/program/program_file.h"
#include "support/error.h"
#include "support/spelling.h"
#include "tuner/store/cache_care.h"
#include "tuner/store/cache_export.h"
#include "tuner/store/cache_merge.h"

namespace kgen::cli {
namespace {

using tuner::CacheItem;

constexpr Option kPartial{"partial", nullptr, "also join sweeps that lack some of their shards"};
constexpr Option kComplete{"complete", nullptr,
                           "exit with 1 unless there is a sweep, and all could be joined"};
constexpr Option kCompleteFor{"complete-for", "SPEC...",
                              "exit with 1 unless the latest sweep of each of these is joined"};
constexpr Option kStale{"stale", nullptr, "also remove what another version's generator made"};
constexpr Option kOlderThan{"older-than", "TIME",
                            "also remove entries older than this, such as 30d"};
constexpr Option kDryRun{"dry-run", nullptr, "say what would be removed, and remove nothing"};
constexpr Option kAllowEstimated{"allow-estimated", nullptr,
                                 "also export winners that have never run on a GPU"};

std::vector<std::string> row_of(CacheItem item) {
  auto& fields = item.key.fields;
  std::string remark = item.is_noisy ? " (noisy)" : "";
  if (item.kind == CacheItem::Kind::kShard) remark += " (shard " + fields[tuner::kShardField] + ")";
  return {item.name,
          item.numerics.text(),
          fields["architecture"],
          fields[tuner::kGpuField],
          fields[tuner::kGeneratorField].substr(0, 8),
          time_text(item.time_ms),
          name_of(item.evidence),
          item.variant + remark};
}

std::string entries(size_t count) { return counted(count, "entry", "entries"); }

ExitStatus list(const Arguments& arguments) {
  Console console;
  const runtime::Cache cache = open_cache(arguments, console);
  const std::vector<CacheItem> items = tuner::survey(cache);
  Rows rows = {{"name", "precision", "arch", "GPU", "generator", "time", "evidence", "variant"}};
  int64_t bytes = 0;
  for (const CacheItem& item : items) {
    bytes += item.bytes;
    if (!item.problem.empty()) console.warn(item.problem);
    if (!item.variant.empty() && item.kind != CacheItem::Kind::kSegment)
      rows.push_back(row_of(item));
    if (arguments.has(kJson)) console.print(cache_item_json(item));
  }
  if (arguments.has(kJson)) return kDone;
  console.print(kgen::format("{}: {}, {}\n{}", cache.directory().string(), entries(items.size()),
                             bytes_text(bytes), rows.size() > 1 ? table(rows) : ""));
  return kDone;
}

ExitStatus verify(const Arguments& arguments) {
  Console console;
  const runtime::Cache cache = open_cache(arguments, console);
  if (arguments.has(kCache) && !std::filesystem::is_directory(cache.directory())) {
    throw InputError(kgen::format("{} is no folder; name a cache", cache.directory().string()));
  }
  std::vector<CacheItem> faulty = tuner::survey(cache);
  const size_t whole = std::erase_if(faulty, [](const auto& item) { return item.problem.empty(); });
  std::string text;
  for (const CacheItem& item : faulty) text += item.problem + "\n";
  text += kgen::format("{} whole, {} not{}\n", entries(whole), faulty.size(),
                       faulty.empty() ? "" : "; `kgen cache prune` removes the damaged ones");
  console.print(arguments.has(kJson) ? verify_json(whole, faulty) : text);
  return faulty.empty() ? kDone : kCheckFailed;
}

bool has_joined_all(const tuner::Merge& result) {
  return !result.joins.empty() && std::ranges::all_of(result.joins, &tuner::Join::is_joined);
}

bool has_joined(const tuner::Merge& result, const tuner::Workload& workload, Console& console) {
  const tuner::Join* latest = result.latest_sweep_of(workload.spec);
  if (!latest) console.warn("the cache has no shard of " + workload.spec.name);
  return latest && latest->is_joined();
}

ExitStatus merge(const Arguments& arguments) {
  std::vector<tuner::Workload> awaited;
  for (const std::string& spec : arguments.values(kCompleteFor)) {
    awaited.push_back(tuner::load_workload(spec));
  }
  Console console;
  const tuner::Merge result = tuner::merge(open_cache(arguments, console), arguments.specs,
                                           arguments.has(kPartial), console);
  std::string text = kgen::format("{} copied, {} kept, {} unreadable\n", entries(result.copied),
                                  result.kept, result.unreadable);
  for (const tuner::Join& join : result.joins) {
    const std::string sweep =
        kgen::format("{} (GPU: {}) in {} shards", join.name, join.gpu, join.shard_count);
    if (join.is_joined()) {
      text += kgen::format("joined {}: the winner is {}\n", sweep, join.variant);
    } else {
      console.warn(kgen::format("the sweep of {} is not joined: {}", sweep, join.problem));
    }
  }
  console.print(arguments.has(kJson) ? merge_json(result) : text);
  bool is_complete = !arguments.has(kComplete) || has_joined_all(result);
  for (const tuner::Workload& workload : awaited) {
    is_complete &= has_joined(result, workload, console);
  }
  return is_complete ? kDone : kCheckFailed;
}

ExitStatus prune(const Arguments& arguments) {
  const tuner::PruneOptions options{arguments.has(kStale), arguments.seconds(kOlderThan),
                                    arguments.has(kDryRun)};
  const std::vector<tuner::Workload> workloads = load_workloads(arguments);
  Console console;
  const std::vector<tuner::Removal> removals =
      tuner::prune(open_cache(arguments, console), options, workloads,
                   [&](const std::string& message) { console.warn(message); });
  Rows rows;
  int64_t bytes = 0;
  for (const tuner::Removal& removal : removals) {
    rows.push_back({removal.file.string(), removal.reason});
    bytes += removal.bytes;
  }
  console.print(arguments.has(kJson)
                    ? prune_json(removals, options.dry_run)
                    : kgen::format("{}{} {}, {}\n", table(rows),
                                   options.dry_run ? "would remove" : "removed",
                                   counted(removals.size(), "file"), bytes_text(bytes)));
  return kDone;
}

ExitStatus export_winners(const Arguments& arguments) {
  const std::string output = arguments.required(kProgramOutput);
  FileGuard(arguments, cache_directory(arguments)).writes(output);
  Console console;
  const std::vector<tuner::Tuned> winners = tuner::choose_exports(
      open_cache(arguments, console), load_workloads(arguments), arguments.has(kAllowEstimated));
  std::vector<runtime::Program> programs;
  Rows rows;
  for (const tuner::Tuned& winner : winners) {
    const runtime::Program& program = programs.emplace_back(winner.program);
    rows.push_back({program.name, program.numerics().text(),
                    kgen::format("batch {}", program.batch), program.architecture,
                    name_of(winner.evidence()), winner.record.variant});
  }
  runtime::write_program_file(output, programs);
  console.print(arguments.has(kJson) ? export_json(winners, output)
                                     : kgen::format("wrote {}\n{}", output, table(rows)));
  return kDone;
}

}  // namespace

std::vector<Command> cache_commands() {
  using enum Command::Specs;
  return {{"cache list", "List the cache's winners", "--json", kNone, {kCache, kJson}, list},
          {"cache verify",
           "Check every entry of the cache",
           "--cache shipped",
           kNone,
           {kCache, kJson},
           verify},
          {"cache merge",
           "Copy other caches into this one, and join the shards of sweeps",
           "shard-1 shard-2 --cache joined",
           kAny,
           {kPartial, kComplete, kCompleteFor, kCache, kJson},
           merge,
           {"cache", "DIR"}},
          {"cache prune",
           "Remove what is damaged or abandoned, and the former chains of these specs' names",
           "--stale --dry-run",
           kAny,
           {kStale, kOlderThan, kDryRun, kCache, kJson},
           prune},
          {"cache export",
           "Write the specs' winners, for every architecture cached, as one file to ship",
           "chain.yaml --output chain.kgen",
           kSeveral,
           {kProgramOutput, kBatches, kAllowEstimated, kPrecision, kDtype, kMemoryFormat, kCache,
            kJson},
           export_winners}};
}

}  // namespace kgen::cli
