"""The chains of specs/ as PyTorch modules, with the same names for their weights."""

from collections.abc import Callable

import torch
import torch.nn.functional as F
from torch import Tensor, nn


class ConvMulLeakyReluGelu(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.conv = nn.Conv2d(64, 64, 3)
        self.multiplier = nn.Parameter(torch.empty(64, 1, 1))

    def forward(self, x: Tensor) -> Tensor:
        return F.gelu(F.leaky_relu(self.conv(x) * self.multiplier))


class ConvSubHardswishMaxPoolMish(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.conv = nn.Conv2d(64, 128, 3)

    def forward(self, x: Tensor) -> Tensor:
        return F.mish(F.max_pool2d(F.hardswish(self.conv(x) - 0.5), 2))


class ConvTransposeMishAddHardtanhScale(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.conv_transpose = nn.ConvTranspose2d(64, 64, 3, stride=2, padding=1, output_padding=1)

    def forward(self, x: Tensor) -> Tensor:
        return F.hardtanh(F.mish(self.conv_transpose(x)) + 0.5) * 2


class AvgPoolConvTransposeClampSoftmaxMul(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.conv_transpose = nn.ConvTranspose3d(32, 64, 3, stride=2, padding=1, output_padding=1)
        self.scale = nn.Parameter(torch.empty(1, 64, 1, 1, 1))

    def forward(self, x: Tensor) -> Tensor:
        y: Tensor = self.conv_transpose(F.avg_pool3d(x, 2)).clamp(0, 1)
        return y.flatten(2).softmax(2).view_as(y) * self.scale


class ConvHardswishGroupNormMean(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.conv = nn.Conv3d(3, 16, 4)
        self.group_norm = nn.GroupNorm(4, 16)

    def forward(self, x: Tensor) -> Tensor:
        return torch.mean(self.group_norm(F.hardswish(self.conv(x))), (2, 3, 4))


CHAINS: dict[str, Callable[[], nn.Module]] = {
    "conv2d_mul_lrelu_gelu": ConvMulLeakyReluGelu,
    "conv2d_sub_hardswish_maxpool_mish": ConvSubHardswishMaxPoolMish,
    "convt2d_mish_add_hardtanh_scale": ConvTransposeMishAddHardtanhScale,
    "convt3d_avgpool_clamp_softmax_mul": AvgPoolConvTransposeClampSoftmaxMul,
    "conv3d_hardswish_groupnorm_mean": ConvHardswishGroupNormMean,
}
