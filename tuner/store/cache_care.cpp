#include "tuner/store/cache_care.h"

#include <algorithm>
#include <chrono>
#include <map>
#include <set>
#include <system_error>
#include <utility>

#include "support/container.h"
#include "tuner/base/identity.h"
#include "tuner/store/record_json.h"
#include "tuner/store/winners.h"

namespace kgen::tuner {
namespace {

namespace fs = std::filesystem;
using Kind = CacheItem::Kind;

// No write takes this long, even where two machines' clocks disagree.
constexpr double kAbandonedWriteS = 3600;
constexpr double kAbandonedSweepS = 7 * 24 * 3600;

int64_t size_of(const fs::path& file) {
  std::error_code gone;
  const auto bytes = fs::file_size(file, gone);
  return gone ? 0 : static_cast<int64_t>(bytes);
}

double age_s(const fs::path& file) {
  std::error_code gone;
  const fs::file_time_type written = fs::last_write_time(file, gone);
  if (gone) return 0;
  return std::chrono::duration<double>(fs::file_time_type::clock::now() - written).count();
}

CacheItem inspect(const runtime::Cache& cache, const fs::path& file) {
  CacheItem item{.file = file, .bytes = size_of(file)};
  try {
    const runtime::CacheEntry entry = cache.read(file);
    item.kind = Kind::kAuxiliary;
    item.key = entry.key;
    item.name = entry.program.name;
    item.numerics = entry.program.numerics();
    item.evidence = entry.evidence;
    item.time_ms = entry.time_ms;
    if (const auto record = decode_record(entry.details); record && !is_first_choice(entry.key)) {
      item.kind = entry.key.fields.contains(kShardField) ? Kind::kShard : Kind::kWinner;
      if (is_of_segment(entry.key)) item.kind = Kind::kSegment;
      item.variant = record->variant;
      item.is_noisy = record->is_noisy();
    }
  } catch (const DamagedFileError& error) {
    item.problem = error.what();
  } catch (const Error& error) {
    item.kind = Kind::kUnreadable;
    item.problem = error.what();
  }
  return item;
}

class Pruner {
 public:
  Pruner(const runtime::Cache& cache, const PruneOptions& options, const runtime::Cache::Warn& warn)
      : cache_(cache), options_(options), warn_(warn) {}

  void prune_entries() {
    for (const fs::path& file : cache_.entry_files()) {
      // A tuner may be about to put a good entry in a bad one's place.
      const auto held = options_.dry_run ? std::nullopt : runtime::Cache::hold(file);
      if (const auto reason = why_unwanted(inspect(cache_, file))) remove(file, *reason);
    }
  }

  // Lock files stay: a process that waits on one that was removed would lock nothing.
  void prune_leftovers() {
    std::vector<std::pair<fs::path, const char*>> leftovers;
    for (const char* folder : {"entries", "names"}) {
      std::error_code error;
      fs::recursive_directory_iterator next(cache_.directory() / folder, error);
      for (; next != fs::end(next); next.increment(error)) {
        const fs::path& file = next->path();
        if (is_unfinished_write(file) && age_s(file) > kAbandonedWriteS) {
          leftovers.emplace_back(file, "an abandoned write");
        } else if (file.extension() == kJournalExtension && age_s(file) > kAbandonedSweepS) {
          leftovers.emplace_back(file, "an abandoned sweep");
        }
      }
    }
    for (const auto& [file, reason] : leftovers) remove(file, reason);
  }

  void prune_former_names(std::span<const Workload> current) {
    std::map<std::string, std::vector<Workload>> by_name;
    for (const Workload& workload : current) by_name[workload.spec.name].push_back(workload);
    for (const auto& [name, workloads] : by_name) {
      for (const fs::path& marker : cache_.name_files(name)) {
        const fs::path entry = cache_.entry_file_of(marker);
        if (std::ranges::any_of(workloads, [&](const auto& each) { return is_of(entry, each); }))
          continue;
        remove(marker, kgen::format("the name {} for a former chain", name));
      }
    }
  }

  void prune_dangling_names() {
    for (const fs::path& marker : cache_.name_files()) {
      const fs::path entry = cache_.entry_file_of(marker);
      std::error_code unknown;
      if (removed_.contains(entry) || (!fs::exists(entry, unknown) && !unknown)) {
        remove(marker, "a name without an entry");
      }
    }
  }

  std::vector<Removal> removals;

 private:
  // With any options, `--batch` among them.
  bool is_of(const fs::path& entry, const Workload& workload) const {
    const auto lies_with = [&](const compiler::Spec& spec) {
      return std::ranges::any_of(workload_keys(spec), [&](const std::string& key) {
        return cache_.path_of({key}).parent_path() == entry.parent_path();
      });
    };
    if (lies_with(workload.spec)) return true;
    try {
      const runtime::Program program = cache_.read(entry).program;
      return program.chain_digest && lies_with(with_batch(workload, program.batch).spec);
    } catch (const Error&) {
      return false;  // it is unreadable, or the spec takes no other batch
    }
  }

  std::optional<std::string> why_unwanted(const CacheItem& item) const {
    if (item.kind == Kind::kDamaged) return "damaged";
    if (item.kind == Kind::kUnreadable) return std::nullopt;
    const auto generator = item.key.fields.find(kGeneratorField);
    if (options_.stale && generator != item.key.fields.end() &&
        generator->second != generator_identity()) {
      return item.name + ", from another generator";
    }
    if (options_.older_than_s && age_s(item.file) > *options_.older_than_s) {
      return item.name + ", too old";
    }
    return std::nullopt;
  }

  void remove(const fs::path& file, const std::string& reason) {
    if (removed_.contains(file)) return;
    const int64_t bytes = size_of(file);
    std::error_code error;
    if (!options_.dry_run) fs::remove(file, error);
    if (error) return warn_(kgen::format("cannot remove {}: {}", file.string(), error.message()));
    removed_.insert(file);
    removals.push_back({file, bytes, reason});
  }

  const runtime::Cache& cache_;
  const PruneOptions& options_;
  const runtime::Cache::Warn& warn_;
  std::set<fs::path> removed_;
};

}  // namespace

const char* name_of(Kind kind) {
  constexpr const char* kNames[] = {"winner",    "shard",   "segment",
                                    "auxiliary", "damaged", "unreadable"};
  return kNames[static_cast<int>(kind)];
}

std::vector<CacheItem> survey(const runtime::Cache& cache) {
  std::vector<CacheItem> items;
  for (const fs::path& file : cache.entry_files()) items.push_back(inspect(cache, file));
  std::stable_sort(items.begin(), items.end(),
                   [](const CacheItem& a, const CacheItem& b) { return a.name < b.name; });
  return items;
}

std::vector<Removal> prune(const runtime::Cache& cache, const PruneOptions& options,
                           std::span<const Workload> current, const runtime::Cache::Warn& warn) {
  Pruner pruner(cache, options, warn);
  pruner.prune_entries();
  pruner.prune_leftovers();
  pruner.prune_former_names(current);
  pruner.prune_dangling_names();
  return std::move(pruner.removals);
}

}  // namespace kgen::tuner
