#include "tuner/winners.h"

#include <unistd.h>

#include <system_error>
#include <utility>

#include "codegen/nvrtc/compile.h"
#include "codegen/nvrtc/library.h"
#include "ir/print.h"
#include "support/error.h"
#include "support/hash.h"
#include "tuner/identity.h"
#include "tuner/report/statistics.h"

namespace kgen::tuner {
namespace {

// Raise the number with any change to how candidates are checked, ranked or timed.
constexpr const char* kProtocol = "cuda_events 1";

Device any_device_like(const Device& device) { return {Device::Kind::kEmulator, device.target}; }

std::optional<Tuned> find_for(const Device& device, const Workload& workload, const Setup& setup) {
  const runtime::CacheKey key = key_for(workload.graph, device);
  std::optional<runtime::CacheEntry> entry = setup.cache.find(key);
  if (!entry) return std::nullopt;
  std::optional<Record> record = decode_record(entry->details);
  if (!record) {
    setup.progress.warn(kgen::format("ignoring {}: it holds no record of a tuning",
                                     setup.cache.path_of(key).string()));
    return std::nullopt;
  }
  entry->program.name = workload.spec.name;  // specs with one graph share the entry
  return Tuned{std::move(entry->program), std::move(*record)};
}

bool store_for(const Device& device, const Workload& workload, const Tuned& tuned,
               const Setup& setup) {
  return setup.cache.store({key_for(workload.graph, device), tuned.program, tuned.evidence(),
                            tuned.time_ms(), encode_record(tuned.record)});
}

}  // namespace

runtime::Evidence Tuned::evidence() const {
  return record.measurement ? runtime::Evidence::kMeasured : runtime::Evidence::kEstimated;
}

double Tuned::time_ms() const {
  return record.measurement ? report::summarize(record.measurement->samples_ms).mean
                            : record.estimated_ms;
}

runtime::CacheKey key_for(const ir::Graph& graph, const Device& device) {
  return {fingerprint(ir::print(graph)),
          {{"precision", std::string(ir::name_of(graph.precision))},
           {"architecture", codegen::nvrtc::architecture_name(device.target.compute_capability)},
           {"GPU", device.is_gpu() ? device.gpu.name : "any"},
           {"NVRTC version", codegen::nvrtc::library().version()},
           {"protocol", kProtocol},
           {"generator", generator_identity()}}};
}

std::optional<Tuned> find_tuned(const Workload& workload, const Setup& setup) {
  return find_for(setup.device, workload, setup);
}

std::optional<Tuned> find_usable(const Workload& workload, const Setup& setup) {
  std::optional<Tuned> tuned = find_tuned(workload, setup);
  if (tuned || !setup.device.is_gpu()) return tuned;
  return find_for(any_device_like(setup.device), workload, setup);
}

void check_writable(const std::filesystem::path& cache_directory) {
  namespace fs = std::filesystem;
  std::error_code unreadable;
  fs::path nearest = fs::absolute(cache_directory, unreadable);
  while (nearest.has_relative_path() && !fs::exists(nearest, unreadable)) {
    nearest = nearest.parent_path();
  }
  if (fs::is_directory(nearest, unreadable) && access(nearest.c_str(), W_OK | X_OK) == 0) return;
  throw MachineError(kgen::format(
      "the cache {} cannot be written; choose another folder with --cache or KGEN_CACHE",
      cache_directory.string()));
}

bool store_tuned(const Workload& workload, const Tuned& tuned, const Setup& setup) {
  const bool is_stored = store_for(setup.device, workload, tuned, setup);
  if (setup.device.is_gpu()) store_for(any_device_like(setup.device), workload, tuned, setup);
  return is_stored;
}

}  // namespace kgen::tuner
