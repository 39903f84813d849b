"""What the tests of ONNX models share."""

import subprocess

import numpy as np
import onnx
import yaml
from onnx import helper, numpy_helper
from safetensors.numpy import load_file, save_file

from tests.testing.paths import KGEN


def model_of(nodes, inputs, outputs, weights=None, opset=20):
    """An input is a shape of floats, or an element type and a shape."""
    typed = {
        name: each if isinstance(each, tuple) else (onnx.TensorProto.FLOAT, each)
        for name, each in inputs.items()
    }
    graph = helper.make_graph(
        nodes,
        "graph",
        [helper.make_tensor_value_info(name, *each) for name, each in typed.items()],
        list(map(helper.make_empty_tensor_value_info, outputs)),
        [numpy_helper.from_array(np.asarray(x), name) for name, x in (weights or {}).items()],
    )
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", opset)])


def saved(model, folder, name="model.onnx"):
    (folder / name).write_bytes(model.SerializeToString())
    return folder / name


def run_on(exported, inputs, device="reference", *options):
    """The outputs by name. A refusal raises ValueError with kgen's message."""
    given, results = (exported.spec.parent / name for name in ("in", "out"))
    save_file({name: np.asarray(x, order="C") for name, x in inputs.items()}, given)
    tensors = "--tensors", exported.weights, given, "--output", results
    done = subprocess.run(
        [KGEN, "run", exported.spec, *tensors, "--device", device, *options],
        capture_output=True,
        text=True,
    )
    assert done.returncode in (0, 2), done.stderr
    if done.returncode:
        raise ValueError(done.stderr)
    return load_file(results)


def ops_of(exported):
    ops = yaml.safe_load(exported.spec.read_text())["ops"]
    return [op if isinstance(op, str) else next(iter(op)) for op in ops]
