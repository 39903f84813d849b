#include "selftest/cases.h"

#include "compiler/lowering/lower.h"

namespace kgen::selftest {
namespace {

using enum Case::Arithmetic;
constexpr std::string_view kFp32 = "precision: fp32";
constexpr std::string_view kFp32Last = "memory_format: channels_last";
constexpr std::string_view kFp16 = "dtype: fp16";
constexpr std::string_view kBf16 = "dtype: bf16";
constexpr std::string_view kFp16Last = "dtype: fp16\nmemory_format: channels_last";
constexpr std::string_view kBf16Last = "dtype: bf16\nmemory_format: channels_last";

// Sizes are ragged on purpose. Rows of whole 16 bytes go by TMA, and others by `cp.async`.
// clang-format off
constexpr Case kCases[] = {
  {"padded", kExact, "[64, 11, 13, 36]", "conv2d: {out_channels: 20, kernel_size: 3, padding: 1}, relu"},
  {"pooled", kExact, "[64, 8, 15, 38]", "conv2d: {out_channels: 16, kernel_size: 2}, max_pool2d: 2"},
  {"strided", kExact, "[64, 3, 30, 28]", "conv2d: {out_channels: 24, kernel_size: 4, stride: 2, padding: 1}"},
  {"dilated", kExact, "[64, 8, 15, 19]", "conv2d: {out_channels: 8, kernel_size: 3, dilation: 3, padding: 2}"},
  {"grouped", kExact, "[64, 18, 6, 8]", "conv2d: {out_channels: 15, kernel_size: 3, groups: 3}"},
  {"many_groups", kExact, "[64, 272, 5, 12]", "conv2d: {out_channels: 136, kernel_size: 2, groups: 17}"},
  {"many_odd_groups", kExact, "[64, 272, 5, 7]", "conv2d: {out_channels: 136, kernel_size: 2, groups: 17}"},
  {"one_dimension", kExact, "[64, 12, 600]", "conv1d: {out_channels: 16, kernel_size: 3}"},
  {"transposed", kExact, "[64, 12, 7, 12]", "conv_transpose2d: {out_channels: 12, kernel_size: 4, stride: 2, padding: 1}"},
  {"transposed_volume", kExact, "[64, 5, 3, 5, 8]", "conv_transpose3d: {out_channels: 9, kernel_size: 3, stride: 2}"},
  {"volume", kExact, "[64, 3, 7, 9, 20]", "conv3d: {out_channels: 16, kernel_size: [4, 2, 2]}"},
  {"planes", kExact, "[64, 16, 5, 6, 12]", "conv3d: {out_channels: 8, kernel_size: [3, 2, 2], padding: 1}"},
  {"linear", kExact, "[3000, 100]", "linear: 44, relu"},
  {"linear_odd", kExact, "[64, 24, 45]", "linear: 20"},
  {"linear_streamed", kExact, "[2048, 292]", "linear: 250"},
  {"linear_streamed_odd", kExact, "[2048, 70]", "linear: 1100"},
  {"linear_split", kExact, "[3, 512]", "linear: 40, relu"},
  {"depthwise", kExact, "[64, 8, 19, 20]", "conv2d: {out_channels: 8, kernel_size: 3, padding: 1, groups: 8}, max_pool2d: {kernel_size: 3, stride: 2}"},
  {"fp32", kExact, "[64, 12, 9, 20]", "conv2d: {out_channels: 16, kernel_size: 3}", kFp32},
  {"fp32_odd", kExact, "[64, 8, 9, 18]", "conv_transpose2d: {out_channels: 8, kernel_size: 3, stride: 2}", kFp32},
  {"fp32_many_groups", kExact, "[64, 136, 5, 12]", "conv2d: {out_channels: 136, kernel_size: 2, groups: 17}", kFp32},
  {"fp32_linear", kExact, "[3000, 200]", "linear: 24", kFp32},
  {"fp16_planar", kExact, "[64, 11, 13, 40]", "conv2d: {out_channels: 20, kernel_size: 3, padding: 1}, relu", kFp16},
  {"fp16_odd_rows", kExact, "[64, 11, 9, 15]", "conv2d: {out_channels: 20, kernel_size: 3}", kFp16},
  {"bf16_stem", kExact, "[64, 3, 30, 28]", "conv2d: {out_channels: 24, kernel_size: 4, stride: 2, padding: 1}", kBf16},
  {"bf16_box", kExact, "[64, 24, 13, 21]", "conv2d: {out_channels: 24, kernel_size: 3, padding: 1}, add: x, max_pool2d: 2", kBf16Last},
  {"fp16_im2col", kExact, "[64, 72, 9, 10]", "conv2d: {out_channels: 40, kernel_size: [3, 2], stride: 2, padding: [1, 0]}", kFp16Last},
  {"bf16_im2col_volume", kExact, "[64, 16, 5, 7, 6]", "conv3d: {out_channels: 16, kernel_size: [2, 3, 1], stride: 2, padding: [1, 1, 0]}", kBf16Last},
  {"bf16_rows", kExact, "[64, 72, 7, 7]", "conv2d: {out_channels: 72, kernel_size: 1}, add: x, relu", kBf16Last},
  {"fp16_linear", kExact, "[2048, 584]", "linear: 250", kFp16},
  {"fp16_depthwise", kExact, "[64, 24, 13, 15]", "conv2d: {out_channels: 24, kernel_size: 3, padding: 1, groups: 24}, max_pool2d: {kernel_size: 3, stride: 2}", kFp16Last},
  {"channels_last", kExact, "[64, 12, 9, 21]", "conv2d: {out_channels: 20, kernel_size: 3, padding: 1}", kFp32Last},
  {"narrowed", kExact, "[64, 16, 9, 20]", "conv2d: {out_channels: 16, kernel_size: 3}", "precision: fp16"},
  {"three_warpgroups", kExact, "[64, 197, 200]", "linear: 384", kBf16},
  {"maps_on_loads", kExact, "[64, 72, 7, 7]", "mul: 0.5, relu, conv2d: {out_channels: 24, kernel_size: 1}", kFp16Last},
  {"patches", kExact, "[64, 3, 32, 48]", "conv2d: {out_channels: 24, kernel_size: 8, stride: 8}", kBf16Last},
  {"split_patches", kExact, "[64, 24, 16, 24]", "conv2d: {out_channels: 20, kernel_size: 8, stride: 8}"},
  {"blocks", kExact, "[64, 1, 700]", "conv1d: {out_channels: 20, kernel_size: 64, stride: 24}"},
  {"unfolded", kExact, "[64, 9, 5, 4]", "conv_transpose2d: {out_channels: 3, kernel_size: 7, stride: 5}"},
  {"folded_taps", kExact, "[256, 3, 12, 8, 16]", "conv3d: {out_channels: 16, kernel_size: [4, 4, 2]}, amin: 2"},
  {"short_volume", kExact, "[256, 3, 7, 8, 16]", "conv3d: {out_channels: 16, kernel_size: [4, 4, 2]}, amin: 2"},
  {"phases", kExact, "[64, 8, 5, 12]", "conv_transpose2d: {out_channels: 40, kernel_size: 4, stride: 2, padding: 1}, amax: 1"},
  {"cluster", kExact, "[8192, 520]", "linear: 520"},
  {"prologue", kExact, "[32768, 16, 26, 40]", "max_pool2d: 2, conv2d: {out_channels: 64, kernel_size: 3, padding: 1}"},
  {"large_filter", kExact, "[64, 3, 21, 36]", "conv2d: {out_channels: 3, kernel_size: 15, padding: 7, groups: 3}"},
  {"long_window", kExact, "[64, 3, 900]", "max_pool1d: {kernel_size: 201, stride: 1, padding: 100}"},
  {"matmul", kExact, "[64, 3, 70, 36]", "transpose: {dim0: 2, dim1: 3, as: t}, matmul: {input: x, other: t}"},
  {"fp16_matmul", kExact, "[64, 2, 40, 72]", "transpose: {dim0: 2, dim1: 3}, matmul: x", kFp16},
  {"joined", kExact, "[64, 8, 9, 12]", "pad: {pad: [1, 2, 2, 1], mode: reflect, as: p}, slice: {dim: 1, start: 2, as: s}, cat: {tensors: [p, s], dim: 1}, pad: [0, 1], conv2d: {out_channels: 8, kernel_size: 3}"},
  {"attention", kApproximate, "[64, 2, 300, 64]", "scaled_dot_product_attention: {key: x, value: x, is_causal: true, scale: 0.05}", kBf16},
  {"tf32_attention", kApproximate, "[64, 2, 150, 40]", "scaled_dot_product_attention: {key: x, value: x, scale: 0.05}"},
  {"masked_attention", kApproximate, "[64, 2, 150, 104]", "slice: {dim: 3, end: 1}, transpose: {dim0: 2, dim1: 3}, gt: {other: -0.5, as: m}, scaled_dot_product_attention: {input: x, key: x, value: x, attn_mask: m, scale: 0.03}", kFp16},
  {"pools", kApproximate, "[64, 8, 19, 20]", "avg_pool2d: {kernel_size: 3, stride: 1, padding: 1}, adaptive_avg_pool2d: 7"},
  {"activations", kApproximate, "[64, 8, 9, 20]", "conv2d: {out_channels: 8, kernel_size: 3, padding: 1}, gelu, add: x, mish, silu, tanh"},
  {"softmax", kApproximate, "[64, 8, 9, 20]", "conv2d: {out_channels: 20, kernel_size: 3}, softmax: 1"},
  {"row_norm", kApproximate, "[64, 8, 9, 28]", "conv2d: {out_channels: 8, kernel_size: 3}, layer_norm: 26"},
  {"group_norm", kApproximate, "[64, 8, 21, 20]", "conv2d: {out_channels: 24, kernel_size: 3}, batch_norm, group_norm: 8"},
  {"norm_and_softmax", kApproximate, "[64, 8, 21, 20]", "conv2d: {out_channels: 16, kernel_size: 3}, softmax: 1, instance_norm"},
  {"extremes", kApproximate, "[64, 8, 21, 40]", "conv2d: {out_channels: 8, kernel_size: 3}, amin: {dim: 1, keepdim: true}, avg_pool2d: 4, logsumexp: [2, 3]"},
  {"bf16_norm", kApproximate, "[64, 16, 11, 20]", "conv2d: {out_channels: 32, kernel_size: 3}, silu, group_norm: 8", kBf16Last},
};
// clang-format on

}  // namespace

ir::Graph Case::graph() const {
  const std::string text = kgen::format("inputs: {{x: {}}}\nops: [{}]\n{}", input, ops, keys);
  return compiler::lower(compiler::parse_spec(text));
}

std::span<const Case> all_cases() { return kCases; }

}  // namespace kgen::selftest
