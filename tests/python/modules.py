"""What the tests of the package share."""

import torch
from torch import nn

from kgen._accuracy import LEAST_TOLERANCE, error_of


class Lambda(nn.Module):
    """`forward(module, x)` with these attributes. Its weights are drawn so that each matters."""

    def __init__(self, forward, **attributes):
        super().__init__()
        self.function = forward
        for name, value in attributes.items():
            setattr(self, name, value)
        for name, tensor in self.state_dict().items():
            if tensor.is_floating_point() and tensor.ndim <= 1:
                tensor.uniform_(0.5, 2) if name.endswith("var") else tensor.normal_()
        self.eval()

    def forward(self, x, *more):
        return self.function(self, x, *more)


def block():
    """With `block_input`, one program that several tests find in the cache."""
    return Lambda(
        lambda m, x: torch.relu(m.bn(m.conv(x))), conv=nn.Conv2d(8, 16, 3), bn=nn.BatchNorm2d(16)
    )


def block_input(batch=2):
    return torch.randn(batch, 8, 10, 12)


def assert_close(actual, expected, tolerance=LEAST_TOLERANCE):
    assert error_of(actual, expected) <= tolerance
