version: 1
name: convt2d_4x4_gelu
description: A small relative of convt2d_mish_add_hardtanh_scale, with phases of equal size
inputs:
  x: [3, 16, 9, 36]
ops:
  - conv_transpose2d: {name: conv_transpose, out_channels: 24, kernel_size: 4, stride: 2, padding: 1}
  - gelu
