"""The rules of shapes, views, joins and indexing."""

import itertools
import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from kgen._errors import require
from kgen._onnx.arithmetic import where
from kgen._onnx.tensors import INT64, Array, Tensor, apply, constant, integers, value_of
from kgen._onnx.views import cat, expand, gather, permute, reshape, take, with_size
from kgen._spec import Op

Integers = Tensor | Sequence[int] | None
_TO_THE_END = 2**31 - 1  # or more, as the end of a slice


def _reshape(x: Tensor, shape: Tensor, *, allowzero: int = 0) -> Tensor:
    sizes = integers(shape, "shape")
    sizes = [size if size or allowzero else x.shape[axis] for axis, size in enumerate(sizes)]
    if sizes.count(-1) == 1 and (rest := -math.prod(sizes)) > 0 and math.prod(x.shape) % rest == 0:
        sizes[sizes.index(-1)] = math.prod(x.shape) // rest
    return reshape(x, sizes)


def _flatten(x: Tensor, *, axis: int) -> Tensor:
    return reshape(x, [math.prod(x.shape[:axis]), math.prod(x.shape[axis:])])


def _squeeze(x: Tensor, axes: Integers = None) -> Tensor:
    named = [x.axis(axis) for axis in integers(axes, "axes")]
    dropped = named or [axis for axis, size in enumerate(x.shape) if size == 1]
    return reshape(x, [size for axis, size in enumerate(x.shape) if axis not in dropped])


def _unsqueeze(x: Tensor, axes: Integers) -> Tensor:
    added, shape = integers(axes, "axes"), list(x.shape)
    for axis in sorted(axis % (x.rank + len(added)) for axis in added):
        shape.insert(axis, 1)
    return reshape(x, shape)


def _transpose(x: Tensor, *, perm: Sequence[int] = ()) -> Tensor:
    return permute(x, perm or range(x.rank)[::-1])


def _slice(
    x: Tensor, starts: Integers, ends: Integers, axes: Integers = None, steps: Integers = None
) -> Tensor:
    firsts = integers(starts, "starts")
    for axis, start, end, step in zip(
        map(x.axis, integers(axes, "axes") or range(len(firsts))),
        firsts,
        integers(ends, "ends"),
        integers(steps, "steps") or [1] * len(firsts),
        strict=True,
    ):
        size = x.shape[axis]
        positions = range(size)[max(start, -size) : end : step]
        is_bounded = size < end < _TO_THE_END or size < -start < _TO_THE_END or step > 1
        if x.batch and x.batch.axis == axis and is_bounded and positions == range(size):
            x = apply(Op("slice", {"dim": axis, "end": size}), x)  # it would cut a larger batch
        else:
            x = take(x, axis, positions)
    return x


def _parts(x: Tensor, axis: int, sizes: Sequence[int]) -> list[Tensor]:
    fits = sum(sizes) == x.shape[axis] and min(sizes) >= 0
    require(fits, f"it splits {x.shape[axis]} positions into {list(sizes)}")
    bounds = itertools.pairwise(itertools.accumulate(sizes, initial=0))
    return [take(x, axis, range(start, end)) for start, end in bounds]


def _even_sizes(whole: int, each: int) -> list[int]:
    return [min(each, whole - start) for start in range(0, whole, each)]


def _split(
    x: Tensor, split: Integers = None, *, axis: int, output_count: int, num_outputs: int = 0
) -> list[Tensor]:
    whole = x.shape[x.axis(axis)]
    sizes = integers(split, "sizes") or _even_sizes(whole, -(-whole // output_count))
    return _parts(x, x.axis(axis), sizes)


def _split_to_sequence(
    x: Tensor, split: Tensor | None = None, *, axis: int, keepdims: int
) -> tuple[Tensor, ...]:
    axis, sizes = x.axis(axis), integers(split, "sizes") or [1]
    parts = _parts(x, axis, sizes if split and split.rank else _even_sizes(x.shape[axis], sizes[0]))
    return tuple(y if split or keepdims else reshape(y, with_size(y.shape, axis)) for y in parts)


def _concat(*tensors: Tensor, axis: int) -> Tensor:
    return cat(tensors, max(tensors, key=lambda x: x.rank).axis(axis))


def _tile(x: Tensor, repeats: Tensor) -> Tensor:
    for axis, count in zip(range(x.rank), integers(repeats, "repeats"), strict=True):
        shape, size = x.shape, x.shape[axis]
        if count != 1 and size == 1:
            x = expand(x, with_size(shape, axis, count))
        elif count != 1:
            x = reshape(x, with_size(shape, axis, 1, size))
            x = expand(x, with_size(shape, axis, count, size))
            x = reshape(x, with_size(shape, axis, count * size))
    return x


def _depth_to_space(x: Tensor, *, blocksize: int, mode: str = "DCR") -> Tensor:
    (batch, channels, height, width), n = x.shape, blocksize
    require(n > 0 and channels % n**2 == 0, "its blocks do not divide its channels")
    shape = batch, channels // n**2, height * n, width * n
    if mode == "CRD":
        return apply(Op("pixel_shuffle", {"upscale_factor": n}), x, shape)
    blocks = reshape(x, [batch, n, n, shape[1], height, width])
    return reshape(permute(blocks, [0, 3, 4, 1, 5, 2]), shape)


def _space_to_depth(x: Tensor, *, blocksize: int, mode: str = "DCR") -> Tensor:
    (batch, channels, height, width), n = x.shape, blocksize
    blocks = reshape(x, [batch, channels, height // n, n, width // n, n])
    blocks = permute(blocks, [0, 1, 3, 5, 2, 4] if mode == "CRD" else [0, 3, 5, 1, 2, 4])
    return reshape(blocks, [batch, channels * n**2, height // n, width // n])


def _gather(x: Tensor, indices: Tensor, *, axis: int) -> Tensor:
    axis = x.axis(axis)
    if indices.value is not None:
        return gather(x, axis, indices.value)
    require(
        x.value is not None and x.is_float and axis == 0,
        "an input's values decide its indices, and it is no lookup of rows in a table of floats",
    )
    rows, columns = x.shape[0], math.prod(x.shape[1:])
    arguments = {"num_embeddings": rows, "embedding_dim": columns}
    op = Op("embedding", arguments, {"weight": reshape(x, [rows, columns])})
    y = apply(op, indices, (*indices.shape, columns), x.dtype)
    y.batch = indices.batch
    return reshape(y, indices.shape + x.shape[1:])


def _pick(x: Tensor, coordinates: Sequence[Array]) -> Tensor:
    """By positions along its first axes, which become one."""
    if x.value is not None:
        return constant(x.value[tuple(coordinates)])
    sizes = x.shape[: len(coordinates)]
    pairs = zip(coordinates, sizes, strict=True)
    flat = np.ravel_multi_index([np.where(at < 0, at + size, at) for at, size in pairs], sizes)
    return gather(reshape(x, (math.prod(sizes), *x.shape[len(sizes) :])), 0, np.asarray(flat))


def _gather_elements(x: Tensor, indices: Tensor, *, axis: int) -> Tensor:
    coordinates = list(np.indices(indices.shape, sparse=True))
    coordinates[x.axis(axis)] = value_of(indices, "indices")
    return _pick(x, coordinates)


def _gather_nd(x: Tensor, indices: Tensor, *, batch_dims: int = 0) -> Tensor:
    leading = np.indices(indices.shape[:-1], sparse=True)[:batch_dims]
    return _pick(x, [*leading, *np.moveaxis(value_of(indices, "indices"), -1, 0)])


def _trilu(x: Tensor, k: Tensor | None = None, *, upper: int) -> Tensor:
    (diagonal,) = integers(k, "diagonal") or [0]
    rows, columns = np.indices(x.shape[-2:], sparse=True)
    kept = columns - rows >= diagonal if upper else columns - rows <= diagonal
    return where(constant(kept), x, constant(0, x.dtype))


RULES: dict[str, Callable[..., Any]] = {
    "Identity": lambda x: x,
    "Shape": lambda x, *, start=0, end=None: constant(x.shape[start:end], INT64),
    "Size": lambda x: constant(math.prod(x.shape), INT64),
    "Reshape": _reshape,
    "Flatten": _flatten,
    "Squeeze": _squeeze,
    "Unsqueeze": _unsqueeze,
    "Transpose": _transpose,
    "Slice": _slice,
    "Split": _split,
    "SplitToSequence": _split_to_sequence,
    "SequenceAt": lambda sequence, position: sequence[integers(position, "position")[0]],
    "Concat": _concat,
    "Expand": lambda x, shape: expand(x, integers(shape, "shape")),
    "Tile": _tile,
    "DepthToSpace": _depth_to_space,
    "SpaceToDepth": _space_to_depth,
    "Gather": _gather,
    "GatherElements": _gather_elements,
    "GatherND": _gather_nd,
    "Trilu": _trilu,
}
