// One thread block while it runs. Its Cluster reuses it for block after block.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "emulator/base/hazard.h"
#include "emulator/base/settings.h"
#include "emulator/check/launch_checker.h"
#include "emulator/check/order.h"
#include "emulator/check/shared_checker.h"
#include "emulator/machine/barriers.h"
#include "emulator/machine/mbarriers.h"
#include "emulator/machine/meter.h"
#include "emulator/machine/warp.h"

namespace kgen::emulator {

class Cluster;
class Launch;

using Dim3 = std::array<uint32_t, 3>;

template <typename Index>
Dim3 position_in(const Dim3& extent, Index index) {
  return {static_cast<uint32_t>(index % extent[0]),
          static_cast<uint32_t>(index / extent[0] % extent[1]),
          static_cast<uint32_t>(index / extent[0] / extent[1])};
}

inline uint64_t index_in(const Dim3& extent, const Dim3& position) {
  return position[0] + extent[0] * (position[1] + uint64_t{extent[1]} * position[2]);
}

// What shared and local memory start with: as floats, NaN.
inline constexpr std::byte kGarbage{0xff};

class Block {
 public:
  Block(Cluster& cluster, uint32_t rank);

  Cluster& cluster;
  const uint32_t rank;

  void attach(Launch& launch);
  void start(const Dim3& position);

  Launch& launch() const { return *launch_; }
  const Kernel& kernel() const { return *kernel_; }
  const Settings& settings() const { return *settings_; }
  bool checks() const { return checks_; }
  bool counts() const { return counts_; }
  bool observes() const { return checks_ || counts_; }

  uint64_t index() const { return index_; }
  const Dim3& position() const { return position_; }
  uint32_t num_warps() const { return num_warps_; }
  uint32_t num_live_warps() const { return num_live_warps_; }
  Warp& warp(uint32_t index) const { return *warps_[index]; }

  // Indexed by shared address.
  std::byte* shared() { return reinterpret_cast<std::byte*>(shared_.data()); }
  uint32_t shared_end() const { return shared_end_; }
  // What mapa gives: the address under which this block reaches the same place in `owner`.
  uint64_t address_in(const Block& owner, uint64_t address) const;
  Block* peer_at(uint64_t address) const;  // null unless it is such an address in another block
  Region* region_near(uint64_t address);   // null if there is no allocation

  void note_progress();  // see Cluster
  void retire(Warp& warp, const Instruction& exit);
  uint64_t read_clock() { return ++clock_; }

  // False if a report would be waived or would repeat a warning: saves writing it.
  bool wants(Hazard kind, const Instruction& where) const;
  // The first party is where the hazard was found. Throws if it is an error.
  void report(Hazard kind, std::string_view summary, const std::vector<Party>& parties);
  [[noreturn]] void fail(Hazard kind, std::string_view summary, const std::vector<Party>& parties);
  // A read of unwritten memory is most often one half of a race, whose other half is still
  // to come and makes the better report. So this one waits for the end of the block.
  void report_later(Hazard kind, std::string_view summary, const std::vector<Party>& parties);
  // Like `wants`, for that: a block keeps the first of each kind, so a warning hides no error.
  bool wants_later(Hazard kind, const Instruction& where) const;
  void deliver_postponed();
  Report compose(Hazard kind, std::string_view summary, const std::vector<Party>& parties) const;
  std::string in_rank() const;  // " in rank 1", or nothing for a block on its own

  Order order;
  Barriers barriers;
  Mbarriers mbarriers;
  SharedChecker shared_checker;
  LaunchChecker launch_checker;
  Meter meter;
  uint32_t spare_registers = 0;  // given up by setmaxnreg.dec, for one lane of each warp
  // Whether the block has read a flag in global memory, and then passed a fence. The emulator
  // does not follow such an order between blocks, and so stops looking for races with others.
  bool has_read_global_flag = false;
  bool is_ordered_with_other_blocks = false;
  uint32_t tracked_reads_left = 0;  // see check_global

 private:
  void deliver(Report report);

  Launch* launch_ = nullptr;
  const Kernel* kernel_ = nullptr;
  const Settings* settings_ = nullptr;
  bool checks_ = false;
  bool counts_ = false;
  uint64_t index_ = 0;
  Dim3 position_{};

  std::vector<std::unique_ptr<Warp>> warps_;
  uint32_t num_warps_ = 0;
  uint32_t num_live_warps_ = 0;
  std::vector<Row> shared_;
  uint32_t shared_end_ = 0;
  std::array<Region*, 64> recent_regions_{};

  uint64_t clock_ = 0;
  std::vector<uint32_t> warned_;   // for each instruction, a bit for each hazard
  std::vector<Report> postponed_;  // in the order found
};

}  // namespace kgen::emulator
