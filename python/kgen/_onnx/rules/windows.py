"""The rules of convolutions and pools."""

import functools
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from kgen._errors import require
from kgen._onnx.arithmetic import binary, reduce, require_floats
from kgen._onnx.tensors import Tensor, apply, constant, value_of
from kgen._onnx.views import pad
from kgen._spec import Op

Sizes = Sequence[int]


@dataclass
class _Window:
    """Along one spatial axis, of `size` positions."""

    size: int
    taps: int
    stride: int
    dilation: int
    before: int
    after: int

    @property
    def reach(self) -> int:
        return (self.taps - 1) * self.dilation + 1

    def share(self, total: int, auto_pad: str) -> None:
        """Of padding, between its two ends."""
        self.before = total // 2 if auto_pad == "SAME_UPPER" else total - total // 2
        self.after = total - self.before

    def count(self, ceil_mode: int = 0) -> int:
        """The last one may pass the padding, but must start before the input ends."""
        slack = self.size + self.before + self.after - self.reach
        last = -(-slack // self.stride) if ceil_mode else slack // self.stride
        is_outside = ceil_mode and last * self.stride >= self.size + self.before
        require(last >= 0, f"its window is larger than its input of {self.size} positions")
        return last if is_outside else last + 1


def _windows(
    x: Tensor, taps: Sizes, strides: Sizes, dilations: Sizes, pads: Sizes, auto_pad: str
) -> list[_Window]:
    require_floats(x)
    rank = x.rank - 2
    require(1 <= rank <= 3, f"it has {rank} spatial axes, and kgen takes 1, 2 or 3")
    require(auto_pad in ("NOTSET", "VALID", "SAME_UPPER", "SAME_LOWER"), "its auto_pad is unknown")
    ones, pads = [1] * rank, pads or [0] * 2 * rank
    columns = x.shape[2:], taps, strides or ones, dilations or ones, pads[:rank], pads[rank:]
    windows = [_Window(*row) for row in zip(*columns, strict=True)]
    for window in windows:
        require(min(window.taps, window.stride, window.dilation) > 0, "a size of it is below 1")
        if auto_pad.startswith("SAME"):
            covered = (window.size - 1) // window.stride * window.stride + window.reach
            window.share(max(covered - window.size, 0), auto_pad)
    return windows


def _arguments(windows: list[_Window], **sizes: Sizes) -> dict[str, Any]:
    """With one number for equal sizes."""
    given = {
        "kernel_size": [each.taps for each in windows],
        "stride": [each.stride for each in windows],
        "dilation": [each.dilation for each in windows],
        **sizes,
    }
    numbers = {key: each[0] if len(set(each)) == 1 else list(each) for key, each in given.items()}
    usual = {"padding": 0, "output_padding": 0, "dilation": 1}
    return {key: each for key, each in numbers.items() if each != usual.get(key)}


def _layer(
    name: str,
    x: Tensor,
    weight: Tensor,
    bias: Tensor | None,
    groups: int,
    arguments: dict[str, Any],
    sizes: Sizes,
) -> Tensor:
    first, second = value_of(weight, "weight").shape[:2]
    inputs, outputs = (second * groups, first) if name == "conv" else (first, second * groups)
    fits = groups > 0 and inputs == x.shape[1] and first % groups == 0
    require(fits, f"its weight is {list(weight.shape)} and its input {list(x.shape)}")
    arguments = {"out_channels": outputs} | arguments | ({"groups": groups} if groups > 1 else {})
    op = Op(f"{name}{len(sizes)}d", arguments, {"weight": weight})
    if arguments.get("stride") == 1:
        del arguments["stride"]
    if bias:
        require(value_of(bias, "bias").shape == (outputs,), "its bias is not one for each channel")
        op.weights["bias"] = bias
    else:
        arguments["bias"] = False
    return apply(op, x, (x.shape[0], outputs, *sizes))


def _conv(
    x: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    *,
    auto_pad: str,
    group: int,
    dilations: Sizes = (),
    kernel_shape: Sizes = (),
    pads: Sizes = (),
    strides: Sizes = (),
) -> Tensor:
    windows = _windows(x, weight.shape[2:], strides, dilations, pads, auto_pad)
    padding = [max(min(each.before, each.after), 0) for each in windows]
    rest = [(w.before - both, w.after - both) for w, both in zip(windows, padding, strict=True)]
    arguments, sizes = _arguments(windows, padding=padding), [each.count() for each in windows]
    return _layer("conv", pad(x, rest), weight, bias, group, arguments, sizes)


def _conv_transpose(
    x: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    *,
    auto_pad: str,
    group: int,
    dilations: Sizes = (),
    kernel_shape: Sizes = (),
    output_padding: Sizes = (),
    output_shape: Sizes = (),
    pads: Sizes = (),
    strides: Sizes = (),
) -> Tensor:
    windows = _windows(x, weight.shape[2:], strides, dilations, pads, auto_pad)
    padding, extras, sizes, crops = [], [], [], []
    for axis, each in enumerate(windows, -len(windows)):
        extra = output_padding[axis] if output_padding else 0
        whole = (each.size - 1) * each.stride + each.reach
        if output_shape or auto_pad.startswith("SAME"):
            wanted = output_shape[axis] if output_shape else each.size * each.stride
            each.share(max(whole + extra - wanted, 0), auto_pad)
            extra = max(extra, wanted - whole)
        most = max(each.stride, each.dilation) - 1
        end = extra - each.after  # of the result, past that of the unpadded one
        require(each.before >= 0 and end <= most, "its result is larger than its windows reach")
        both = min(each.before, most - end)
        padding.append(both)
        extras.append(max(end + both, 0))
        sizes.append(whole - 2 * both + extras[-1])
        crops.append((both - each.before, min(end + both, 0)))
    arguments = _arguments(windows, padding=padding, output_padding=extras)
    return pad(_layer("conv_transpose", x, weight, bias, group, arguments, sizes), crops)


def _pool(name: str, x: Tensor, windows: list[_Window], ceil_mode: int, **more: bool) -> Tensor:
    """With padding that PyTorch's pools take, or with none, on a copy padded by 0 or -inf."""
    sizes = [each.count(ceil_mode) for each in windows]
    if _is_plain(windows):
        arguments = _arguments(windows, padding=[each.before for each in windows]) | more
        arguments |= {"ceil_mode": True} if ceil_mode else {}
    else:
        arguments = _arguments(windows)
        margins = [
            (each.before, (count - 1) * each.stride + each.reach - each.before - each.size)
            for each, count in zip(windows, sizes, strict=True)
        ]
        x = pad(x, margins, value=-math.inf if name == "max" else 0)
    return apply(Op(f"{name}_pool{len(sizes)}d", arguments), x, (*x.shape[:2], *sizes))


def _is_plain(windows: list[_Window]) -> bool:
    return all(0 <= each.before == each.after <= each.taps // 2 for each in windows)


def _max_pool(
    x: Tensor,
    *,
    auto_pad: str,
    kernel_shape: Sizes,
    ceil_mode: int = 0,
    dilations: Sizes = (),
    pads: Sizes = (),
    storage_order: int = 0,
    strides: Sizes = (),
) -> Tensor:
    windows = _windows(x, kernel_shape, strides, dilations, pads, auto_pad)
    return _pool("max", x, windows, ceil_mode and auto_pad == "NOTSET")


def _average_pool(
    x: Tensor,
    *,
    auto_pad: str,
    count_include_pad: int,
    kernel_shape: Sizes,
    ceil_mode: int = 0,
    dilations: Sizes = (),
    pads: Sizes = (),
    strides: Sizes = (),
) -> Tensor:
    windows = _windows(x, kernel_shape, strides, dilations, pads, auto_pad)
    require(all(each.dilation == 1 for each in windows), "it has dilations")
    ceil_mode = ceil_mode and auto_pad == "NOTSET"
    is_padded = any(each.before for each in windows)
    more = {"count_include_pad": False} if is_padded and not count_include_pad else {}
    y = _pool("avg", x, windows, ceil_mode, **more)
    if _is_plain(windows):
        return y

    factors = []  # that turn means over all taps into means over those that count
    for each, count in zip(windows, y.shape[2:], strict=True):
        starts = np.arange(count) * each.stride - each.before
        low, high = (-each.before, each.after) if count_include_pad else (0, 0)
        counted = np.minimum(starts + each.taps, each.size + high) - np.maximum(starts, low)
        require(counted.min() > 0, "a window of it holds only padding")
        factors.append(each.taps / counted)
    factor = functools.reduce(np.multiply.outer, factors)
    return y if (factor == 1).all() else binary("mul", y, constant(factor, y.dtype))


RULES: dict[str, Callable[..., Any]] = {
    "Conv": _conv,
    "ConvTranspose": _conv_transpose,
    "MaxPool": _max_pool,
    "AveragePool": _average_pool,
    "GlobalAveragePool": lambda x: reduce("mean", x, range(2, x.rank)),
    "GlobalMaxPool": lambda x: reduce("amax", x, range(2, x.rank)),
}
