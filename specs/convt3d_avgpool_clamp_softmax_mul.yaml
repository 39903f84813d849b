version: 1
name: convt3d_avgpool_clamp_softmax_mul
description: KernelBench level 2, problem 38
inputs:
  x: [32, 32, 32, 64, 64]
params:
  scale: [1, 64, 1, 1, 1]
ops:
  - avg_pool3d: {kernel_size: 2}
  - conv_transpose3d: {name: conv_transpose, out_channels: 64, kernel_size: 3, stride: 2, padding: 1, output_padding: 1}
  - clamp: {min: 0.0, max: 1.0}
  - softmax: {dim: [2, 3, 4]}
  - mul: {other: scale}
baselines:
  - {implementation: PyTorch eager, gpu: H100 SXM, input_shape: [32, 32, 32, 64, 64], precision: tf32, mean_ms: 5.68, source: KernelBench}
  - {implementation: torch.compile, gpu: H100 SXM, input_shape: [32, 32, 32, 64, 64], precision: tf32, mean_ms: 2.76, source: KernelBench}
  - {implementation: PyTorch eager, gpu: H100 PCIe, input_shape: [32, 32, 32, 64, 64], precision: tf32, mean_ms: 8.85, source: KernelBench}
  - {implementation: torch.compile, gpu: H100 PCIe, input_shape: [32, 32, 32, 64, 64], precision: tf32, mean_ms: 4.93, source: KernelBench}
