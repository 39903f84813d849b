#include "emulator/machine/access.h"

#include "emulator/base/simd.h"
#include "emulator/base/text.h"
#include "emulator/machine/block.h"
#include "emulator/machine/launch.h"

namespace kgen::emulator {
namespace {

const char* space_name(Space space) {
  return space == Space::kShared  ? "shared"
         : space == Space::kLocal ? "local"
         : space == Space::kParam ? "parameter"
                                  : "global";
}

Extent extent_of(const Region* region) { return region ? region->allocation->extent() : Extent{}; }

[[noreturn, gnu::cold, gnu::noinline]] void fail_access(const Warp& warp,
                                                        const Instruction& instruction, int lane,
                                                        Space space, Extent extent,
                                                        uint64_t address, uint32_t bytes,
                                                        uint32_t alignment) {
  const std::string place = concat(space_name(space), " address ", Hex{address});
  const Party party = warp.party(lane, concat("accesses ", bytes, " bytes there"), instruction);
  if (extent.contains(address, bytes)) {
    warp.block.fail(Hazard::kMisaligned, concat(place, " is not a multiple of ", alignment),
                    {party});
  }
  if (const Block* peer = space == Space::kShared ? warp.block.peer_at(address) : nullptr) {
    warp.block.fail(Hazard::kIllegalOperand,
                    concat(place, " is", peer->in_rank(),
                           "; the emulator's distributed shared memory is only multicast, and "
                           "mbarrier signals to .shared::cluster"),
                    {party});
  }
  std::string why;
  if (space != Space::kGlobal) {
    why = concat(" is outside ", Hex{extent.begin}, " to ", Hex{extent.end});
  } else if (extent.end == 0) {
    why = " is in no allocation (a host pointer, or memory that was freed?)";
  } else {
    why = concat(" is at offset ", static_cast<int64_t>(address - extent.begin),
                 " of an allocation of ", extent.end - extent.begin, " bytes");
  }
  warp.block.fail(Hazard::kOutOfBounds, place + why, {party});
}

[[gnu::noinline]] Extent open_space(Warp& warp, uint64_t address, Span& span) {
  Block& block = warp.block;
  switch (span.space) {
    case Space::kShared: span.base = block.shared(); return {kSharedBase, block.shared_end()};
    case Space::kLocal: span.base = warp.local(); return {0, block.kernel().local_bytes};
    case Space::kParam:
      span.base = block.launch().parameters();
      return {0, block.kernel().parameter_bytes};
    default:
      span.region = block.region_near(address);
      if (span.region) span.base = span.region->allocation->pages.data();
      return extent_of(span.region);
  }
}

Span locate_lanes(Warp& warp, const Instruction& instruction, const Operand& base, int64_t offset,
                  Space space, Mask lanes, uint32_t bytes) {
  const int leader = first_lane(lanes);
  uint64_t address = lane_address(warp, base, offset, leader);
  Span span;
  span.space = space == Space::kGeneric ? space_of(address) : space;
  span.bytes = bytes;
  span.region = nullptr;
  const uint64_t window = space == Space::kGeneric ? window_of(span.space) : 0;
  address -= window;
  const Extent extent = open_space(warp, address, span);
  if (!extent.contains(address, bytes) || (address & (bytes - 1)) != 0) {
    fail_access(warp, instruction, leader, span.space, extent, address, bytes, bytes);
  }

  // Every extent starts at a multiple of any access size.
  uint64_t* __restrict offsets = span.offsets;
  const uint64_t start = window + extent.begin;
  if (base.bytes == 8) {
    const uint64_t* bases = warp.row<uint64_t>(base);
    for (int lane = 0; lane < kWarpSize; ++lane) offsets[lane] = bases[lane] + offset - start;
  } else {
    const uint32_t* bases = warp.row<uint32_t>(base);
    for (int lane = 0; lane < kWarpSize; ++lane) {
      offsets[lane] = static_cast<uint32_t>(bases[lane] + offset) - start;
    }
  }
  const uint64_t last = extent.end - extent.begin - bytes;
  const uint64_t first = address - extent.begin;
  const auto fault_bits = [&](uint64_t at) {
    return ((last - at) | at) >> 63 | (at & (bytes - 1));
  };
  const auto keep_only = [&](Mask kept) {
    for (int lane = 0; lane < kWarpSize; ++lane)
      offsets[lane] = has_lane(kept, lane) ? offsets[lane] : first;
  };
  if (lanes != kAllLanes) keep_only(lanes);
  uint64_t faults = 0, spread = 0, gaps = 0;
  for (uint64_t lane = 0, dense = first; lane < kWarpSize; ++lane, dense += bytes) {
    faults |= fault_bits(offsets[lane]);
    spread |= offsets[lane] ^ first;
    gaps |= offsets[lane] ^ dense;
  }
  if (faults) [[unlikely]] {
    lanes &= lanes_where([&](int lane) { return fault_bits(offsets[lane]) == 0; });
    keep_only(lanes);
  }
  span.lanes = lanes;
  span.is_uniform = spread == 0 && span.space != Space::kLocal;
  span.is_dense = gaps == 0 && lanes == kAllLanes && span.space != Space::kLocal;

  if (span.space == Space::kShared) {
    for (int lane = 0; lane < kWarpSize; ++lane) offsets[lane] += kSharedBase;
  } else if (span.space == Space::kLocal) {
    for (int lane = 0; lane < kWarpSize; ++lane)
      offsets[lane] += lane * Warp::local_stride(extent.end);
  }
  return span;
}

}  // namespace

std::byte* Range::data() const { return region->allocation->pages.data() + offset; }

Span locate(Warp& warp, const Instruction& instruction, const Operand& base, int64_t offset,
            Space space, Mask lanes, uint32_t bytes) {
  static const auto widest = vectorized<locate_lanes>();
  return widest(warp, instruction, base, offset, space, lanes, bytes);
}

uint64_t lane_address(const Warp& warp, const Operand& base, int64_t offset, int lane) {
  const uint64_t address = warp.bits(base, lane) + offset;
  return base.bytes == 8 ? address : static_cast<uint32_t>(address);
}

uint64_t shared_address(const Warp& warp, const Operand& base, Displacement displacement,
                        int lane) {
  const uint64_t window = displacement.space == Space::kGeneric ? window_of(Space::kShared) : 0;
  return lane_address(warp, base, displacement.offset, lane) - window;
}

uint32_t locate_shared(Warp& warp, const Instruction& instruction, int lane, uint64_t address,
                       uint32_t bytes, uint32_t alignment) {
  const Extent extent{kSharedBase, warp.block.shared_end()};
  if (!extent.contains(address, bytes) || address % alignment != 0) {
    fail_access(warp, instruction, lane, Space::kShared, extent, address, bytes, alignment);
  }
  return static_cast<uint32_t>(address);
}

Range locate_global(Warp& warp, const Instruction& instruction, int lane, uint64_t address,
                    uint32_t bytes, uint32_t alignment) {
  Region* region = warp.block.region_near(address);
  const Extent extent = extent_of(region);
  if (!region || !extent.contains(address, bytes) || address % alignment != 0) {
    fail_access(warp, instruction, lane, Space::kGlobal, extent, address, bytes, alignment);
  }
  return {region, address - extent.begin, bytes};
}

void observe(Warp& warp, const Instruction& instruction, const Span& span, Direction direction,
             Mask unchanged) {
  Block& block = warp.block;
  if (block.counts()) block.meter.count_access(span, direction);
  if (block.checks()) {
    if (span.space == Space::kShared) {
      block.shared_checker.access(warp, instruction, span, direction, unchanged);
    } else if (span.space == Space::kGlobal) {
      block.launch_checker.access(warp, instruction, span.lanes, *span.region, direction);
      check_global(warp, instruction, span, direction, unchanged);
    }
  } else if (span.space == Space::kGlobal && direction == Direction::kWrite) {
    Allocation& allocation = *span.region->allocation;
    allocation.mark_written(0, allocation.bytes);  // nobody is keeping track of where
  }
}

void observe(Warp& warp, const Instruction& instruction, int lane, const Range& range,
             Direction direction) {
  Block& block = warp.block;
  if (block.counts()) block.meter.count_copy(range, direction);
  if (block.checks()) {
    block.launch_checker.access(warp, instruction, kLaneBit[lane], *range.region, direction);
    check_global(warp, instruction, lane, range, direction);
  }
  if (direction == Direction::kWrite)
    range.region->allocation->mark_written(range.offset, range.bytes);
}

}  // namespace kgen::emulator
