version: 1
name: conv2d_mul_lrelu_gelu
description: KernelBench level 2, problem 54
inputs:
  x: [64, 64, 256, 256]
params:
  multiplier: [64, 1, 1]
ops:
  - conv2d: {name: conv, out_channels: 64, kernel_size: 3}
  - mul: {other: multiplier}
  - leaky_relu: {negative_slope: 0.01}
  - gelu
baselines:
  - {implementation: PyTorch eager, gpu: H100 SXM, input_shape: [64, 64, 256, 256], precision: tf32, mean_ms: 6.08, source: KernelBench}
  - {implementation: torch.compile, gpu: H100 SXM, input_shape: [64, 64, 256, 256], precision: tf32, mean_ms: 2.79, source: KernelBench}
  - {implementation: PyTorch eager, gpu: H100 PCIe, input_shape: [64, 64, 256, 256], precision: tf32, mean_ms: 9.22, source: KernelBench}
  - {implementation: torch.compile, gpu: H100 PCIe, input_shape: [64, 64, 256, 256], precision: tf32, mean_ms: 4.31, source: KernelBench}
