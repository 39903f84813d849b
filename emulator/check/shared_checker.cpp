#include "emulator/check/shared_checker.h"

#include <algorithm>
#include <bit>
#include <cstring>

#include "emulator/base/arithmetic.h"
#include "emulator/base/text.h"
#include "emulator/machine/block.h"

namespace kgen::emulator {
namespace {

using Stamp = SharedChecker::Stamp;

constexpr uint32_t kQuadBytes = 16;
constexpr uint32_t kUnknownInstruction = (1 << 17) - 1;

uint64_t bits_of(Stamp stamp) { return std::bit_cast<uint64_t>(stamp); }

// Stamps that differ only in their lanes get one verdict, unless they are the warp's own.
uint64_t without_lane(Stamp stamp) { return bits_of(stamp) & ~bits_of({.lane = 63}); }

// cp.async is asynchronous too, but goes through the generic proxy.
bool uses_async_proxy(AgentKind kind) {
  return kind != AgentKind::kWarp && kind != AgentKind::kCopies;
}

const char* present_verb(Direction direction) {
  return direction == Direction::kRead ? "reads it" : "writes it";
}
const char* past_verb(Direction direction) {
  return direction == Direction::kRead ? "read it" : "wrote it";
}

}  // namespace

void SharedChecker::reset() {
  num_words_ = ceil_div(block_.shared_end(), 4);
  is_split_.assign(num_words_, false);
  writes_.resize(num_words_);
  readers_.resize(num_words_);
  std::fill(writes_.begin() + kSharedBase / 4, writes_.end(), Stamp{});
  std::fill(readers_.begin() + kSharedBase / 4, readers_.end(), 0);
}

bool SharedChecker::is_own(const Actor& actor, Agent agent) const {
  return agent == actor.warp->index && &actor.warp->block == &block_;
}

SharedChecker::Visit SharedChecker::begin_visit(const Actor& actor, Agent agent, Time time,
                                                Direction direction) const {
  const uint32_t index =
      std::min(block_.kernel().index_of(*actor.instruction), kUnknownInstruction);
  const Stamp stamp{time, agent, actor.lane < 0 ? kSeveralLanes : actor.lane, 0xf, index};
  return {actor, stamp, block_.order.kind_of(agent), direction};
}

Stamp* SharedChecker::reads_of(Agent agent) {
  std::vector<Stamp>& reads = reads_[agent % kReaderSlots];
  if (reads.size() < writes_.size()) reads.resize(writes_.size());
  return reads.data();
}

void SharedChecker::split(uint32_t word) {
  is_split_[word] = true;
  const uint32_t high = high_cell(word);
  writes_[high] = writes_[word];
  readers_[high] = readers_[word];
  for (uint64_t slots = readers_[word]; slots; slots &= slots - 1) {
    Stamp* reads = reads_of(std::countr_zero(slots));
    reads[high] = reads[word];
  }
}

[[gnu::always_inline]] inline void SharedChecker::read_cell(Visit& visit, Stamp* reads,
                                                            uint32_t cell) {
  const Stamp write = writes_[cell];
  if (without_lane(write) != visit.harmless_write) {
    if (write.time == 0) {
      report_unwritten(visit, cell);
    } else if (compare(visit, write, Direction::kWrite, cell)) {
      visit.harmless_write = without_lane(write);
    }
  }
  const uint64_t slot = uint64_t{1} << (visit.stamp.agent % kReaderSlots);
  Stamp stamp = visit.stamp;
  if (visit.kind == AgentKind::kWarp && (readers_[cell] & slot)) {
    const Stamp previous = reads[cell];
    if (previous.lane != stamp.lane && (previous.bytes & stamp.bytes) &&
        !block_.order.knows(stamp.agent, previous.agent, previous.time)) {
      stamp.lane = kSeveralLanes;
    }
  }
  readers_[cell] |= slot;
  reads[cell] = stamp;
}

[[gnu::always_inline]] inline void SharedChecker::write_cell(Visit& visit, uint32_t cell) {
  for (uint64_t slots = readers_[cell]; slots; slots &= slots - 1) {
    const Stamp read = reads_[std::countr_zero(slots)][cell];
    if (without_lane(read) != visit.harmless_read && compare(visit, read, Direction::kRead, cell)) {
      visit.harmless_read = without_lane(read);
    }
  }
  const Stamp write = writes_[cell];
  if (write.time != 0 && without_lane(write) != visit.harmless_write &&
      compare(visit, write, Direction::kWrite, cell)) {
    visit.harmless_write = without_lane(write);
  }
  writes_[cell] = visit.stamp;
  readers_[cell] = 0;
}

[[gnu::always_inline]] inline void SharedChecker::read_word(Visit& visit, Stamp* reads,
                                                            uint32_t word) {
  read_cell(visit, reads, word);
  if (is_split_[word]) [[unlikely]]
    read_cell(visit, reads, high_cell(word));
}

[[gnu::always_inline]] inline void SharedChecker::write_word(Visit& visit, uint32_t word) {
  write_cell(visit, word);
  if (is_split_[word]) [[unlikely]] {
    write_cell(visit, high_cell(word));
    is_split_[word] = false;
  }
}

void SharedChecker::access(Warp& warp, const Instruction& instruction, const Span& span,
                           Direction direction, Mask unchanged) {
  Visit visit =
      begin_visit({&warp, 0, &instruction}, warp.index, block_.order.now(warp.index), direction);
  if (span.bytes < 4) {
    writes_.resize(high_cell(num_words_));
    readers_.resize(high_cell(num_words_));
  }
  Stamp* reads = direction == Direction::kRead ? reads_of(warp.index) : nullptr;
  const uint32_t words = span.bytes / 4;
  for (int lane : Lanes{span.lanes}) {
    const auto address = static_cast<uint32_t>(span.offsets[lane]);
    visit.stamp.lane = visit.actor.lane = lane;
    visit.leaves_value_unchanged = has_lane(unchanged, lane);
    if (span.bytes < 4) {
      if (!is_split_[address / 4]) split(address / 4);
      visit.stamp.bytes = ((1 << span.bytes) - 1) << (address % 4);
      const uint32_t cell = address & 2 ? high_cell(address / 4) : address / 4;
      reads ? read_cell(visit, reads, cell) : write_cell(visit, cell);
    }
    for (uint32_t word = address / 4; word < address / 4 + words; ++word) {
      reads ? read_word(visit, reads, word) : write_word(visit, word);
    }
  }
}

// wgmma's reads of its operands outnumber all other accesses. This is read_word for four words, if
// they are whole and their writes are like the last that was found harmless.
inline bool SharedChecker::read_quad_again(const Visit& visit, Stamp* reads, uint32_t word) {
  const Stamp* writes = &writes_[word];
  uint32_t splits;
  std::memcpy(&splits, &is_split_[word], sizeof splits);
  uint64_t differences = splits;
  for (int i = 0; i < 4; ++i) differences |= without_lane(writes[i]) ^ visit.harmless_write;
  if (differences) return false;
  const Stamp stamp = visit.stamp;
  uint64_t* readers = &readers_[word];
  for (int i = 0; i < 4; ++i) readers[i] |= uint64_t{1} << (stamp.agent % kReaderSlots);
  std::fill_n(reads + word, 4, stamp);
  return true;
}

void SharedChecker::async_access(const Async& operation, Direction direction,
                                 std::span<const uint32_t> pieces, uint32_t bytes) {
  Visit visit = begin_visit(operation.issuer, operation.agent, operation.time, direction);
  Stamp* reads = direction == Direction::kRead ? reads_of(operation.agent) : nullptr;
  for (const uint32_t piece : pieces) {
    if (reads && bytes == kQuadBytes && read_quad_again(visit, reads, piece / 4)) continue;
    for (uint32_t word = piece / 4; word < (piece + bytes) / 4; ++word) {
      reads ? read_word(visit, reads, word) : write_word(visit, word);
    }
  }
}

void SharedChecker::initialize_mbarrier(const Actor& actor, uint32_t address) {
  const uint32_t warp = actor.warp->index;
  Visit visit = begin_visit(actor, warp, block_.order.now(warp), Direction::kWrite);
  visit.leaves_value_unchanged = true;  // several threads may do the same
  write_word(visit, address / 4);
  write_word(visit, address / 4 + 1);
}

// Only the order after mbarrier.init matters: the operations themselves are atomic.
void SharedChecker::use_mbarrier(const Actor& actor, uint32_t address) {
  const Stamp write = writes_[address / 4];
  if (is_own(actor, write.agent) ||
      block_.order.shows(actor.warp->clock(), write.agent, write.time))
    return;
  if (!block_.wants(Hazard::kSharedRace, *actor.instruction)) return;
  block_.report(
      Hazard::kSharedRace,
      concat("nothing orders a use of the mbarrier at ", Hex{address}, " after its mbarrier.init"),
      {actor.party("uses it"), party(write, "initialised it")});
}

[[gnu::noinline]] bool SharedChecker::compare(const Visit& visit, Stamp earlier,
                                              Direction earlier_direction, uint32_t cell) {
  // Only a copy that signals an mbarrier can come from another block.
  const Warp& warp = *visit.actor.warp;
  const bool is_known = visit.kind == AgentKind::kMbarrier
                            ? block_.order.shows(warp.clock(), earlier.agent, earlier.time)
                            : block_.order.knows(warp.index, earlier.agent, earlier.time);
  if (is_known || (earlier.lane == visit.stamp.lane && is_own(visit.actor, earlier.agent))) {
    if (uses_async_proxy(visit.kind)) check_proxy(visit, earlier, earlier_direction, cell);
    return is_known;
  }
  const Instruction* other = instruction_of(earlier);
  const bool both_strong = visit.actor.instruction->role == Role::kStrongAccess && other &&
                           other->role == Role::kStrongAccess;
  // Threads that store one value to one place, as compilers have them do, cannot disagree.
  const bool is_redundant = visit.leaves_value_unchanged &&
                            earlier_direction == Direction::kWrite &&
                            block_.order.kind_of(earlier.agent) == visit.kind;
  if ((earlier.bytes & visit.stamp.bytes) && !both_strong && !is_redundant) {
    report_race(visit, earlier, earlier_direction, cell);
  }
  return false;
}

void SharedChecker::check_proxy(const Visit& visit, Stamp earlier, Direction earlier_direction,
                                uint32_t cell) {
  const Order& order = block_.order;
  const Clock& clock = visit.actor.warp->clock();
  const AgentKind earlier_kind = order.kind_of(earlier.agent);
  if (uses_async_proxy(earlier_kind) || order.shows_fenced(clock, earlier.agent, earlier.time))
    return;
  const bool was_read = earlier_direction == Direction::kRead;
  if (was_read && order.shows_consumed(clock, earlier.agent, earlier.time)) return;

  const Hazard kind = was_read                             ? Hazard::kReadProxyFence
                      : earlier_kind == AgentKind::kCopies ? Hazard::kCpAsyncProxyFence
                                                           : Hazard::kProxyFence;
  if (!block_.wants(kind, *visit.actor.instruction)) return;
  block_.report(kind,
                concat("no fence.proxy.async stands between an ordinary access to shared address ",
                       Hex{address_of(cell)}, " and one through the async proxy"),
                {visit.actor.party(present_verb(visit.direction)),
                 party(earlier, past_verb(earlier_direction))});
}

void SharedChecker::report_race(const Visit& visit, Stamp earlier, Direction earlier_direction,
                                uint32_t cell) {
  const bool is_async = visit.kind != AgentKind::kWarp;
  const bool was_async = block_.order.kind_of(earlier.agent) != AgentKind::kWarp;
  Hazard kind = Hazard::kSharedRace;
  const char* what = "is accessed by two threads with no barrier between them";
  if (visit.direction == Direction::kRead ? was_async : is_async && writes_[cell].time == 0) {
    // In the second case the reader happened to run before the first copy was issued.
    kind = Hazard::kReadBeforeCompletion;
    what = "is read without waiting for the copy that fills it";
  } else if (visit.direction == Direction::kWrite &&
             (was_async || (is_async && earlier_direction == Direction::kRead))) {
    kind = Hazard::kStageReuse;
    what = "is overwritten while its last contents may still be in use";
  }
  if (!block_.wants(kind, *visit.actor.instruction)) return;
  block_.report(kind, concat("shared address ", Hex{address_of(cell)}, " ", what),
                {visit.actor.party(present_verb(visit.direction)),
                 party(earlier, past_verb(earlier_direction))});
}

[[gnu::noinline]] void SharedChecker::report_unwritten(const Visit& visit, uint32_t cell) {
  if (!block_.wants_later(Hazard::kUninitializedShared, *visit.actor.instruction)) return;
  block_.report_later(Hazard::kUninitializedShared,
                      concat("nothing has written shared address ", Hex{address_of(cell)}),
                      {visit.actor.party("reads it")});
}

Party SharedChecker::party(Stamp stamp, std::string_view verb) const {
  const uint32_t warp = block_.order.first_warp_of(stamp.agent);
  std::string who;
  switch (block_.order.kind_of(stamp.agent)) {
    case AgentKind::kWarp:
      who = stamp.lane == kSeveralLanes ? concat("several threads of warp ", warp)
                                        : block_.warp(warp).thread_name(stamp.lane);
      break;
    case AgentKind::kProducts: who = concat("a wgmma of warpgroup ", warp / kWarpsPerGroup); break;
    case AgentKind::kBulkStores: who = concat("a bulk store of warp ", warp); break;
    case AgentKind::kCopies: who = concat("a cp.async of warp ", warp); break;
    case AgentKind::kMbarrier: who = "a bulk copy"; break;
  }
  return {concat(who, block_.in_rank(), " ", verb), instruction_of(stamp)};
}

const Instruction* SharedChecker::instruction_of(Stamp stamp) const {
  return stamp.instruction == kUnknownInstruction ? nullptr
                                                  : &block_.kernel().code[stamp.instruction];
}

}  // namespace kgen::emulator
