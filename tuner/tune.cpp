#include "tuner/tune.h"

#include <algorithm>
#include <chrono>
#include <ctime>
#include <sstream>
#include <utility>

#include "codegen/nvrtc/library.h"
#include "ir/print.h"
#include "support/files.h"
#include "support/hash.h"
#include "tuner/cost_model.h"
#include "tuner/identity.h"
#include "tuner/report/statistics.h"
#include "tuner/search.h"

namespace kgen::tuner {
namespace {

// A mean less certain than this share of itself was taken on a disturbed GPU.
constexpr double kNoisyShare = 0.02;
// The floor is a sustained rate, and a short burst may pass it; but not by this much.
constexpr double kImplausibleShareOfFloor = 0.7;
// A tolerance this wide lets a wrong kernel through.
constexpr double kWeakTolerance = 0.1;

// Whether a GPU's name, as its driver gives it, has each word of a name such as "H100 PCIe".
bool is_model(std::string driver_name, const std::string& model) {
  if (driver_name == "NVIDIA H100 80GB HBM3") driver_name += " SXM";  // it names no form factor
  std::replace(driver_name.begin(), driver_name.end(), '-', ' ');
  std::istringstream words(model);
  bool has_words = false;
  for (std::string word; words >> word; has_words = true) {
    if ((" " + driver_name + " ").find(" " + word + " ") == std::string::npos) return false;
  }
  return has_words;
}

Winner search(const ir::Graph& graph, Sweep& sweep, const Setup& setup, const Budget& budget) {
  if (!setup.device.is_gpu()) return search_on_emulator(graph, sweep, budget, setup.progress);
  GpuWorker worker(setup.device.gpu.ordinal, setup.worker);
  return search_on_gpu(graph, sweep, budget, worker, setup.progress);
}

Tuned find_winner(const Workload& workload, const Setup& setup, const Budget& budget) {
  const Device& device = setup.device;
  Sweep sweep(workload.graph, device.target);
  sweep.restrict_to(setup.variants);
  Winner winner = search(workload.graph, sweep, setup, budget);

  Tuned tuned{*winner.candidate->program,
              {.variant = winner.candidate->variant,
               .parameters = winner.candidate->definition.parameters,
               .chosen_by_hand = !setup.variants.empty(),
               .estimated_ms = winner.candidate->estimated_ms,
               .floor_ms = floor_ms(workload.graph),
               .check = winner.check,
               .sweep = sweep.attempts(),
               .unix_time_s = std::time(nullptr)}};
  tuned.program.name = workload.spec.name;
  if (device.is_gpu()) {
    tuned.record.measurement = {device.gpu.name, device.gpu.compute_capability,
                                device.gpu.memory_bytes, device.driver_version,
                                std::move(winner.samples_ms)};
  }
  return tuned;
}

void warn_of_doubts(const Tuned& tuned, Progress& progress) {
  const Record& record = tuned.record;
  if (record.check.tolerance > kWeakTolerance) {
    progress.warn(
        kgen::format("rounding alone moves this chain's outputs so far that the check, at a "
                     "tolerance of {:.2g}, "
                     "says little; --precision fp32 checks more tightly",
                     record.check.tolerance));
  }
  if (!record.measurement) return;
  const double uncertainty =
      report::summarize(record.measurement->samples_ms).mean_margin / tuned.time_ms();
  if (uncertainty > kNoisyShare) {
    progress.warn(kgen::format(
        "the time is noisy (+-{:.1f}%); if other work shares the GPU, tune again with --force",
        100 * uncertainty));
  }
  if (is_model(record.measurement->gpu_name, kModelGpu) &&
      tuned.time_ms() < kImplausibleShareOfFloor * record.floor_ms) {
    progress.warn(kgen::format("{:.4g} ms is far under the floor of {:.4g} ms; do not trust it",
                               tuned.time_ms(), record.floor_ms));
  }
}

// The winner, and whether it came from the cache.
std::pair<Tuned, bool> find_or_tune(const Workload& workload, const Setup& setup,
                                    const TuneOptions& options) {
  const runtime::CacheKey key = key_for(workload.graph, setup.device);
  const bool may_reuse = !options.force && setup.variants.empty();
  const auto cached = [&] { return may_reuse ? find_tuned(workload, setup) : std::nullopt; };
  if (auto tuned = cached()) return {std::move(*tuned), true};

  check_writable(setup.cache.directory());  // now, and not after minutes of work
  const auto lock = setup.cache.lock(
      key, [&] { setup.progress.note("waiting for another process that tunes the same chain"); });
  if (auto tuned = cached()) return {std::move(*tuned), true};
  if (const auto reason = may_reuse ? setup.cache.explain_miss(key) : std::nullopt) {
    setup.progress.note("not in the cache: " + *reason);
  }

  Tuned tuned = find_winner(workload, setup, Budget(options.budget_s));
  if (!store_tuned(workload, tuned, setup)) {
    setup.progress.note("the cache keeps its measured winner, which an estimate never replaces");
  }
  return {std::move(tuned), false};
}

std::string manifest_text(const Workload& workload, const Tuned& tuned) {
  Record details = tuned.record;
  details.measurement.reset();  // the manifest has its own place for that
  const bool is_measured = tuned.record.measurement.has_value();
  return report::make_manifest(
      {.name = workload.spec.name,
       .description = workload.spec.description,
       .expression = ir::print(workload.graph),
       .seed = kDefaultSeed,
       .kgen_version = kgen_version(),
       .nvrtc_version = codegen::nvrtc::library().version(),
       .correctness = {.comparator = "rms_error_over_spread",
                       .reference = is_measured
                                        ? "the plain variant on the GPU, itself checked "
                                          "against fp64 at a small batch"
                                        : "fp64 evaluation, at a small batch on the emulator",
                       .max_absolute_error = details.check.max_absolute_error},
       .measurement = tuned.record.measurement,
       .observed_at = std::chrono::system_clock::from_time_t(details.unix_time_s),
       .details = encode_record(details)},
      tuned.program);
}

// A cache hit gives the same file again, and a new tuning never replaces an older one's.
std::string manifest_name(const std::string& name, std::time_t time, const std::string& text) {
  std::tm utc;
  char stamp[32];
  std::strftime(stamp, sizeof stamp, "%Y%m%dT%H%M%SZ", gmtime_r(&time, &utc));
  return kgen::format("{}-{}-{:.8}.json", name, stamp, fingerprint(text));
}

std::vector<Comparison> compare_with_baselines(const Workload& workload, const Tuned& tuned) {
  const auto& measurement = tuned.record.measurement;
  std::vector<Comparison> comparisons;
  for (const compiler::Baseline& baseline : workload.spec.baselines) {
    comparisons.push_back({baseline});
    if (measurement && is_model(measurement->gpu_name, baseline.gpu) &&
        baseline.precision == workload.graph.precision &&
        baseline.input_shape == workload.spec.inputs.front().shape) {
      comparisons.back().speedup = baseline.mean_ms / tuned.time_ms();
    }
  }
  return comparisons;
}

}  // namespace

TuneResult tune(const Workload& workload, const Setup& setup, const TuneOptions& options) {
  if (setup.device.kind == Device::Kind::kReference) {
    throw InputError("the reference runs no kernels to tune; give --device auto, cuda or emulator");
  }
  const auto [tuned, cache_hit] = find_or_tune(workload, setup, options);
  setup.cache.add_name(workload.spec.name, key_for(workload.graph, setup.device));
  warn_of_doubts(tuned, setup.progress);

  const std::string text = manifest_text(workload, tuned);
  const std::filesystem::path manifest =
      options.manifest.value_or(options.manifest_directory /
                                manifest_name(workload.spec.name, tuned.record.unix_time_s, text));
  write_file_atomically(manifest, text);
  return {tuned, cache_hit, manifest, compare_with_baselines(workload, tuned)};
}

}  // namespace kgen::tuner
