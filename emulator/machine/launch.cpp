#include "emulator/machine/launch.h"

#include <sched.h>

#include <algorithm>
#include <cfenv>
#include <numeric>
#include <system_error>
#include <utility>

#include "emulator/base/pool.h"

namespace kgen::emulator {
namespace {

using namespace std::chrono_literals;

constexpr auto kTimeWorthThreads = 300us;
constexpr auto kProgressInterval = 100ms;

struct Stopped {};

uint64_t num_cores() {
  cpu_set_t allowed;
  return sched_getaffinity(0, sizeof allowed, &allowed) == 0 ? CPU_COUNT(&allowed) : 1;
}

// The caller may have set flush-to-zero or a rounding mode for its own code.
class DefaultFloatEnvironment {
 public:
  DefaultFloatEnvironment() {
    std::fegetenv(&saved_);
    std::fesetenv(FE_DFL_ENV);
  }
  ~DefaultFloatEnvironment() { std::fesetenv(&saved_); }

 private:
  std::fenv_t saved_;
};

}  // namespace

Region::Region(std::shared_ptr<Allocation> allocation, const Settings& settings)
    : allocation(std::move(allocation)), slot(slot_of(this->allocation->address)) {
  const uint64_t bytes = this->allocation->bytes;
  if (settings.checks) shadow.emplace(bytes);
  if (settings.counters) {
    sectors_read.emplace(bytes);
    sectors_written.emplace(bytes);
  }
}

Launch::Launch(LaunchConfig config, GlobalMemory& memory)
    : config_(std::move(config)),
      memory_(memory),
      num_blocks_(config_.selected_blocks ? config_.selected_blocks->size()
                                          : config_.grid_blocks()) {
  if (config_.settings.counters) result_.block_counters.resize(num_blocks_);
  // Stepping by a number coprime to the count visits every block once, and needs no table.
  if (config_.settings.seed && num_blocks_ > 1) {
    shuffle_stride_ = scramble(config_.settings.seed) % num_blocks_;
    while (std::gcd(shuffle_stride_, num_blocks_) != 1) ++shuffle_stride_;
  }
}

LaunchResult Launch::run(LaunchConfig config, GlobalMemory& memory) {
  Launch launch(std::move(config), memory);
  launch.work(true);
  for (const std::future<void>& helper : launch.helpers_) {
    while (helper.wait_for(kProgressInterval) != std::future_status::ready) {
      launch.report_progress(Timer::now());
    }
  }
  if (launch.host_failure_) std::rethrow_exception(launch.host_failure_);
  return std::move(launch.result_);
}

void Launch::work(bool is_launching_thread) {
  static auto& idle_blocks = *new Pool<Block>(64);  // outlives any thread that is still launching
  const DefaultFloatEnvironment environment;
  std::unique_ptr<Block> block;
  try {
    block = idle_blocks.take();
    block->attach(*this);
    if (is_launching_thread) launching_block_ = block.get();
    for (uint64_t turn; (turn = num_started_++) < num_blocks_; ++num_done_) {
      const auto nth = static_cast<uint64_t>(
          (static_cast<__uint128_t>(turn) * shuffle_stride_ + config_.settings.seed) % num_blocks_);
      block->run(config_.selected_blocks ? (*config_.selected_blocks)[nth] : nth);
      if (config_.settings.counters) result_.block_counters[nth] = block->meter.total();
    }
  } catch (const Stopped&) {  // whoever stopped it has said why
  } catch (Report& report) {
    const std::lock_guard lock(mutex_);
    if (!stopping_.exchange(true)) result_.error = std::move(report);
  } catch (...) {
    const std::lock_guard lock(mutex_);
    if (!stopping_.exchange(true)) host_failure_ = std::current_exception();
  }
  if (is_launching_thread) launching_block_ = nullptr;
  if (block) idle_blocks.give_back(std::move(block));
}

void Launch::poll(const Block& block) {
  if (&block == launching_block_) {
    const auto now = Timer::now();
    if (!has_started_helpers_ && now - started_ > kTimeWorthThreads) start_helpers();
    report_progress(now);
  }
  if (stopping_) throw Stopped{};
}

// Threads live only as long as their launch, so a process may fork between launches.
void Launch::start_helpers() {
  has_started_helpers_ = true;
  const uint64_t threads = config_.settings.threads ? config_.settings.threads : num_cores();
  const uint64_t blocks_left = num_blocks_ - num_started_;
  try {
    while (helpers_.size() < std::min(threads - 1, blocks_left)) {
      helpers_.push_back(std::async(std::launch::async, [this] { work(false); }));
    }
  } catch (const std::system_error&) {  // out of threads: go on with those that there are
  }
}

void Launch::report_progress(Timer::time_point now) {
  if (!config_.progress || now - last_progress_ < kProgressInterval) return;
  last_progress_ = now;
  if (!config_.progress(num_done_, num_blocks_) && !stopping_.exchange(true)) {
    result_.was_stopped = true;
  }
}

Region* Launch::region_near(uint64_t address) {
  const std::lock_guard lock(mutex_);
  const uint64_t slot = slot_of(address);
  if (const auto known = regions_.find(slot); known != regions_.end()) return &known->second;
  auto allocation = memory_.near(address);
  if (!allocation) return nullptr;
  return &regions_.try_emplace(slot, std::move(allocation), config_.settings).first->second;
}

void Launch::warn(Report report) {
  const std::lock_guard lock(mutex_);
  for (const Report& known : result_.warnings) {
    if (known.kind == report.kind && known.ptx_line == report.ptx_line) return;
  }
  result_.warnings.push_back(std::move(report));
}

}  // namespace kgen::emulator
