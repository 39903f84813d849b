version: 1
name: conv2d_5x5_relu_maxpool
description: A small relative of conv2d_sub_hardswish_maxpool_mish, with a larger kernel
inputs:
  x: [3, 8, 23, 40]
ops:
  - conv2d: {name: conv, out_channels: 32, kernel_size: 5}
  - relu
  - max_pool2d: {kernel_size: 2}
  - tanh
