"""A witness: a kernel from another compiler, with its arguments and the right result."""

from __future__ import annotations

import ctypes
import re
from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np

# By Triton's names. NumPy has no bf16, so an array holds its bits.
DTYPES = {"fp32": np.float32, "fp16": np.float16, "bf16": np.uint16}


@dataclass(eq=False)
class Output:
    """Device memory that only the kernel writes, unless it has `initial` values."""

    expected: np.ndarray
    initial: np.ndarray | None = None
    tolerance: float = 0  # only for functions that are not exact on integers


Tensor = np.ndarray | Output


@dataclass
class TensorMap:
    """The arguments of cuTensorMapEncodeTiled; `box` is in the order of the tensor's axes."""

    tensor: Tensor
    box: list[int]
    swizzle: int
    data_type: int


@dataclass
class Packed:
    """A structure that the witness's own host code builds from the addresses of `tensors`."""

    tensors: list[Tensor]
    pack: Callable[..., bytes]


Argument = Tensor | TensorMap | Packed | ctypes.c_int32 | ctypes.c_int64 | ctypes.c_float


@dataclass
class Launch:
    ptx: str
    grid: tuple[int, ...]
    threads: int
    shared_bytes: int
    arguments: list[Argument]
    waivers: set[str] = field(default_factory=set)
    cluster: tuple[int, int, int] = (1, 1, 1)
    is_dependent: bool = False  # on a launch that writes its inputs

    def has_a_in_registers(self) -> bool:
        return bool(re.search(r"wgmma\.mma_async\S+\s+\{[^}]*\},\s*\{", self.ptx))


def values_of(tensor: Tensor) -> np.ndarray:
    return tensor.expected if isinstance(tensor, Output) else tensor


def small_integers(*shape: int, seed: int) -> np.ndarray:
    """Values whose products and sums are exact in any type of product, in any order."""
    return np.random.default_rng(seed).integers(-4, 5, shape).astype(np.float32)


def just_short_of(integers: np.ndarray) -> np.ndarray:
    """Values that TF32 rounds to `integers`, but truncates to something else."""
    return integers * np.float32(1 - 2**-14)


def stored_as(dtype: str, values: np.ndarray) -> np.ndarray:
    """Rounds to nearest, with ties to even."""
    if dtype != "bf16":
        return values.astype(DTYPES[dtype])
    bits = values.astype(np.float32).view(np.uint32)
    return ((bits + 0x7FFF + (bits >> 16 & 1)) >> 16).astype(DTYPES[dtype])


def dtype_of(tensor: Tensor) -> str:
    return next(name for name, dtype in DTYPES.items() if dtype == values_of(tensor).dtype)


def numbers_in(stored: np.ndarray) -> np.ndarray:
    if dtype_of(stored) == "bf16":
        return (stored.astype(np.uint32) << 16).view(np.float32)
    return stored.astype(np.float32)


def tiles(extent: int, tile: int) -> int:
    return -(-extent // tile)
