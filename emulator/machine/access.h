// One warp instruction's access to memory: finding it, and checking its bounds.
#pragma once

#include <cstddef>
#include <cstdint>

#include "emulator/code/kernel.h"

namespace kgen::emulator {

struct Region;

enum class Direction : uint8_t { kRead, kWrite };

// The lanes of an access that fall in one state space and one allocation: usually all of them.
struct Span {
  Space space;
  Mask lanes;
  uint32_t bytes;  // for each lane
  std::byte* base;
  Region* region;   // if the space is global
  bool is_uniform;  // every lane has the same address
  bool is_dense;    // all 32 lanes, one after another
  // From `base`; for shared memory, the address itself. Other lanes repeat a valid one.
  alignas(64) uint64_t offsets[kWarpSize];

  std::byte* at(int lane) const { return base + offsets[lane]; }
};

// A run of bytes that one thread hands to an asynchronous copy.
struct Range {
  Region* region;
  uint64_t offset;
  uint32_t bytes;

  std::byte* data() const;
};

// The span that the first of `lanes` falls in. Fails the launch if that lane's address is out of
// bounds or is not a multiple of `bytes`.
Span locate(Warp& warp, const Instruction& instruction, const Operand& base, int64_t offset,
            Space space, Mask lanes, uint32_t bytes);

uint64_t lane_address(const Warp& warp, const Operand& base, int64_t offset, int lane);
// The same for an address in shared memory, which may be written as a generic one.
uint64_t shared_address(const Warp& warp, const Operand& base, Displacement displacement, int lane);

// These fail the launch unless the bytes exist and `address` is a multiple of `alignment`.
uint32_t locate_shared(Warp& warp, const Instruction& instruction, int lane, uint64_t address,
                       uint32_t bytes, uint32_t alignment);
Range locate_global(Warp& warp, const Instruction& instruction, int lane, uint64_t address,
                    uint32_t bytes, uint32_t alignment);

// Gives an access to the hazard checks and the counters. `unchanged` are the lanes of a write that
// stored the value that was already there.
void observe(Warp& warp, const Instruction& instruction, const Span& span, Direction direction,
             Mask unchanged = 0);
void observe(Warp& warp, const Instruction& instruction, int lane, const Range& range,
             Direction direction);

}  // namespace kgen::emulator
