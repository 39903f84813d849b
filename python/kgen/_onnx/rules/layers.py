"""The rules of products and norms."""

import math
from collections.abc import Callable
from typing import Any

from kgen._errors import require
from kgen._onnx.arithmetic import binary, cast, matmul, normalised, reduce, scaled, unary, where
from kgen._onnx.patterns import recognised
from kgen._onnx.tensors import FP32, Tensor, apply, constant, value_of
from kgen._onnx.views import pad, reshape, transposed
from kgen._spec import Op


def _gemm(
    a: Tensor,
    b: Tensor,
    c: Tensor | None = None,
    *,
    alpha: float,
    beta: float,
    transA: int,
    transB: int,
) -> Tensor:
    y = scaled(matmul(transposed(a) if transA else a, transposed(b) if transB else b), alpha)
    return binary("add", y, scaled(c, beta)) if c and beta else y


def _affine(x: Tensor, scale: Tensor, bias: Tensor | None) -> Tensor:
    y = recognised(binary("mul", cast(x, scale.dtype), scale))
    return recognised(binary("add", y, bias)) if bias else y


def _layer_norm(
    x: Tensor,
    scale: Tensor,
    bias: Tensor | None = None,
    *,
    axis: int,
    epsilon: float,
    stash_type: int,
) -> list[Tensor]:
    axes, wide = range(x.axis(axis), x.rank), cast(x, FP32)
    mean = reduce("mean", wide, axes)
    variance = reduce("mean", unary("pow", binary("sub", wide, mean), exponent=2), axes)
    y = _affine(normalised("layer_norm", x, axes[0], epsilon), scale, bias)
    return [y, mean, unary("rsqrt", binary("add", variance, epsilon))]


def _rms_norm(x: Tensor, scale: Tensor, *, axis: int, epsilon: float, stash_type: int) -> Tensor:
    return _affine(normalised("rms_norm", x, x.axis(axis), epsilon), scale, None)


def _by_channels(name: str, x: Tensor, arguments: dict[str, Any], **weights: Tensor) -> Tensor:
    for suffix, weight in weights.items():
        shape = value_of(weight, suffix).shape
        require(x.rank > 1 and shape == x.shape[1:2], f"its {suffix} is not one for each channel")
    return apply(Op(name, arguments, weights), x)


def _batch_norm(
    x: Tensor,
    scale: Tensor,
    bias: Tensor,
    mean: Tensor,
    variance: Tensor,
    *,
    epsilon: float,
    momentum: float,
    output_count: int,
    training_mode: int = 0,
    spatial: int = 1,
) -> Tensor:
    is_training = training_mode or output_count > 1
    require(not is_training, "it is in training mode; export the model after eval()")
    statistics = {"running_mean": mean, "running_var": variance}
    return _by_channels("batch_norm", x, {"eps": epsilon}, weight=scale, bias=bias, **statistics)


def _instance_norm(x: Tensor, scale: Tensor, bias: Tensor, *, epsilon: float) -> Tensor:
    """A group norm is exported as one whose weights change nothing."""
    require(max(x.shape[2:], default=1) > 1, "it normalises single values")
    if (value_of(scale, "weight") == 1).all() and not value_of(bias, "bias").any():
        return unary("instance_norm", x, eps=epsilon)
    arguments = {"eps": epsilon, "affine": True}
    return _by_channels("instance_norm", x, arguments, weight=scale, bias=bias)


def _group_norm(
    x: Tensor, scale: Tensor, bias: Tensor, *, epsilon: float, num_groups: int, stash_type: int = 1
) -> Tensor:
    require(
        num_groups > 0 and x.shape[1] % num_groups == 0, "its groups do not divide its channels"
    )
    arguments = {"num_groups": num_groups, "eps": epsilon}
    return _by_channels("group_norm", x, arguments, weight=scale, bias=bias)


def _lp_normalization(x: Tensor, *, axis: int, p: int) -> Tensor:
    require(p in (1, 2), f"its p is {p}")
    total = reduce("sum", unary("abs", x) if p == 1 else binary("mul", x, x), [axis])
    norm = total if p == 1 else unary("sqrt", total)
    return where(binary("eq", norm, 0), constant(0, x.dtype), binary("div", x, norm))


def _lrn(x: Tensor, *, alpha: float, beta: float, bias: float, size: int) -> Tensor:
    """The channels become the height of an image, which is pooled."""
    require(size > 0, f"its size is {size}")
    batch, channels, *pixels = x.shape
    squares = binary("mul", x, x)
    shape = (batch, 1, channels, math.prod(pixels))
    padded = pad(reshape(squares, shape), [((size - 1) // 2, size // 2), (0, 0)])
    means = apply(Op("avg_pool2d", {"kernel_size": [size, 1], "stride": 1}), padded, shape)
    base = binary("add", scaled(reshape(means, x.shape), alpha), bias)
    return binary("mul", x, unary("pow", base, exponent=-beta))


RULES: dict[str, Callable[..., Any]] = {
    "MatMul": matmul,
    "Gemm": _gemm,
    "LayerNormalization": _layer_norm,
    "RMSNormalization": _rms_norm,
    "BatchNormalization": _batch_norm,
    "InstanceNormalization": _instance_norm,
    "GroupNormalization": _group_norm,
    "LpNormalization": _lp_normalization,
    "LRN": _lrn,
}
