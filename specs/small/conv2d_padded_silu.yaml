version: 1
name: conv2d_padded_silu
description: A small relative of conv2d_mul_lrelu_gelu, with padding and ragged tiles
inputs:
  x: [3, 16, 21, 76]
params:
  multiplier: [40, 1, 1]
ops:
  - conv2d: {name: conv, out_channels: 40, kernel_size: 3, padding: 1}
  - mul: {other: multiplier}
  - silu
