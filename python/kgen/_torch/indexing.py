"""Indexing by tensors, as slices where the indices are constants, and as an embedding where the
indexed tensor is one. Like a decomposition, each may give NotImplemented."""

import itertools
from collections.abc import Callable, Sequence
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from kgen._spec import MAX_PARTS, runs_of
from kgen._torch.formats import INTEGER_DTYPES
from kgen._torch.graph import aten

OPS = (aten.index.Tensor, aten.index_select.default, aten.flip.default)
Reader = Callable[[Tensor], list[int] | None]  # the values of a constant, in one list


def decompose(op: Any, args: Sequence[Any], varies: bool, read: Reader) -> Any:
    """`varies` says whether the indexed tensor does."""
    x = args[0]
    if op is aten.flip.default:
        return _pick(x, {dim: range(x.shape[dim])[::-1] for dim in args[1] if x.ndim})
    if op is aten.index_select.default:
        dim = args[1] % max(x.ndim, 1)
        indices = {dim: args[2]}
    else:
        indices = {dim: index for dim, index in enumerate(args[1]) if index is not None}
    if not x.ndim or any(index.dtype not in INTEGER_DTYPES.values() for index in indices.values()):
        return NotImplemented
    if not varies:
        return _look_up(x, indices[0]) if list(indices) == [0] else NotImplemented

    order = _order_of(indices)
    positions = {dim: read(index) for dim, index in indices.items()} if order else {}
    known = {dim: each for dim, each in positions.items() if each}
    if not order or len(known) < len(indices) or (picked := _pick(x, known)) is NotImplemented:
        return NotImplemented
    # Indexed axes stay in their place if they are neighbours, and else come first.
    others = [dim for dim in range(x.ndim) if dim not in indices]
    place = min(indices) if max(indices) - min(indices) < len(indices) else 0
    return picked.permute(*others[:place], *order, *others[place:])


def _look_up(table: Tensor, index: Tensor) -> Any:
    if not table.is_floating_point():
        return NotImplemented
    rows = table if table.ndim == 2 else table.reshape(len(table), -1)
    return F.embedding(torch.where(index < 0, index + len(table), index), rows)


def _order_of(indices: dict[int, Tensor]) -> list[int] | None:
    """The indexed axes, as they follow one another in the result. None unless each index has axes
    of its own, so that the result holds every combination."""
    spans = {
        dim: [axis for axis in range(-index.ndim, 0) if index.shape[axis] > 1]
        for dim, index in indices.items()
    }
    long = iter(sorted((dim for dim in spans if spans[dim]), key=spans.__getitem__))
    order = [next(long) if spans[dim] else dim for dim in spans]
    axes = [axis for dim in order for axis in spans[dim]]
    return order if all(a < b for a, b in itertools.pairwise(axes)) else None


def _pick(x: Tensor, positions: dict[int, Any]) -> Any:
    if any(not -x.shape[dim] <= at < x.shape[dim] for dim in positions for at in positions[dim]):
        return NotImplemented
    runs = {dim: runs_of(at % x.shape[dim] for at in each) for dim, each in positions.items()}
    if any(len(each) > MAX_PARTS for each in runs.values()):
        return NotImplemented
    for dim, each in runs.items():
        parts = [aten.slice(x, dim, run.start, run[-1] + 1, run.step) for run in each]
        x = torch.cat(parts, dim) if len(parts) > 1 else parts[0]
    return x
