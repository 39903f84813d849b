// The happens-before order within one block, as vector clocks.
//
// An agent is something that accesses memory in a sequence of its own: a warp, its queue of
// cp.async copies, its queue of bulk stores, a warpgroup's products, or the copies that signal one
// mbarrier. The emulator moves data as soon as an operation is issued; these clocks say what a
// warp would be entitled to rely on if the operation took any time at all.
#pragma once

#include <cstdint>
#include <vector>

#include "emulator/base/lanes.h"

namespace kgen::emulator {

using Agent = uint32_t;
using Time = uint32_t;  // 0 is before everything
using Clock = std::vector<Time>;

enum class AgentKind { kWarp, kProducts, kBulkStores, kCopies, kMbarrier };

class Order {
 public:
  static constexpr Agent kMaxAgents = 1024;

  void reset(uint32_t num_warps);

  // A warp's own agent is its index.
  Agent products(uint32_t warp) const { return num_warps_ + warp / kWarpsPerGroup; }
  Agent bulk_stores(uint32_t warp) const { return first_bulk_ + warp; }
  Agent copies(uint32_t warp) const { return first_bulk_ + num_warps_ + warp; }
  Agent add_mbarrier();
  AgentKind kind_of(Agent agent) const;
  uint32_t first_warp_of(Agent agent) const;

  Time now(uint32_t warp) const { return warps_[warp].now; }
  // For the warp's own agent: whether all its lanes have met since then.
  bool knows(uint32_t warp, Agent agent, Time time) const {
    return time <= warps_[warp].clock[agent];
  }
  // Whether a proxy fence lies between that access, by a warp or its cp.async, and `warp` now.
  bool knows_fenced(uint32_t warp, Agent agent, Time time) const {
    return knows(warp, fenced(agent), time);
  }
  // Whether `reader` has since finished a product, which its loads must have been complete for.
  bool knows_consumed(uint32_t warp, Agent reader, Time time) const {
    return knows(warp, consumed(reader), time);
  }

  // Ends the warp's current time, and returns it.
  Time tick(uint32_t warp) { return warps_[warp].now++; }
  void learn(uint32_t warp, Agent agent, Time time);
  void learn_consumed(uint32_t warp, Agent reader, Time time);
  void converge(uint32_t warp) { learn(warp, warp, tick(warp)); }
  void release(uint32_t warp, Clock& into);  // speaks for all of the warp's lanes
  void acquire(uint32_t warp, const Clock& from) { join(warps_[warp].clock, from); }
  void proxy_fence(uint32_t warp);
  // For an arrival that does not publish the warp's own accesses, but still shows how far it got.
  void release_progress(uint32_t warp, Clock& into);
  bool shows_progress(const Clock& clock, uint32_t warp, Time time) const;

  // Flags in memory order accesses only together with fences (PTX ISA 8.8, release and acquire
  // patterns). All of a block's flags are treated as one.
  void memory_fence(uint32_t warp);
  void write_flag(uint32_t warp) { join(flags_, warps_[warp].before_fence); }
  void read_flag(uint32_t warp) { join(warps_[warp].after_fence, flags_); }

  static void join(Clock& into, const Clock& from);
  static void raise(Clock& clock, Agent agent, Time time);

 private:
  struct WarpClocks {
    Time now;
    Clock clock;
    Clock before_fence;
    Clock after_fence;
  };

  // Entries of a clock that are not agents of their own.
  Agent fenced(Agent agent) const {
    return first_bulk_ + 2 * num_warps_ + (agent < num_warps_ ? agent : agent - first_bulk_);
  }
  Agent consumed(uint32_t warp) const { return first_bulk_ + 4 * num_warps_ + warp; }
  Agent progress(uint32_t warp) const { return first_bulk_ + 5 * num_warps_ + warp; }
  Agent first_mbarrier() const { return first_bulk_ + 6 * num_warps_; }

  uint32_t num_warps_ = 0;
  Agent first_bulk_ = 0;
  std::vector<WarpClocks> warps_;
  Clock flags_;
};

}  // namespace kgen::emulator
