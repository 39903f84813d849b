"""Where a call's tensors lie while a program runs, and on which stream."""

import torch
from torch import Tensor

from kgen._library import Device, Slot, disposal
from kgen._torch.formats import copy_with_strides, has_strides


def is_capturing() -> bool:
    """Whether this thread's work goes into a CUDA graph, and so must not wait or allocate."""
    try:
        return torch.cuda.is_current_stream_capturing()
    except RuntimeError:  # there is no CUDA here
        return False


disposal.is_capturing = is_capturing


def is_emulated(device: torch.device) -> bool:
    return device.type == "cpu"


class Turns:
    """Orders the calls that use some memory, on whatever streams they come."""

    def __init__(self) -> None:
        self._stream: torch.cuda.Stream | None = None

    def take(self, device: torch.device) -> torch.cuda.Stream:
        """The current stream, once it waits for the last call's."""
        stream = torch.cuda.current_stream(device)
        if self._stream is not None and stream != self._stream:
            stream.wait_stream(self._stream)
        self._stream = stream
        return stream


def _lies_as(slot: Slot, tensor: Tensor) -> bool:
    return has_strides(tensor, slot.strides) and not tensor.is_neg()  # or its memory holds -tensor


class InPlace:
    """One call's memory on a GPU. PyTorch frees it in the order of the stream."""

    def __init__(self, device: torch.device, stream: int, is_captured: bool) -> None:
        self.device = device
        self.stream = stream
        self.is_captured = is_captured
        self.held: list[Tensor] = []

    @staticmethod
    def must_copy(tensor: Tensor, slot: Slot) -> bool:
        return not _lies_as(slot, tensor) or tensor.data_ptr() % slot.alignment_bytes > 0

    def read(self, tensor: Tensor, slot: Slot) -> int:
        if self.must_copy(tensor, slot):
            tensor = copy_with_strides(tensor, slot.strides)
            self.held.append(tensor)
        return tensor.data_ptr()

    def write(self, tensor: Tensor) -> int:
        return tensor.data_ptr()

    def scratch(self, size: int) -> int:
        if size == 0:
            return 0
        self.held.append(torch.empty_strided((size,), (1,), dtype=torch.uint8, device=self.device))
        return self.held[-1].data_ptr()

    def collect(self) -> None:
        pass

    def close(self) -> None:
        self.held.clear()


class Staged:
    """One call's memory on the emulator: copies of CPU tensors."""

    stream = 0
    is_captured = False

    def __init__(self, emulator: Device) -> None:
        self.emulator = emulator
        self.addresses: list[int] = []
        self.written: list[tuple[Tensor, int]] = []

    @staticmethod
    def must_copy(tensor: Tensor, slot: Slot) -> bool:
        return True

    def read(self, tensor: Tensor, slot: Slot) -> int:
        if not _lies_as(slot, tensor):
            tensor = copy_with_strides(tensor, slot.strides)
        address = self.scratch(tensor.nbytes)
        self.emulator.upload(address, tensor.data_ptr(), tensor.nbytes)
        return address

    def write(self, tensor: Tensor) -> int:
        self.written.append((tensor, self.scratch(tensor.nbytes)))
        return self.addresses[-1]

    def scratch(self, size: int) -> int:
        self.addresses.append(self.emulator.allocate(size))
        return self.addresses[-1]

    def collect(self) -> None:
        for tensor, address in self.written:
            self.emulator.download(tensor.data_ptr(), address, tensor.nbytes)

    def close(self) -> None:
        for address in self.addresses:
            self.emulator.free(address)
