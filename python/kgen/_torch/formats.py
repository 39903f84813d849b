"""Element types and memory formats: PyTorch's, and a spec's names for them."""

from collections.abc import Sequence

import torch
from torch import Tensor

from kgen._spec import CHANNELS_LAST, CONTIGUOUS, Declaration

DTYPES = {"fp32": torch.float32, "fp16": torch.float16, "bf16": torch.bfloat16}
INTEGER_DTYPES = {"int64": torch.int64, "int32": torch.int32}
ALL_DTYPES = DTYPES | INTEGER_DTYPES | {"bool": torch.bool}
DTYPE_NAMES = {dtype: name for name, dtype in ALL_DTYPES.items()}
CHANNELS_LAST_BY_RANK = {4: torch.channels_last, 5: torch.channels_last_3d}


def in_format(tensor: Tensor, memory_format: str) -> Tensor:
    """As in a spec, only a tensor of 4 or 5 axes can be channels-last."""
    by_rank = CHANNELS_LAST_BY_RANK if memory_format == CHANNELS_LAST else {}
    return tensor.contiguous(memory_format=by_rank.get(tensor.ndim, torch.contiguous_format))


def is_channels_last(tensor: Tensor) -> bool:
    memory_format = CHANNELS_LAST_BY_RANK.get(tensor.ndim)
    return memory_format is not None and tensor.is_contiguous(memory_format=memory_format)


def has_format(tensor: Tensor) -> bool:
    """Whether a program can read or write it as it lies."""
    return tensor.is_contiguous() or is_channels_last(tensor)


def axes_in_memory(tensor: Tensor) -> list[int] | None:
    """The permutation that makes it contiguous, unless its elements have gaps or overlap."""
    strides = tensor.stride()
    axes = sorted(range(tensor.ndim), key=lambda axis: -strides[axis])
    count = 1
    for axis in reversed(axes):
        if tensor.shape[axis] > 1 and strides[axis] != count:
            return None
        count *= tensor.shape[axis]
    return axes


def repeated_axes(tensor: Tensor) -> set[int]:
    """Those that `expand` has made."""
    return {axis for axis, size in enumerate(tensor.shape) if size > 1 and not tensor.stride(axis)}


def declaration_of(tensor: Tensor) -> Declaration:
    """A tensor that has neither format is declared contiguous, and must be copied."""
    shape = list(tensor.shape)
    memory_format = None
    if tensor.ndim in CHANNELS_LAST_BY_RANK and (
        (shape[1] > 1 and max(shape[2:]) > 1) or not has_format(tensor)
    ):
        memory_format = CHANNELS_LAST if is_channels_last(tensor) else CONTIGUOUS
    return Declaration(shape, DTYPE_NAMES[tensor.dtype], memory_format)


def has_strides(tensor: Tensor, strides: Sequence[int]) -> bool:
    """An axis of size 1 may have any."""
    own = tensor.stride()
    if own == strides:
        return True
    axes = zip(tensor.shape, own, strides, strict=True)
    return all(size == 1 or step == other for size, step, other in axes)


def copy_with_strides(tensor: Tensor, strides: Sequence[int]) -> Tensor:
    return tensor.new_empty_strided(tensor.shape, strides).copy_(tensor)


def restride(output: Tensor, strides: Sequence[int]) -> Tensor:
    """A program's output with just these strides. Those of axes of size 1 matter too, since
    PyTorch chooses the format of an op's result by them."""
    if output.stride() == strides:
        return output
    if has_strides(output, strides):
        return output.as_strided_(output.shape, strides)
    return copy_with_strides(output, strides)


def order_of(tensor: Tensor) -> list[tuple[int, int]]:
    """How its elements follow one another in memory, which no reshape changes: the sizes and
    strides of its axes, with neighbours merged where they can be."""
    runs: list[tuple[int, int]] = []
    for size, stride in zip(tensor.shape, tensor.stride(), strict=True):
        if size != 1:
            outer_size = runs.pop()[0] if runs and runs[-1][1] == size * stride else 1
            runs.append((outer_size * size, stride))
    return runs
