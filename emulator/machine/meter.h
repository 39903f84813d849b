// Counts a block's load on the hardware pipes, by the rules in docs/emulator.md.
#pragma once

#include <cstdint>
#include <unordered_map>

#include "emulator/base/pages.h"
#include "emulator/extension.h"
#include "emulator/machine/access.h"

namespace kgen::emulator {

using Counters = KgenEmulatorCounters;

inline constexpr uint32_t kSectorBytes = 32;
inline constexpr uint32_t kWavefrontBytes = 128;

Counters& operator+=(Counters& sum, const Counters& more);

// Which sectors of an allocation have been touched, by any host thread.
class SectorSet {
 public:
  explicit SectorSet(uint64_t allocation_bytes) : bits_(allocation_bytes / kSectorBytes / 8 + 1) {}

  bool insert(uint64_t sector);  // returns whether it is new

 private:
  Pages bits_;
};

class Meter {
 public:
  Counters counters{};

  void reset();
  Counters total() const;

  void count_issue(const Instruction& instruction, Mask active) {
    counters.issue_slots += instruction.issue_slots;
    if (instruction.uses_special_function_unit) counters.special_results += std::popcount(active);
  }
  void count_tensor_half_cycles(uint32_t halves) { tensor_half_cycles_ += halves; }
  void count_access(const Span& span, Direction direction);
  // The global side of a copy. Ranges of one instruction that share a sector count it once.
  void begin_copy() { last_copied_ = {}; }
  void count_copy(const Range& range, Direction direction);

 private:
  void count_shared(const Span& span);
  void count_global(const Span& span, Direction direction);
  void count_sector(Region& region, uint64_t sector, Direction direction);

  // For each 64 sectors, those that the block has loaded and that may so be in its L1.
  std::unordered_map<uint64_t, uint64_t> cached_sectors_;
  std::pair<const Region*, uint64_t> last_copied_{};
  uint64_t tensor_half_cycles_ = 0;
};

}  // namespace kgen::emulator
