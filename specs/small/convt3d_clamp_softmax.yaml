version: 1
name: convt3d_clamp_softmax
description: A small relative of convt3d_avgpool_clamp_softmax_mul
inputs:
  x: [3, 8, 6, 10, 24]
ops:
  - avg_pool3d: {kernel_size: 2}
  - conv_transpose3d: {name: conv_transpose, out_channels: 16, kernel_size: 3, stride: 2, padding: 1, output_padding: 1}
  - clamp: {min: -1.0, max: 1.0}
  - softmax: {dim: [2, 3, 4]}
