"""What the tests of the package share."""

import json
import subprocess

import torch
from safetensors.torch import load_file, save_file
from torch import nn

import kgen
from kgen._peer import from_spec
from kgen._peer.accuracy import LEAST_TOLERANCE
from kgen._peer.deviation import error_of
from tests.testing import commands
from tests.testing.paths import BUILD, KGEN


class Lambda(nn.Module):
    """`forward(module, x)` with these attributes. Its weights are drawn so that each matters."""

    def __init__(self, forward, **attributes):
        super().__init__()
        self.function = forward
        for name, value in attributes.items():
            setattr(self, name, value)
        for name, tensor in self.state_dict().items():
            if tensor.is_floating_point() and tensor.ndim <= 1:
                tensor.uniform_(0.5, 2) if name.endswith("var") else tensor.normal_()
        self.eval()

    def forward(self, x, *more):
        return self.function(self, x, *more)


def block():
    """With `block_input`, one program that several tests find in the cache."""
    return Lambda(
        lambda m, x: torch.relu(m.bn(m.conv(x))), conv=nn.Conv2d(8, 16, 3), bn=nn.BatchNorm2d(16)
    )


def block_input(batch=2):
    return torch.randn(batch, 8, 10, 12)


def whole(module, *example):
    return kgen.compile(module, example, precision="fp32", emulator=True)


def in_parts(module, *example):
    return by_backend(module, precision="fp32")


def by_backend(module, dynamic=None, fullgraph=False, **options):
    """Inductor takes seconds to compile the rest, so test_inductor.py alone has it do so."""
    options = {"emulator": True, "inductor": False, **options}
    return torch.compile(
        module, backend="kgen", dynamic=dynamic, fullgraph=fullgraph, options=options
    )


def on_reference(exported, status=0, **inputs):
    """The outputs in the order of their names, or with a status the messages."""
    folder = exported.spec.parent
    save_file(inputs, folder / "in")
    tensors = "--tensors", exported.weights, folder / "in", "--output", folder / "out"
    done = commands.run(KGEN, "run", exported.spec, *tensors, "--device=reference", status=status)
    return done.stderr if status else [y for _, y in sorted(load_file(folder / "out").items())]


def assert_close(actual, expected, tolerance=LEAST_TOLERANCE["tf32"]):
    assert error_of(actual, expected) <= tolerance


def with_ops(function, *arguments):
    """Its result, and the ops with which PyTorch computed, as the profiler saw them."""
    with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CPU]) as profile:
        result = function(*arguments)
    on_data = (event for event in profile.events() if event.name.startswith("aten::"))
    return result, {event.name.removeprefix("aten::") for event in on_data}


def filled_in(spec: bytes):
    command = BUILD / "tests/bin/fill_in_spec", "/dev/stdin"
    return json.loads(subprocess.check_output(command, input=spec))


def function_of(spec: bytes):
    """The spec as PyTorch code, as `kgen bench --against torch` makes it."""
    return from_spec.function_of(filled_in(spec))
