"""The rules of elementwise ops and reductions."""

import math
from collections.abc import Callable, Sequence
from functools import partial, reduce
from typing import Any

import numpy as np
from onnx.helper import tensor_dtype_to_np_dtype

from kgen._errors import require
from kgen._onnx import arithmetic
from kgen._onnx.arithmetic import binary, cast, require_floats, scaled, unary, where
from kgen._onnx.tensors import FP32, Tensor, apply, check, constant, integers, value_of
from kgen._onnx.views import reshape
from kgen._spec import Op

_SELU = 1.6732632, 1.050701
_PLAIN = "Abs Neg Reciprocal Exp Log Sqrt Relu Sigmoid Tanh Erf Sin Cos Mish HardSwish Softplus"
_BINARY = {
    **{"Add": "add", "Sub": "sub", "Mul": "mul", "And": "logical_and", "Or": "logical_or"},
    **{"Equal": "eq", "Xor": "ne", "Less": "lt", "LessOrEqual": "le"},
    **{"Greater": "gt", "GreaterOrEqual": "ge"},
}


def _map(name: str, x: Tensor) -> Tensor:
    if name not in ("abs", "neg", "relu", "logical_not"):
        require_floats(x)
    return unary(name, x)


def _div(x: Tensor, y: Tensor) -> Tensor:
    require_floats(x)
    return binary("div", x, y)


def _pow(x: Tensor, y: Tensor) -> Tensor:
    require_floats(x)
    exponents = np.unique(value_of(y, "exponent").astype(FP32))
    require(len(exponents) == 1 and np.isfinite(exponents[0]), "its exponent is not one number")
    shape = np.broadcast_shapes(x.shape, y.shape)
    exponent = constant(exponents).number
    x = reshape(x, shape)
    return unary("sqrt", x) if exponent == 0.5 else unary("pow", x, exponent=exponent)


def _fold(name: str, *tensors: Tensor) -> Tensor:
    return reduce(partial(binary, name), tensors)


def _selu(x: Tensor, *, alpha: float, gamma: float) -> Tensor:
    if np.allclose((alpha, gamma), _SELU, rtol=1e-6):
        return unary("selu", x)
    return scaled(unary("elu", x, alpha=alpha), gamma)


def _gelu(x: Tensor, *, approximate: str) -> Tensor:
    require(approximate in ("none", "tanh"), f"its approximation is {approximate!r}")
    return unary("gelu", x) if approximate == "none" else unary("gelu", x, approximate=approximate)


def _hard_sigmoid(x: Tensor, *, alpha: float, beta: float) -> Tensor:
    if math.isclose(alpha, 1 / 6, rel_tol=1e-6) and beta == 0.5:
        return unary("hardsigmoid", x)
    return unary("clamp", binary("add", scaled(x, alpha), beta), min=0, max=1)


def _clip(
    x: Tensor, min: Tensor | float | None = None, max: Tensor | float | None = None
) -> Tensor:
    bounds = {key: each for key, each in {"min": min, "max": max}.items() if each is not None}
    numbers = {
        key: each.number if isinstance(each, Tensor) else each for key, each in bounds.items()
    }
    for key, no_bound in ("min", -math.inf), ("max", math.inf):
        if numbers.get(key) == no_bound:
            del bounds[key], numbers[key]
    if numbers == {"min": 0, "max": 6}:
        return unary("relu6", x)
    if numbers and all(each is not None and not math.isnan(each) for each in numbers.values()):
        return unary("clamp", x, **numbers)
    for key, bound in bounds.items():
        x = binary("maximum" if key == "min" else "minimum", x, bound)
    return x


def _prelu(x: Tensor, slope: Tensor) -> Tensor:
    require_floats(x)
    shape = (1,) * (x.rank - slope.rank) + slope.shape
    count = math.prod(shape)
    if slope.value is not None and (count == 1 or shape[1:2] == x.shape[1:2] == (count,)):
        weights = {"weight": reshape(slope, (count,))}
        return apply(Op("prelu", {"num_parameters": count}, weights), x)
    return where(binary("lt", x, 0), binary("mul", x, slope), x)


def _sign(x: Tensor) -> Tensor:
    ones = where(binary("gt", x, 0), constant(1, x.dtype), x)
    return where(binary("lt", x, 0), constant(-1, x.dtype), ones)


def _is_inf(x: Tensor, *, detect_negative: int, detect_positive: int) -> Tensor:
    if detect_negative and detect_positive:
        return binary("eq", unary("abs", x), math.inf)
    require(detect_negative or detect_positive, "it detects nothing")
    return binary("eq", x, math.inf if detect_positive else -math.inf)


def _cast(x: Tensor, *, to: int, saturate: int = 1, round_mode: str = "") -> Tensor:
    """The last two attributes are for floats of 8 bits."""
    return cast(x, tensor_dtype_to_np_dtype(to))


def _cast_like(x: Tensor, like: Tensor, *, saturate: int = 1, round_mode: str = "") -> Tensor:
    return cast(x, like.dtype)


def _dropout(
    x: Tensor, ratio: Any = None, training_mode: Tensor | None = None, *, seed: int = 0
) -> list[Tensor]:
    is_training = training_mode and value_of(training_mode, "mode").any()
    require(not is_training, "it is in training mode; export the model after eval()")
    return [x, constant(np.broadcast_to(True, x.shape))]


def _square(x: Tensor) -> Tensor:
    return binary("mul", x, x)


def _reduction(
    name: str,
    before: Callable[[Tensor], Tensor] = lambda x: x,
    after: Callable[[Tensor], Tensor] = lambda x: x,
) -> Callable[..., Tensor]:
    def rule(
        x: Tensor,
        axes: Tensor | Sequence[int] | None = None,
        *,
        keepdims: int,
        noop_with_empty_axes: int = 0,
    ) -> Tensor:
        check(x)
        dims = integers(axes, "axes") or range(0 if noop_with_empty_axes else x.rank)
        return after(arithmetic.reduce(name, before(x), dims, bool(keepdims)))

    return rule


def _softmax(name: str, x: Tensor, *, axis: int, opset: int) -> Tensor:
    """Before opset 13 it spans all the later axes too."""
    axes = range(x.axis(axis), x.rank if opset < 13 else x.axis(axis) + 1)
    return unary(name, x, dim=list(axes) if len(axes) > 1 else axes[0])


RULES: dict[str, Callable[..., Any]] = {
    **{op: partial(_map, op.lower()) for op in _PLAIN.split()},
    **{op: partial(binary, name) for op, name in _BINARY.items()},
    "Not": partial(_map, "logical_not"),
    "Div": _div,
    "Pow": _pow,
    "Sum": partial(_fold, "add"),
    "Max": partial(_fold, "maximum"),
    "Min": partial(_fold, "minimum"),
    "Mean": lambda *tensors: binary("div", _fold("add", *tensors), len(tensors)),
    "Tan": lambda x: binary("div", unary("sin", x), unary("cos", x)),
    "LeakyRelu": lambda x, *, alpha: unary("leaky_relu", x, negative_slope=alpha),
    "Elu": lambda x, *, alpha: unary("elu", x, alpha=alpha),
    "Selu": _selu,
    "Gelu": _gelu,
    "HardSigmoid": _hard_sigmoid,
    "Clip": _clip,
    "PRelu": _prelu,
    "Sign": _sign,
    "IsNaN": lambda x: binary("ne", x, x),
    "IsInf": _is_inf,
    "Where": where,
    "Cast": _cast,
    "CastLike": _cast_like,
    "Dropout": _dropout,
    "Softmax": partial(_softmax, "softmax"),
    "LogSoftmax": partial(_softmax, "log_softmax"),
    "ReduceSum": _reduction("sum"),
    "ReduceMean": _reduction("mean"),
    "ReduceMax": _reduction("amax"),
    "ReduceMin": _reduction("amin"),
    "ReduceLogSumExp": _reduction("logsumexp"),
    "ReduceLogSum": _reduction("sum", after=partial(_map, "log")),
    "ReduceSumSquare": _reduction("sum", _square),
    "ReduceL1": _reduction("sum", partial(unary, "abs")),
    "ReduceL2": _reduction("sum", _square, partial(_map, "sqrt")),
}
