#include "emulator/check/order.h"

#include <algorithm>

#include "emulator/base/arithmetic.h"
#include "emulator/base/simd.h"

namespace kgen::emulator {
namespace {

void take_later(Time* __restrict into, const Time* __restrict from, size_t count) {
  for (size_t i = 0; i < count; ++i) into[i] = std::max(into[i], from[i]);
}

}  // namespace

void Order::reset(uint32_t num_warps, uint32_t rank, uint32_t num_blocks) {
  num_warps_ = num_warps;
  rank_ = rank;
  num_blocks_ = num_blocks;
  first_bulk_ = num_warps + ceil_div(num_warps, kWarpsPerGroup);
  next_mbarrier_ = first_mbarrier();
  warps_.resize(num_warps);
  for (WarpClocks& warp : warps_) {
    warp.now = 1;
    warp.clock.assign(first_entry(first_mbarrier()), 0);
    warp.before_fence.clear();
    warp.after_fence.clear();
  }
  flags_.clear();
}

Agent Order::add_mbarrier() {
  for (WarpClocks& warp : warps_) raise(warp.clock, next_mbarrier_, 0);
  return next_mbarrier_++;
}

AgentKind Order::kind_of(Agent agent) const {
  if (agent < num_warps_) return AgentKind::kWarp;
  if (agent < first_bulk_) return AgentKind::kProducts;
  if (agent < copies(0)) return AgentKind::kBulkStores;
  return agent < first_mbarrier() ? AgentKind::kCopies : AgentKind::kMbarrier;
}

uint32_t Order::first_warp_of(Agent agent) const {
  if (agent < num_warps_) return agent;
  if (agent < first_bulk_) return (agent - num_warps_) * kWarpsPerGroup;
  return (agent - first_bulk_) % num_warps_;
}

void Order::learn(uint32_t warp, Agent agent, Time time) { raise(warps_[warp].clock, agent, time); }

void Order::learn_consumed(uint32_t warp, Agent reader, Time time) {
  learn(warp, reader, time);
  learn(warp, consumed(reader), time);
}

void Order::release(uint32_t warp, Clock& into) {
  join(into, warps_[warp].clock);
  raise(into, warp, tick(warp));
}

void Order::release_progress(uint32_t warp, Clock& into) {
  const Clock& clock = warps_[warp].clock;
  if (into.size() < clock.size()) into.resize(clock.size());
  // The entries for the warps' progress and for the mbarriers come last.
  const size_t first = first_entry(progress(0));
  take_later(&into[first], &clock[first], clock.size() - first);
  take_later(&into[first], clock.data(), first_entry(num_warps_));
  release_own_progress(warp, into);
}

void Order::proxy_fence(uint32_t warp) {
  const Clock& clock = warps_[warp].clock;
  for (uint32_t other = 0; other < num_warps_; ++other) {
    learn(warp, fenced(other), clock[entry(other)]);
    learn(warp, fenced(copies(other)), clock[entry(copies(other))]);
  }
  learn(warp, fenced(warp), tick(warp));
}

void Order::memory_fence(uint32_t warp) {
  acquire(warp, warps_[warp].after_fence);
  release(warp, warps_[warp].before_fence);
}

void Order::join(Clock& into, const Clock& from) {
  static const auto merge = vectorized<take_later>();
  if (into.size() < from.size()) into.resize(from.size());
  merge(into.data(), from.data(), from.size());
}

void Order::raise(Clock& clock, Agent agent, Time time) const {
  const size_t at = entry(agent);
  if (clock.size() <= at) clock.resize(at + 1);
  clock[at] = std::max(clock[at], time);
}

}  // namespace kgen::emulator
