"""Spec ops that pick, repeat, reorder or join elements."""

import math
from collections.abc import Sequence

import numpy as np

from kgen._errors import require
from kgen._onnx.tensors import Array, Batch, Shape, Tensor, apply, constant, once_for_all_samples
from kgen._spec import MAX_PARTS, Op, runs_of


def reshape(x: Tensor, sizes: Sequence[int]) -> Tensor:
    shape = tuple(sizes)
    fits = min(shape, default=0) >= 0 and math.prod(shape) == math.prod(x.shape)
    require(fits, f"it reshapes {list(x.shape)} to {list(shape)}")
    if x.value is not None:
        return constant(x.value.reshape(shape), name=x.name)
    while x.op.name in ("reshape", "unsqueeze") and x.shape != shape:
        x = x.source
    if x.shape == shape:
        return x

    batch = _batch_in(shape, x)
    axis = batch.axis if batch else 0
    if axis > 0 and shape[0] == 1:  # a reshape cannot move the batch off the first axis
        result = apply(Op("unsqueeze", {"dim": 0}), reshape(x, shape[1:]), shape)
    else:
        given = [-1 if each == axis else size for each, size in enumerate(shape)]
        result = apply(Op("reshape", {"shape": given}), x, shape)
    result.batch = batch
    return result


def _batch_in(shape: Shape, x: Tensor) -> Batch | None:
    """A reshape keeps the distance between samples. A batch of 1 may fit several axes: it then
    takes one of size 1, or else the last that is not a layer's features."""
    if not x.batch or 0 in shape:
        return None
    distance = x.batch.unit * math.prod(x.shape[x.batch.axis + 1 :])
    fitting = [
        Batch(axis, distance // stride, x.batch.size)
        for axis, size in enumerate(shape)
        if distance % (stride := math.prod(shape[axis + 1 :])) == 0
        and size * stride % (distance * x.batch.size) == 0
    ]
    alone = [batch for batch in fitting if shape[batch.axis] == 1]
    inner = [batch for batch in reversed(fitting) if batch.axis < len(shape) - 1]
    return next(iter(alone + inner + fitting), None)


def permute(x: Tensor, axes: Sequence[int]) -> Tensor:
    dims = list(axes)
    require(sorted(dims) == list(range(x.rank)), f"it permutes {list(x.shape)} by {dims}")
    if x.value is not None:
        return constant(x.value.transpose(dims), name=x.name)
    if x.op.name == "permute":
        x, dims = x.source, [x.op.arguments["dims"][axis] for axis in dims]
    if dims == sorted(dims):
        return x
    result = apply(Op("permute", {"dims": dims}), x, [x.shape[axis] for axis in dims])
    result.batch = x.batch and x.batch._replace(axis=dims.index(x.batch.axis))
    return result


def transposed(x: Tensor) -> Tensor:
    """Exporters transpose a tensor of unknown rank with its leading axes merged, and split these
    again afterwards. This undoes that too."""
    if x.op.name == "reshape" and (merged := x.source).op.name == "permute":
        is_transposed = merged.op.arguments["dims"][-2] == merged.rank - 1
        if is_transposed and merged.shape[-2:] == x.shape[-2:]:
            return reshape(transposed(merged), (*x.shape[:-2], x.shape[-1], x.shape[-2]))
    return permute(x, [*range(x.rank - 2), x.rank - 1, x.rank - 2])


def with_size(shape: Shape, axis: int, *sizes: int) -> Shape:
    return (*shape[:axis], *sizes, *shape[axis + 1 :])


def take(x: Tensor, axis: int, positions: Sequence[int]) -> Tensor:
    """As slices, and a `cat` of them."""
    size = x.shape[axis]
    is_run = isinstance(positions, range) and positions.step > 0
    runs = [positions] if isinstance(positions, range) and is_run else runs_of(positions)
    if not positions or len(runs) > 1:
        require(len(runs) <= MAX_PARTS, f"its indices are more than {MAX_PARTS} even runs")
        parts = [take(x, axis, run) for run in runs if run]
        return cat(parts, axis) if parts else Tensor(with_size(x.shape, axis, 0), x.dtype)
    (run,) = runs
    require(run[0] >= 0 and run[-1] < size, f"an index lies outside {size} positions")
    if len(run) == size:
        return x
    given = {"dim": axis, "start": run[0], "end": run[-1] + 1, "step": run.step}
    usual = {"start": 0, "end": size, "step": 1}
    given = {key: value for key, value in given.items() if value != usual.get(key)}
    return apply(Op("slice", given), x, with_size(x.shape, axis, len(run)))


def gather(x: Tensor, axis: int, indices: Array) -> Tensor:
    """The axes of the indices replace that axis. Negative ones count from its end."""
    whole = indices.shape
    for each in range(indices.ndim):
        if indices.size and (indices == (first := indices.take([0], each))).all():
            indices = first
    positions = np.where(indices < 0, indices + x.shape[axis], indices)
    picked = take(x, axis, positions.ravel().tolist())
    picked = reshape(picked, with_size(x.shape, axis, *indices.shape))
    return expand(picked, with_size(x.shape, axis, *whole))


def expand(x: Tensor, sizes: Sequence[int]) -> Tensor:
    shape = np.broadcast_shapes(x.shape, tuple(sizes))
    if shape == x.shape:
        return x
    before = (0,) * (len(shape) - x.rank) + x.shape
    given = [-1 if size == old else size for old, size in zip(before, shape, strict=True)]
    return apply(Op("expand", {"shape": given}), x, shape)


def cat(tensors: Sequence[Tensor], axis: int) -> Tensor:
    parts = [x for x in tensors if 0 not in x.shape] or [tensors[0]]
    others = {with_size(x.shape, axis) for x in parts}
    require(len(others) == 1, "it joins " + " and ".join(str(list(x.shape)) for x in parts))
    if len(parts) == 1:
        return parts[0]
    if len(parts) > MAX_PARTS:
        starts = range(0, len(parts), MAX_PARTS)
        return cat([cat(parts[start : start + MAX_PARTS], axis) for start in starts], axis)
    like = next((x for x in parts if x.batch and x.batch.axis == 0), None)
    if like and axis > 0:
        parts = [_for_each_sample(x, like) for x in parts]
    shape = with_size(parts[0].shape, axis, sum(x.shape[axis] for x in parts))
    return apply(Op("cat", {"dim": axis}, operands={"tensors": parts}), parts[0], shape)


def _for_each_sample(x: Tensor, like: Tensor) -> Tensor:
    """A constant such as a class token follows the batch."""
    if x.value is None or (once := once_for_all_samples(x, like)).shape[0] > 1:
        return x
    op: Op[Tensor] = Op("expand", {"shape": [-1] * x.rank}, operands={"like": like})
    return apply(op, once, x.shape)


def pad(
    x: Tensor, margins: Sequence[tuple[int, int]], mode: str = "constant", value: float = 0
) -> Tensor:
    """The margins are those of its last axes."""
    margins = [(0, 0)] * (x.rank - len(margins)) + list(margins)
    pairs = list(zip(x.shape, margins, strict=True))
    is_left = (size + min(before, 0) + min(after, 0) > 0 for size, (before, after) in pairs)
    require(all(is_left), "it cuts off a whole axis")
    while margins and margins[0] == (0, 0):
        margins.pop(0)
    if not margins:
        return x
    op: Op[Tensor] = Op("pad", {"pad": [size for pair in reversed(margins) for size in pair]})
    if mode != "constant":
        op.arguments["mode"] = mode
    elif value != 0:
        op.arguments["value"] = value
    return apply(op, x, [size + sum(pair) for size, pair in pairs])
