"""The rules of resizing and padding."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from kgen._errors import UnsupportedError, require
from kgen._onnx.arithmetic import require_floats
from kgen._onnx.tensors import Array, Tensor, apply, constant, integers, value_of
from kgen._onnx.views import pad, take
from kgen._spec import Op

_LINEAR_MODES = {3: "linear", 4: "bilinear", 5: "trilinear"}
_ROUNDINGS: dict[str, Callable[[Array], Array]] = {
    "floor": np.floor,
    "ceil": np.ceil,
    "round_prefer_floor": lambda positions: np.ceil(positions - 0.5),
    "round_prefer_ceil": lambda positions: np.floor(positions + 0.5),
}


def _positions(mode: str, size: int, count: int, scale: float | None) -> Array:
    """In the input, of each of the `count` in the result."""
    at, exact = np.arange(count), size * scale if scale else count
    positions: Array
    if mode == "asymmetric":
        positions = at * size / exact
    elif mode == "align_corners":
        positions = at * (size - 1) / (exact - 1) if count > 1 else at * 0.0
    elif mode in ("half_pixel", "pytorch_half_pixel", "half_pixel_symmetric"):
        positions = (at + 0.5) * size / exact - 0.5
        positions += size / 2 * (1 - count / exact) if mode.endswith("symmetric") else 0
        positions *= count > 1 or not mode.startswith("pytorch")
    else:
        raise UnsupportedError(f"its coordinate_transformation_mode is {mode!r}")
    return np.clip(positions, 0, size - 1)


def _nearest(x: Tensor, pixels: list[Array]) -> Tensor:
    """By `interpolate` where that picks the same pixels, and else by slices."""
    shape = tuple(map(len, pixels))
    usual = (
        np.minimum(np.arange(count, dtype="float32") * np.float32(size / count) // 1, size - 1)
        for size, count in zip(x.shape, shape, strict=True)
    )
    is_image = x.rank in _LINEAR_MODES and x.is_float and shape[:2] == x.shape[:2]
    if is_image and all(map(np.array_equal, pixels, usual)):
        return apply(Op("interpolate", {"size": list(shape[2:])}), x, shape)
    for axis, each in enumerate(pixels):
        x = take(x, axis, each.astype(int).tolist())
    return x


def _linear(x: Tensor, positions: list[Array], scales: list[float | None]) -> Tensor:
    require_floats(x)
    shape = tuple(map(len, positions))
    is_image = x.rank in _LINEAR_MODES and shape[:2] == x.shape[:2]
    require(is_image, "it blends along other axes than 1, 2 or 3 spatial ones")
    sized: dict[str, Any] = {"size": list(shape[2:])}
    forms = [("half_pixel", sized), ("align_corners", sized | {"align_corners": True})]
    forms.append(("half_pixel", {"scale_factor": [scale or 1 for scale in scales[2:]]}))
    for mode, arguments in forms:
        own = (
            _positions(mode, size, count, None if "size" in arguments or size == count else scale)
            for size, count, scale in zip(x.shape, shape, scales, strict=True)
        )
        if all(np.allclose(a, b, rtol=0, atol=1e-9) for a, b in zip(own, positions, strict=True)):
            return apply(Op("interpolate", arguments | {"mode": _LINEAR_MODES[x.rank]}), x, shape)
    raise UnsupportedError("it blends at other positions than half_pixel or align_corners gives")


def _resize(
    x: Tensor,
    roi: Tensor | None = None,
    scales: Tensor | Sequence[float] | None = None,
    sizes: Tensor | None = None,
    *,
    mode: str,
    opset: int,
    antialias: int = 0,
    axes: Sequence[int] = (),
    coordinate_transformation_mode: str = "asymmetric",
    cubic_coeff_a: float = 0,
    exclude_outside: int = 0,
    extrapolation_value: float = 0,
    keep_aspect_ratio_policy: str = "stretch",
    nearest_mode: str = "floor",
) -> Tensor:
    """Before opset 11 the scales come second, as in Upsample."""
    require(mode in ("nearest", "linear"), f"its mode is {mode!r}")
    require(not antialias, "it has antialias")
    require(keep_aspect_ratio_policy == "stretch", "it keeps the aspect ratio")
    scales = roi if opset < 11 and roi else scales
    given = value_of(scales, "scales").tolist() if isinstance(scales, Tensor) else scales
    resized = [x.axis(axis) for axis in axes or range(x.rank)]
    factors: list[float | None] = [None] * x.rank
    shape = list(x.shape)
    for axis, each in zip(resized, given or integers(sizes, "sizes"), strict=True):
        factors[axis] = each if given else None
        shape[axis] = math.floor(x.shape[axis] * each) if given else int(each)
    require(min(shape) > 0, "its result is empty")
    positions = [
        _positions(coordinate_transformation_mode, *each)
        for each in zip(x.shape, shape, factors, strict=True)
    ]
    if mode == "linear":
        return _linear(x, positions, factors)
    require(nearest_mode in _ROUNDINGS, f"its nearest_mode is {nearest_mode!r}")
    return _nearest(x, list(map(_ROUNDINGS[nearest_mode], positions)))


def _pad(
    x: Tensor,
    pads: Tensor | Sequence[int],
    constant_value: Tensor | None = None,
    axes: Tensor | None = None,
    *,
    mode: str,
    value: float = 0,
) -> Tensor:
    sizes, padded = integers(pads, "pads"), integers(axes, "axes") or range(x.rank)
    margins = [(0, 0)] * x.rank
    for axis, before, after in zip(padded, sizes[: len(padded)], sizes[len(padded) :], strict=True):
        margins[x.axis(axis)] = before, after
    if mode == "constant":
        if constant_value and value_of(constant_value, "value").size:
            value = constant(constant_value.value).number or 0
        return pad(x, margins, value=value)

    require(mode in ("reflect", "edge", "wrap"), f"its mode is {mode!r}")
    require(min(sizes) >= 0, f"it cuts off in mode {mode}")
    if mode == "edge":
        return pad(x, margins, "replicate")
    if mode == "reflect" and all(max(m) < size for m, size in zip(margins, x.shape, strict=True)):
        return pad(x, margins, mode)
    for axis, margin in enumerate(margins):
        positions = np.pad(
            np.arange(x.shape[axis]), margin, "wrap" if mode == "wrap" else "reflect"
        )
        x = take(x, axis, positions.tolist())
    return x


RULES: dict[str, Callable[..., Any]] = {"Resize": _resize, "Upsample": _resize, "Pad": _pad}
