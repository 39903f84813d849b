// The happens-before order within one cluster, as vector clocks.
//
// An agent is something that accesses memory in a sequence of its own: a warp, its queue of
// cp.async copies, its queue of bulk stores, a warpgroup's products, or the copies that signal one
// mbarrier. The emulator moves data as soon as an operation is issued; these clocks say what a
// warp would be entitled to rely on if the operation took any time at all.
//
// Each block has an Order, and numbers its own warps and agents. A clock covers the whole cluster,
// with the blocks' entries interleaved, so any block's Order can read any block's clocks.
#pragma once

#include <cstddef>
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

  void reset(uint32_t num_warps, uint32_t rank, uint32_t num_blocks);

  // A warp's own agent is its index.
  Agent products(uint32_t warp) const { return num_warps_ + warp / kWarpsPerGroup; }
  Agent bulk_stores(uint32_t warp) const { return first_bulk_ + warp; }
  Agent copies(uint32_t warp) const { return first_bulk_ + num_warps_ + warp; }
  Agent add_mbarrier();
  AgentKind kind_of(Agent agent) const;
  uint32_t first_warp_of(Agent agent) const;

  Time now(uint32_t warp) const { return warps_[warp].now; }
  const Clock& clock(uint32_t warp) const { return warps_[warp].clock; }
  // For the warp's own agent: whether all its lanes have met since then.
  bool knows(uint32_t warp, Agent agent, Time time) const {
    return time <= warps_[warp].clock[entry(agent)];
  }
  // The same for the owner of a clock, in any block.
  bool shows(const Clock& clock, Agent agent, Time time) const {
    return entry(agent) < clock.size() && time <= clock[entry(agent)];
  }
  // Whether a proxy fence lies between that access, by a warp or its cp.async, and the clock.
  bool shows_fenced(const Clock& clock, Agent agent, Time time) const {
    return shows(clock, fenced(agent), time);
  }
  // Whether `reader` has since finished a product, which its loads must have been complete for.
  bool shows_consumed(const Clock& clock, Agent reader, Time time) const {
    return shows(clock, consumed(reader), time);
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
  // The same, without passing on what the warp knows of others.
  void release_own_progress(uint32_t warp, Clock& into) { raise(into, progress(warp), tick(warp)); }
  bool shows_progress(const Clock& clock, uint32_t warp, Time time) const {
    return shows(clock, warp, time) || shows(clock, progress(warp), time);
  }

  // Flags in memory order accesses only together with fences (PTX ISA 8.8, release and acquire
  // patterns). All of a block's flags are treated as one.
  void memory_fence(uint32_t warp);
  void write_flag(uint32_t warp) { join(flags_, warps_[warp].before_fence); }
  void read_flag(uint32_t warp) { join(warps_[warp].after_fence, flags_); }

  static void join(Clock& into, const Clock& from);
  void raise(Clock& clock, Agent agent, Time time) const;

 private:
  struct WarpClocks {
    Time now;
    Clock clock;
    Clock before_fence;
    Clock after_fence;
  };

  size_t entry(Agent agent) const { return agent * num_blocks_ + rank_; }
  size_t first_entry(Agent agent) const { return size_t{agent} * num_blocks_; }  // that of rank 0

  // Entries of a clock that are not agents of their own.
  Agent fenced(Agent agent) const {
    return first_bulk_ + 2 * num_warps_ + (agent < num_warps_ ? agent : agent - first_bulk_);
  }
  Agent consumed(uint32_t warp) const { return first_bulk_ + 4 * num_warps_ + warp; }
  Agent progress(uint32_t warp) const { return first_bulk_ + 5 * num_warps_ + warp; }
  Agent first_mbarrier() const { return first_bulk_ + 6 * num_warps_; }

  uint32_t num_warps_ = 0;
  uint32_t rank_ = 0;
  uint32_t num_blocks_ = 1;
  Agent first_bulk_ = 0;
  Agent next_mbarrier_ = 0;
  std::vector<WarpClocks> warps_;
  Clock flags_;
};

}  // namespace kgen::emulator
