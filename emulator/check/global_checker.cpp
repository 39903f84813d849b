#include "emulator/check/global_checker.h"

#include <algorithm>
#include <bit>
#include <cstring>
#include <string>

#include "emulator/base/arithmetic.h"
#include "emulator/base/pool.h"
#include "emulator/base/simd.h"
#include "emulator/base/text.h"
#include "emulator/machine/launch.h"

namespace kgen::emulator {
namespace {

// The last write to a word or a half in this launch or, if there is none, the last read.
struct Cell {
  static constexpr uint64_t kLastTime = (1 << 14) - 1;  // later accesses count as ordered
  static constexpr uint64_t kLastSite = (1 << 12) - 1;
  static constexpr uint64_t kBlockMask = (1 << 24) - 1;

  uint64_t thread : 10;
  uint64_t time : 14;  // 0 in an empty cell
  uint64_t site : 12;
  uint64_t block : 24;
  uint64_t is_write : 1;
  uint64_t is_shareable : 1;  // atomic, or to one byte: two such do not conflict
  uint64_t read_by_other_threads : 1;
  uint64_t read_by_other_blocks : 1;
};

// The cell of a high half that has been split off, but that nothing has accessed.
constexpr uint64_t kUntouched = 1;

Pool<GlobalShadow::Chunk>& idle_chunks() {
  static auto& pool = *new Pool<GlobalShadow::Chunk>(2048);  // 64 MB
  return pool;
}

// Decides whether an access, from offset `lowest` to `highest`, goes into the shadow.
bool begin_tracking(Block& block, GlobalShadow& shadow, Direction direction, uint64_t lowest,
                    uint64_t highest) {
  if (direction == Direction::kWrite) shadow.note_write(lowest, highest);
  if (shadow.is_near_writes(lowest, highest)) return true;
  if (block.tracked_reads_left == 0) return false;
  --block.tracked_reads_left;
  return true;
}

// One instruction's accesses to one allocation.
class Visit {
 public:
  Visit(Warp& warp, const Instruction& instruction, Region& region, Direction direction)
      : warp_(warp),
        block_(warp.block),
        instruction_(instruction),
        region_(region),
        warp_cell_(std::bit_cast<uint64_t>(
            Cell{.thread = warp.index * kWarpSize,
                 .time = std::min<uint64_t>(block_.order.now(warp.index), Cell::kLastTime),
                 .site = instruction.site <= Cell::kLastSite ? instruction.site : 0u,
                 .block = block_.index() & Cell::kBlockMask,
                 .is_write = direction == Direction::kWrite,
                 .is_shareable = instruction.role == Role::kStrongAccess})) {}

  // The words must lie in one chunk.
  void track(int lane, uint64_t first_word, uint32_t num_words, bool is_unchanged) {
    GlobalShadow& shadow = *region_.shadow;
    const uint64_t own = cell_of(lane, false);
    uint64_t* cells = shadow.cell(first_word);
    for (uint32_t i = 0; i < num_words; ++i)
      update(cells[i], own, 4 * (first_word + i), is_unchanged);
    if (shadow.may_be_split(first_word)) [[unlikely]]
      track_high_halves(own, first_word, num_words, is_unchanged);
  }

  // One or two bytes, within one half.
  void track_half(int lane, uint64_t offset, uint32_t bytes, bool is_unchanged) {
    uint64_t& low = *region_.shadow->cell(offset / 4);
    uint64_t& high = *region_.shadow->high_cell(offset / 4);
    // Another host thread may be at the other half. Only one splits, before either records itself.
    if (uint64_t whole = 0; std::atomic_ref(high).load() == whole) {
      const uint64_t history = std::max(std::atomic_ref(low).load(), kUntouched);
      std::atomic_ref(high).compare_exchange_strong(whole, history);
    }
    update(offset & 2 ? high : low, cell_of(lane, bytes == 1), offset, is_unchanged);
  }

  void check_written(int lane, const uint8_t* written_words, uint64_t first_word,
                     uint32_t num_words) const {
    for (uint64_t word = first_word; word < first_word + num_words; ++word) {
      if (written_words[word] != kBothHalves)
        report_unwritten(lane, 4 * word + (written_words[word] == kLowHalf ? 2 : 0));
    }
  }

  void check_half_written(int lane, const uint8_t* written_words, uint64_t offset) const {
    if (!(written_words[offset / 4] & half_at(offset))) report_unwritten(lane, offset);
  }

 private:
  uint64_t cell_of(int lane, bool is_one_byte) const {
    return warp_cell_ | std::bit_cast<uint64_t>(Cell{.thread = static_cast<uint64_t>(lane),
                                                     .is_shareable = is_one_byte});
  }

  void update(uint64_t& place, uint64_t own, uint64_t offset, bool is_unchanged) {
    const std::atomic_ref<uint64_t> cell(place);
    const uint64_t earlier = cell.load(std::memory_order_relaxed);
    const uint64_t later =
        earlier <= kUntouched || earlier == own
            ? own
            : std::bit_cast<uint64_t>(follow(std::bit_cast<Cell>(earlier), std::bit_cast<Cell>(own),
                                             offset, is_unchanged));
    if (later != earlier) cell.store(later, std::memory_order_release);
  }

  [[gnu::noinline]] void track_high_halves(uint64_t own, uint64_t first_word, uint32_t num_words,
                                           bool is_unchanged) {
    uint64_t* cells = region_.shadow->high_cell(first_word);
    for (uint32_t i = 0; i < num_words; ++i) {
      if (std::atomic_ref(cells[i]).load(std::memory_order_relaxed) != 0)
        update(cells[i], own, 4 * (first_word + i) + 2, is_unchanged);
    }
  }

  // Checks this access against an earlier one, and returns what the cell holds afterwards.
  Cell follow(Cell earlier, Cell own, uint64_t offset, bool is_unchanged) {
    const bool same_block = earlier.block == own.block;
    const bool same_thread = earlier.thread == own.thread && !earlier.read_by_other_threads;
    const bool is_ordered_in_block =
        same_block && (same_thread || earlier.time == Cell::kLastTime ||
                       block_.order.knows(warp_.index, earlier.thread / kWarpSize, earlier.time));
    if (!own.is_write && !earlier.is_write) {
      Cell merged = own;
      merged.is_shareable &= earlier.is_shareable;
      merged.read_by_other_threads = !is_ordered_in_block;
      merged.read_by_other_blocks = !same_block || earlier.read_by_other_blocks;
      return earlier.read_by_other_blocks ? earlier : merged;
    }
    const bool is_safe = (earlier.is_shareable && own.is_shareable) ||
                         (same_block && !earlier.read_by_other_blocks
                              ? is_ordered_in_block || (is_unchanged && earlier.is_write)
                              : block_.is_ordered_with_other_blocks);
    if (!is_safe) report_race(earlier, own, offset);
    return own.is_write ? own : earlier;
  }

  std::string place(uint64_t offset) const {
    const Allocation& allocation = *region_.allocation;
    return concat("offset ", offset, " of the ", allocation.bytes, " bytes at ",
                  Hex{allocation.address});
  }

  [[gnu::cold, gnu::noinline]] void report_race(Cell earlier, Cell own, uint64_t offset) const {
    if (!block_.wants(Hazard::kGlobalRace, instruction_)) return;
    const auto& code = block_.kernel().code;
    const auto where = std::find_if(code.begin(), code.end(), [&](const Instruction& candidate) {
      return candidate.site != 0 && candidate.site == earlier.site;
    });
    const Dim3 at = position_in(block_.launch().config().grid, uint64_t{earlier.block});
    const char* others = earlier.read_by_other_blocks    ? ", as did other blocks"
                         : earlier.read_by_other_threads ? ", as did other threads"
                                                         : "";
    block_.report(
        Hazard::kGlobalRace, concat("nothing orders two accesses to ", place(offset)),
        {warp_.party(own.thread % kWarpSize, own.is_write ? "writes it" : "reads it", instruction_),
         {concat("thread ", uint64_t{earlier.thread}, " of block (", at[0], ", ", at[1], ", ",
                 at[2], earlier.is_write ? ") wrote it" : ") read it", others),
          where == code.end() ? nullptr : &*where}});
  }

  [[gnu::cold, gnu::noinline]] void report_unwritten(int lane, uint64_t offset) const {
    if (!block_.wants_later(Hazard::kUninitializedGlobal, instruction_)) return;
    block_.report_later(Hazard::kUninitializedGlobal, concat("nothing has written ", place(offset)),
                        {warp_.party(lane, "reads it", instruction_)});
  }

  Warp& warp_;
  Block& block_;
  const Instruction& instruction_;
  Region& region_;
  const uint64_t warp_cell_;  // as for lane 0
};

void check_span(Warp& warp, const Instruction& instruction, const Span& span, Direction direction,
                Mask unchanged) {
  uint64_t lowest = span.offsets[0], highest = span.offsets[kWarpSize - 1];
  if (!span.is_dense && !span.is_uniform) {
    for (const uint64_t offset : span.offsets) {
      lowest = std::min(lowest, offset);
      highest = std::max(highest, offset);
    }
  }
  const bool is_tracked =
      begin_tracking(warp.block, *span.region->shadow, direction, lowest, highest + span.bytes - 1);
  uint8_t* written_words = span.region->allocation->written_words();
  if (!is_tracked && !written_words) return;

  Visit visit(warp, instruction, *span.region, direction);
  if (span.bytes < 4) {
    for (int lane : Lanes{span.lanes}) {
      const uint64_t offset = span.offsets[lane];
      if (is_tracked) visit.track_half(lane, offset, span.bytes, has_lane(unchanged, lane));
      if (!written_words) continue;
      if (direction == Direction::kWrite) {
        span.region->allocation->mark_written(offset, span.bytes);
      } else {
        visit.check_half_written(lane, written_words, offset);
      }
    }
    return;
  }
  // With the number of words as a constant, the loops over them vanish.
  const auto check = [&](auto num_words) {
    for (int lane : Lanes{span.lanes}) {
      const uint64_t word = span.offsets[lane] / 4;
      if (is_tracked) visit.track(lane, word, num_words, has_lane(unchanged, lane));
      if (!written_words) continue;
      if (direction == Direction::kWrite) {
        std::memset(written_words + word, kBothHalves, num_words);
      } else {
        visit.check_written(lane, written_words, word, num_words);
      }
    }
  };
  if (span.bytes == 4) return check(std::integral_constant<uint32_t, 1>{});
  if (span.bytes == 8) return check(std::integral_constant<uint32_t, 2>{});
  check(std::integral_constant<uint32_t, 4>{});
}

}  // namespace

GlobalShadow::GlobalShadow(uint64_t allocation_bytes)
    : num_words_(round_up(ceil_div(allocation_bytes, 4), kChunkWords)),
      table_(2 * num_words_ / kChunkWords * sizeof(void*)) {}

GlobalShadow::~GlobalShadow() {
  for (std::unique_ptr<Chunk>& chunk : chunks_) idle_chunks().give_back(std::move(chunk));
}

void GlobalShadow::note_write(uint64_t lowest, uint64_t highest) {
  constexpr uint64_t kMargin = 256 << 10;
  if (lowest >= written_begin_.load(std::memory_order_relaxed) &&
      highest + kMargin / 2 < written_end_.load(std::memory_order_relaxed))
    return;
  const std::lock_guard lock(mutex_);
  written_begin_ = std::min(written_begin_.load(), lowest - std::min(lowest, kMargin));
  written_end_ = std::max(written_end_.load(), highest + kMargin);
}

GlobalShadow::Chunk* GlobalShadow::add_chunk(uint64_t index) {
  std::unique_ptr<Chunk> chunk = idle_chunks().take();
  std::memset(chunk->cells, 0, sizeof chunk->cells);
  const std::lock_guard lock(mutex_);
  std::atomic_ref entry(table_.data<Chunk*>()[index]);
  if (Chunk* added_meanwhile = entry.load()) return added_meanwhile;
  entry.store(chunks_.emplace_back(std::move(chunk)).get(), std::memory_order_release);
  return chunks_.back().get();
}

void check_global(Warp& warp, const Instruction& instruction, const Span& span, Direction direction,
                  Mask unchanged) {
  static const auto widest = vectorized<check_span>();
  widest(warp, instruction, span, direction, unchanged);
}

void check_global(Warp& warp, const Instruction& instruction, int lane, const Range& range,
                  Direction direction) {
  // A copy starts at a whole word, but may end within one.
  const uint64_t stop = range.offset + range.bytes;
  const uint64_t first = range.offset / 4, end = stop / 4;
  Visit visit(warp, instruction, *range.region, direction);
  if (begin_tracking(warp.block, *range.region->shadow, direction, range.offset, stop - 1)) {
    for (uint64_t word = first; word < end;) {
      const uint64_t next = std::min(end, round_up(word + 1, GlobalShadow::kChunkWords));
      visit.track(lane, word, static_cast<uint32_t>(next - word), false);
      word = next;
    }
    for (uint64_t offset = 4 * end; offset < stop; offset += 2)
      visit.track_half(lane, offset, offset + 1 == stop ? 1 : 2, false);
  }
  const uint8_t* written_words = range.region->allocation->written_words();
  if (written_words && direction == Direction::kRead) {
    visit.check_written(lane, written_words, first, static_cast<uint32_t>(end - first));
    for (uint64_t offset = 4 * end; offset < stop; offset += 2)
      visit.check_half_written(lane, written_words, offset);
  }
}

}  // namespace kgen::emulator
