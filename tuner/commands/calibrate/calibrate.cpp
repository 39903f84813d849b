#include "tuner/commands/calibrate/calibrate.h"

#include <algorithm>
#include <chrono>
#include <system_error>

#include "codegen/nvrtc/compile.h"
#include "hardware/catalog.h"
#include "support/error.h"
#include "support/files.h"
#include "support/parallel.h"
#include "support/spelling.h"
#include "tuner/commands/calibrate/file.h"
#include "tuner/commands/calibrate/rig_process.h"
#include "tuner/commands/calibrate/suite.h"
#include "tuner/gpu/lock.h"
#include "tuner/report/markup.h"
#include "tuner/report/view.h"

namespace kgen::calibrate {
namespace {

namespace fs = std::filesystem;
using Clock = std::chrono::steady_clock;
using enum Result::Outcome;

constexpr int64_t kArenaInL2s = 16;
constexpr double kBudgetForTrials = 0.9;  // the rest is for the fit and the file

Chip chip_of(const tuner::Device& device) {
  Chip chip{device.target.compute_capability, 2, device.target.shared_bytes(), 128 << 10};
  chip.arena_bytes = kArenaInL2s * chip.l2_bytes;
  if (!device.is_gpu()) return chip;

  const runtime::Driver driver = runtime::Driver::open_gpu();
  const auto attribute = [&](CUdevice_attribute which) {
    int value = 0;  // a CUdevice is its ordinal
    driver.check(driver->cuDeviceGetAttribute(&value, which, device.gpu.ordinal),
                 "read the device's properties");
    return value;
  };
  chip.sm_count = device.gpu.sm_count;
  chip.shared_bytes = attribute(CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN);
  chip.l2_bytes = attribute(CU_DEVICE_ATTRIBUTE_L2_CACHE_SIZE);
  chip.arena_bytes =
      std::min(kArenaInL2s * chip.l2_bytes, device.gpu.memory_bytes / 8) / 1024 * 1024;
  return chip;
}

std::vector<RecordedSweep> read_sweeps(const Request& request, tuner::Progress& progress) {
  std::vector<RecordedSweep> sweeps;
  std::vector<std::string> untimed;
  for (const std::string& file : request.manifests) {
    const std::vector<RecordedSweep> recorded = sweeps_in(file);
    if (recorded.empty()) untimed.push_back(file);
    for (const RecordedSweep& sweep : recorded) {
      if (request.device.is_gpu() && sweep.device != request.device.gpu.name) {
        throw InputError(kgen::format(
            "{} was timed on the {}, and this GPU is the {}; leave it out, or tune its chain here",
            file, report::plain_text(sweep.device), request.device.gpu.name));
      }
      if (std::ranges::find(sweeps, sweep) == sweeps.end()) sweeps.push_back(sweep);
    }
  }
  if (!untimed.empty()) progress.warn("there is no timed sweep to fit in " + join(untimed, ", "));
  return sweeps;
}

// Finding this out at the first write would waste the GPU's time.
void check_writable(const fs::path& output) {
  std::error_code unknown;
  if (fs::is_directory(output, unknown) || !output.has_filename()) {
    throw InputError(kgen::format("{} is a folder; give --output a file's name", output.string()));
  }
  if (fs::exists(output, unknown)) return;
  if (const std::error_code error = why_unwritable(fs::absolute(output).parent_path())) {
    throw InputError(kgen::format("cannot write {}: {}; give --output another place",
                                  output.string(), error.message()));
  }
}

template <typename Read>
bool is_read_by(Read read, const fs::path& file) {
  if (std::error_code unknown; !fs::is_regular_file(file, unknown)) return false;
  try {
    read(file);
    return true;
  } catch (const InputError&) {
    return false;
  }
}

// `--output runs/*.json` makes the first manifest the output.
void check_nothing_is_lost(const Request& request) {
  const char* lost = nullptr;
  if (is_read_by(report::read_manifest, request.output)) lost = "a manifest";
  if (!request.device.is_gpu() && is_read_by(hardware::find_gpu, fs::absolute(request.output))) {
    lost = "a GPU's description";
  }
  if (!lost) return;
  throw InputError(kgen::format("{} is {}, and would be lost; give --output another file",
                                request.output.string(), lost));
}

class Session {
 public:
  Session(const Request& request, tuner::Progress& progress)
      : request_(request),
        progress_(progress),
        sweeps_(read_sweeps(request, progress)),
        calibration_{request.device, chip_of(request.device)},
        rig_(request.device, calibration_.chip, request.worker) {
    for (Benchmark& benchmark : make_suite(calibration_.chip)) {
      calibration_.results.push_back({std::move(benchmark)});
    }
  }

  Calibration run() && {
    const std::vector<Result>& results = calibration_.results;
    const size_t essential = std::ranges::count_if(
        results, [](const Result& result) { return result.benchmark.sets != nullptr; });
    compile(0, essential);
    if (request_.device.is_gpu()) {
      const auto asked = Clock::now();
      const auto on_wait = [&] {
        progress_.note("waiting for another kgen that times on " + request_.device.name());
      };
      if (auto lock = tuner::lock_gpu(request_.device.gpu, on_wait))
        lock_.emplace(std::move(*lock));
      start_ += Clock::now() - asked;
    }
    measure(0, essential);
    save();
    compile(essential, results.size());
    measure(essential, results.size());
    save();
    return std::move(calibration_);
  }

 private:
  double seconds_left() const {
    return kBudgetForTrials * request_.budget_s -
           std::chrono::duration<double>(Clock::now() - start_).count();
  }
  bool is_wanted(const Benchmark& benchmark) const {
    return !is_stranded_ && (benchmark.sets || seconds_left() > 0);
  }

  // Why the kernel cannot measure what it should, if so.
  std::optional<std::string> why_unfit(const Kernel& kernel) const {
    try {
      return codegen::nvrtc::why_rejected(codegen::nvrtc::compile(
          kernel.name, kernel.source, calibration_.chip.compute_capability));
    } catch (const InternalError& error) {
      const std::string_view message = error.what();  // the whole source, and then NVRTC's log
      const std::string_view complaint = message.substr(
          std::min(message.find("error", message.rfind("The log:")), message.size()));
      return kgen::format("it does not compile: {}", complaint.substr(0, complaint.find('\n')));
    }
  }

  // Compilations are remembered, so this only spreads them over the cores.
  void compile(size_t first, size_t end) {
    progress_.advance("compiling the microbenchmarks", 0, 0);
    std::vector<const Benchmark*> distinct;
    for (size_t i = first; i < end; ++i) {
      const Benchmark& benchmark = calibration_.results[i].benchmark;
      const auto kernel_name = [](const Benchmark* other) { return other->kernel.name; };
      if (std::ranges::count(distinct, benchmark.kernel.name, kernel_name) == 0) {
        distinct.push_back(&benchmark);
      }
    }
    parallel_for(std::ssize(distinct), [&](int64_t i) {
      if (is_wanted(*distinct[i])) why_unfit(distinct[i]->kernel);
    });
  }

  void measure(size_t first, size_t end) {
    std::vector<Result>& results = calibration_.results;
    for (size_t i = first; i < end && is_wanted(results[i].benchmark); ++i) {
      Result& result = results[i];
      progress_.advance(request_.device.is_gpu() ? "measuring" : "rehearsing",
                        static_cast<int64_t>(i), std::ssize(results));
      if (const auto reason = why_unfit(result.benchmark.kernel)) {
        fail(result, *reason);
      } else if (rig_.is_running() || start_rig(i)) {
        try {
          const double share_s = seconds_left() / static_cast<double>(results.size() - i);
          result.timings = rig_.run(i, result.benchmark.kernel, share_s);
          result.outcome = request_.device.is_gpu() ? kMeasured : kRehearsed;
        } catch (const Error& error) {
          fail(result, error.what());
        }
      }
    }
  }

  // Without a rig, the benchmarks from `next` on all fail. Only where the machine refuses the first
  // one is there nothing to be kept.
  bool start_rig(size_t next) {
    try {
      rig_.start();
      return true;
    } catch (const Error& error) {
      if (next == 0 && dynamic_cast<const MachineError*>(&error)) throw;
      const std::string reason = kgen::format("the device could not be set up: {}", error.what());
      progress_.warn(reason);
      for (Result& result : std::span(calibration_.results).subspan(next)) {
        result.outcome = kFailed;
        result.reason = reason;
      }
      is_stranded_ = true;
      return false;
    }
  }

  void fail(Result& result, const std::string& reason) {
    result.outcome = kFailed;
    result.reason = reason;
    progress_.warn(kgen::format("{} failed: {}", result.benchmark.name, reason));
    save();
  }

  void save() {
    if (request_.device.is_gpu()) describe();
    write_file_atomically(request_.output, file_text(calibration_));
  }

  void describe() {
    const hardware::Gpu& before = request_.device.target;
    Description description = measure_rates(before, calibration_.chip, calibration_.results);
    if (description.gpu == measured_) return;
    measured_ = description.gpu;

    const Fit fit = fit_to_sweeps(measured_, sweeps_);
    description.gpu = fit.gpu;
    description.gpu.name = "calibrated";
    description.gpu.title = "calibrated " + request_.device.gpu.name;
    for (const auto member : fit.fitted) {
      std::string& source = description.sources[rate_at(member).name];
      source = kgen::format("Fitted to the sweeps of {}, starting from {:.4g}. That was: {}",
                            counted(fit.chains, "chain"), measured_.*member, source);
    }
    calibration_.description = std::move(description);
    calibration_.judgements = judge_held_out(before, measured_, sweeps_);
  }

  const Request& request_;
  tuner::Progress& progress_;
  Clock::time_point start_ = Clock::now();
  std::vector<RecordedSweep> sweeps_;
  Calibration calibration_;
  hardware::Gpu measured_;  // from which the latest fit started
  std::optional<FileLock> lock_;
  RigProcess rig_;
  bool is_stranded_ = false;
};

}  // namespace

std::vector<const Result*> Calibration::with_outcome(Result::Outcome outcome) const {
  std::vector<const Result*> found;
  for (const Result& result : results) {
    if (result.outcome == outcome) found.push_back(&result);
  }
  return found;
}

Calibration calibrate(const Request& request, tuner::Progress& progress) {
  check_writable(request.output);
  check_nothing_is_lost(request);
  return Session(request, progress).run();
}

}  // namespace kgen::calibrate
