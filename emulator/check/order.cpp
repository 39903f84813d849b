#include "emulator/check/order.h"

#include <algorithm>

#include "emulator/base/simd.h"

namespace kgen::emulator {
namespace {

void take_later(Time* __restrict into, const Time* __restrict from, size_t count) {
  for (size_t i = 0; i < count; ++i) into[i] = std::max(into[i], from[i]);
}

}  // namespace

void Order::reset(uint32_t num_warps) {
  num_warps_ = num_warps;
  first_bulk_ = num_warps + ceil_div(num_warps, kWarpsPerGroup);
  warps_.resize(num_warps);
  for (WarpClocks& warp : warps_) {
    warp.now = 1;
    warp.clock.assign(first_mbarrier(), 0);
    warp.before_fence.clear();
    warp.after_fence.clear();
  }
  flags_.clear();
}

Agent Order::add_mbarrier() {
  for (WarpClocks& warp : warps_) warp.clock.push_back(0);
  return static_cast<Agent>(warps_[0].clock.size() - 1);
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
  for (uint32_t other = 0; other < num_warps_; ++other) {
    raise(into, progress(other), std::max(clock[other], clock[progress(other)]));
  }
  raise(into, progress(warp), tick(warp));
  for (Agent mbarrier = first_mbarrier(); mbarrier < clock.size(); ++mbarrier) {
    raise(into, mbarrier, clock[mbarrier]);
  }
}

bool Order::shows_progress(const Clock& clock, uint32_t warp, Time time) const {
  return progress(warp) < clock.size() && std::max(clock[warp], clock[progress(warp)]) >= time;
}

void Order::proxy_fence(uint32_t warp) {
  const Clock& clock = warps_[warp].clock;
  for (uint32_t other = 0; other < num_warps_; ++other) {
    learn(warp, fenced(other), clock[other]);
    learn(warp, fenced(copies(other)), clock[copies(other)]);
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

void Order::raise(Clock& clock, Agent agent, Time time) {
  if (clock.size() <= agent) clock.resize(agent + 1);
  clock[agent] = std::max(clock[agent], time);
}

}  // namespace kgen::emulator
