"""kgen.h through ctypes. Addresses and streams are integers, and PyTorch is not needed."""

import ctypes
import functools
import threading
import weakref
from collections.abc import Callable, Sequence
from ctypes import POINTER, byref, c_char_p, c_int32, c_int64, c_size_t, c_void_p
from typing import Any, NamedTuple, TypeAlias

from kgen._command import PREFIX
from kgen._errors import Error

INPUT, WEIGHT, OUTPUT = range(3)
MAX_RANK = 8
MAX_TENSORS = 1024  # of each role
_DTYPES = {0: "fp32", 1: "fp16", 2: "bf16", 4: "int64", 5: "int32", 6: "bool"}  # by kgen_dtype
_DTYPE_CODES = {name: code for code, name in _DTYPES.items()}


class _Struct(ctypes.Structure):
    def __init__(self, *members: object) -> None:
        super().__init__(ctypes.sizeof(self), *members)


def _members(**types: Any) -> list[tuple[str, Any]]:
    return [("struct_size", c_size_t), *types.items()]


class _DeviceOptions(_Struct):
    _fields_ = _members(kind=c_int32, ordinal=c_int32, context=c_void_p)


class _ProgramInfo(_Struct):
    _fields_ = _members(
        name=c_char_p,
        architecture=c_char_p,
        precision=c_char_p,
        tuned_batch=c_int64,
        min_batch=c_int64,
        max_batch=c_int64,
        input_count=c_size_t,
        weight_count=c_size_t,
        output_count=c_size_t,
        kernel_count=c_size_t,
    )


class _TensorInfo(_Struct):
    _fields_ = _members(
        name=c_char_p,
        dtype=c_int32,
        rank=c_int32,
        shape=c_int64 * MAX_RANK,
        strides=c_int64 * MAX_RANK,
        batch_axis=c_int64,
        bytes=c_size_t,
        alignment_bytes=c_size_t,
    )


class _Tensor(_Struct):
    _fields_ = _members(
        name=c_char_p,
        data=c_void_p,
        dtype=c_int32,
        rank=c_int32,
        shape=POINTER(c_int64),
        strides=POINTER(c_int64),
    )


class _LaunchArgs(_Struct):
    _fields_ = _members(
        inputs=POINTER(_Tensor),
        input_count=c_size_t,
        outputs=POINTER(_Tensor),
        output_count=c_size_t,
        workspace=c_void_p,
        workspace_bytes=c_size_t,
        stream=c_void_p,
    )


@functools.cache
def _library() -> ctypes.CDLL:
    library = ctypes.CDLL(str(PREFIX / "lib/libkgen.so.1"))
    library.kgen_last_error.restype = c_char_p
    return library


def _call(function: str, *arguments: object) -> None:
    """Each argument is of a ctypes type: a bare integer would be cut to 32 bits."""
    if getattr(_library(), function)(*arguments) != 0:
        raise Error(_library().kgen_last_error().decode(errors="replace"))


class _Disposal:
    """Frees the handles that Python has dropped.

    Freeing waits for the GPU, which ruins a CUDA graph's capture. The collector runs at any time
    and on any thread, and only the capturing thread can tell that it is one. So a handle is freed
    by the thread that made it, when that is not capturing, or else before the next is made.
    """

    def __init__(self) -> None:
        self.is_capturing: Callable[[], bool] = lambda: False  # set by whoever knows the streams
        self._dropped: dict[Callable[[], None], int] = {}  # how to free each, and its maker

    def drop(self, free: Callable[[], None], maker: int) -> None:
        self._dropped[free] = maker
        self.collect()

    def collect(self, any_maker: bool = False) -> None:
        """It takes no lock, since the collector may enter it again from within."""
        if self._dropped and not self.is_capturing():
            for free, maker in self._dropped.copy().items():
                is_ours = any_maker or maker == threading.get_ident()
                if is_ours and self._dropped.pop(free, 0):
                    free()


disposal = _Disposal()


class _Handle:
    def __init__(self, make: str, free: str, *arguments: object) -> None:
        disposal.collect(any_maker=True)
        self.handle = c_void_p()
        _call(make, *arguments, byref(self.handle))
        release = functools.partial(getattr(_library(), free), self.handle)
        weakref.finalize(self, disposal.drop, release, threading.get_ident())


class Device(_Handle):
    def __init__(self, ordinal: int | None) -> None:
        """The primary context of that GPU, or for None the emulator."""
        options = _DeviceOptions(ordinal is None, ordinal or 0)
        super().__init__("kgen_device_open", "kgen_device_free", byref(options))

    def allocate(self, size: int) -> int:
        memory = c_void_p()
        _call("kgen_memory_allocate", self.handle, c_size_t(size), byref(memory))
        return memory.value or 0

    def free(self, address: int) -> None:
        _library().kgen_memory_free(self.handle, c_void_p(address))

    def upload(self, to: int, source: int, size: int) -> None:
        _call("kgen_memory_upload", self.handle, c_void_p(to), c_void_p(source), c_size_t(size))

    def download(self, to: int, source: int, size: int) -> None:
        _call("kgen_memory_download", self.handle, c_void_p(to), c_void_p(source), c_size_t(size))


class Slot(NamedTuple):
    """A tensor that a program takes."""

    name: str
    dtype: str
    shape: tuple[int, ...]
    strides: tuple[int, ...]
    alignment_bytes: int


def _describe(slot: Slot) -> _Tensor:
    sizes = c_int64 * len(slot.shape)
    layout = len(slot.shape), sizes(*slot.shape), sizes(*slot.strides)
    return _Tensor(slot.name.encode(), None, _DTYPE_CODES[slot.dtype], *layout)


Addresses: TypeAlias = "ctypes.Array[c_void_p]"


def address_array(addresses: Sequence[int]) -> Addresses:
    return (c_void_p * len(addresses))(*addresses)


class Tensors:
    """An array of kgen_tensor. It is described once, and only its addresses change."""

    def __init__(self, slots: Sequence[Slot]) -> None:
        self.slots = slots
        self.array = (_Tensor * len(slots))(*map(_describe, slots))
        self.each: list[_Tensor] = list(self.array)  # views, which indexing would make anew

    def point_at(self, addresses: Sequence[int | None]) -> None:
        for tensor, address in zip(self.each, addresses, strict=True):
            tensor.data = address


class Launch(_LaunchArgs):
    """The arguments for one batch. Its addresses and its stream are set before each use."""

    def __init__(self, program: "Program", batch: int) -> None:
        self.reads, self.writes = (Tensors(program.slots(role, batch)) for role in (INPUT, OUTPUT))
        inputs, outputs = self.reads.array, self.writes.array
        workspace = None, program.workspace_bytes(batch)
        super().__init__(inputs, len(inputs), outputs, len(outputs), *workspace)


class Program(_Handle):
    def __init__(self, device: Device, file: bytes) -> None:
        arguments = device.handle, file, c_size_t(len(file)), None
        super().__init__("kgen_program_load_memory", "kgen_program_free", *arguments)
        info = _ProgramInfo()
        _call("kgen_program_get_info", self.handle, byref(info))
        self.device = device
        self.batches = range(info.min_batch, info.max_batch + 1)
        self._counts = info.input_count, info.weight_count, info.output_count

    def slots(self, role: int, batch: int = 0) -> list[Slot]:
        slots = []
        info = _TensorInfo()
        for index in range(self._counts[role]):
            which = c_int32(role), c_size_t(index), c_int64(batch)
            _call("kgen_program_get_tensor", self.handle, *which, byref(info))
            name, dtype = info.name.decode(), _DTYPES[info.dtype]
            shape, strides = tuple(info.shape[: info.rank]), tuple(info.strides[: info.rank])
            slots.append(Slot(name, dtype, shape, strides, info.alignment_bytes))
        return slots

    def workspace_bytes(self, batch: int) -> int:
        size = c_size_t()
        _call("kgen_program_get_workspace", self.handle, c_int64(batch), byref(size))
        return size.value

    def launch(self, weights: "Weights", arguments: Launch) -> None:
        _call("kgen_launch", self.handle, weights.handle, byref(arguments))


class Weights(_Handle):
    def __init__(self, program: Program, tensors: Tensors, stream: int) -> None:
        arguments = program.handle, tensors.array, c_size_t(len(tensors.array)), c_void_p(stream)
        super().__init__("kgen_weights_create", "kgen_weights_free", *arguments)

    def update(self, addresses: Addresses, stream: int) -> None:
        count = c_size_t(len(addresses))
        _call("kgen_weights_update_at", self.handle, addresses, count, c_void_p(stream))
