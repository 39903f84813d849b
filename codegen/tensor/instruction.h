// The matrix instructions that the mainloop can run on, and the ways to sum with them. Each is a
// row of a table, with a struct of the same name in device/product.cuh.
#pragma once

#include <cstdint>
#include <string_view>

#include "hardware/gpu.h"
#include "ir/graph.h"
#include "runtime/program/program.h"

namespace kgen::codegen {

// All the instructions deal a product out to threads alike (see device/product.cuh). A quad, four
// neighbouring lanes, holds two rows, and each of its lanes a part of their terms and channels.
inline constexpr int kQuadLanes = 4;
inline constexpr int kWarpQuads = 8;  // so also the distance between a quad's two rows
inline constexpr int kWarpgroupWarps = 4;
inline constexpr int kWarpgroupQuads = kWarpgroupWarps * kWarpQuads;
inline constexpr int kWarpgroupRows = 2 * kWarpgroupQuads;  // the M of a product
inline constexpr int kChannelUnit = 2 * kQuadLanes;         // its N is a multiple of this
inline constexpr int kMaxProductChannels = 256;
inline constexpr int kProductWords = 2 * kQuadLanes;  // along K, each of one term or of two

// A thread's accumulator registers for one product.
constexpr int product_registers(int out_channels) { return 2 * out_channels / kQuadLanes; }

// What CuTe calls an MMA atom. For example, `wgmma` on TF32 has 8 terms of 4 bytes, so with 64
// output channels a product is m64n64k8, and its panel of weights has 64 * 8 * 4 = 2048 bytes.
struct MatrixInstruction {
  std::string_view name;
  runtime::Product product;
  ElementType input_type;
  std::string_view operand_type;  // in PTX
  int terms;                      // the K of a product
  // A warpgroup issues products in commit groups, and they read their registers until they retire.
  bool is_asynchronous;
  // It reads weights in shared memory, which may be swizzled. Otherwise each warp loads them into
  // registers, and a product is one instruction for each kChannelUnit channels.
  bool takes_descriptors;
};

const MatrixInstruction& find_instruction(runtime::Product product, ElementType input_type);
const MatrixInstruction& pick_instruction(const hardware::Gpu& gpu, ElementType input_type);

// How a precision's sums are made of products. At fp32 that is the method known as 3xTF32.
struct Summation {
  std::string_view name;
  int weight_parts;  // the panels that hold one panel of weights
  int products;      // for each row of the product table
  // A tensor core truncates as it adds. To settle is to add its sums to a second set of
  // accumulators in fp32 (promotion, in DeepGEMM), after this many rows at most. 0 for never.
  int max_unsettled_rows;
  runtime::TensorMap::Type map_type;
  int fragment_slots;  // the instructions that make a fragment of loaded words
  int fragment_size;   // those and its loads, as they weigh on the compiler; see effort.cpp

  bool settles() const { return max_unsettled_rows > 0; }
  int accumulator_sets() const { return settles() ? 2 : 1; }
};

const Summation& pick_summation(ir::Precision precision, ElementType input_type);

}  // namespace kgen::codegen
