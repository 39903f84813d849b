#include "tuner/store/winners.h"

#include <nlohmann/json.hpp>
#include <string_view>
#include <system_error>
#include <utility>

#include "codegen/nvrtc/compile.h"
#include "codegen/nvrtc/library.h"
#include "compiler/lowering/lower.h"
#include "hardware/json.h"
#include "ir/print.h"
#include "support/error.h"
#include "support/files.h"
#include "support/hash.h"
#include "tuner/base/identity.h"
#include "tuner/store/linking.h"
#include "tuner/store/record_json.h"

namespace kgen::tuner {
namespace {

// Raise the number with any change to how candidates are checked, ranked or timed.
constexpr const char* kProtocol = "cuda_events 3";

Device any_device_like(const Device& device) { return {Device::Kind::kEmulator, device.target}; }

constexpr std::string_view kSegmentPrefix = "segment ";
constexpr std::string_view kFirstChoicePrefix = "first choice for ";

runtime::CacheKey key_of(std::string workload, ir::Precision precision, const Device& device,
                         const judge::Shard& shard) {
  runtime::CacheKey key{
      std::move(workload),
      {{"precision", std::string(ir::name_of(precision))},
       {"architecture", codegen::nvrtc::architecture_name(device.target.compute_capability)},
       {kGpuField, device.is_gpu() ? device.gpu.name : kAnyGpu},
       {"NVRTC version", codegen::nvrtc::library().version()},
       {"protocol", kProtocol},
       {kGeneratorField, generator_identity()}}};
  if (!shard.is_whole()) key.fields[kShardField] = shard.text();
  return key;
}

runtime::CacheKey first_choice_key(const compiler::Segment& segment, const Device& device) {
  runtime::CacheKey key = key_for(segment, device);
  key.workload.insert(0, kFirstChoicePrefix);
  key.fields["GPU description"] = fingerprint(hardware::to_json(device.target).dump());
  return key;
}

std::optional<Tuned> serviceable(const std::optional<runtime::CacheEntry>& entry,
                                 const Setup& setup) {
  if (!entry) return std::nullopt;
  std::optional<Tuned> tuned = tuned_in(*entry);
  if (!tuned) {
    setup.progress.warn(kgen::format("ignoring {}: it holds no record of a tuning",
                                     setup.cache.path_of(entry->key).string()));
    return std::nullopt;
  }
  // A measurement stands, whatever ranked its sweep. An estimate is only as good as its rates.
  const Record& record = tuned->record;
  if (!record.is_measured() && !have_same_figures(record.priced_for, setup.device.target)) {
    return std::nullopt;
  }
  return tuned;
}

std::optional<Tuned> find_under(const runtime::CacheKey& key, const Workload& workload,
                                const Setup& setup) {
  std::optional<Tuned> tuned = serviceable(setup.cache.find(key), setup);
  if (tuned) label(tuned->program, workload);
  return tuned;
}

// Of the segment's own entry and those of chains like it, the latest with the best evidence.
std::optional<Tuned> find_under(const runtime::CacheKey& key, const compiler::Segment& segment,
                                const Setup& setup) {
  const auto merit = [](const Tuned& tuned) {
    return std::pair(tuned.evidence(), tuned.record.unix_time_s);
  };
  // Of a chain's damaged entry, it is the chain that tells.
  const runtime::Cache quiet(setup.cache.directory(), [](const std::string&) {});
  std::optional<Tuned> best = serviceable(setup.cache.find(key), setup);
  for (const runtime::CacheEntry& entry : quiet.find_name(key.workload)) {
    if (entry.key.fields != key.fields || !decode_record(entry.details)) continue;
    std::optional<Tuned> chain = serviceable(entry, setup);
    if (!chain || chain->record.chosen_by_hand) continue;
    if (!best || merit(*chain) > merit(*best)) best = std::move(chain);
  }
  if (!best || !take_names(best->program, segment.graph)) return std::nullopt;
  best->record.segments.clear();
  return best;
}

}  // namespace

runtime::Evidence Tuned::evidence() const {
  return record.is_measured() ? runtime::Evidence::kMeasured : runtime::Evidence::kEstimated;
}

std::string workload_key(const ir::Graph& graph) { return fingerprint(ir::print(graph)); }

std::vector<std::string> workload_keys(const compiler::Spec& spec) {
  std::vector<std::string> keys;
  for (const ElementType dtype : kFloatTypes) {
    for (const MemoryFormat format : kMemoryFormats) {
      ir::Graph graph;
      try {
        graph = compiler::lower(with_overrides(spec, {.dtype = dtype, .memory_format = format}));
      } catch (const InputError&) {
        continue;  // a `matmul` of a tensor with a type of its own allows no other
      }
      for (const ir::Precision precision : ir::kPrecisions) {
        graph.precision = precision;
        keys.push_back(workload_key(graph));
      }
    }
  }
  return keys;
}

runtime::CacheKey key_for(const ir::Graph& graph, const Device& device, const judge::Shard& shard) {
  return key_of(workload_key(graph), graph.precision, device, shard);
}

runtime::CacheKey key_for(const compiler::Segment& segment, const Device& device,
                          const judge::Shard& shard) {
  return key_of(workload_key(segment), segment.graph.precision, device, shard);
}

std::string workload_key(const compiler::Segment& segment) {
  return std::string(kSegmentPrefix) + fingerprint(segment.definition);
}

bool is_of_segment(const runtime::CacheKey& key) {
  return key.workload.starts_with(kSegmentPrefix);
}

bool is_first_choice(const runtime::CacheKey& key) {
  return key.workload.starts_with(kFirstChoicePrefix);
}

runtime::CacheEntry entry_for(runtime::CacheKey key, const Tuned& tuned) {
  return {std::move(key), tuned.program, tuned.evidence(), tuned.time_ms(),
          encode_record(tuned.record)};
}

std::optional<Tuned> tuned_in(const runtime::CacheEntry& entry) {
  std::optional<Record> record = decode_record(entry.details);
  if (!record) return std::nullopt;
  return Tuned{entry.program, std::move(*record)};
}

std::optional<Tuned> find_tuned(const Workload& workload, const Setup& setup,
                                const judge::Shard& shard) {
  return find_under(key_for(workload.graph, setup.device, shard), workload, setup);
}

std::optional<Tuned> find_usable(const Workload& workload, const Setup& setup) {
  std::optional<Tuned> tuned = find_tuned(workload, setup);
  if (tuned || !setup.device.is_gpu()) return tuned;
  return find_under(key_for(workload.graph, any_device_like(setup.device)), workload, setup);
}

std::optional<Tuned> find_tuned(const compiler::Segment& segment, const Setup& setup,
                                const judge::Shard& shard) {
  return find_under(key_for(segment, setup.device, shard), segment, setup);
}

std::optional<Tuned> find_usable(const compiler::Segment& segment, const Setup& setup) {
  std::optional<Tuned> tuned = find_tuned(segment, setup);
  if (tuned || !setup.device.is_gpu()) return tuned;
  return find_under(key_for(segment, any_device_like(setup.device)), segment, setup);
}

std::optional<Tuned> find_first_choice(const compiler::Segment& segment, const Setup& setup) {
  return find_under(first_choice_key(segment, setup.device), segment, setup);
}

void store_first_choice(const compiler::Segment& segment, const Tuned& choice, const Setup& setup) {
  setup.cache.store(entry_for(first_choice_key(segment, setup.device), choice));
}

std::filesystem::path journal_file(const runtime::Cache& cache, const runtime::CacheKey& key) {
  return cache.path_of(key).replace_extension(kJournalExtension);
}

bool is_writable(const std::filesystem::path& cache_directory) {
  return !why_unwritable(cache_directory);
}

void check_writable(const std::filesystem::path& cache_directory) {
  if (is_writable(cache_directory)) return;
  throw MachineError(kgen::format(
      "the cache {} cannot be written; choose another folder with --cache or KGEN_CACHE",
      cache_directory.string()));
}

bool store_tuned(runtime::CacheKey key, const Tuned& tuned, const runtime::Cache& cache) {
  const bool is_stored = cache.store(entry_for(key, tuned));
  share_as_segment(key, tuned.record, cache);
  if (std::exchange(key.fields[kGpuField], kAnyGpu) != kAnyGpu &&
      !key.fields.contains(kShardField)) {
    cache.store(entry_for(key, tuned));
    share_as_segment(key, tuned.record, cache);
  }
  return is_stored;
}

void share_as_segment(const runtime::CacheKey& key, const Record& record,
                      const runtime::Cache& cache) {
  if (record.segments.size() == 1 && !record.segments[0].tuning) {
    cache.add_name(record.segments[0].workload, key);
  }
}

}  // namespace kgen::tuner
