"""The tables of estimates in bench/, and the kernels behind their rows."""

import json
import struct
import sys

import numpy as np
import pytest

from bench.resnet50 import CONVOLUTIONS, network
from tests.testing.commands import kgen, run, third_party


def convolve(x, weight, stride):
    size = weight.shape[-1]
    padded = np.pad(x[0].astype(np.float64), [(0, 0), *[(size // 2, size // 2)] * 2])
    windows = np.lib.stride_tricks.sliding_window_view(padded, (size, size), axis=(1, 2))
    return np.tensordot(weight, windows[:, ::stride, ::stride], axes=([1, 2, 3], [0, 3, 4]))


def read_output(path):
    data = path.read_bytes()
    (length,) = struct.unpack_from("<Q", data)
    shape = json.loads(data[8 : 8 + length])["output"]["shape"]
    return np.frombuffer(data, np.float32, offset=8 + length).reshape(shape)


def test_resnet50_has_its_known_layers():
    assert (len(list(network())), len(CONVOLUTIONS)) == (53, 23)
    weights = sum(c.in_channels * c.out_channels * c.kernel**2 for c in network())
    assert weights == 23_454_912


@pytest.mark.parametrize("layer", CONVOLUTIONS, ids=lambda layer: layer.name)
def test_resnet50_first_choice_is_right_at_batch_one(layer, tmp_path):
    draw = np.random.default_rng(0).standard_normal
    x = draw((1, layer.in_channels, layer.image, layer.image), np.float32)
    weight = draw((layer.out_channels, layer.in_channels, layer.kernel, layer.kernel), np.float32)
    np.save(tmp_path / "x.npy", x)
    np.save(tmp_path / "w.npy", weight)
    output = tmp_path / "y.safetensors"
    options = ["--device", "emulator", "--cache", tmp_path / "cache", "--output", output]
    tensors = [f"x={tmp_path}/x.npy", f"conv.weight={tmp_path}/w.npy"]
    result = kgen("run", layer.write_spec(tmp_path), *options, "--tensors", *tensors)

    assert [kernel["product"] for kernel in result["kernels"]] in (["wgmma"], ["none", "wgmma"])
    expected = convolve(x, weight, layer.stride)
    assert np.abs(read_output(output)[0] - expected).max() < 4e-3 * expected.std()


def test_level2_table_takes_its_floors_from_the_file(tmp_path):
    estimates = {}
    for name, features in [("slow", 64), ("fast", 128)]:
        spec = tmp_path / "level2" / name / "spec.yaml"
        spec.parent.mkdir(parents=True)
        spec.write_text(f"name: {name}\ninputs: {{x: [256, 64]}}\nops: [linear: {features}]\n")
        estimates[name] = kgen("explain", spec, "--device", "emulator")["estimated_ms"]
    (tmp_path / "floors.tsv").write_text(
        f"problem\tfloor_ms\nslow\t{estimates['slow'] / 4}\nfast\t{estimates['fast'] * 2}\n"
    )
    lines = run(sys.executable, "-m", "bench.level2", tmp_path).stdout.splitlines()
    cells = [line.strip("| ").split(" | ") for line in lines[4:6]]
    assert [(row[0], row[3]) for row in cells] == [("slow", "4.00"), ("fast", "0.50")]
    assert lines[-1].endswith("over 2: 2.000")


# One of each kind of large chain: a volume, a fixed batch, and weights of 4 GB.
@pytest.mark.parametrize("number", ["043", "033", "059"])
def test_large_chain_passes_the_audit(number):
    (spec,) = third_party("corpus/level2").glob(f"{number}_*/spec.yaml")
    done = run(sys.executable, "-m", "bench.audit", spec)
    assert "reduced" in done.stdout and done.stdout.endswith("1 passed, 0 failed\n")
