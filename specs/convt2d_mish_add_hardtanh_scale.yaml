version: 1
name: convt2d_mish_add_hardtanh_scale
description: KernelBench level 2, problem 16
inputs:
  x: [128, 64, 128, 128]
ops:
  - conv_transpose2d: {name: conv_transpose, out_channels: 64, kernel_size: 3, stride: 2, padding: 1, output_padding: 1}
  - mish
  - add: {other: 0.5}
  - hardtanh: {min_val: -1, max_val: 1}
  - mul: {other: 2}
baselines:
  - {implementation: PyTorch eager, gpu: H100 SXM, input_shape: [128, 64, 128, 128], precision: tf32, mean_ms: 10.9, source: KernelBench}
  - {implementation: torch.compile, gpu: H100 SXM, input_shape: [128, 64, 128, 128], precision: tf32, mean_ms: 3.49, source: KernelBench}
  - {implementation: PyTorch eager, gpu: H100 PCIe, input_shape: [128, 64, 128, 128], precision: tf32, mean_ms: 17.3, source: KernelBench}
  - {implementation: torch.compile, gpu: H100 PCIe, input_shape: [128, 64, 128, 128], precision: tf32, mean_ms: 5.51, source: KernelBench}
