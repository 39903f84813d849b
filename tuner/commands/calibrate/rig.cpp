#include "tuner/commands/calibrate/rig.h"

#include <algorithm>
#include <chrono>
#include <cmath>
#include <utility>

#include "runtime/tensor_map.h"
#include "support/error.h"
#include "support/quantile.h"
#include "tuner/judge/protocol.h"

namespace kgen::calibrate {
namespace {

constexpr double kTrialMs = 4;  // beside which a kernel's first and last microseconds vanish
constexpr double kSustainedTrialMs = 10;
constexpr double kSustainedMs = 2000;
constexpr size_t kFewestTrials = 5, kMostTrials = 40;
constexpr unsigned kMostRounds = 1 << 22;
constexpr unsigned kRehearsedLaps = 3;  // of a ring, which shows both parities reused

Trial summarize(const std::vector<Stamps>& blocks, double event_ms) {
  std::vector<double> cycles, clocks_ghz;
  unsigned long long first_ns = blocks.front().start.ns, last_ns = 0;
  for (const auto& [start, stop] : blocks) {
    if (start.ns == 0 || stop.ns < start.ns || stop.cycles <= start.cycles) {
      throw KernelError("a block did not record its clocks");
    }
    cycles.push_back(static_cast<double>(stop.cycles - start.cycles));
    // The timer may tick only once a microsecond.
    if (stop.ns > start.ns) clocks_ghz.push_back(cycles.back() / (stop.ns - start.ns));
    first_ns = std::min(first_ns, start.ns);
    last_ns = std::max(last_ns, stop.ns);
  }
  return {median(std::move(cycles)), clocks_ghz.empty() ? 0 : median(std::move(clocks_ghz)),
          static_cast<double>(last_ns - first_ns), event_ms};
}

int64_t most_blocks(const Benchmark& benchmark) {
  return std::ranges::max(benchmark.launches, {}, &Launch::blocks).blocks;
}

}  // namespace

// A benchmark that is ready to be launched.
class Rig::Loaded {
 public:
  Loaded(Rig& rig, const Benchmark& benchmark, const std::string& image)
      : rig_(rig),
        driver_(rig.context_.driver()),
        benchmark_(benchmark),
        stamps_(rig.context_, most_blocks(benchmark) * int64_t{sizeof(Stamps)}),
        start_(rig.context_),
        stop_(rig.context_),
        module_(rig.context_, benchmark.kernel.name, image),
        kernel_(module_.kernel(benchmark.kernel.name, static_cast<int>(benchmark.shared_bytes))) {
    if (benchmark.has_map) encode_map(benchmark.launches.front().arguments);
  }

  // `meanwhile` is called while the device works.
  Trial run(unsigned rounds, const std::function<void()>& meanwhile = [] {}) {
    stamps_.fill(0);
    // The flush also keeps the device busy until the launches have been queued.
    if (benchmark_.pace == Pace::kAfterFlush) rig_.l2_evictor_.fill(0);
    start_.record();
    for (const Launch& launch : benchmark_.launches) enqueue(launch, rounds);
    stop_.record();
    meanwhile();
    rig_.context_.synchronize();
    rig_.on_trial_();

    std::vector<Stamps> blocks(benchmark_.launches.back().blocks);
    rig_.context_.download(blocks.data(), stamps_.address(), blocks.size() * sizeof(Stamps));
    return summarize(blocks, stop_.milliseconds_since(start_));
  }

  // It grows from one round, so that no launch is long on a slow device. Of two trials the shorter
  // counts, since another process may take the device for a while.
  unsigned rounds_that_take(double target_ms) {
    for (unsigned rounds = 1;;) {
      const double time_ms = std::min(run(rounds).event_ms, run(rounds).event_ms);
      if (time_ms >= 0.8 * target_ms || rounds == kMostRounds) return rounds;
      const double wanted = std::ceil(rounds * std::min(target_ms / time_ms, 32.0));
      rounds = static_cast<unsigned>(std::min<double>(wanted, kMostRounds));
    }
  }

 private:
  // The input as one matrix, in a map of the kind that the tensor kernels use.
  void encode_map(const Arguments& arguments) {
    constexpr int64_t kPitchBytes = int64_t{4} * kPitchFloats;
    const int64_t rows = rig_.input_.bytes() / kPitchBytes, bytes = rows * kPitchBytes;
    const runtime::TensorMap recipe{
        .type = runtime::TensorMap::Type::kTfloat32,
        .sizes = {{kPitchFloats}, {rows}, {1}, {1}, {1}},
        .strides_bytes = {kPitchBytes, bytes, bytes, bytes},
        .box = {static_cast<int>(arguments.row_floats), static_cast<int>(arguments.rows), 1, 1, 1},
        .swizzle_bytes = arguments.row_floats == hardware::kSwizzleRowFloats ? 128 : 0,
        .l2_promotion_bytes = 128};
    driver_.check(runtime::encode_map(driver_, recipe, rig_.input_.address(), /*batch=*/1, map_),
                  "encode the tensor map");
  }

  void enqueue(const Launch& launch, unsigned rounds) {
    Arguments arguments = launch.arguments;
    arguments.stamps = stamps_.address();
    arguments.input += rig_.input_.address();
    arguments.output += rig_.output_.address();
    arguments.rounds = rounds;
    void* parameters[] = {&arguments, &map_};
    driver_.check(driver_->cuLaunchKernel(kernel_, launch.blocks, 1, 1, benchmark_.threads, 1, 1,
                                          benchmark_.shared_bytes, nullptr, parameters, nullptr),
                  "run the kernel");
  }

  CUtensorMap map_{};
  Rig& rig_;
  const runtime::Driver& driver_;
  const Benchmark& benchmark_;
  runtime::Buffer stamps_;
  runtime::Event start_, stop_;
  runtime::LoadedModule module_;
  CUfunction kernel_;
};

Rig::Rig(const runtime::Context& context, const Chip& chip, std::function<void()> on_trial)
    : context_(context),
      chip_(chip),
      on_trial_(std::move(on_trial)),
      input_(context, chip.arena_bytes),
      output_(context, chip.arena_bytes),
      l2_evictor_(context, context.driver().is_emulator()
                               ? chip.l2_bytes
                               : judge::CudaEventsProtocol::kFlushBytes) {
  if (!context.driver().is_emulator()) meter_.emplace(context.device().uuid);
}

void Rig::fill_input(const std::string& image) {
  const Launch launch{int64_t{8} * chip_.sm_count,
                      {.floats = static_cast<uint64_t>(input_.bytes() / 4)}};
  const Benchmark fill{.kernel = fill_kernel(), .threads = kStreamThreads, .launches = {launch}};
  Loaded(*this, fill, image).run(1);
}

Timings Rig::run(const Benchmark& benchmark, const std::string& image, double seconds) {
  using Clock = std::chrono::steady_clock;
  const auto deadline = Clock::now() + std::chrono::duration<double>(seconds);
  Loaded loaded(*this, benchmark, image);
  const bool has_rounds = benchmark.pace == Pace::kRepeated || benchmark.pace == Pace::kSustained;
  if (context_.driver().is_emulator()) {
    const unsigned depth = std::max(benchmark.launches.front().arguments.depth, 1u);
    loaded.run(has_rounds ? kRehearsedLaps * depth : 1);
    return {};
  }

  loaded.run(1);  // the driver loads a kernel when it is first launched
  if (benchmark.pace == Pace::kSustained) {
    Timings timings{loaded.rounds_that_take(kSustainedTrialMs)};
    while (static_cast<double>(timings.trials.size()) < kSustainedMs / kSustainedTrialMs) {
      timings.trials.push_back(loaded.run(timings.rounds));
    }
    loaded.run(timings.rounds, [&] { timings.power = meter_->read(); });
    return timings;
  }
  Timings timings{has_rounds ? loaded.rounds_that_take(kTrialMs) : 1};
  std::vector<Trial>& trials = timings.trials;
  while (trials.size() < kFewestTrials ||
         (trials.size() < kMostTrials && Clock::now() < deadline)) {
    trials.push_back(loaded.run(timings.rounds));
  }
  return timings;
}

}  // namespace kgen::calibrate
