"""What is done with CUDA tensors, seen through stand-ins for torch.cuda and for the program."""

import gc
import threading
from types import SimpleNamespace

import pytest
import torch

import kgen
from kgen import _library
from kgen._library import INPUT, OUTPUT, WEIGHT, Slot
from kgen._torch import programs, runner
from kgen._torch.watch import Watcher
from tests.python.modules import Lambda, by_backend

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
        layout = ((4,), (1,)) if role == WEIGHT else ((batch, 4), (4, 1))
        return [Slot(name, "fp32", *layout, 16)]

    def workspace_bytes(self, batch):
        return 256 * batch

    def create(self, program, tensors, stream):
        self.log.append(("create", tensors.array[0].data, stream))
        return self

    def update(self, addresses, stream):
        self.log.append(("update", addresses[0], stream))

    def launch(self, weights, given):
        x, y = given.inputs[0], given.outputs[0]
        assert given.workspace and given.workspace_bytes == 256 * x.shape[0]
        self.log.append(("launch", x.data, y.data, given.stream))


@pytest.fixture
def gpu(monkeypatch):
    recorder = Recorder()
    gpu = SimpleNamespace(log=recorder.log, stream=Stream(0x51, recorder.log), is_capturing=False)
    monkeypatch.setattr(torch.cuda, "current_stream", lambda device: gpu.stream)
    monkeypatch.setattr(torch.cuda, "is_current_stream_capturing", lambda: gpu.is_capturing)
    monkeypatch.setattr(runner, "Weights", recorder.create)
    for user in (runner, programs):
        monkeypatch.setattr(user, "is_emulated", lambda device: False)
    gpu.run = runner.Runner(recorder, CPU, frozen=False)
    gpu.run_frozen = runner.Runner(recorder, CPU, frozen=True)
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


@pytest.mark.parametrize("x", [torch._neg_view(torch.ones(3, 4)), torch.ones(4, 3).t()])
def test_a_negated_view_or_one_with_other_strides_is_copied(x, gpu):
    gpu.run({"x": x}, {"w": torch.randn(4)})
    assert gpu.log[-1][1] != x.data_ptr()


def test_a_weight_is_copied_on_every_call_for_as_long_as_it_lies_otherwise(gpu):
    memory = torch.randn(8)
    for w, is_in_place in ((memory[:4], True), *[(memory[::2], False)] * 2, (memory[:4], True)):
        gpu.run({"x": torch.randn(3, 4)}, {"w": w})
        assert (gpu.log[-2][1] == memory.data_ptr()) == is_in_place
    with pytest.raises(kgen.Error, match="w is torch.int32"):
        gpu.run({"x": torch.randn(3, 4)}, {"w": memory[:4].view(torch.int32)})


def test_a_tensor_in_two_places_is_watched_in_each():
    watcher, w = Watcher(), torch.randn(3, 3)
    marks = watcher.marks_of([w, w], frozen=True)
    assert watcher.marks_of([w, w], frozen=True).forms is marks.forms, "the quick check passes"
    assert watcher.marks_of([w, w.t()], frozen=True) != marks


def test_another_stream_waits_for_the_last_unless_it_is_being_captured(gpu):
    tensors = {"x": torch.randn(3, 4), "w": torch.randn(4)}
    for handle, gpu.is_capturing in ((0x51, False), (0x52, False), (0x53, True)):
        gpu.stream = Stream(handle, gpu.log)
        gpu.run(tensors, tensors)
    verbs = [entry[0] for entry in gpu.log]
    assert verbs == ["create", "launch", "wait", "update", "launch", "update", "launch"]
    assert gpu.log[2] == ("wait", 0x52, 0x51) and gpu.log[-1][-1] == 0x53


def test_frozen_weights_that_a_capture_packs_are_never_taken_for_packed(gpu):
    tensors = {"x": torch.randn(3, 4), "w": torch.randn(4)}

    def packs(is_capturing):
        gpu.is_capturing = is_capturing
        gpu.log.clear()
        gpu.run_frozen(tensors, tensors)
        return gpu.log[0][0] == "update"

    gpu.run_frozen.bind(tensors)
    assert not packs(is_capturing=True) and not packs(is_capturing=False)
    tensors["w"].add_(1)
    assert packs(is_capturing=True)
    assert packs(is_capturing=False), "the capture only recorded its packing"
    tensors["w"] = torch.randn(4)
    assert packs(is_capturing=False)
    assert packs(is_capturing=False), "a replay may have packed the old tensor since"


@pytest.fixture
def freed(monkeypatch):
    """The names of the handles that have been freed."""
    names = []
    gc.collect()
    _library.disposal.collect(any_maker=True)
    library = SimpleNamespace(
        make=lambda handle: 0, **{name: lambda _, name=name: names.append(name) for name in "abc"}
    )
    monkeypatch.setattr(_library, "_library", lambda: library)
    return names


def test_nothing_is_freed_during_a_capture(gpu, freed):
    tensors = {"x": torch.randn(3, 4), "w": torch.randn(4)}
    _library._Handle("make", "a")
    assert freed == ["a"]

    cycle = [_library._Handle("make", "b")]
    cycle.append(cycle)
    gpu.is_capturing = True
    del cycle
    gc.collect()
    gpu.run(tensors, tensors)
    assert freed == ["a"]

    gpu.is_capturing = False
    gpu.run(tensors, tensors)
    assert freed == ["a", "b"]


def test_another_thread_frees_nothing_since_it_cannot_see_a_capture(gpu, freed):
    held = [_library._Handle("make", "a")]
    thread = threading.Thread(target=held.clear)
    thread.start()
    thread.join()
    assert freed == []
    held.append(_library._Handle("make", "b"))
    assert freed == ["a"]


def test_nothing_is_compiled_during_a_capture(gpu):
    module, x = Lambda(lambda _, x: x.relu()), torch.randn(3, 4)
    gpu.is_capturing = True
    with pytest.raises(kgen.Error, match="while a CUDA graph is captured"):
        kgen.compile(module, x, emulator=True)
    with pytest.warns(kgen.FallbackWarning, match="capture"):
        y = by_backend(module)(x)
    assert torch.equal(y, x.relu())
