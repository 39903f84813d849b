#include "cli/shared_options.h"

#include <algorithm>
#include <charconv>
#include <optional>

#include "hardware/catalog.h"
#include "ir/print.h"
#include "support/environment.h"
#include "support/error.h"

namespace kgen::cli {
namespace {

constexpr Option kArch{"arch", "ARCH", "sm_80, sm_90... (default: the GPU's own, else sm_90)"};
constexpr Option kGpu{"gpu", "NAME|FILE",
                      "plan and price for h100-sxm, h100-pcie, h200, a100 or a file from `kgen "
                      "calibrate` (default: $KGEN_GPU, else the GPU in use, else by --arch)"};

std::optional<hardware::Gpu> description(const Arguments& arguments) {
  if (const auto given = arguments.value(kGpu)) return hardware::find_gpu(*given);
  const auto variable = environment_variable("KGEN_GPU");
  if (!variable) return std::nullopt;
  try {
    return hardware::find_gpu(*variable);
  } catch (const InputError& error) {
    throw InputError(kgen::format("KGEN_GPU: {}", error.what()));
  }
}

// The value that an option names, if it is given.
template <typename Value>
std::optional<Value> named(const Arguments& arguments, const Option& option,
                           std::optional<Value> (*find)(std::string_view), const char* choices) {
  const std::optional<std::string> word = arguments.value(option);
  if (!word) return std::nullopt;
  if (const std::optional<Value> value = find(*word)) return value;
  throw InputError(kgen::format("--{} is '{}'; give {}", option.name, *word, choices));
}

compiler::Overrides overrides(const Arguments& arguments) {
  return {named(arguments, kPrecision, ir::find_precision, "tf32, fp32, fp16 or bf16"),
          named(arguments, kDtype, find_float_type, "fp32, fp16 or bf16"),
          named(arguments, kMemoryFormat, find_memory_format, "contiguous or channels_last")};
}

// Each once, in the order given.
std::vector<int64_t> batches_of(const Arguments& arguments) {
  std::vector<int64_t> batches;
  for (const std::string& word : arguments.values(kBatches)) {
    int32_t batch = 0;
    const char* end = word.data() + word.size();
    if (std::from_chars(word.data(), end, batch).ptr != end || batch < 1) {
      throw InputError(kgen::format(
          "--batch has '{}'; give whole numbers from 1 to 2^31 - 1, as in --batch 1 8 64", word));
    }
    if (std::ranges::count(batches, batch) == 0) batches.push_back(batch);
  }
  return batches;
}

}  // namespace

std::vector<Option> with_shared_options(std::vector<Option> own) {
  own.insert(own.end(), {kDevice, kArch, kGpu, kPrecision, kDtype, kMemoryFormat, kCache, kJson});
  return own;
}

std::filesystem::path cache_directory(const Arguments& arguments) {
  if (const auto directory = arguments.value(kCache)) return *directory;
  return runtime::Cache::default_directory();
}

runtime::Cache open_cache(const Arguments& arguments, tuner::Progress& progress) {
  return {cache_directory(arguments),
          [&progress](const std::string& message) { progress.warn(message); }};
}

tuner::ManifestPlace manifest_place(const Arguments& arguments) {
  if (arguments.has(kManifest) &&
      (arguments.specs.size() > 1 || batches_of(arguments).size() > 1 || arguments.has(kOut))) {
    throw InputError(
        "--manifest names the file of one spec and batch; for several, give --out DIR in its "
        "place");
  }
  tuner::ManifestPlace place{.file = arguments.value(kManifest)};
  if (arguments.has(kOut)) place.directory = *arguments.value(kOut);
  return place;
}

std::vector<tuner::Workload> load_workloads(const Arguments& arguments) {
  const std::vector<int64_t> batches = batches_of(arguments);
  std::vector<tuner::Workload> workloads;
  for (const std::string& path : arguments.specs) {
    const tuner::Workload workload = tuner::load_workload(path, overrides(arguments));
    if (batches.empty()) workloads.push_back(workload);
    for (const int64_t batch : batches) workloads.push_back(tuner::with_batch(workload, batch));
  }
  return workloads;
}

tuner::Setup make_setup(const Arguments& arguments, tuner::Progress& progress) {
  tuner::WorkerOptions worker;
  worker.time_limit_s = arguments.seconds(kTimeLimit).value_or(worker.time_limit_s);
  return {tuner::choose_device(arguments.value(kDevice).value_or("auto"), arguments.value(kArch),
                               description(arguments)),
          open_cache(arguments, progress), progress, arguments.values(kVariant), worker};
}

void announce_device(const Arguments& arguments, const tuner::Setup& setup) {
  if (arguments.value(kDevice).value_or("auto") != "auto") return;
  const tuner::Device& device = setup.device;
  setup.progress.note(device.is_gpu()
                          ? kgen::format("using {}, the {}", device.name(), device.gpu.name)
                          : kgen::format("using the emulator ({})", device.why_no_gpu));
}

std::string heading(const std::vector<tuner::Workload>& all, const tuner::Workload& workload,
                    const Arguments& arguments) {
  const std::string gap = &workload == &all.front() ? "" : "\n";
  return arguments.has(kBatches) ? kgen::format("{}Batch {}\n", gap, workload.graph.batch) : gap;
}

std::string choice_text(const tuner::Choice& choice) {
  constexpr const char* kSources[] = {"chosen by hand", "the cached winner",
                                      "the model's first choice (not tuned yet)", "the fallback"};
  return kgen::format("{}, {}", choice.record.variant, kSources[static_cast<int>(choice.source)]);
}

}  // namespace kgen::cli
