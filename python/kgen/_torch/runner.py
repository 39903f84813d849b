"""Running a program on PyTorch's tensors, and the options for that."""

import contextlib
import functools
import math
import re
import threading
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import TypeVar

import torch
from torch import Tensor

from kgen._errors import Error, UnsupportedError
from kgen._library import (
    INPUT,
    WEIGHT,
    Device,
    Launch,
    Program,
    Slot,
    Tensors,
    Weights,
    address_array,
    disposal,
)
from kgen._torch.formats import ALL_DTYPES, DTYPES
from kgen._torch.memory import InPlace, Staged, Turns, is_capturing, is_emulated
from kgen._torch.watch import Marks, Watcher, picker

T = TypeVar("T")


def check_precision(precision: str) -> None:
    if precision not in ("tf32", *DTYPES):
        raise ValueError(f"precision is {precision!r}; give 'tf32', 'fp32', 'fp16' or 'bf16'")


def _is_budget(text: object) -> bool:
    """Whether the command's --budget takes it."""
    time = r"((?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?)(?:ms|s|m|h|d)?"
    match = re.fullmatch(time, text, re.ASCII) if isinstance(text, str) else None
    return match is not None and 0 < float(match[1]) < math.inf


@dataclass(frozen=True, kw_only=True)
class Options:
    """`kgen.compile` describes them."""

    precision: str = "tf32"
    tune: bool | str = False
    frozen: bool = False
    emulator: bool = False

    def __post_init__(self) -> None:
        check_precision(self.precision)
        if not isinstance(self.tune, bool) and not _is_budget(self.tune):
            raise ValueError(f"tune is {self.tune!r}; give True, or a budget such as '60s'")

    def check_device(self, device: torch.device) -> None:
        if device.type != "cuda" and not (device.type == "cpu" and self.emulator):
            raise UnsupportedError(
                f"the tensors are on {device}; move them to a CUDA device, or for a slow test on "
                "the CPU set the option emulator=True"
            )


def why_pytorch_must_run(tensors: Iterable[Tensor]) -> str | None:
    """kgen's kernels are invisible to all that PyTorch does around an op."""
    if torch._C._are_functorch_transforms_active() or torch.autograd.forward_ad._current_level >= 0:
        return "a transform such as vmap, grad or jvp is active"
    if torch._C._is_tracing():
        return "torch.jit.trace is recording"
    for tensor in tensors:
        if tensor.requires_grad and torch.is_grad_enabled():
            return "autograd is recording, and kgen has no backward pass; use torch.no_grad()"
        if type(tensor) not in (Tensor, torch.nn.Parameter):
            return f"a tensor is a {type(tensor).__name__}"
    return None


@functools.cache
def open_device(device: torch.device) -> Device:
    return Device(None if is_emulated(device) else device.index)


def empty_for(slot: Slot, device: torch.device) -> Tensor:
    dtype = ALL_DTYPES[slot.dtype]
    return torch.empty_strided(slot.shape, slot.strides, dtype=dtype, device=device)


class Runner:
    """A program with one weight set. Calls from several threads or streams take turns.

    A tensor with other strides than the program's is copied. One of another type is refused.
    """

    def __init__(self, program: Program, device: torch.device, frozen: bool) -> None:
        self._program = program
        self._device = device
        self._is_emulated = is_emulated(device)
        self.frozen = frozen
        self._lock = threading.Lock()
        self._turns = Turns()
        self._launches: dict[int, Launch] = {}  # by batch
        self._input_names = [slot.name for slot in program.slots(INPUT)]
        self._weight_tensors = Tensors(program.slots(WEIGHT))
        self._weight_names = [slot.name for slot in self._weight_tensors.slots]
        self._inputs_in, self._weights_in = picker(self._input_names), picker(self._weight_names)
        self._weights: Weights | None = None
        self._watcher = Watcher()
        self._pointed_at: tuple[list[object], list[int]] | None = None  # forms and addresses
        self._addresses = address_array([])
        self._copied: list[int] = []  # the weights that cannot be read where they lie
        self._packed: Marks | None = None
        self._packed_from: list[Tensor] = []

    @property
    def batches(self) -> range:
        return self._program.batches

    def takes(self, inputs: Mapping[str, Tensor]) -> bool:
        batch = _batch_of(self._inputs_in(inputs))
        return batch in self.batches and all(
            inputs[slot.name].shape == slot.shape for slot in self._launch_for(batch).reads.slots
        )

    def bind(self, weights: Mapping[str, Tensor]) -> None:
        """Allocates and waits now, as the first call otherwise would."""
        with self._lock, contextlib.closing(self._begin()) as memory:
            self._pack(self._weights_in(weights), False, memory)

    def __call__(
        self, inputs: Mapping[str, Tensor], weights: Mapping[str, Tensor]
    ) -> dict[str, Tensor]:
        return self.run(self._inputs_in(inputs), self._weights_in(weights), False)

    def arrange(self, named: Mapping[str, T]) -> tuple[Sequence[T], Sequence[T]]:
        """What stands for the inputs and for the weights, in the order that `run` takes them."""
        return self._inputs_in(named), self._weights_in(named)

    def run(
        self, inputs: Sequence[Tensor], weights: Sequence[Tensor], are_guarded: bool
    ) -> dict[str, Tensor]:
        """The weights may be followed by others whose changes they share. `are_guarded` says that
        Dynamo checks all their types, shapes and strides."""
        with self._lock:
            memory = self._begin()
            try:
                launch = self._launch_for(_batch_of(inputs))
                reads, writes = launch.reads, launch.writes
                self._check(inputs, reads.slots)
                for tensor, slot, described in zip(inputs, reads.slots, reads.each, strict=True):
                    described.data = memory.read(tensor, slot)
                outputs = {}
                for slot, described in zip(writes.slots, writes.each, strict=True):
                    outputs[slot.name] = output = empty_for(slot, self._device)
                    described.data = memory.write(output)
                launch.workspace = memory.scratch(launch.workspace_bytes)
                launch.stream = memory.stream
                self._program.launch(self._pack(weights, are_guarded, memory), launch)
                memory.collect()
                return outputs
            finally:
                memory.close()

    def _launch_for(self, batch: int) -> Launch:
        if batch not in self._launches:
            self._launches[batch] = Launch(self._program, batch)
        return self._launches[batch]

    def _check(self, tensors: Sequence[Tensor], slots: Sequence[Slot]) -> None:
        for tensor, slot in zip(tensors, slots, strict=True):
            dtype = ALL_DTYPES[slot.dtype]
            if (tensor.dtype, tensor.device, tensor.shape) != (dtype, self._device, slot.shape):
                raise Error(
                    f"{slot.name} is {tensor.dtype} {list(tensor.shape)} on {tensor.device}, but "
                    f"the program needs {dtype} {list(slot.shape)} on {self._device}"
                )

    def _begin(self) -> InPlace | Staged:
        disposal.collect()
        if self._is_emulated:
            return Staged(self._program.device)
        # Packing overwrites what an earlier call on another stream may still be reading. A capture
        # must not wait for work outside it, and its replays are the caller's to order.
        is_captured = is_capturing()
        stream = (torch.cuda.current_stream if is_captured else self._turns.take)(self._device)
        return InPlace(self._device, stream.cuda_stream, is_captured)

    def _pack(
        self, tensors: Sequence[Tensor], are_guarded: bool, memory: InPlace | Staged
    ) -> Weights:
        """On every call unless frozen: a write through `.data`, for one, leaves no trace."""
        marks = self._watcher.marks_of(tensors, self.frozen, are_guarded)
        if self._weights and self.frozen and marks == self._packed:
            return self._weights

        described, slots = self._weight_tensors, self._weight_tensors.slots
        if marks[:2] != self._pointed_at:
            own = tensors[: len(slots)]
            self._check(own, slots)
            self._addresses = address_array(marks.addresses[: len(slots)])
            self._copied = [at for at, x in enumerate(own) if memory.must_copy(x, slots[at])]
            self._pointed_at = marks.forms, marks.addresses
        for index in self._copied:
            self._addresses[index] = memory.read(tensors[index], slots[index])
        if self._weights:
            self._weights.update(self._addresses, memory.stream)
        else:
            described.point_at(self._addresses[:])
            self._weights = Weights(self._program, described, memory.stream)
        if memory.is_captured:  # it has not packed yet, and every replay will, unseen from here
            self.frozen = False
        if self.frozen:  # the tensors are held, or other values could come to lie in their place
            self._packed, self._packed_from = marks, [tensor.detach() for tensor in tensors]
        return self._weights


def _batch_of(inputs: Sequence[Tensor]) -> int:
    return inputs[0].shape[0] if inputs[0].ndim else 1
