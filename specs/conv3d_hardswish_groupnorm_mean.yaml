version: 1
name: conv3d_hardswish_groupnorm_mean
description: KernelBench level 2, problem 27
inputs:
  x: [1024, 3, 16, 32, 32]
ops:
  - conv3d: {name: conv, out_channels: 16, kernel_size: 4}
  - hardswish
  - group_norm: {name: group_norm, num_groups: 4}
  - mean: {dim: [2, 3, 4]}
baselines:
  - {implementation: PyTorch eager, gpu: H100 SXM, input_shape: [1024, 3, 16, 32, 32], precision: tf32, mean_ms: 9.92, source: KernelBench}
  - {implementation: torch.compile, gpu: H100 SXM, input_shape: [1024, 3, 16, 32, 32], precision: tf32, mean_ms: 8.22, source: KernelBench}
  - {implementation: PyTorch eager, gpu: H100 PCIe, input_shape: [1024, 3, 16, 32, 32], precision: tf32, mean_ms: 8.96, source: KernelBench}
  - {implementation: torch.compile, gpu: H100 PCIe, input_shape: [1024, 3, 16, 32, 32], precision: tf32, mean_ms: 6.4, source: KernelBench}
