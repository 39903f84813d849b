"""What the manual shows of PyTorch, on the emulator. tests/e2e/test_manual.py has the rest."""

import shlex
import sys

import pytest
from torch import nn

import kgen
from kgen._torch.runner import Options
from tests.python.modules import Lambda, assert_close, block, block_input, by_backend
from tests.testing.commands import kgen as command
from tests.testing.manual import Scratch, blocks_at

PAGE = "docs/pytorch.md"


def test_the_first_example_runs(monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(nn.Module, "cuda", lambda module: module)
    monkeypatch.setattr(Options, "check_device", lambda options, device: None)  # emulator=True

    model, x = Lambda(lambda m, x: m.block(x), block=block()), block_input()
    names = {"MyModel": lambda: model, "x": x}
    (example,) = blocks_at(f"{PAGE}#kgen-from-pytorch", "python")
    exec(example.text, names)

    assert_close(names["y"], model(x))
    assert_close(names["z"], model.block(x))
    (spec,) = tmp_path.glob("out/*.yaml")
    assert spec.with_suffix(".safetensors").exists()
    assert command("explain", spec, "--variant=plain")["outputs"][0]["shape"] == [*model(x).shape]


def test_the_warning_is_the_one_that_is_shown(launches):
    layers = block(), nn.LogSigmoid(), nn.Conv2d(16, 8, 3), nn.LogSigmoid()
    model = Lambda(lambda m, x: m.layers(x).cumsum(1).double(), layers=nn.Sequential(*layers))
    with pytest.warns(kgen.FallbackWarning) as caught:
        by_backend(model)(block_input())
    (shown,) = blocks_at(f"{PAGE}#torchcompilemodel-backendkgen", "text")
    assert shown.text.strip() in [str(warning.message) for warning in caught]


def test_the_command_lines_run_in_order(tmp_path):
    scratch = Scratch(tmp_path, has_gpu=True)
    python = shlex.quote(sys.executable)
    scratch.add_program("python3", f'#!/usr/bin/env bash\nexec {python} "${{@/cuda:0/emulator}}"\n')
    scratch.variables |= {"KGEN_PYTHON": "python3", "TORCH_COMPILE_DISABLE": "1"}
    assert "PyTorch eager" in scratch.run_page(PAGE)
