// Tensor maps, with the rules that cuda.h gives for cuTensorMapEncodeTiled and
// cuTensorMapEncodeIm2col.
#include "emulator/machine/tensor_map.h"

#include <cstring>
#include <iterator>
#include <string_view>

#include "emulator/base/arithmetic.h"
#include "emulator/driver/limits.h"
#include "emulator/driver/state.h"

using namespace kgen::emulator;

namespace {

void check_place(const CUtensorMap* map, const void* base) {
  require(driver().settings().capability >= 90, CUDA_ERROR_NOT_SUPPORTED,
          "tensor maps need compute capability 9.0");
  require_value(map && reinterpret_cast<uintptr_t>(map) % 64 == 0,
                "a tensor map must be aligned to 64 bytes");
  require_value(base && reinterpret_cast<uintptr_t>(base) % 16 == 0,
                "a tensor's address must be a multiple of 16");
}

void set_element_type(TensorMap& map, CUtensorMapDataType type, CUtensorMapFloatOOBfill fill) {
  // In the order of the enumeration; the packed types that follow need a later GPU.
  constexpr uint8_t kBytes[] = {1, 2, 4, 4, 8, 8, 2, 4, 8, 2, 4, 4, 4};
  require_value(static_cast<size_t>(type) < std::size(kBytes), "unknown element type");
  require_value(fill <= CU_TENSOR_MAP_FLOAT_OOB_FILL_NAN_REQUEST_ZERO_FMA, "unknown fill");
  map.element_bytes = kBytes[type];
  map.rounds_to_tf32 =
      type == CU_TENSOR_MAP_DATA_TYPE_TFLOAT32 || type == CU_TENSOR_MAP_DATA_TYPE_TFLOAT32_FTZ;
  map.flushes_subnormals = type == CU_TENSOR_MAP_DATA_TYPE_TFLOAT32_FTZ;
  map.fills_with_nan = fill != CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE;
  require_value(!map.fills_with_nan || type >= CU_TENSOR_MAP_DATA_TYPE_FLOAT16,
                "integers cannot be filled with NaN");
}

void check_axis(uint32_t axis, bool holds, std::string_view rule, auto value) {
  require_value(holds, "dimension ", axis, " of the tensor map: ", rule, ", not ", value);
}

// All of a map but its box.
TensorMap describe_tensor(CUtensorMapDataType type, uint32_t rank, void* base,
                          const cuuint64_t* extents, const cuuint64_t* strides,
                          const cuuint32_t* steps, CUtensorMapInterleave interleave,
                          CUtensorMapSwizzle swizzle, CUtensorMapL2promotion promotion,
                          CUtensorMapFloatOOBfill fill) {
  require_value(extents && steps && (strides || rank == 1), "an array is null");
  require_value(swizzle <= CU_TENSOR_MAP_SWIZZLE_128B, "unknown swizzle");
  require_value(promotion <= CU_TENSOR_MAP_L2_PROMOTION_L2_256B, "unknown L2 promotion");
  require(interleave == CU_TENSOR_MAP_INTERLEAVE_NONE, CUDA_ERROR_NOT_SUPPORTED,
          "the emulator has no interleaved layouts");

  TensorMap map{.base = reinterpret_cast<uintptr_t>(base),
                .rank = static_cast<uint8_t>(rank),
                .swizzle_bytes = static_cast<uint8_t>(swizzle ? 16 << swizzle : 0)};
  set_element_type(map, type, fill);
  for (uint32_t axis = 0; axis < rank; ++axis) {
    const uint64_t stride = axis == 0 ? 0 : strides[axis - 1];
    check_axis(axis, extents[axis] >= 1 && extents[axis] <= uint64_t{1} << 32,
               "an extent is 1 to 2^32", extents[axis]);
    check_axis(axis, stride % 16 == 0 && stride < uint64_t{1} << 40,
               "a stride is a multiple of 16 below 2^40", stride);
    check_axis(axis, steps[axis] >= 1 && steps[axis] <= 8, "an element stride is 1 to 8",
               steps[axis]);
    map.last_index[axis] = static_cast<uint32_t>(extents[axis] - 1);
    map.strides[axis] = stride;
    map.steps[axis] = static_cast<uint8_t>(steps[axis]);
  }
  return map;
}

void set_box(TensorMap& map, const cuuint32_t* box) {
  require_value(box != nullptr, "an array is null");
  uint64_t box_bytes = map.element_bytes;
  for (uint32_t axis = 0; axis < map.rank; ++axis) {
    check_axis(axis, box[axis] >= 1 && box[axis] <= 256, "a side of the box is 1 to 256",
               box[axis]);
    map.box[axis] = static_cast<uint16_t>(box[axis]);
    box_bytes *= ceil_div(box[axis], map.steps[axis]);
  }
  require_value(box_bytes <= shared_bytes_per_sm(90), "a box of ", box_bytes,
                " bytes does not fit in shared memory");
}

// The corners come W first, as every other array here does, although cuda.h writes {D, H, W}.
void set_bounding_box(TensorMap& map, const int* lower, const int* upper) {
  require_value(lower && upper, "an array is null");
  const int limit = 1 << (map.im2col_bits() - 1);
  for (int axis = 1; axis < map.rank - 1; ++axis) {
    for (const int corner : {lower[axis - 1], upper[axis - 1]}) {
      check_axis(axis, corner >= -limit && corner < limit,
                 concat("a corner is ", -limit, " to ", limit - 1), corner);
    }
    map.lower_corner[axis - 1] = static_cast<int16_t>(lower[axis - 1]);
    map.upper_corner[axis - 1] = static_cast<int16_t>(upper[axis - 1]);
    const int64_t side = map.last_base(axis) - map.first_base(axis) + 1;
    check_axis(axis, side >= 1, "a side of the bounding box is at least 1", side);
  }
}

void finish(TensorMap map, CUtensorMap* result) {
  require_value(map.row_bytes() % 16 == 0, "the box's rows of ", map.row_bytes(),
                " bytes are not a multiple of 16");
  require_value(!map.swizzle_bytes || map.row_bytes() <= map.swizzle_bytes, "the box's rows of ",
                map.row_bytes(), " bytes are wider than the swizzle");
  // cuda.h says that TMA does not support one, so no kernel should pass here with it.
  require(map.steps[0] == 1, CUDA_ERROR_NOT_SUPPORTED,
          "the emulator has no element stride in dimension 0");
  map.checksum = map.compute_checksum();
  std::memset(result, 0, sizeof *result);
  std::memcpy(result, &map, sizeof map);
}

}  // namespace

CUresult cuTensorMapEncodeTiled(CUtensorMap* result, CUtensorMapDataType type, cuuint32_t rank,
                                void* base, const cuuint64_t* extents, const cuuint64_t* strides,
                                const cuuint32_t* box, const cuuint32_t* steps,
                                CUtensorMapInterleave interleave, CUtensorMapSwizzle swizzle,
                                CUtensorMapL2promotion promotion, CUtensorMapFloatOOBfill fill) {
  return api_call(Needs::kContext, [&] {
    check_place(result, base);
    require_value(rank >= 1 && rank <= TensorMap::kMaxRank,
                  "a tensor map has 1 to 5 dimensions, not ", rank);
    TensorMap map = describe_tensor(type, rank, base, extents, strides, steps, interleave, swizzle,
                                    promotion, fill);
    set_box(map, box);
    finish(map, result);
  });
}

CUresult cuTensorMapEncodeIm2col(CUtensorMap* result, CUtensorMapDataType type, cuuint32_t rank,
                                 void* base, const cuuint64_t* extents, const cuuint64_t* strides,
                                 const int* lower_corner, const int* upper_corner,
                                 cuuint32_t channels, cuuint32_t pixels, const cuuint32_t* steps,
                                 CUtensorMapInterleave interleave, CUtensorMapSwizzle swizzle,
                                 CUtensorMapL2promotion promotion, CUtensorMapFloatOOBfill fill) {
  return api_call(Needs::kContext, [&] {
    check_place(result, base);
    require_value(rank >= 3 && rank <= TensorMap::kMaxRank,
                  "an im2col map has 3 to 5 dimensions, not ", rank);
    TensorMap map = describe_tensor(type, rank, base, extents, strides, steps, interleave, swizzle,
                                    promotion, fill);
    map.is_im2col = true;
    set_bounding_box(map, lower_corner, upper_corner);
    require_value(channels >= 1 && channels <= 256, "a pixel has 1 to 256 channels, not ",
                  channels);
    require_value(pixels >= 1 && pixels <= 1024, "a column has 1 to 1024 pixels, not ", pixels);
    map.box[0] = static_cast<uint16_t>(channels);
    map.box[1] = static_cast<uint16_t>(pixels);
    // The ISA gives a stride a meaning only along D, H and W.
    require(steps[rank - 1] == 1, CUDA_ERROR_NOT_SUPPORTED,
            "the emulator has no element stride from image to image");
    finish(map, result);
  });
}

CUresult cuTensorMapReplaceAddress(CUtensorMap* result, void* base) {
  return api_call(Needs::kContext, [&] {
    check_place(result, base);
    TensorMap map;
    std::memcpy(&map, result, sizeof map);
    require_value(map.is_intact(), "this is not a tensor map");
    map.base = reinterpret_cast<uintptr_t>(base);
    std::memcpy(result, &map, sizeof map);
  });
}
