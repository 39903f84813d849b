"""Finding attention again where an exporter wrote it out. These are two of the patterns."""

import math
from typing import Any

import numpy as np

from kgen._onnx.arithmetic import matmul, scaled
from kgen._onnx.tensors import Tensor, apply, shortest
from kgen._onnx.views import permute, transposed
from kgen._spec import Op


def _unscaled(y: Tensor) -> tuple[Tensor, float]:
    """What it is a multiple of, and the factor."""
    if y.op.name == "permute":
        x, factor = _unscaled(y.source)
        return (y, 1) if x is y.source else (permute(x, y.op.arguments["dims"]), factor)
    number = y.op.arguments.get("other") if y.op.name in ("mul", "div") else None
    if not number or not 2**-10 <= abs(number) <= 2**10:  # others may guard against overflow
        return y, 1
    return y.source, number if y.op.name == "mul" else 1 / number


def with_scaled_scores(y: Tensor) -> Tensor | None:
    """PyTorch's exporters scale both the queries and the keys, which would cost two copies."""
    if y.op.name != "matmul":
        return None
    (query, first), (keys, second) = _unscaled(y.source), _unscaled(y.op.operands["other"])
    if second == 1 or keys.rank < 2:
        return None
    return scaled(matmul(query, transposed(transposed(keys))), first * second)  # as one permute


def _before_nan_guard(weights: Tensor) -> Tensor:
    """`where(isnan(p), 0, p)` zeroes the rows that a mask hides wholly, as PyTorch's op does."""
    if weights.op.name == "masked_fill" and weights.op.arguments["value"] == 0:
        is_nan: Tensor = weights.op.operands["mask"]
        p = weights.source
        if is_nan.op == Op("ne", operands={"other": p}) and is_nan.source is p:
            return p
    return weights


def _as_booleans(mask: Tensor) -> Tensor:
    """`where(shown, 0, -inf)` is `shown`."""
    if mask.op.name == "where" and mask.op.arguments.get("other") == -math.inf:
        shown: Tensor = mask.op.operands["condition"]
        if mask.source.op == Op("masked_fill", {"value": 0}, operands={"mask": shown}):
            return shown
    return mask


def _fixed_form(mask: Tensor, lengths: tuple[int, ...]) -> dict[str, Any] | None:
    """The arguments in place of a constant mask that hides nothing, or just what comes later."""
    if mask.value is None or not ((shown := mask.value == 0) | (mask.value == -math.inf)).all():
        return None
    if shown.all():
        return {}
    return (
        {"is_causal": True}
        if (shown == np.tri(lengths[0], lengths[1], dtype=np.bool_)).all()
        else None
    )


def attention(y: Tensor) -> Tensor | None:
    """Without a guard, a mask that hides a whole row gives NaN, unlike the op. Such an attention
    stays written out, and kgen's compiler finds it in that form."""
    if y.op.name != "matmul":
        return None
    weights, value = _before_nan_guard(y.source), y.op.operands["other"]
    if weights.op != Op("softmax", {"dim": weights.rank - 1}):
        return None
    logits, mask = weights.source, None
    if logits.op.name == "add" and logits.op.arguments.get("other") == 0:
        logits = logits.source
    elif logits.op.name == "add" and "other" in logits.op.operands:
        logits, mask = logits.source, logits.op.operands["other"]
    scores, factor = _unscaled(logits)
    if scores.op.name != "matmul" or scores.shape != weights.shape:
        return None
    (query, query_factor), keys = _unscaled(scores.source), scores.op.operands["other"]
    if min(query.rank, keys.rank, value.rank) < 2:
        return None

    op: Op[Tensor] = Op("scaled_dot_product_attention")
    op.operands = {"key": transposed(keys), "value": value}
    if mask and (fixed := _fixed_form(mask, scores.shape[-2:])) is not None:
        op.arguments |= fixed
    elif mask and weights is y.source:
        return None
    elif mask:
        op.operands["attn_mask"] = _as_booleans(mask)
    if not math.isclose(scale := factor * query_factor, query.shape[-1] ** -0.5, rel_tol=1e-6):
        op.arguments["scale"] = shortest(scale)
    return apply(op, query, y.shape)
