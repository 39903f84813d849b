"""The plumbing of bench/, on CPU PyTorch. test_gpu_check.py takes all five chains through it."""

import json
import sys

from tests.testing.commands import kgen, run
from tests.testing.paths import BUILD, HEADLINE_SPECS, TORCH_PYTHON

COMPARE = (TORCH_PYTHON, "-m", "bench.compare")
CHAIN = HEADLINE_SPECS[0].stem


def rows_of(done) -> dict[str, dict]:
    return {row["implementation"]: row for row in map(json.loads, done.stdout.splitlines())}


def test_every_peer_runs_and_is_checked():
    options = ["--device", "emulator", "--chains", CHAIN, "--json"]
    rows = rows_of(run(*COMPARE, *options, TORCHINDUCTOR_CACHE_DIR=BUILD / "inductor"))
    assert list(rows) == ["kgen", "eager", "channels_last", "compile", "max-autotune"]
    for row in rows.values():
        assert row["evidence"] != "measured"
        assert row["mean_ms"] > 0 and 0 < row["error"] <= row["tolerance"] < 0.01


# TensorRT's part of the calls, with ONNX's reference as the engine.
STAND_IN = """
import ctypes, numpy, onnx, onnx.reference
from unittest.mock import Mock
Logger, NetworkDefinitionCreationFlag, Builder = Mock(), Mock(STRONGLY_TYPED=1), Mock()
models, addresses = [], {}

def OnnxParser(network, logger):
    return Mock(parse_from_file=lambda path: not models.append(onnx.load(path)))

def execute(stream):
    shape = [size.dim_value for size in models[-1].graph.input[0].type.tensor_type.shape.dim]
    x = numpy.ctypeslib.as_array(ctypes.cast(addresses["x"], ctypes.POINTER(ctypes.c_float)), shape)
    (y,) = onnx.reference.ReferenceEvaluator(models[-1]).run(None, {"x": x})
    return ctypes.memmove(addresses["y"], y.astype("f").tobytes(), 4 * y.size)

Runtime = Mock()
context = Runtime().deserialize_cuda_engine().create_execution_context()
context.set_tensor_address, context.execute_async_v3 = addresses.__setitem__, execute
"""


def test_tensorrt_is_a_peer_where_it_is_installed(tmp_path):
    options = ["--device", "emulator", "--chains", CHAIN, "--against", "tensorrt", "--json"]
    assert "pip install tensorrt" in run(*COMPARE, *options, status=2).stderr
    (tmp_path / "tensorrt.py").write_text(STAND_IN)
    row = rows_of(run(*COMPARE, *options, PYTHONPATH=tmp_path))["tensorrt"]
    assert row["evidence"] == "rehearsal" and row["error"] <= row["tolerance"]


def test_the_table_of_models_has_a_row_for_each(tmp_path):
    (tmp_path / "models.py").write_text("""
import torch, types
build = lambda test: torch.nn.Sequential(torch.nn.Conv2d(8, 8, 1), torch.nn.Conv2d(8, 8, 1)).eval()
MODELS = {"pair": types.SimpleNamespace(build=build, input=lambda test: torch.ones(2, 8, 4, 4))}
""")
    command = TORCH_PYTHON, "-m", "bench.models", tmp_path / "models.py"
    header, _, row = run(*command, "--dtype", "bf16").stdout.splitlines()[2:5]
    cells = dict(zip(header.strip("| ").split(" | "), row.strip("| ").split(" | "), strict=True))
    assert (cells["model"], cells["input"], cells["launches"]) == ("pair", "2×8×4×4", "2")
    assert "there are pair" in run(*command, "other", status=2).stderr


def test_a_module_that_differs_from_its_spec_fails():
    script = f"""
import sys, torch
from bench import compare
torch.nn.functional.gelu = torch.nn.functional.silu
sys.argv[1:] = "--device emulator --chains {CHAIN} --against eager --json".split()
sys.exit(compare.main())
"""
    rows = rows_of(run(TORCH_PYTHON, "-c", script, status=1))
    assert rows["kgen"]["failure"].startswith("wrong output")
    assert "failure" not in rows["eager"]


def test_a_tune_gets_only_a_share_of_the_time():
    script = f"""
import sys
from bench import compare
real = compare.kgen
compare.kgen = lambda *arguments: print(*arguments, file=sys.stderr) or real(*arguments)
sys.argv[1:] = "--device emulator --chains {CHAIN} --against eager --seconds 400".split()
sys.exit(compare.main())
"""
    assert "--budget 100\n" in run(TORCH_PYTHON, "-c", script).stderr


def test_without_a_gpu_nothing_is_timed():
    done = run(*COMPARE, status=3, CUDA_VISIBLE_DEVICES="")
    assert done.stdout == "" and "--device emulator" in done.stderr


def test_table_keeps_each_kind_of_time_in_its_own_column(tmp_path):
    shape = [4, 8, 9, 12]
    baseline = f"{{implementation: PyTorch eager, precision: tf32, source: x, input_shape: {shape}"
    chain = f"inputs: {{x: {shape}}}\nops: [conv2d: {{out_channels: 16, kernel_size: 3}}]\n"
    timed, untimed, results = (tmp_path / n for n in ("timed.yaml", "untimed.yaml", "tuned.json"))
    untimed.write_text(chain)
    timed.write_text(
        f"{chain}baselines:\n- {baseline}, gpu: H100 SXM, mean_ms: 7.5}}\n"
        f"- {baseline}, gpu: H100 PCIe, mean_ms: 9.5}}\n"
    )
    results.write_text(
        '{"name": "timed", "evidence": "measured", "time_ms": 2.5, "gpu": "H200"}\n'
        '{"name": "untimed", "evidence": "estimated", "time_ms": 3.5}\n'
    )
    done = run(sys.executable, "-m", "bench.table", timed, untimed, "--measured", results)

    header, _, *rows = (line.strip("| ").split(" | ") for line in done.stdout.splitlines()[2:])
    first, second = (dict(zip(header, row, strict=True)) for row in rows)
    assert (first["PyTorch eager, published"], first["kgen, measured"]) == ("7.5", "2.500 (H200)")
    assert (second["PyTorch eager, published"], second["kgen, measured"]) == ("none", "none")
    estimate = kgen("explain", timed, "--device", "emulator")["estimated_ms"]
    assert float(first["kgen, estimated"]) == round(estimate, 3)
