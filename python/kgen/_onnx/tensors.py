"""The tensors of a model at one batch. Each is an input, a constant, or the result of one spec op.

Every shape is known, so an ONNX model's arithmetic on shapes is arithmetic on constants.
"""

import itertools
import math
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from kgen._errors import UnsupportedError, require
from kgen._library import MAX_RANK
from kgen._spec import FLOAT_TYPES, LARGEST_EXACT_INTEGER, Derived, Op

Array = NDArray[Any]
Shape = tuple[int, ...]

FP32, INT64, BOOL = np.dtype("float32"), np.dtype("int64"), np.dtype("bool")
DTYPE_NAMES = {"float32": "fp32", "float16": "fp16", "bfloat16": "bf16"}
DTYPE_NAMES |= {name: name for name in ("int64", "int32", "bool")}
_MAX_ELEMENTS = 2**40
_PATH_IN_MODULE = re.compile(r"(\w+\.)+[^\W\d]\w*")  # exporters name their own constants otherwise


class Batch(NamedTuple):
    """Position p along `axis` belongs to the sample p // unit % size.

    It only chooses among spellings that are equal at this batch, such as the place of a reshape's
    -1. Where it is wrong, kgen finds that an op mixes samples, and fixes the batch.
    """

    axis: int
    unit: int
    size: int


@dataclass(eq=False)
class Tensor:
    shape: Shape
    dtype: np.dtype[Any]
    value: Array | None = None  # of a constant
    name: str = ""  # of a constant, in the model
    made: "Derived[Tensor] | None" = None  # by one op
    batch: Batch | None = None
    is_shared: bool = False  # whether several nodes read it
    order: int = field(default_factory=itertools.count().__next__)

    @property
    def rank(self) -> int:
        return len(self.shape)

    @property
    def is_float(self) -> bool:
        return DTYPE_NAMES.get(self.dtype.name) in FLOAT_TYPES

    @property
    def number(self) -> float | None:
        """Of a constant with one element, unless training changes it. A float32 gets its shortest
        spelling."""
        if self.is_float and _PATH_IN_MODULE.fullmatch(self.name):
            return None
        if self.value is None or self.value.size != 1 or self.dtype.name not in DTYPE_NAMES:
            return None
        item = self.value.flat[0]
        return shortest(float(item)) if self.is_float else int(item)

    @property
    def op(self) -> "Op[Tensor]":
        return self.made.ops[0] if self.made else Op("")

    @property
    def source(self) -> "Tensor":
        assert self.made
        return self.made.source

    def axis(self, given: int) -> int:
        require(-self.rank <= given < self.rank, f"{list(self.shape)} has no axis {given}")
        return given % self.rank


def shortest(number: float) -> float:
    """0.1 for the float32 0.100000001490116."""
    return float(str(np.float32(number)))


def constant(value: Any, dtype: np.dtype[Any] | None = None, name: str = "") -> Tensor:
    array = np.asarray(value, dtype)
    return Tensor(array.shape, array.dtype, array, name)


def value_of(x: Tensor, what: str) -> Array:
    if x.value is None:
        raise UnsupportedError(f"an input's values decide its {what}, which must be constant")
    return x.value


def integers(given: Tensor | Sequence[int] | None, what: str) -> list[int]:
    """What is an attribute in one opset is often an input in the next."""
    if isinstance(given, Tensor):
        return list(map(int, value_of(given, what).flat))
    return list(given or ())


def check(x: Tensor) -> None:
    """That a spec can have it."""
    require(
        x.dtype.name in DTYPE_NAMES,
        f"it uses {x.dtype.name}, and kgen has only {', '.join(DTYPE_NAMES)}",
    )
    require(min(x.shape, default=1) > 0, "it uses an empty tensor")
    require(x.rank <= MAX_RANK, f"it uses a tensor of more than {MAX_RANK} axes")
    require(math.prod(x.shape) <= _MAX_ELEMENTS, "it uses a tensor of more than 2^40 elements")
    if x.value is not None and not x.is_float:
        largest = max(int(x.value.max()), -int(x.value.min()))
        require(largest < LARGEST_EXACT_INTEGER, "it uses an integer of 2^24 or more")


def apply(
    op: Op[Tensor],
    x: Tensor,
    shape: Iterable[int] | None = None,
    dtype: np.dtype[Any] | None = None,
) -> Tensor:
    """By default the result is like `x`. Its batch lies as an operand's does, counted from the last
    axis; an op that moves it says so afterwards."""
    made = Derived(x, [op])
    for operand in (*made.operands, *op.weights.values()):
        check(operand)
    result = Tensor(x.shape if shape is None else tuple(shape), dtype or x.dtype, made=made)
    for operand in reversed(made.operands):
        if operand.batch and (axis := operand.batch.axis + result.rank - operand.rank) >= 0:
            result.batch = operand.batch._replace(axis=axis)
    return result


def once_for_all_samples(x: Tensor, *peers: Tensor) -> Tensor:
    """Exporters repeat a constant for each sample. A spec gets it once, so that its batch stays
    free, if it broadcasts against one of the `peers` again."""
    for peer in peers:
        if x.value is None or not peer.batch:
            continue
        axis = peer.batch.axis + x.rank - peer.rank
        if axis >= 0 and x.shape[axis] == peer.shape[peer.batch.axis] > 1:
            first = x.value.take([0], axis)
            if np.broadcast_to(first, x.shape).tobytes() == x.value.tobytes():
                return constant(first, name=x.name)
    return x
