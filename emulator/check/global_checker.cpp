#include "emulator/check/global_checker.h"

#include <algorithm>
#include <bit>
#include <cstring>

#include "emulator/base/pool.h"
#include "emulator/base/text.h"
#include "emulator/machine/launch.h"

namespace kgen::emulator {
namespace {

// The last write to a word in this launch or, if there is none, the last read.
struct Cell {
  static constexpr uint64_t kLastTime = (1 << 14) - 1;  // later accesses count as ordered
  static constexpr uint64_t kLastSite = (1 << 12) - 1;
  static constexpr uint64_t kBlockMask = (1 << 24) - 1;

  uint64_t thread : 10;
  uint64_t time : 14;  // 0 in an empty cell
  uint64_t site : 12;
  uint64_t block : 24;
  uint64_t is_write : 1;
  uint64_t is_shareable : 1;  // atomic, or to a part of the word: two such do not conflict
  uint64_t read_by_other_threads : 1;
  uint64_t read_by_other_blocks : 1;
};

Pool<GlobalShadow::Chunk>& idle_chunks() {
  static auto& pool = *new Pool<GlobalShadow::Chunk>(2048);  // 64 MB
  return pool;
}

// One instruction's accesses to one allocation.
class Visit {
 public:
  Visit(Warp& warp, const Instruction& instruction, Region& region, Direction direction,
        bool is_partial)
      : warp_(warp),
        block_(warp.block),
        instruction_(instruction),
        region_(region),
        written_words_(region.allocation->written_words()) {
    cell_ = {.time = std::min<uint64_t>(block_.order.now(warp.index), Cell::kLastTime),
             .site = instruction.site <= Cell::kLastSite ? instruction.site : 0u,
             .block = block_.index() & Cell::kBlockMask,
             .is_write = direction == Direction::kWrite,
             .is_shareable = is_partial || instruction.role == Role::kStrongAccess};
    std::atomic<bool>& is_written = region.shadow->is_written;
    if (cell_.is_write && !is_written.load(std::memory_order_relaxed)) is_written = true;
    is_tracked_ = is_written.load(std::memory_order_relaxed);
    if (!is_tracked_ && block_.tracked_reads_left > 0) {
      is_tracked_ = true;
      --block_.tracked_reads_left;
    }
  }

  bool has_work() const { return is_tracked_ || written_words_; }

  // The words must lie in one chunk.
  void access(int lane, uint64_t first_word, uint32_t num_words, bool is_unchanged) {
    cell_.thread = warp_.index * kWarpSize + lane;
    if (is_tracked_) {
      uint64_t* cells = region_.shadow->cell(first_word);
      for (uint32_t i = 0; i < num_words; ++i) {
        std::atomic_ref<uint64_t> cell(cells[i]);
        const uint64_t earlier = cell.load(std::memory_order_relaxed);
        const Cell later =
            earlier ? follow(std::bit_cast<Cell>(earlier), first_word + i, is_unchanged) : cell_;
        if (std::bit_cast<uint64_t>(later) != earlier) {
          cell.store(std::bit_cast<uint64_t>(later), std::memory_order_relaxed);
        }
      }
    }
    if (!written_words_) return;
    for (uint64_t word = first_word; word < first_word + num_words; ++word) {
      if (cell_.is_write) {
        written_words_[word] = 1;
      } else if (!written_words_[word]) {
        report_unwritten(word);
      }
    }
  }

 private:
  // Checks this access against an earlier one, and returns what the cell holds afterwards.
  Cell follow(Cell earlier, uint64_t word, bool is_unchanged) {
    const bool same_block = earlier.block == cell_.block;
    const bool same_thread = earlier.thread == cell_.thread && !earlier.read_by_other_threads;
    const bool is_ordered_in_block =
        same_block && (same_thread || earlier.time == Cell::kLastTime ||
                       block_.order.knows(warp_.index, earlier.thread / kWarpSize, earlier.time));
    if (!cell_.is_write && !earlier.is_write) {
      Cell merged = cell_;
      merged.is_shareable &= earlier.is_shareable;
      merged.read_by_other_threads = !is_ordered_in_block;
      merged.read_by_other_blocks = !same_block || earlier.read_by_other_blocks;
      return earlier.read_by_other_blocks ? earlier : merged;
    }
    const bool is_safe = (earlier.is_shareable && cell_.is_shareable) ||
                         (same_block && !earlier.read_by_other_blocks
                              ? is_ordered_in_block || (is_unchanged && earlier.is_write)
                              : block_.is_ordered_with_other_blocks);
    if (!is_safe) report_race(earlier, word);
    return cell_.is_write ? cell_ : earlier;
  }

  std::string place(uint64_t word) const {
    const Allocation& allocation = *region_.allocation;
    return concat("offset ", word * 4, " of the ", allocation.bytes, " bytes at ",
                  Hex{allocation.address});
  }

  Party this_party() const {
    return warp_.party(cell_.thread % kWarpSize, cell_.is_write ? "writes it" : "reads it",
                       instruction_);
  }

  [[gnu::cold, gnu::noinline]] void report_race(Cell earlier, uint64_t word) const {
    if (!block_.wants(Hazard::kGlobalRace, instruction_)) return;
    const auto& code = block_.kernel().code;
    const auto where = std::find_if(code.begin(), code.end(), [&](const Instruction& candidate) {
      return candidate.site != 0 && candidate.site == earlier.site;
    });
    const Dim3 at = position_in(block_.launch().config().grid, uint64_t{earlier.block});
    const char* others = earlier.read_by_other_blocks    ? ", as did other blocks"
                         : earlier.read_by_other_threads ? ", as did other threads"
                                                         : "";
    block_.report(Hazard::kGlobalRace, concat("nothing orders two accesses to ", place(word)),
                  {this_party(),
                   {concat("thread ", uint64_t{earlier.thread}, " of block (", at[0], ", ", at[1],
                           ", ", at[2], earlier.is_write ? ") wrote it" : ") read it", others),
                    where == code.end() ? nullptr : &*where}});
  }

  [[gnu::cold, gnu::noinline]] void report_unwritten(uint64_t word) const {
    if (block_.has_postponed_report() ||
        !block_.wants(Hazard::kUninitializedGlobal, instruction_)) {
      return;
    }
    block_.report_later(Hazard::kUninitializedGlobal, concat("nothing has written ", place(word)),
                        {this_party()});
  }

  Warp& warp_;
  Block& block_;
  const Instruction& instruction_;
  Region& region_;
  uint8_t* written_words_;
  Cell cell_;
  bool is_tracked_;
};

}  // namespace

GlobalShadow::GlobalShadow(uint64_t allocation_bytes)
    : table_(ceil_div(allocation_bytes, 4 * kChunkWords) * sizeof(void*)) {}

GlobalShadow::~GlobalShadow() {
  for (std::unique_ptr<Chunk>& chunk : chunks_) idle_chunks().give_back(std::move(chunk));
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
  Visit visit(warp, instruction, *span.region, direction, span.bytes < 4);
  if (!visit.has_work()) return;
  const uint32_t num_words = ceil_div(span.bytes, 4);
  for (int lane : Lanes{span.lanes}) {
    visit.access(lane, span.offsets[lane] / 4, num_words, has_lane(unchanged, lane));
  }
}

void check_global(Warp& warp, const Instruction& instruction, int lane, const Range& range,
                  Direction direction) {
  Visit visit(warp, instruction, *range.region, direction, (range.offset | range.bytes) % 4 != 0);
  if (!visit.has_work()) return;
  const uint64_t end = ceil_div(range.offset + range.bytes, 4);
  for (uint64_t word = range.offset / 4; word < end;) {
    const uint64_t stop = std::min(end, round_up(word + 1, GlobalShadow::kChunkWords));
    visit.access(lane, word, static_cast<uint32_t>(stop - word), false);
    word = stop;
  }
}

}  // namespace kgen::emulator
