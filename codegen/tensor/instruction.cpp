#include "codegen/tensor/instruction.h"

#include <algorithm>

namespace kgen::codegen {
namespace {

using runtime::Product;
using MapType = runtime::TensorMap::Type;

using enum ElementType;

// name, product, input type, its name in PTX, terms, is asynchronous, takes descriptors
constexpr MatrixInstruction kInstructions[] = {
    {"Wgmma", Product::kWgmma, kFp32, "tf32", 8, true, true},
    {"Wgmma", Product::kWgmma, kFp16, "f16", 16, true, true},
    {"Wgmma", Product::kWgmma, kBf16, "bf16", 16, true, true},
    {"Mma", Product::kMma, kFp32, "tf32", 8, false, false},
    {"Mma", Product::kMma, kFp16, "f16", 16, false, false},
    {"Mma", Product::kMma, kBf16, "bf16", 16, false, false},
};

constexpr Summation kTf32Sums = {.name = "Tf32Sums",
                                 .weight_parts = 1,
                                 .products = 1,
                                 .max_unsettled_rows = 0,
                                 .map_type = MapType::kTfloat32,
                                 .fragment_slots = 5,
                                 .fragment_size = 8};

constexpr Summation kFp32Sums = {.name = "Fp32Sums",
                                 .weight_parts = 2,
                                 .products = 3,
                                 .max_unsettled_rows = 9,  // a 3x3 filter's step
                                 .map_type = MapType::kFloat32,
                                 .fragment_slots = 28,
                                 .fragment_size = 40};

constexpr Summation half_sums(MapType map_type) {
  return {.name = "HalfSums",
          .weight_parts = 1,
          .products = 1,
          .max_unsettled_rows = 0,
          .map_type = map_type,
          .fragment_slots = 8,
          .fragment_size = 10};
}
constexpr Summation kFp16Sums = half_sums(MapType::kFloat16);
constexpr Summation kBf16Sums = half_sums(MapType::kBfloat16);

}  // namespace

const MatrixInstruction& find_instruction(Product product, ElementType input_type) {
  return *std::ranges::find_if(kInstructions, [&](const MatrixInstruction& row) {
    return row.product == product && row.input_type == input_type;
  });
}

const MatrixInstruction& pick_instruction(const hardware::Gpu& gpu, ElementType input_type) {
  return find_instruction(gpu.has_wgmma() ? Product::kWgmma : Product::kMma, input_type);
}

const Summation& pick_summation(ir::Precision precision, ElementType input_type) {
  if (is_16_bit(input_type)) return input_type == kFp16 ? kFp16Sums : kBf16Sums;
  return precision == ir::Precision::kFp32 ? kFp32Sums : kTf32Sums;
}

}  // namespace kgen::codegen
