name: blur
inputs:
  x: [4, 8, 16, 16]
ops:
  - conv2d: {name: conv, out_channels: 8, kernel_size: 3, padding: 1, bias: false}
  - sub: {other: 1}
  - relu
