"""ONNX's own tests of single nodes, for float32. Every input after the first is made a constant."""

import warnings

import numpy as np
import onnx
import pytest
from onnx import numpy_helper
from onnx.backend.test.loader import load_model_tests

import kgen
from tests.python.onnx_models import run_on, saved
from tests.testing.commands import sample

LEAST_RIGHT_SHARE = 0.6  # of some 1,500


def array_of(data):
    return np.asarray(numpy_helper.to_array(data) if isinstance(data, onnx.TensorProto) else data)


def float32_cases():
    with warnings.catch_warnings(action="ignore"):  # the cases are computed here
        cases = load_model_tests(kind="node")
    for case in sorted(cases, key=lambda case: case.name):
        graph = case.model.graph
        types = [each.type.tensor_type.elem_type for each in (*graph.input, *graph.output)]
        if graph.input and types[0] == onnx.TensorProto.FLOAT and all(types):
            yield case


@pytest.mark.parametrize(("device", "step"), [("reference", 1), ("emulator", 16)])
def test_each_is_right_or_refused(device, step, tmp_path):
    cases, right = sample(list(float32_cases()), step), 0
    for case in cases:
        model = case.model
        (x, *constants), outputs = (map(array_of, each) for each in case.data_sets[0])
        first, *others = (each.name for each in model.graph.input)
        model.graph.initializer.extend(map(numpy_helper.from_array, constants, others))
        try:
            exported = kgen.from_onnx(saved(model, tmp_path), tmp_path)
        except kgen.UnsupportedError:
            continue
        found = run_on(exported, {first: x}, device, "--precision", "fp32")
        for each, expected in zip(model.graph.output, outputs, strict=True):
            y = found[each.name]
            assert (y.shape, y.dtype) == (expected.shape, expected.dtype), case.name
            pair = y.astype(float), expected.astype(float)
            np.testing.assert_allclose(*pair, case.rtol, case.atol, err_msg=case.name)
        right += 1
    print(f"{right} of {len(cases)} are right, and the others are refused")
    assert right >= LEAST_RIGHT_SHARE * len(cases)
