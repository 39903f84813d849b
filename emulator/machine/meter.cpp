#include "emulator/machine/meter.h"

#include <algorithm>
#include <array>
#include <atomic>
#include <bit>

#include "emulator/base/arithmetic.h"
#include "emulator/machine/launch.h"

namespace kgen::emulator {
namespace {

constexpr uint32_t kNumBanks = 32;

// The distinct values of offset / unit among some lanes, in ascending order.
struct Distinct {
  std::array<uint64_t, kWarpSize> values;
  size_t count = 0;

  Distinct(const Span& span, Mask lanes, uint32_t unit) {
    const int shift = std::countr_zero(unit);
    for (int lane : Lanes{lanes}) {
      const uint64_t value = span.offsets[lane] >> shift;
      if (count == 0 || value != values[count - 1]) values[count++] = value;
    }
    std::sort(values.begin(), values.begin() + count);
    count = std::unique(values.begin(), values.begin() + count) - values.begin();
  }

  const uint64_t* begin() const { return values.data(); }
  const uint64_t* end() const { return values.data() + count; }
};

bool neighbours_agree(const Span& span, int distance) {
  for (int lane : Lanes{span.lanes}) {
    const int other = lane ^ distance;
    if (has_lane(span.lanes, other) && span.offsets[other] != span.offsets[lane]) return false;
  }
  return true;
}

}  // namespace

Counters& operator+=(Counters& sum, const Counters& more) {
  using Fields = std::array<uint64_t, sizeof(Counters) / sizeof(uint64_t)>;
  auto fields = std::bit_cast<Fields>(sum);
  const auto added = std::bit_cast<Fields>(more);
  for (size_t i = 0; i < fields.size(); ++i) fields[i] += added[i];
  return sum = std::bit_cast<Counters>(fields);
}

bool SectorSet::insert(uint64_t sector) {
  std::atomic_ref<uint8_t> byte(bits_.data<uint8_t>()[sector / 8]);
  const auto bit = static_cast<uint8_t>(1 << (sector % 8));
  return !(byte.load(std::memory_order_relaxed) & bit) &&
         !(byte.fetch_or(bit, std::memory_order_relaxed) & bit);
}

void Meter::reset() {
  counters = {};
  tensor_half_cycles_ = 0;
  if (!cached_sectors_.empty()) cached_sectors_ = {};
}

Counters Meter::total() const {
  Counters total = counters;
  total.tensor_cycles += tensor_half_cycles_ / 2;
  total.shared_wavefronts = total.access_wavefronts + total.operand_wavefronts +
                            total.copy_wavefronts + total.global_wavefronts;
  return total;
}

void Meter::count_access(const Span& span, Direction direction) {
  if (span.space == Space::kShared) count_shared(span);
  if (span.space == Space::kGlobal) count_global(span, direction);
  if (span.space == Space::kLocal) counters.global_wavefronts += ceil_div(span.bytes, 4);
}

// The lanes are served in groups of 128 bytes' worth, or twice that when pairs of lanes share their
// addresses. A group takes as many wavefronts as it asks different words of one bank.
void Meter::count_shared(const Span& span) {
  const uint32_t unit = std::max(span.bytes, 4u);
  uint32_t group_size = kWavefrontBytes / unit;
  if (unit > 4 && (neighbours_agree(span, 1) || neighbours_agree(span, 2))) group_size *= 2;
  for (uint32_t first = 0; first < kWarpSize; first += group_size) {
    const Mask group = span.lanes & (kAllLanes >> (kWarpSize - group_size) << first);
    if (!group) continue;
    std::array<uint8_t, kNumBanks> load{};
    for (uint64_t piece : Distinct(span, group, unit)) ++load[piece * (unit / 4) % kNumBanks];
    const uint32_t wavefronts = *std::max_element(load.begin(), load.end());
    counters.access_wavefronts += wavefronts;
    counters.conflict_wavefronts += wavefronts - 1;
  }
}

void Meter::count_global(const Span& span, Direction direction) {
  uint64_t last_line = UINT64_MAX;
  for (uint64_t sector : Distinct(span, span.lanes, kSectorBytes)) {
    const uint64_t line = sector / (kWavefrontBytes / kSectorBytes);
    counters.global_wavefronts += line != last_line;
    last_line = line;
    if (direction == Direction::kRead) {
      uint64_t& cached = cached_sectors_[span.region->slot << 32 | sector / 64];
      const uint64_t bit = uint64_t{1} << (sector % 64);
      if (cached & bit) continue;
      cached |= bit;
    }
    count_sector(*span.region, sector, direction);
  }
}

void Meter::count_copy(const Range& range, Direction direction) {
  const uint64_t end = ceil_div(range.offset + range.bytes, kSectorBytes);
  for (uint64_t sector = range.offset / kSectorBytes; sector < end; ++sector) {
    const std::pair<const Region*, uint64_t> copied{range.region, sector};
    if (copied != last_copied_) count_sector(*range.region, sector, direction);
    last_copied_ = copied;
  }
}

void Meter::count_sector(Region& region, uint64_t sector, Direction direction) {
  if (direction == Direction::kRead) {
    ++counters.l2_sectors_read;
    counters.dram_sectors_read += region.sectors_read->insert(sector);
  } else {
    ++counters.l2_sectors_written;
    counters.dram_sectors_written += region.sectors_written->insert(sector);
  }
}

}  // namespace kgen::emulator
