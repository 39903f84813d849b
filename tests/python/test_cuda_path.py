"""What is done with CUDA tensors, seen through stand-ins for torch.cuda and for the program."""

from types import SimpleNamespace

import pytest
import torch

from kgen import _runner
from kgen._library import INPUT, OUTPUT, WEIGHT, Slot

CPU = torch.device("cpu")


class Stream:
    def __init__(self, handle, log):
        self.cuda_stream, self.log = handle, log

    def __ne__(self, other):
        """As in PyTorch, where a stream is neither equal nor unequal to None."""
        return other is not None and self.cuda_stream != other.cuda_stream

    def wait_stream(self, other):
        self.log.append(("wait", self.cuda_stream, other.cuda_stream))


class Recorder:
    """Stands for a program and its weight set."""

    device = None

    def __init__(self):
        self.log = []

    def slots(self, role, batch=0):
        name = {INPUT: "x", WEIGHT: "w", OUTPUT: "y"}[role]
        return [Slot(name, (4,) if role == WEIGHT else (batch, 4), 16)]

    def workspace_bytes(self, batch):
        return 256 * batch

    def create(self, program, tensors, stream):
        self.log.append(("create", tensors.array[0].data, stream))
        return self

    def update(self, tensors, stream):
        self.log.append(("update", tensors.array[0].data, stream))

    def launch(self, weights, inputs, outputs, workspace, workspace_bytes, stream):
        assert workspace and workspace_bytes == 256 * inputs.array[0].shape[0]
        self.log.append(("launch", inputs.array[0].data, outputs.array[0].data, stream))


@pytest.fixture
def gpu(monkeypatch):
    recorder = Recorder()
    gpu = SimpleNamespace(log=recorder.log, stream=Stream(0x51, recorder.log), is_capturing=False)
    monkeypatch.setattr(torch.cuda, "current_stream", lambda device: gpu.stream)
    monkeypatch.setattr(torch.cuda, "is_current_stream_capturing", lambda: gpu.is_capturing)
    monkeypatch.setattr(_runner, "Weights", recorder.create)
    monkeypatch.setattr(_runner, "_is_emulated", lambda device: False)
    gpu.run = _runner.Runner(recorder, CPU, frozen=False)
    return gpu


def test_tensors_are_used_where_they_lie_on_the_current_stream(gpu):
    x, w = torch.randn(3, 4), torch.randn(4)
    gpu.run.bind({"w": w})
    y = gpu.run({"x": x}, {"w": w})["y"]
    assert gpu.log == [
        ("create", w.data_ptr(), 0x51),
        ("update", w.data_ptr(), 0x51),
        ("launch", x.data_ptr(), y.data_ptr(), 0x51),
    ]


def test_a_misaligned_tensor_is_copied(gpu):
    x = torch.randn(13)[1:].view(3, 4)
    gpu.run({"x": x}, {"w": torch.randn(4)})
    assert x.data_ptr() % 16 == 4 and gpu.log[-1][1] % 16 == 0


def test_another_stream_waits_for_the_last_unless_it_is_being_captured(gpu):
    tensors = {"x": torch.randn(3, 4), "w": torch.randn(4)}
    for handle, gpu.is_capturing in ((0x51, False), (0x52, False), (0x53, True)):
        gpu.stream = Stream(handle, gpu.log)
        gpu.run(tensors, tensors)
    verbs = [entry[0] for entry in gpu.log]
    assert verbs == ["create", "launch", "wait", "update", "launch", "update", "launch"]
    assert gpu.log[2] == ("wait", 0x52, 0x51) and gpu.log[-1][-1] == 0x53
