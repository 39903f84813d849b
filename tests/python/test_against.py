"""`kgen bench --against torch`. The scripted driver plays kgen's GPU, and the CPU PyTorch's."""

import functools
import io
import json
import math
import sys

import pytest
import torch
from safetensors.torch import load_file

from kgen._library import WEIGHT
from kgen._peer import against, from_spec
from kgen._peer.deviation import error_of
from kgen._peer.evaluation import Evaluation
from kgen._torch.programs import build
from kgen._torch.runner import Options
from tests.python.modules import filled_in, function_of
from tests.python.test_printed_modules import MODULES, as_op
from tests.testing.commands import kgen, run, third_party
from tests.testing.paths import BUILD, KGEN

SPELLINGS = """
inputs: {x: [3, 4, 6, 8]}
params: {gain: [4, 1, 1]}
ops:
  - nn.Conv2d: {out_channels: 4, kernel_size: "(3, 3)", padding: same, bias: False, in_channels: 4}
  - BatchNorm2d: {as: normed, eps: 1E-2}
  - F.leaky_relu: 0.2
  - mul: gain
  - minimum: 1.5
  - softmax: [1, 3]
  - add: {other: normed}
  - max_pool2d: 2
  - nn.Flatten
  - linear: 5
"""
TYPED = """
dtype: bf16
memory_format: channels_last
inputs: {x: {shape: [3, 4, 6, 8], dtype: fp32}}
params: {conv.weight: {shape: [8, 4, 3, 3], dtype: fp32}, norm.bias: {shape: [8], dtype: fp32}}
ops:
  - to: bf16
  - conv2d: {name: conv, out_channels: 8, kernel_size: 3}
  - batch_norm: {name: norm}
  - identity: {as: y}
  - to: {dtype: fp32, as: z}
outputs: [y, {name: z, memory_format: contiguous}]
"""
INDEXED = """
inputs: {ids: {shape: [3, 6], dtype: int64}, mask: {shape: [3, 1, 6], dtype: bool}}
ops:
  - embedding: {num_embeddings: 11, embedding_dim: 48}
  - chunk: {chunks: 3, dim: -1, as: [k, v, q]}
  - scaled_dot_product_attention: {key: k, value: v, attn_mask: mask, as: y}
  - gt: {input: ids, other: 4, as: is_late}
outputs: [y, is_late]
"""


@pytest.fixture
def bench(tmp_path):
    spec, program = tmp_path / "a spec.yaml", tmp_path / "program.kgen"
    spec.write_text(SPELLINGS)
    run(KGEN, "compile", spec, "--output", program, "--variant=plain", "--device=emulator")
    on_the_cpu = tmp_path / "python"
    on_the_cpu.write_text(f'#!/usr/bin/env bash\nexec {sys.executable} "${{@/cuda:0/emulator}}"\n')
    on_the_cpu.chmod(0o755)

    def bench(*options, python=on_the_cpu, status=0, **variables):
        return run(
            *(KGEN, "bench", spec, "--program", program, "--out", tmp_path, "--against", *options),
            status=status,
            **variables,
            KGEN_PYTHON=python,
            KGEN_DRIVER=BUILD / "tests/tuner/libscripted_driver.so",
            TORCH_COMPILE_DISABLE=1,  # tests/e2e/test_bench.py pays for Inductor once
        )

    return bench


def test_pytorch_is_timed_beside_kgen(bench):
    result = json.loads(bench("torch", "--json").stdout)
    eager, compiled = result["against"]
    assert [eager["implementation"], compiled["implementation"]] == [
        "PyTorch eager",
        "torch.compile",
    ]
    assert eager["version"] == torch.__version__
    assert eager["speedup"] == pytest.approx(eager["mean_ms"] / result["time_ms"])


def test_types_and_formats_are_given_to_pytorch_too(tmp_path, monkeypatch, capsys):
    spec, program = tmp_path / "s.yaml", tmp_path / "program.kgen"
    spec.write_text(TYPED)
    run(KGEN, "compile", spec, "--output", program, "--variant=plain", "--device=emulator")
    question = json.dumps(filled_in(TYPED.encode())).encode() + b"\n" + program.read_bytes()
    monkeypatch.setattr(sys, "argv", ["against", "3", "emulator", "tf32"])
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(question)))
    modes, trace = [], functools.partial(torch.compile, backend="eager", fullgraph=True)
    monkeypatch.setattr(torch, "compile", lambda f, mode: modes.append(mode) or trace(f))
    monkeypatch.setattr(torch, "set_float32_matmul_precision", lambda precision: None)
    results = []
    monkeypatch.setattr(against, "samples_ms", lambda call, _: results.append(call()) or [1.0])

    assert against.main() == 0, capsys.readouterr().err
    assert len(results) == 2 and modes == ["reduce-overhead"]
    for outputs in results:
        assert {name: (y.dtype, y.stride()) for name, y in outputs.items()} == {
            "y": (torch.bfloat16, (192, 1, 48, 8)),
            "z": (torch.float32, (192, 24, 6, 1)),
        }


def test_nothing_is_timed_if_pytorch_computes_something_else(bench, tmp_path):
    patch = "import torch.nn.functional as F; F.max_pool2d = lambda x, **_: F.avg_pool2d(x, 2)"
    (tmp_path / "sitecustomize.py").write_text(patch)
    done = bench("torch", status=1, PYTHONPATH=tmp_path)
    assert "output differs from PyTorch's" in done.stderr and not done.stdout


def test_what_is_missing_is_named(bench):
    assert "give torch" in bench("jax", status=2).stderr
    assert "set KGEN_PYTHON" in bench("torch", python="no-python", status=3).stderr
    if not torch.cuda.is_available():
        assert "does not see cuda:0" in bench("torch", python=sys.executable, status=3).stderr


@pytest.mark.filterwarnings("ignore:Implicit dimension")
def test_a_modules_printed_arguments_are_read_as_that_module():
    for module, rank in MODULES:
        x, weights = torch.randn(2, 4, *[6] * rank), module.state_dict()
        for tensor in weights.values():
            tensor.copy_(torch.rand(tensor.shape) + 0.5)
        function = function_of(
            f"inputs: {{x: {list(x.shape)}}}\nops:\n  - {as_op(module)}\n".encode()
        )
        actual = function(weights | {"x": x})["output"]
        torch.testing.assert_close(actual, module.eval()(x), msg=as_op(module))


def test_explain_gives_what_the_evaluator_takes(tmp_path):
    ops = "clamp: {max: 3}", "maximum: -.inf", "unsqueeze: -1", "logsumexp: []"
    (tmp_path / "s.yaml").write_text(f"inputs: {{x: [2]}}\nops: [{', '.join(ops)}]")
    function = from_spec.function_of(kgen("explain", tmp_path / "s.yaml")["spec"])
    assert function({"x": torch.tensor([3.0, 4])})["output"] == pytest.approx(3 + math.log(2))


def test_a_spec_is_one_graph_for_torch_compile():
    shapes = {"x": (3, 4, 6, 8), "gain": (4, 1, 1), "conv2d_0.weight": (4, 4, 3, 3)}
    shapes |= {f"batch_norm_1.{n}": (4,) for n in ("weight", "bias", "running_mean", "running_var")}
    shapes |= {"linear_9.weight": (5, 48), "linear_9.bias": (5,)}
    tensors = {name: torch.rand(shape) for name, shape in shapes.items()}
    function = function_of(SPELLINGS.encode())
    traced = torch.compile(function, backend="eager", fullgraph=True)
    torch.testing.assert_close(traced(tensors), function(tensors))


@pytest.mark.parametrize(("folder", "pattern"), [("corpus", "*/*"), ("cases", "*")])
def test_every_spec_of_the_test_data_is_read_as_pytorch_means_it(folder, pattern):
    cases = sorted(third_party(folder).glob(f"{pattern}/small.yaml"))
    assert cases
    for spec in cases:
        tensors = load_file(spec.with_name("tensors.safetensors"))
        function = function_of(spec.read_bytes())
        for name, expected in load_file(spec.with_name("expected.safetensors")).items():
            exact, _ = Evaluation().run(lambda: function(tensors)[name])  # noqa: B023
            assert error_of(exact, expected) < 1e-5, spec


@pytest.mark.parametrize("dtype", ["fp32", "bf16"])
def test_indices_and_masks_are_drawn_for_the_check(dtype):
    text = f"dtype: {dtype}{INDEXED}"
    spec, device = filled_in(text.encode()), torch.device("cpu")
    program, limit = build(text, device, Options()).load(device), from_spec.index_limit(spec)
    weights = {s.name: against.draw_weight(s, device, limit) for s in program.slots(WEIGHT)}
    function = from_spec.function_of(spec)
    assert limit == 11
    assert not against.find_disagreement(function, program, weights, device, "tf32", limit)
