"""Spec ops that compute: maps, reductions and products."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from kgen._errors import require
from kgen._onnx.tensors import (
    BOOL,
    DTYPE_NAMES,
    FP32,
    INT64,
    Tensor,
    apply,
    check,
    constant,
    once_for_all_samples,
)
from kgen._onnx.views import reshape, transposed
from kgen._spec import COMMUTATIVE, Op

_PREDICATES = {  # each with the one that takes its operands the other way round
    **{"lt": "gt", "le": "ge", "gt": "lt", "ge": "le"},
    **{name: name for name in ("eq", "ne", "logical_and", "logical_or")},
}
_MIRRORS = _PREDICATES | {name: name for name in COMMUTATIVE}


def require_floats(x: Tensor) -> None:
    check(x)
    require(x.is_float, f"it takes {x.dtype.name}, and kgen has it only for floats")


def unary(name: str, x: Tensor, **arguments: Any) -> Tensor:
    return apply(Op(name, arguments), x)


def cast(x: Tensor, dtype: np.dtype[Any]) -> Tensor:
    if x.dtype == dtype:
        return x
    if x.value is not None:
        return constant(x.value.astype(dtype), name=x.name)
    check(Tensor(x.shape, dtype))
    return apply(Op("to", {"dtype": DTYPE_NAMES[dtype.name]}), x, dtype=dtype)


def _with_other(name: str, other: Tensor, **operands: Tensor) -> Op[Tensor]:
    if other.number is None:
        return Op(name, operands=operands | {"other": other})
    check(other)
    is_exact = name in _PREDICATES and other.is_float and other.value is not None
    number = float(np.asarray(other.value).flat[0]) if is_exact else other.number
    return Op(name, {"other": number}, operands=operands)


def _at_rank(x: Tensor, rank: int) -> Tensor:
    """A number broadcasts nothing, where a constant of one element may have more axes."""
    return reshape(x, (1,) * (rank - x.rank) + x.shape) if rank > x.rank else x


def binary(name: str, x: Tensor, other: Tensor | float) -> Tensor:
    y = other if isinstance(other, Tensor) else constant(other, FP32 if x.is_float else x.dtype)
    shape = np.broadcast_shapes(x.shape, y.shape)
    x, y = once_for_all_samples(x, y), once_for_all_samples(y, x)
    if x.value is not None and y.value is None:
        if name in _MIRRORS:
            name, x, y = _MIRRORS[name], y, x
        elif name == "sub" and x.number is not None:
            name, x, y = "add", unary("neg", y), x
        elif name == "div" and x.number == 1:
            return unary("reciprocal", _at_rank(y, len(shape)))
    if name == "add" and x.op.name == "linear" and x.shape[-1:] == y.shape[-1:] == (1,):
        return apply(Op(name, operands={"other": y}), x, shape)  # a bias, whatever its name
    if y.number is not None:
        x = _at_rank(x, len(shape))
    return apply(_with_other(name, y), x, shape, BOOL if name in _PREDICATES else None)


def scaled(x: Tensor, factor: float) -> Tensor:
    return x if factor == 1 else binary("mul", x, factor)


def where(condition: Tensor, chosen: Tensor, other: Tensor) -> Tensor:
    if chosen.dtype == BOOL:
        rest = binary("logical_and", unary("logical_not", condition), other)
        return binary("logical_or", binary("logical_and", condition, chosen), rest)
    given = condition, chosen, other
    shape = np.broadcast_shapes(*(x.shape for x in given))
    condition, chosen, other = (once_for_all_samples(x, *given) for x in given)
    if len(shape) > max((x.rank for x in (chosen, other) if x.number is None), default=0):
        condition = _at_rank(condition, len(shape))
    if chosen.number is not None:
        check(chosen)
        fill: Op[Tensor] = Op("masked_fill", {"value": chosen.number}, operands={"mask": condition})
        if other.number is None:
            return apply(fill, other, shape)
        chosen = apply(fill, cast(condition, chosen.dtype))
    return apply(_with_other("where", other, condition=condition), chosen, shape)


def reduce(name: str, x: Tensor, axes: Iterable[int], keepdim: bool = True) -> Tensor:
    dims = sorted({x.axis(axis) for axis in axes})
    if not dims:
        return x
    if x.dtype == BOOL:
        return cast(reduce(name, cast(x, FP32), dims, keepdim), BOOL)
    if name in ("mean", "logsumexp"):
        require_floats(x)
    kept = [axis for axis in range(x.rank) if keepdim or axis not in dims]
    op: Op[Tensor] = Op(name, {"dim": dims} | ({"keepdim": True} if keepdim else {}))
    shape = [1 if axis in dims else x.shape[axis] for axis in kept]
    result = apply(op, x, shape, INT64 if name == "sum" and not x.is_float else None)
    result.batch = None
    if x.batch and x.batch.axis not in dims:
        result.batch = x.batch._replace(axis=kept.index(x.batch.axis))
    return cast(result, x.dtype)


def normalised(name: str, x: Tensor, first_axis: int, eps: float) -> Tensor:
    """A `layer_norm` or an `rms_norm`, as yet without weights."""
    shape = list(x.shape[first_axis:])
    return unary(name, x, normalized_shape=shape, eps=eps, elementwise_affine=False)


def matmul(x: Tensor, y: Tensor) -> Tensor:
    """By a constant matrix, it is a linear layer."""
    require_floats(x)
    fits = min(x.rank, y.rank) > 0 and x.shape[-1] == y.shape[max(y.rank - 2, 0)]
    require(fits, f"it multiplies {list(x.shape)} by {list(y.shape)}")
    columns = y.shape[-1:] if y.rank > 1 else ()
    shape = np.broadcast_shapes(x.shape[:-2], y.shape[:-2]) + x.shape[-2:-1] + columns
    if y.value is not None and y.rank == 2:
        arguments = {"out_features": y.shape[1], "bias": False}
        return apply(Op("linear", arguments, {"weight": transposed(y)}), x, shape)

    def shared(one: Tensor, peer: Tensor) -> Tensor:
        is_leading = peer.batch and peer.batch.axis < peer.rank - 2
        return once_for_all_samples(one, peer) if is_leading else one

    result = apply(Op("matmul", operands={"other": shared(y, x)}), shared(x, y), shape)
    if y.rank == 1:
        result.batch = x.batch if x.batch and x.batch.axis < result.rank else None
    return result
