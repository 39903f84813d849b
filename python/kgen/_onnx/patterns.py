"""Finding again the layers, norms and activations that an exporter wrote out as arithmetic.

Each function looks back from a new result, and gives the same values as one op, or None. What only
the longer form read is then dropped, since no output needs it.
"""

import collections
import itertools
import math
from collections.abc import Iterator

import numpy as np

from kgen._onnx.arithmetic import normalised, unary
from kgen._onnx.attention import attention, with_scaled_scores
from kgen._onnx.tensors import Tensor, apply
from kgen._onnx.views import reshape
from kgen._spec import Op

Polynomial = dict[tuple[int, int], float]  # the coefficient of each product of two powers

_ARITHMETIC = ("add", "mul", "div", "pow")
_DEPTH = 5  # of the arithmetic around a gate, and before it
_ROUNDING = {"float32": 2e-6, "float16": 2e-3, "bfloat16": 1.6e-2}  # of a few constants' product
_SLOPE = math.sqrt(2 / math.pi)

# The op of the gate g; its operand, in x; the result, in x and g; and the activation that this is.
_X: Polynomial = {(1, 0): 1}
_GATED: Polynomial = {(1, 1): 1}
_HALF_GATED: Polynomial = {(1, 0): 0.5, (1, 1): 0.5}
_ACTIVATIONS: list[tuple[str, Polynomial, Polynomial, str, dict[str, str]]] = [
    ("sigmoid", _X, _GATED, "silu", {}),
    ("hardsigmoid", _X, _GATED, "hardswish", {}),
    ("erf", {(1, 0): math.sqrt(0.5)}, _HALF_GATED, "gelu", {}),
    (
        "tanh",
        {(1, 0): _SLOPE, (3, 0): 0.044715 * _SLOPE},
        _HALF_GATED,
        "gelu",
        {"approximate": "tanh"},
    ),
]


def recognised(y: Tensor) -> Tensor:
    if not y.is_float:
        return y
    for pattern in (_with_weight, _activation, _mish, _norm, attention, with_scaled_scores):
        if found := pattern(y):
            return found
    return y


def _operands(y: Tensor) -> list[Tensor]:
    return y.made.operands if y.made else []


def _with_weight(y: Tensor) -> Tensor | None:
    """The bias of a linear layer, or the weight and then the bias of a norm."""
    if y.op.name not in ("add", "mul") or (given := y.op.operands.get("other")) is None:
        return None
    layer, op = y.source, y.source.op
    if op.name not in ("linear", "layer_norm", "rms_norm") or layer.is_shared:
        return None
    shape = tuple(op.arguments.get("normalized_shape", layer.shape[-1:]))
    fits = y.shape == layer.shape and given.shape == (1,) * (given.rank - len(shape)) + shape
    if given.value is None or not fits:
        return None
    arguments = dict(op.arguments)
    if y.op.name == "mul" and not op.weights:
        suffix = "weight"
        del arguments["elementwise_affine"]
        arguments |= {"bias": False} if op.name == "layer_norm" else {}
    elif y.op.name == "add" and "bias" in arguments:
        suffix = "bias"
        del arguments["bias"]
    else:
        return None
    weights = op.weights | {suffix: reshape(given, shape)}
    return apply(Op(op.name, arguments, weights), layer.source, layer.shape)


def _terms(y: Tensor, depth: int = _DEPTH) -> Iterator[Tensor]:
    """It, and what it is computed from by arithmetic alone."""
    yield y
    if depth and y.op.name in _ARITHMETIC:
        for operand in _operands(y):
            yield from _terms(operand, depth - 1)


def _polynomial(y: Tensor, x: Tensor, gate: Tensor, depth: int = _DEPTH) -> Polynomial | None:
    if y is x or y is gate:
        return {(int(y is x), int(y is gate)): 1}
    if not depth or y.op.name not in _ARITHMETIC:
        return None
    parts = [_polynomial(each, x, gate, depth - 1) for each in _operands(y)]
    known = [part for part in parts if part]
    if len(known) < len(parts):
        return None
    number = y.op.arguments.get("other")
    if y.op.name == "div":
        if not number:
            return None
        number = 1 / number
    if number is not None:
        known.append({(0, 0): number})
    elif y.op.name == "pow":
        if y.op.arguments["exponent"] not in (2, 3):
            return None
        known *= int(y.op.arguments["exponent"])

    result: Polynomial = collections.defaultdict(float)
    if y.op.name == "add":
        for powers, coefficient in (term for part in known for term in part.items()):
            result[powers] += coefficient
        return result
    for terms in itertools.product(*(part.items() for part in known)):
        powers = sum(each[0] for each, _ in terms), sum(each[1] for each, _ in terms)
        result[powers] += math.prod(coefficient for _, coefficient in terms)
    return result


def _activation(y: Tensor) -> Tensor | None:
    """In whatever order its factors are multiplied."""

    def is_(polynomial: Polynomial | None, wanted: Polynomial) -> bool:
        if polynomial is None or polynomial.keys() != wanted.keys():
            return False
        ratios = [polynomial[powers] / wanted[powers] for powers in wanted]
        return bool(np.allclose(ratios, 1, rtol=_ROUNDING[y.dtype.name], atol=0))

    if y.op.name not in _ARITHMETIC:
        return None
    for gate, (name, inner, outer, activation, arguments) in itertools.product(
        _terms(y), _ACTIVATIONS
    ):
        for x in _terms(gate.source) if gate.op.name == name else ():
            if is_(_polynomial(gate.source, x, gate), inner) and is_(
                _polynomial(y, x, gate), outer
            ):
                return unary(activation, x, **arguments)
    return None


def _mish(y: Tensor) -> Tensor | None:
    for x, gate in itertools.permutations(_operands(y), 2) if y.op.name == "mul" else ():
        if gate.op.name == "tanh" and gate.source.op == Op("softplus") and gate.source.source is x:
            return unary("mish", x)
    return None


def _is_mean_of_last_axes(y: Tensor) -> bool:
    axes = y.op.arguments.get("dim") if y.op.name == "mean" else None
    return bool(axes and y.rank == y.source.rank and axes == list(range(axes[0], y.rank)))


def _base_of_square(y: Tensor) -> Tensor | None:
    is_product = y.op.name == "mul" and y.op.operands.get("other") is y.source
    return y.source if is_product or y.op == Op("pow", {"exponent": 2}) else None


def _centred(y: Tensor | None) -> tuple[Tensor, list[int]] | None:
    """x and the axes, if it is x - mean(x)."""
    if not y or y.op.name != "sub" or not (mean := y.op.operands.get("other")):
        return None
    is_own = _is_mean_of_last_axes(mean) and mean.source is y.source
    return (y.source, mean.op.arguments["dim"]) if is_own else None


def _norm(y: Tensor) -> Tensor | None:
    """d / sqrt(mean(d²) + eps), where d is x - mean(x) or x itself."""
    quotients = [_operands(y)] if y.op.name == "div" and len(_operands(y)) == 2 else []
    if y.op.name == "mul":
        pairs = itertools.permutations(_operands(y), 2)
        quotients = [[d, factor.source] for d, factor in pairs if factor.op.name == "reciprocal"]
    for d, root in quotients:
        if root.op.name != "sqrt" or root.source.op.name != "add":
            continue
        eps, mean = root.source.op.arguments.get("other", -1), root.source.source
        if not 0 <= eps < math.inf or not _is_mean_of_last_axes(mean):
            continue
        base, axes = _base_of_square(mean.source), mean.op.arguments["dim"]
        if (centred := _centred(d)) and centred[1] == axes and centred == _centred(base):
            return normalised("layer_norm", centred[0], axes[0], eps)
        if base is d:
            return normalised("rms_norm", d, axes[0], eps)
    return None
