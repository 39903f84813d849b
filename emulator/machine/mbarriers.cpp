#include "emulator/machine/mbarriers.h"

#include <algorithm>
#include <cstring>
#include <utility>

#include "emulator/base/text.h"
#include "emulator/machine/access.h"
#include "emulator/machine/block.h"

namespace kgen::emulator {
namespace {

// What an mbarrier's eight opaque bytes hold, so that overwriting them is noticed.
struct Handle {
  uint32_t magic;
  uint32_t index;
};
constexpr uint32_t kMagic = 0x7fc0ba55;
constexpr int64_t kMaxCount = (1 << 20) - 1;  // of arrivals, and of bytes

std::string name_of(const Mbarrier& barrier) {
  return concat("the mbarrier at ", Hex{barrier.address});
}

// Once every thread has dropped out, no arrival is pending and yet no phase is under way.
bool awaits_only_bytes(const Mbarrier& barrier) {
  return barrier.pending == 0 && barrier.landed_bytes != barrier.expected_bytes;
}

}  // namespace

void Mbarriers::reset() {
  barriers_.clear();
  copies_.clear();
}

void Mbarriers::initialize(const Actor& actor, uint64_t address, uint32_t count) {
  const uint32_t at = locate_shared(*actor.warp, *actor.instruction, actor.lane, address, 8, 8);
  if (count == 0 || count > kMaxCount) {
    block_.fail(Hazard::kBarrierMisuse, concat("an mbarrier counts 1 to ", kMaxCount, " arrivals"),
                {actor.party(concat("asks for ", count))});
  }
  auto barrier = std::find_if(barriers_.begin(), barriers_.end(),
                              [&](const Mbarrier& known) { return known.address == at; });
  if (barrier == barriers_.end()) {
    barrier = barriers_.insert(barrier, {.address = at, .agent = block_.order.add_mbarrier()});
    if (barrier->agent >= Order::kMaxAgents) {
      block_.fail(Hazard::kIllegalOperand, "the emulator cannot follow so many mbarriers",
                  {actor.party(concat("initialises number ", barriers_.size()))});
    }
  }
  if (block_.checks()) block_.shared_checker.initialize_mbarrier(actor, at);
  // A copy that is still in flight will signal the new barrier.
  *barrier = {.address = at,
              .agent = barrier->agent,
              .time = barrier->time,
              .count = count,
              .pending = count,
              .issued_bytes = barrier->issued_bytes - barrier->landed_bytes,
              .initializer = actor.warp->index,
              .last_copy = barrier->last_copy};
  const Handle handle{kMagic, static_cast<uint32_t>(barrier - barriers_.begin())};
  std::memcpy(block_.shared() + at, &handle, sizeof handle);
}

void Mbarriers::fence_initializations(const Warp& warp) {
  for (Mbarrier& barrier : barriers_) {
    if (barrier.initializer == warp.index && barrier.fence_time == 0)
      barrier.fence_time = block_.order.now(warp.index);
  }
}

void Mbarriers::invalidate(const Mbarrier& barrier) {
  std::fill_n(block_.shared() + barrier.address, sizeof(Handle), kGarbage);
}

Mbarrier& Mbarriers::find(const Actor& actor, uint64_t address) {
  const uint32_t at = locate_shared(*actor.warp, *actor.instruction, actor.lane, address, 8, 8);
  Handle handle;
  std::memcpy(&handle, block_.shared() + at, sizeof handle);
  if (handle.magic != kMagic || handle.index >= barriers_.size() ||
      barriers_[handle.index].address != at) {
    block_.fail(Hazard::kBarrierMisuse,
                concat("shared address ", Hex{at},
                       " holds no mbarrier: it is not initialised yet, or was overwritten"),
                {actor.party("uses it as one")});
  }
  if (block_.checks()) check_use(actor, barriers_[handle.index]);
  return barriers_[handle.index];
}

void Mbarriers::check_use(const Actor& actor, const Mbarrier& barrier) {
  if (block_.num_live_warps() == 0) {
    block_.report(Hazard::kPeerExit,
                  concat("the block has ended, and ", name_of(barrier), " with it"),
                  {actor.party("signals it")});
  }
  const bool is_published =
      barrier.fence_time != 0 &&
      block_.order.shows_progress(actor.warp->clock(), barrier.initializer, barrier.fence_time);
  if (!is_published) block_.shared_checker.use_mbarrier(actor, barrier.address);
}

void Mbarriers::note_peer_signal(const Actor& actor, Mbarrier& barrier, bool is_copy) {
  if (!is_peer(actor) || !block_.checks()) return;
  std::erase_if(barrier.peer_signals, [&](const Mbarrier::PeerSignal& earlier) {
    return earlier.actor.warp == actor.warp && earlier.is_copy == is_copy;
  });
  barrier.peer_signals.push_back(
      {actor, is_copy, actor.warp->block.order.now(actor.warp->index), barrier.time});
}

void Mbarriers::expect_bytes(const Actor& actor, Mbarrier& barrier, uint32_t bytes) {
  barrier.expected_bytes += bytes;
  barrier.last_expectation = actor;
  note_peer_signal(actor, barrier, false);
  if (barrier.expected_bytes - barrier.landed_bytes > kMaxCount) {
    block_.report(Hazard::kTransactionCount,
                  concat(name_of(barrier), " cannot count more than ", kMaxCount, " bytes"),
                  {actor.party(concat("expects ", bytes))});
  }
}

void Mbarriers::prepare_arrival(const Actor& actor, Mbarrier& barrier) {
  if (!awaits_only_bytes(barrier)) return;
  if (barrier.issued_bytes != barrier.expected_bytes) return report_byte_count(barrier);
  if (block_.wants(Hazard::kStageReuse, *actor.instruction)) {
    block_.report(
        Hazard::kStageReuse,
        concat(name_of(barrier), " is armed again while its copy may still be in flight"),
        {actor.party("arrives for the next phase"), barrier.last_copy.party("issued the copy")});
  }
  land_copies();
}

void Mbarriers::arrive(const Actor& actor, Mbarrier& barrier, uint32_t count) {
  if (count > barrier.pending || count == 0) {
    block_.fail(Hazard::kBarrierMisuse,
                concat(name_of(barrier), " awaits ", barrier.pending, " of its ", barrier.count,
                       " arrivals in phase ", barrier.phase),
                {actor.party(concat("brings ", count))});
  }
  barrier.pending -= count;
  barrier.last_arrival = actor;
  note_peer_signal(actor, barrier, false);
  complete_phase_if_due(barrier);
  block_.note_progress();
}

void Mbarriers::complete_phase_if_due(Mbarrier& barrier) {
  if (barrier.pending != 0 || barrier.landed_bytes != barrier.expected_bytes) return;
  if (barrier.issued_bytes > barrier.landed_bytes) report_byte_count(barrier);
  block_.order.raise(barrier.gathering, barrier.agent, barrier.time++);
  for (int warp : Lanes{std::exchange(barrier.waited_warps, 0)}) {
    const Mbarrier::Wait& wait = barrier.waits[warp];
    if (block_.order.shows_progress(barrier.gathering, warp, wait.time)) continue;
    report_ambiguous_phase(
        barrier, wait.actor,
        "the next phase can complete before this wait looks, which would then hang");
  }
  barrier.released = barrier.gathering;
  ++barrier.phase;
  barrier.pending = barrier.count;
  barrier.issued_bytes -= barrier.landed_bytes;
  barrier.expected_bytes = barrier.landed_bytes = 0;
}

// A parity names every second phase. So a wait for phase n must come after phase n - 1 completes,
// and before phase n + 1 does, on every schedule and not only on this one.
bool Mbarriers::try_pass(const Actor& actor, Mbarrier& barrier, uint32_t parity) {
  if ((barrier.phase & 1) == (parity & 1)) return false;
  barrier.observed_time = barrier.time - 1;
  if (!block_.checks()) return true;
  const uint32_t warp = actor.warp->index;
  if (barrier.phase >= 2 && !block_.order.knows(warp, barrier.agent, barrier.time - 2)) {
    report_ambiguous_phase(
        barrier, actor,
        "this wait can come before the previous phase completes, and would then pass at once");
  }
  barrier.waited_warps |= kLaneBit[warp];
  barrier.waits[warp] = {actor, block_.order.now(warp)};
  block_.order.acquire(warp, barrier.released);
  return true;
}

// Postponed, because a race that the same mistake causes makes the clearer report.
void Mbarriers::report_ambiguous_phase(const Mbarrier& barrier, const Actor& waiter,
                                       std::string_view how) {
  if (!block_.wants_later(Hazard::kAmbiguousPhase, *waiter.instruction)) return;
  block_.report_later(Hazard::kAmbiguousPhase, concat("at ", name_of(barrier), ", ", how),
                      {waiter.party("waits"), barrier.last_arrival.party("arrived last")});
}

Time Mbarriers::start_copy(const Actor& actor, Mbarrier& barrier, uint32_t bytes) {
  // A peer's bytes may come before they are expected, but not before their phase has begun.
  if (is_peer(actor) && block_.checks() && barrier.phase != 0 &&
      !block_.order.shows(actor.warp->clock(), barrier.agent, barrier.time - 1) &&
      block_.wants_later(Hazard::kAmbiguousPhase, *actor.instruction)) {
    block_.report_later(
        Hazard::kAmbiguousPhase,
        concat("at ", name_of(barrier),
               ", a peer's copy can land before the previous phase completes, and would then count "
               "for that"),
        {actor.party("issues the copy"), barrier.last_arrival.party("arrived last")});
  }
  note_peer_signal(actor, barrier, true);
  copies_.push_back({&barrier, bytes});
  barrier.issued_bytes += bytes;
  barrier.last_copy = actor;
  return barrier.last_copy_time = barrier.time;
}

bool Mbarriers::land_copies() {
  if (copies_.empty()) return false;
  for (const Copy& copy : copies_) {
    copy.barrier->landed_bytes += copy.bytes;
    complete_phase_if_due(*copy.barrier);
  }
  copies_.clear();
  block_.note_progress();
  return true;
}

void Mbarriers::report_byte_count(const Mbarrier& barrier) {
  std::vector<Party> parties;
  if (barrier.expected_bytes) parties.push_back(barrier.last_expectation.party("set the count"));
  if (barrier.issued_bytes) parties.push_back(barrier.last_copy.party("issued the last copy"));
  block_.report(Hazard::kTransactionCount,
                concat(name_of(barrier), " expects ", barrier.expected_bytes, " bytes in phase ",
                       barrier.phase, ", but its copies bring ", barrier.issued_bytes),
                parties);
}

void Mbarriers::report_wrong_byte_counts() {
  for (const Mbarrier& barrier : barriers_) {
    if (awaits_only_bytes(barrier)) report_byte_count(barrier);
  }
}

void Mbarriers::report_unawaited_copies(const Warp& last, const Instruction& exit) {
  for (const Mbarrier& barrier : barriers_) {
    if (barrier.last_copy_time <= barrier.observed_time) continue;
    block_.report(
        Hazard::kPendingAtExit,
        concat("the block ends, but no thread has waited for a copy on ", name_of(barrier)),
        {last.party(-1, "exits last", exit), barrier.last_copy.party("issued the copy")});
  }
}

// Either a thread here has seen its phase complete, or one knows that its warp has gone on since.
// The second says nothing about a copy.
bool Mbarriers::precedes_exit(const Mbarrier& barrier, const Mbarrier::PeerSignal& signal) const {
  if (signal.phase_time <= barrier.observed_time) return true;
  if (signal.is_copy) return false;
  const Warp& sender = *signal.actor.warp;
  for (uint32_t warp = 0; warp < block_.num_warps(); ++warp) {
    if (sender.block.order.shows(block_.order.clock(warp), sender.index, signal.actor_time))
      return true;
  }
  return false;
}

void Mbarriers::report_unawaited_peers(const Warp& last, const Instruction& exit) {
  for (const Mbarrier& barrier : barriers_) {
    for (const Mbarrier::PeerSignal& signal : barrier.peer_signals) {
      if (precedes_exit(barrier, signal)) continue;
      block_.report(Hazard::kPeerExit,
                    concat("the block can end before a peer's ", signal.is_copy ? "copy" : "signal",
                           " reaches ", name_of(barrier)),
                    {signal.actor.party("sends it"), last.party(-1, "exits last", exit)});
    }
  }
}

std::string Mbarriers::describe_all() const {
  std::string text;
  for (const Mbarrier& barrier : barriers_) {
    text += concat("\n  ", name_of(barrier), block_.in_rank(), " is in phase ", barrier.phase,
                   ", and awaits ", barrier.pending, " of ", barrier.count, " arrivals and ",
                   barrier.expected_bytes - barrier.landed_bytes, " bytes");
  }
  return text;
}

}  // namespace kgen::emulator
