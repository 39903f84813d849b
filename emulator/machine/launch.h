// Runs a grid, on as many host threads as it turns out to deserve.
#pragma once

#include <atomic>
#include <chrono>
#include <exception>
#include <functional>
#include <future>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <vector>

#include "emulator/base/settings.h"
#include "emulator/check/global_checker.h"
#include "emulator/check/in_flight.h"
#include "emulator/machine/block.h"
#include "emulator/machine/global_memory.h"
#include "emulator/machine/meter.h"

namespace kgen::emulator {

struct LaunchConfig {
  const Kernel* kernel;
  Dim3 grid;
  Dim3 block;
  Dim3 cluster = {1, 1, 1};  // divides the grid
  bool has_explicit_cluster = false;
  InFlight in_flight;  // empty unless the launch is dependent
  uint32_t dynamic_shared_bytes;
  uint32_t registers;  // of each thread
  std::vector<std::byte> parameters;
  Settings settings;
  std::optional<std::vector<uint64_t>> selected_blocks;  // ascending, and within the grid
  // Given the blocks done and to do; returns false to stop the launch.
  std::function<bool(uint64_t, uint64_t)> progress;

  uint32_t block_threads() const { return block[0] * block[1] * block[2]; }
  uint64_t grid_blocks() const { return uint64_t{grid[0]} * grid[1] * grid[2]; }
  uint32_t shared_bytes() const { return kernel->static_shared_bytes + dynamic_shared_bytes; }

  uint32_t cluster_blocks() const { return cluster[0] * cluster[1] * cluster[2]; }
  Dim3 grid_in_clusters() const {
    return {grid[0] / cluster[0], grid[1] / cluster[1], grid[2] / cluster[2]};
  }
  // Clusters are numbered through the grid as blocks are, and ranks through the cluster.
  uint64_t cluster_of(uint64_t block_index) const;
  Dim3 block_in(uint64_t cluster_index, uint32_t rank) const;
};

// An allocation, and what one launch has done to it.
struct Region {
  Region(std::shared_ptr<Allocation> allocation, const LaunchConfig& config);

  const std::shared_ptr<Allocation> allocation;
  const uint64_t slot;
  std::optional<GlobalShadow> shadow;
  std::optional<SectorSet> sectors_read;
  std::optional<SectorSet> sectors_written;
  std::atomic<bool> is_read = false;
  std::atomic<bool> is_written = false;
  // Among the earlier launches that are in flight; null if there are none.
  const Users* const users_until_wait;
  const Users* const users_past_wait;
};

struct LaunchResult {
  std::vector<Report> warnings;
  std::optional<Report> error;
  bool was_stopped = false;
  std::vector<Counters> block_counters;
  InFlight in_flight;
};

class Launch {
 public:
  static LaunchResult run(LaunchConfig config, GlobalMemory& memory);

  const LaunchConfig& config() const { return config_; }
  std::byte* parameters() { return config_.parameters.data(); }

  // For the blocks, from any thread.
  Region* region_near(uint64_t address);
  void warn(Report report);
  void note_waits(const LaunchChecker& block);  // as the block ends
  void poll(const Cluster& cluster);            // throws once the launch is to stop

 private:
  using Timer = std::chrono::steady_clock;

  Launch(LaunchConfig config, GlobalMemory& memory);

  void work(bool is_launching_thread);
  void keep_counters(const Block& block);
  LaunchTrace trace() const;
  void start_helpers();
  void report_progress(Timer::time_point now);

  LaunchConfig config_;
  GlobalMemory& memory_;
  std::vector<uint64_t> selected_clusters_;  // those of the selected blocks
  uint64_t num_clusters_;
  uint64_t shuffle_stride_ = 1;
  std::atomic<uint64_t> num_started_ = 0;
  std::atomic<uint64_t> num_done_ = 0;
  std::atomic<bool> stopping_ = false;
  std::atomic<bool> has_waited_ = false;
  std::atomic<bool> holds_dependents_ = false;

  // The launching thread's own.
  std::atomic<const Cluster*> launching_cluster_ = nullptr;
  Timer::time_point started_ = Timer::now();
  Timer::time_point last_progress_ = started_;
  bool has_started_helpers_ = false;
  std::vector<std::future<void>> helpers_;

  std::mutex mutex_;
  std::map<uint64_t, Region> regions_;
  LaunchResult result_;
  std::exception_ptr host_failure_;
};

}  // namespace kgen::emulator
