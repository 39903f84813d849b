version: 1
name: conv3d_mish_groupnorm_mean
description: A small relative of conv3d_hardswish_groupnorm_mean
inputs:
  x: [3, 3, 7, 10, 20]
ops:
  - conv3d: {name: conv, out_channels: 16, kernel_size: 3}
  - mish
  - group_norm: {name: group_norm, num_groups: 2}
  - mean: {dim: [2, 3, 4]}
