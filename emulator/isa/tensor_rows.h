// The rows of a tensor that one TMA copy visits, in the order that they have in shared memory
// (PTX ISA 5.5). A row is a run of elements along axis 0.
#pragma once

#include <array>
#include <cstdint>
#include <optional>

#include "emulator/base/arithmetic.h"
#include "emulator/machine/tensor_map.h"

namespace kgen::emulator {

using Coordinates = std::array<int64_t, TensorMap::kMaxRank>;

class TensorRows {
 public:
  // The box whose first corner is `start`.
  static TensorRows tiled(const TensorMap& map, const Coordinates& start) {
    TensorRows rows(map, start);
    for (int axis = 1; axis < map.rank; ++axis) {
      rows.first_[axis] = start[axis];
      rows.last_[axis] = start[axis] + map.box[axis] - 1;
      rows.count_ *= ceil_div(map.box[axis], map.steps[axis]);
    }
    return rows;
  }

  // A filter's base goes from `start` through the bounding box, and on into the next images. At
  // each place the copy takes the pixel that is `offsets` further on.
  static TensorRows im2col(const TensorMap& map, const Coordinates& start,
                           const Coordinates& offsets) {
    TensorRows rows(map, start);
    for (int axis = 1; axis < map.rank - 1; ++axis) {
      rows.at_[axis] += offsets[axis];
      rows.first_[axis] = map.first_base(axis) + offsets[axis];
      rows.last_[axis] = map.last_base(axis) + offsets[axis];
    }
    rows.last_[map.rank - 1] = INT64_MAX;
    rows.count_ = map.box[1];
    return rows;
  }

  uint32_t count() const { return count_; }

  // The address of the next row's element 0, or nothing if the row is outside the tensor.
  std::optional<uint64_t> next() {
    uint64_t address = map_.base;
    bool is_inside = true;
    for (int axis = 1; axis < map_.rank; ++axis) {
      is_inside &= at_[axis] >= 0 && at_[axis] <= map_.last_index[axis];
      address += at_[axis] * map_.strides[axis];
    }
    for (int axis = 1; axis < map_.rank && (at_[axis] += map_.steps[axis]) > last_[axis]; ++axis)
      at_[axis] = first_[axis];
    return is_inside ? std::optional(address) : std::nullopt;
  }

 private:
  TensorRows(const TensorMap& map, const Coordinates& start) : map_(map), at_(start) {}

  const TensorMap& map_;
  Coordinates at_;
  Coordinates first_{}, last_{};  // an axis that passes its last begins again, and carries
  uint32_t count_ = 1;
};

}  // namespace kgen::emulator
