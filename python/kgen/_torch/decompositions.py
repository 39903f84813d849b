"""Ops that are recorded as others, which kgen has.

Each function takes the op's arguments. It gives NotImplemented, before it has run any op, if the
op is to be recorded as it is.
"""

import itertools
import math
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor

from kgen._torch import fast_paths
from kgen._torch.einsum import einsum
from kgen._torch.graph import aten


def _split_with_sizes(x: Tensor, sizes: Sequence[int], dim: int = 0) -> Any:
    starts = itertools.accumulate(sizes, initial=0)
    return [x.narrow(dim, start, size) for start, size in zip(starts, sizes, strict=False)]


def _split(x: Tensor, size: int, dim: int = 0) -> Any:
    whole = x.shape[dim]
    return _split_with_sizes(x, [min(size, whole - start) for start in range(0, whole, size)], dim)


def _unbind(x: Tensor, dim: int = 0) -> Any:
    return [x.select(dim, index) for index in range(x.shape[dim])]


def _cat(tensors: Sequence[Tensor], dim: int = 0) -> Any:
    """A spec has no empty tensors."""
    parts = [x for x in tensors if x.numel()]
    return torch.cat(parts, dim) if 0 < len(parts) < len(tensors) else NotImplemented


def _stack(tensors: Sequence[Tensor], dim: int = 0) -> Tensor:
    return torch.cat([x.unsqueeze(dim) for x in tensors], dim)


def _roll(x: Tensor, shifts: Sequence[int], dims: Sequence[int] = ()) -> Tensor:
    if not dims:
        return _roll(x.flatten(), shifts, [0]).view(x.shape)
    for shift, dim in zip(shifts, dims, strict=True):
        if moved := shift % x.shape[dim]:
            x = torch.cat(torch.split(x, [x.shape[dim] - moved, moved], dim)[::-1], dim)
        elif shift and x.shape[dim] > 1:  # at another size it would move, so this one must show
            x = torch.cat(torch.split(x, [1, x.shape[dim] - 1], dim), dim)
    return x


def _repeat(x: Tensor, repeats: Sequence[int]) -> Tensor:
    while x.ndim < len(repeats):
        x = x.unsqueeze(0)
    for dim, count in enumerate(repeats):
        sizes = [count if axis == dim else -1 for axis in range(x.ndim)]
        if count != 1 and x.shape[dim] == 1:
            x = x.expand(sizes)
        elif count != 1:
            x = x.unsqueeze(dim).expand(*sizes, -1).flatten(dim, dim + 1)
    return x


def _pad(x: Tensor, pad: Sequence[int], mode: str = "constant", value: Any = None) -> Any:
    if mode != "circular" or min(pad) < 0:
        return NotImplemented
    for dim, before, after in zip(itertools.count(-1, -1), pad[::2], pad[1::2]):
        x = torch.cat(
            [x.narrow(dim, x.shape[dim] - before, before), x, x.narrow(dim, 0, after)], dim
        )
    return x


def _pixel_unshuffle(x: Tensor, factor: int) -> Tensor:
    *outer, channels, height, width = x.shape
    x = x.reshape(*outer, channels, height // factor, factor, width // factor, factor)
    return x.movedim((-3, -1), (-4, -3)).flatten(-5, -3)


def _channel_shuffle(x: Tensor, groups: int) -> Tensor:
    return torch.unflatten(x, 1, (groups, -1)).transpose(1, 2).flatten(1, 2)


def _triangle(keep: Callable[[Tensor, int], Tensor]) -> Callable[..., Tensor]:
    def triangle(x: Tensor, diagonal: int = 0) -> Tensor:
        everywhere = torch.ones(x.shape[-2:], dtype=torch.bool, device=x.device)
        return x.masked_fill(~keep(everywhere, diagonal), 0)

    return triangle


def _add_product(x: Tensor, left: Tensor, right: Tensor, beta: Any = 1, alpha: Any = 1) -> Tensor:
    product = left @ right if alpha == 1 else left @ right * alpha
    return product if beta == 0 else product + (x if beta == 1 else x * beta)


def _addcmul(x: Tensor, one: Tensor, other: Tensor, value: Any = 1) -> Tensor:
    return x + (one * other if value == 1 else one * other * value)


def _glu(x: Tensor, dim: int = -1) -> Tensor:
    values, gates = x.chunk(2, dim)
    return values * gates.sigmoid()


def _vector_norm(
    x: Tensor, ord: Any = 2, dim: Any = None, keepdim: bool = False, dtype: Any = None
) -> Any:
    if not ord > 0 or x.element_size() > 4:
        return NotImplemented
    x = x.float()  # the powers could overflow in 16 bits
    if ord == math.inf:
        return x.abs().amax(dim or (), keepdim)
    if ord == 2:
        return (x * x).sum(dim, keepdim).sqrt()
    return (
        x.abs().sum(dim, keepdim) if ord == 1 else (x.abs() ** ord).sum(dim, keepdim) ** (1 / ord)
    )


def _var(x: Tensor, dim: Any = None, correction: Any = None, keepdim: bool = False) -> Any:
    count = math.prod(x.shape[axis] for axis in dim) if dim and x.ndim else x.numel()
    freedom = count - (1 if correction is None else correction)
    if freedom <= 0 or x.element_size() > 4:
        return NotImplemented
    x = x.float()
    deviation = x - x.mean(dim, keepdim=True)
    variance = (deviation * deviation).mean(dim, keepdim)
    return variance if freedom == count else variance * (count / freedom)


def _std(*args: Any, **kwargs: Any) -> Any:
    variance = _var(*args, **kwargs)
    return variance if variance is NotImplemented else variance.sqrt()


DECOMPOSITIONS: dict[Any, Callable[..., Any]] = {
    aten.split.Tensor: _split,
    aten.split_with_sizes.default: _split_with_sizes,
    aten.unbind.int: _unbind,
    aten.cat.default: _cat,
    aten.stack.default: _stack,
    aten.roll.default: _roll,
    aten.repeat.default: _repeat,
    aten.pad.default: _pad,
    aten.pixel_unshuffle.default: _pixel_unshuffle,
    aten.channel_shuffle.default: _channel_shuffle,
    aten.tril.default: _triangle(torch.tril),
    aten.triu.default: _triangle(torch.triu),
    aten.addmm.default: _add_product,
    aten.addmv.default: _add_product,
    aten.baddbmm.default: _add_product,
    aten.einsum.default: einsum,
    aten.addcmul.default: _addcmul,
    aten.glu.default: _glu,
    aten.linalg_vector_norm.default: _vector_norm,
    aten.var.correction: _var,
    aten.std.correction: _std,
    aten._native_multi_head_attention.default: fast_paths.multi_head_attention,
    aten._transformer_encoder_layer_fwd.default: fast_paths.encoder_layer,
}
