// What the emulator keeps in the 128 opaque bytes of a CUtensorMap.
#pragma once

#include <cstdint>

#include "emulator/base/arithmetic.h"

namespace kgen::emulator {

struct TensorMap {
  static constexpr int kMaxRank = 5;
  static constexpr int kMaxSpatialRank = kMaxRank - 2;

  uint64_t base;
  uint64_t unused;    // CUTLASS clears a bit here, to work around a fault of real drivers
  uint32_t checksum;  // of what follows, which a copy trusts
  uint8_t rank;
  uint8_t element_bytes;
  uint8_t swizzle_bytes;  // 0, 32, 64 or 128
  // Not bool: the checksum reads them from whatever bytes a kernel points at.
  uint8_t rounds_to_tf32;
  uint8_t flushes_subnormals;
  uint8_t fills_with_nan;
  uint8_t is_im2col;
  uint8_t steps[kMaxRank];
  uint16_t box[kMaxRank];  // for im2col: channels a pixel, then pixels a column
  // For im2col, W first: the bounding box's corners, from the first pixel and from the last.
  int16_t lower_corner[kMaxSpatialRank];
  int16_t upper_corner[kMaxSpatialRank];
  uint32_t last_index[kMaxRank];
  uint64_t strides[kMaxRank];  // in bytes

  uint32_t compute_checksum() const {
    uint64_t sum = 0;
    const auto add = [&](auto... fields) { ((sum = sum * 0x100000001b3 + fields), ...); };
    add(rank, element_bytes, swizzle_bytes, rounds_to_tf32, flushes_subnormals, fills_with_nan,
        is_im2col);
    for (int axis = 0; axis < kMaxSpatialRank; ++axis) add(lower_corner[axis], upper_corner[axis]);
    for (int axis = 0; axis < kMaxRank; ++axis)
      add(steps[axis], box[axis], last_index[axis], strides[axis]);
    return static_cast<uint32_t>(scramble(sum));
  }
  bool is_intact() const { return checksum == compute_checksum(); }

  uint32_t row_bytes() const { return box[0] * element_bytes; }
  // The bounding box of an im2col map along a spatial axis, which is 1 for W.
  int64_t first_base(int axis) const { return lower_corner[axis - 1]; }
  int64_t last_base(int axis) const { return int64_t{last_index[axis]} + upper_corner[axis - 1]; }
  // The width of an im2col corner or offset: the spatial axes share 16 bits.
  int im2col_bits() const { return 16 / (rank - 2); }
};
static_assert(sizeof(TensorMap) <= 128);

inline constexpr uint32_t kPieceBytes = 16;

// TMA and wgmma both exchange the pieces of a row by the row's shared address.
constexpr uint32_t swizzled(uint32_t address, uint32_t swizzle_bytes) {
  return swizzle_bytes ? address ^ ((address >> 3) & (swizzle_bytes - kPieceBytes)) : address;
}

}  // namespace kgen::emulator
