version: 1
name: conv2d_sub_hardswish_maxpool_mish
description: KernelBench level 2, problem 35
inputs:
  x: [128, 64, 128, 128]
ops:
  - conv2d: {name: conv, out_channels: 128, kernel_size: 3}
  - sub: {other: 0.5}
  - hardswish
  - max_pool2d: {kernel_size: 2}
  - mish
baselines:
  - {implementation: PyTorch eager, gpu: H100 SXM, input_shape: [128, 64, 128, 128], precision: tf32, mean_ms: 5.11, source: KernelBench}
  - {implementation: torch.compile, gpu: H100 SXM, input_shape: [128, 64, 128, 128], precision: tf32, mean_ms: 4.32, source: KernelBench}
  - {implementation: PyTorch eager, gpu: H100 PCIe, input_shape: [128, 64, 128, 128], precision: tf32, mean_ms: 7.93, source: KernelBench}
  - {implementation: torch.compile, gpu: H100 PCIe, input_shape: [128, 64, 128, 128], precision: tf32, mean_ms: 4.35, source: KernelBench}
