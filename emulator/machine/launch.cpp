#include "emulator/machine/launch.h"

#include <sched.h>

#include <algorithm>
#include <cfenv>
#include <numeric>
#include <system_error>
#include <utility>

#include "emulator/base/arithmetic.h"
#include "emulator/base/pool.h"
#include "emulator/machine/cluster.h"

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

const Users* users_of(const Footprint& footprint, uint64_t slot) {
  const auto found = footprint.find(slot);
  return found == footprint.end() ? nullptr : &found->second;
}

std::vector<uint64_t> clusters_of_selected_blocks(const LaunchConfig& config) {
  if (!config.selected_blocks) return {};
  std::vector<uint64_t> clusters = *config.selected_blocks;
  for (uint64_t& index : clusters) index = config.cluster_of(index);
  std::sort(clusters.begin(), clusters.end());
  clusters.erase(std::unique(clusters.begin(), clusters.end()), clusters.end());
  return clusters;
}

}  // namespace

uint64_t LaunchConfig::cluster_of(uint64_t block_index) const {
  Dim3 position = position_in(grid, block_index);
  for (int axis = 0; axis < 3; ++axis) position[axis] /= cluster[axis];
  return index_in(grid_in_clusters(), position);
}

Dim3 LaunchConfig::block_in(uint64_t cluster_index, uint32_t rank) const {
  const Dim3 corner = position_in(grid_in_clusters(), cluster_index);
  Dim3 position = position_in(cluster, rank);
  for (int axis = 0; axis < 3; ++axis) position[axis] += corner[axis] * cluster[axis];
  return position;
}

Region::Region(std::shared_ptr<Allocation> allocation, const LaunchConfig& config)
    : allocation(std::move(allocation)),
      slot(slot_of(this->allocation->address)),
      users_until_wait(users_of(config.in_flight.until_wait, slot)),
      users_past_wait(users_of(config.in_flight.past_wait, slot)) {
  const uint64_t bytes = this->allocation->bytes;
  if (config.settings.checks) shadow.emplace(bytes);
  if (config.settings.counters) {
    sectors_read.emplace(bytes);
    sectors_written.emplace(bytes);
  }
}

Launch::Launch(LaunchConfig config, GlobalMemory& memory)
    : config_(std::move(config)),
      memory_(memory),
      selected_clusters_(clusters_of_selected_blocks(config_)),
      num_clusters_(config_.selected_blocks ? selected_clusters_.size()
                                            : config_.grid_blocks() / config_.cluster_blocks()) {
  if (config_.settings.counters) {
    result_.block_counters.resize(config_.selected_blocks ? config_.selected_blocks->size()
                                                          : config_.grid_blocks());
  }
  // Stepping by a number coprime to the count visits every cluster once, and needs no table.
  if (config_.settings.seed && num_clusters_ > 1) {
    shuffle_stride_ = scramble(config_.settings.seed) % num_clusters_;
    while (std::gcd(shuffle_stride_, num_clusters_) != 1) ++shuffle_stride_;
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
  if (launch.config_.settings.checks)
    launch.result_.in_flight = in_flight_after(launch.config_.in_flight, launch.trace());
  return std::move(launch.result_);
}

void Launch::work(bool is_launching_thread) {
  static auto& idle_clusters = *new Pool<Cluster>(64);  // outlives any thread that is launching
  const DefaultFloatEnvironment environment;
  std::unique_ptr<Cluster> cluster;
  try {
    cluster = idle_clusters.take();
    cluster->attach(*this);
    if (is_launching_thread) launching_cluster_ = cluster.get();
    for (uint64_t turn; (turn = num_started_++) < num_clusters_; ++num_done_) {
      const auto nth = static_cast<uint64_t>(
          (static_cast<__uint128_t>(turn) * shuffle_stride_ + config_.settings.seed) %
          num_clusters_);
      cluster->run(config_.selected_blocks ? selected_clusters_[nth] : nth);
      if (!config_.settings.counters) continue;
      for (const auto& block : cluster->blocks()) keep_counters(*block);
    }
  } catch (const Stopped&) {  // whoever stopped it has said why
  } catch (Report& report) {
    const std::lock_guard lock(mutex_);
    if (!stopping_.exchange(true)) result_.error = std::move(report);
  } catch (...) {
    const std::lock_guard lock(mutex_);
    if (!stopping_.exchange(true)) host_failure_ = std::current_exception();
  }
  if (is_launching_thread) launching_cluster_ = nullptr;
  if (cluster) idle_clusters.give_back(std::move(cluster));
}

void Launch::keep_counters(const Block& block) {
  uint64_t nth = block.index();
  if (const auto& selected = config_.selected_blocks) {
    const auto found = std::lower_bound(selected->begin(), selected->end(), block.index());
    if (found == selected->end() || *found != block.index()) return;
    nth = found - selected->begin();
  }
  result_.block_counters[nth] = block.meter.total();
}

void Launch::note_waits(const LaunchChecker& block) {
  if (block.has_waited()) has_waited_ = true;
  if (block.holds_dependents()) holds_dependents_ = true;
}

LaunchTrace Launch::trace() const {
  LaunchTrace trace{.has_waited = has_waited_, .holds_dependents = holds_dependents_};
  for (const auto& [slot, region] : regions_) {
    if (region.is_read) trace.footprint[slot].reader = config_.kernel->name;
    if (region.is_written) trace.footprint[slot].writer = config_.kernel->name;
  }
  return trace;
}

void Launch::poll(const Cluster& cluster) {
  if (&cluster == launching_cluster_) {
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
  const uint64_t clusters_left = num_clusters_ - num_started_;
  try {
    while (helpers_.size() < std::min(threads - 1, clusters_left)) {
      helpers_.push_back(std::async(std::launch::async, [this] { work(false); }));
    }
  } catch (const std::system_error&) {  // out of threads: go on with those that there are
  }
}

void Launch::report_progress(Timer::time_point now) {
  if (!config_.progress || now - last_progress_ < kProgressInterval) return;
  last_progress_ = now;
  const uint64_t blocks = config_.cluster_blocks();
  if (!config_.progress(num_done_ * blocks, num_clusters_ * blocks) && !stopping_.exchange(true)) {
    result_.was_stopped = true;
  }
}

Region* Launch::region_near(uint64_t address) {
  const std::lock_guard lock(mutex_);
  const uint64_t slot = slot_of(address);
  if (const auto known = regions_.find(slot); known != regions_.end()) return &known->second;
  auto allocation = memory_.near(address);
  if (!allocation) return nullptr;
  return &regions_.try_emplace(slot, std::move(allocation), config_).first->second;
}

void Launch::warn(Report report) {
  const std::lock_guard lock(mutex_);
  for (const Report& known : result_.warnings) {
    if (known.kind == report.kind && known.ptx_line == report.ptx_line) return;
  }
  result_.warnings.push_back(std::move(report));
}

}  // namespace kgen::emulator
