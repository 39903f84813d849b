"""Small ONNX graphs, against ONNX's reference: the batch, names, and what is recognised."""

import math

import numpy as np
import onnx
import pytest
import yaml
from onnx import TensorProto, helper
from onnx.helper import make_node as node
from onnx.inliner import inline_local_functions
from onnx.reference import ReferenceEvaluator

import kgen
from kgen._onnx.rules import RULES
from tests.python.onnx_models import model_of, ops_of, run_on, saved
from tests.testing import manual

pytestmark = pytest.mark.filterwarnings("error")
RANDOM = np.random.default_rng(0)


def drawn(*shape):
    return RANDOM.standard_normal(shape, np.float32)


def parsed(body, inputs="float[N,3,8] x", opset=18, **weights):
    """The graph gives `y`. A Python float among the weights is a float32."""
    text = f'<ir_version: 10, opset_import: ["": {opset}]> g ({inputs}) => (y) {{ {body} }}'
    model = onnx.parser.parse_model(text)
    for name, x in weights.items():
        array = np.asarray(x, np.float32 if isinstance(x, float) else None)
        model.graph.initializer.append(onnx.numpy_helper.from_array(array, name))
    return model


def check(model, folder, inputs, **options):
    exported = kgen.from_onnx(saved(model, folder), folder, **options)
    found = run_on(exported, inputs)
    with np.errstate(invalid="ignore"):
        outputs = ReferenceEvaluator(inline_local_functions(model)).run(None, inputs)
    assert len(found) == len(outputs)
    for each, expected in zip(model.graph.output, outputs, strict=True):
        np.testing.assert_allclose(found[each.name], expected, rtol=1e-4, atol=1e-5, strict=True)
    return exported


NUMBERS = {"half": 0.5, "one": 1.0, "two": 2.0, "three": 3.0, "eps": 1e-5, "low": -math.inf}
NUMBERS |= {"last": [-1], "root": math.sqrt(2), "cubic": 0.044715, "slope": math.sqrt(2 / math.pi)}
ERF = "a = Div(x, root) e = Erf(a) g = Add(e, one)"
CENTRED = "m = ReduceMean(x, last) d = Sub(x, m) p = Pow(d, two) v = ReduceMean(p, last)"
ROOT = "e = Add(v, eps) r = Sqrt(e)"
SCORES = "k = Transpose<perm=[0,2,1]>(x) s = MatMul(x, k) t = Div(s, two)"
WRITTEN_OUT = [
    ("s = Sigmoid(x) y = Mul(s, x)", "silu"),
    ("s = Softplus(x) t = Tanh(s) y = Mul(x, t)", "mish"),
    ("s = HardSigmoid<alpha=0.16666667>(x) y = Mul(x, s)", "hardswish"),
    (f"{ERF} m = Mul(x, g) y = Mul(m, half)", "gelu"),
    (f"{ERF} m = Mul(half, g) y = Mul(x, m)", "gelu"),
    (f"{ERF} m = Mul(x, half) y = Mul(m, g)", "gelu"),
    (
        "p = Pow(x, three) c = Mul(cubic, p) a = Add(x, c) s = Mul(slope, a) t = Tanh(s) "
        "g = Add(one, t) h = Mul(half, x) y = Mul(h, g)",
        "gelu",
    ),
    (f"{CENTRED} {ROOT} n = Div(d, r) w = Mul(n, gain) y = Add(w, bias)", "layer_norm"),
    (
        f"p = Mul(x, x) v = ReduceMean(p, last) {ROOT} i = Div(one, r) n = Mul(x, i) "
        "y = Mul(gain, n)",
        "rms_norm",
    ),
    ("m = MatMul(x, matrix) y = Add(bias, m)", "linear"),
    (f"{SCORES} p = Softmax(t) y = MatMul(p, x)", "scaled_dot_product_attention"),
    (
        f"{SCORES} u = Add(t, causal) p = Softmax(u) y = MatMul(p, x)",
        "scaled_dot_product_attention",
    ),
    ("c = Clip(x, low) y = Clip(c, low, one)", "clamp"),
    # These only look alike.
    (f"{ERF} m = Mul(x, g) y = Mul(m, three)", "div erf add mul mul"),
    ("a = Mul(x, two) s = Sigmoid(a) y = Mul(s, x)", "mul sigmoid mul"),
    (f"{CENTRED} {ROOT} y = Div(x, r)", "mean sub pow mean add sqrt div"),
    ("m = MatMul(x, matrix) a = Add(m, bias) y = Mul(a, m)", "linear add mul"),
    (f"{SCORES} p = Softmax<axis=1>(t) y = MatMul(p, x)", "permute matmul div softmax matmul"),
]


@pytest.mark.parametrize(("body", "ops"), WRITTEN_OUT)
def test_what_an_exporter_wrote_out_is_one_op(body, ops, tmp_path):
    causal = np.triu(np.full((3, 3), -np.inf, np.float32), 1)
    weights = {"gain": drawn(8), "bias": drawn(8), "matrix": drawn(8, 8), "causal": causal}
    exported = check(parsed(body, **NUMBERS, **weights), tmp_path, {"x": drawn(2, 3, 8)})
    assert ops_of(exported) == ops.split()


@pytest.mark.parametrize("guard", ["n = IsNaN(p) w = Where(n, zero, p)", "w = Identity(p)"])
def test_a_row_that_a_mask_hides_is_zero_only_behind_a_guard(guard, tmp_path):
    body = f"{SCORES} m = Where(shown, zero, low) u = Add(t, m) p = Softmax(u) {guard} "
    inputs = "float[N,3,8] x, bool[N,3,3] shown"
    model = parsed(body + "y = MatMul(w, x)", inputs, zero=0.0, two=2.0, low=-math.inf)
    shown = np.stack([np.tri(3, k=-1, dtype=bool), np.eye(3, dtype=bool)])
    exported = check(model, tmp_path, {"x": drawn(2, 3, 8), "shown": shown})
    assert (ops_of(exported) == ["scaled_dot_product_attention"]) == ("IsNaN" in guard)


BATCH = "n = Shape<end=1>(x)"
ANY_BATCH = [
    f"{BATCH} s = Concat<axis=0>(n, last) y = Reshape(x, s)",
    f"{BATCH} s = Concat<axis=0>(n, ones) t = Expand(token, s) y = Concat<axis=1>(t, x)",
    "s = Shape(x) c = ConstantOfShape<value=float[1]{2}>(s) y = Mul(c, x)",
    # The batch leaves the first axis, and comes back.
    "t = Transpose<perm=[1,0,2]>(x) r = Reshape(t, rows) m = MatMul(r, matrix) s = Shape(t) "
    "b = Reshape(m, s) y = Transpose<perm=[1,0,2]>(b)",
    "u = Unsqueeze(x, first) t = Transpose<perm=[2,1,0,3]>(u) y = Gather(t, index)",
    "s = Shape<start=1, end=2>(x) c = Equal(s, first) "
    "y = If<then_branch = a () => (p) { p = Neg(x) }, else_branch = b () => (q) { q = Abs(x) }>(c)",
]
SIZES = {"last": [-1], "first": [0], "four": [4], "ones": [1, 1], "rows": [-1, 8], "index": 1}


@pytest.mark.parametrize("batch", [1, 3])
@pytest.mark.parametrize("body", ANY_BATCH)
def test_a_free_batch_stays_free(body, batch, tmp_path):
    model = parsed(body, token=drawn(1, 1, 8), matrix=drawn(8, 8), **SIZES)
    exported = check(model, tmp_path, {"x": drawn(5, 3, 8)}, shapes={"x": [batch, 3, 8]})
    assert yaml.safe_load(exported.spec.read_text())["inputs"] == {"x": [batch, 3, 8]}


@pytest.mark.parametrize(
    "body",
    [
        f"{BATCH} f = Cast<to=1>(n) y = Div(x, f)",
        f"{BATCH} f = Cast<to=1>(n) c = Mul(token, f) y = Add(x, c)",
        "y = Slice(x, first, four)",
    ],
)
def test_a_model_that_depends_on_its_batch_takes_no_other(body, tmp_path):
    model = parsed(body, token=drawn(1, 1, 8), **SIZES)
    with pytest.warns(UserWarning, match="takes only a batch of 2"):
        exported = check(model, tmp_path, {"x": drawn(2, 3, 8)}, shapes={"x": [2, 3, 8]})
    with pytest.raises(ValueError, match="batch"):
        run_on(exported, {"x": drawn(5, 3, 8)})


@pytest.mark.parametrize(
    ("body", "name", "shape"),
    [
        ("m = MatMul(x, w) y = Add(m, b)", "b", [1]),
        ("y = Gemm(x, w, b)", "b", [1]),
        ("y = PRelu(x, b)", "b", [1]),
        ('y = Mul(x, "block.0.gain")', "block.0.gain", []),
    ],
)
def test_training_a_weight_of_one_element_leaves_the_spec_as_it_is(body, name, shape, tmp_path):
    def spec_with(value):
        weights = {"w": drawn(8, 1), name: np.full(shape, value, np.float32)}
        model = parsed(body, "float[N,8] x", **weights)
        return check(model, tmp_path, {"x": drawn(3, 8)}).spec.read_text()

    assert spec_with(0.25) == spec_with(5)


def test_a_squeeze_that_would_take_a_batch_of_1_says_how_to_keep_it(tmp_path):
    model = parsed("s = Squeeze(x) y = Gemm(s, w)", "float[N,8,1] x", w=drawn(8, 2))
    with pytest.raises(kgen.UnsupportedError, match="--shape x=2,8,1"):
        kgen.from_onnx(saved(model, tmp_path), tmp_path)
    with pytest.warns(UserWarning, match="--shape x=2,8,1"):
        kgen.from_onnx(saved(parsed("y = Squeeze(x)", "float[N,8,1] x"), tmp_path), tmp_path)
    check(model, tmp_path, {"x": drawn(3, 8, 1)}, shapes={"x": [2, 8, 1]})


def test_masks_are_chosen_among_and_picked_from(tmp_path):
    body = "a = Less(x, zero) b = Greater(x, one) w = Where(a, true, b) y = GatherND(w, places)"
    places = [[[1, 2], [1, 0]], [[0, -1], [1, 0]]]
    model = parsed(body, "float[2,3,8] x", zero=0.0, one=1.0, true=True, places=places)
    check(model, tmp_path, {"x": drawn(2, 3, 8)})


def test_one_shape_settles_the_inputs_that_share_its_sizes(tmp_path):
    model = parsed("y = Add(x, z)", "float[N,L] x, float[M,L] z")
    check(model, tmp_path, {"x": drawn(3, 7), "z": drawn(3, 7)}, shapes={"z": [2, 7]})


WINDOWS = [
    "Conv<pads=[0,1,2,1], strides=[2,1], group=2>(x, w, b)",
    "ConvTranspose<pads=[0,2,2,0], strides=[2,2]>(x, w)",
    "ConvTranspose<pads=[2,1,0,1], strides=[3,2], output_padding=[1,1]>(x, w)",
    "MaxPool<kernel_shape=[3,2], pads=[0,1,1,0], strides=[2,2]>(x)",
    "AveragePool<kernel_shape=[3,2], pads=[0,1,1,0], strides=[2,2]>(x)",
    "AveragePool<kernel_shape=[3,3], pads=[2,1,0,0], count_include_pad=1>(x)",
]


@pytest.mark.parametrize("call", WINDOWS)
def test_uneven_padding(call, tmp_path):
    model = parsed(f"y = {call}", "float[N,4,7,6] x", w=drawn(4, 2, 3, 3), b=drawn(4))
    check(model, tmp_path, {"x": drawn(2, 4, 7, 6)})


NAMES = ["0", "2.0", "null", "fc", "fc.weight", "a: b #c", "<<", "*x", "(1, 2)", "größe", "输入"]
NAMES += ["output", "output_1", "after_linear", " x ", "x" * 128]


@pytest.mark.parametrize("name", NAMES)
@pytest.mark.parametrize("role", ["x", "y"])
def test_inputs_and_outputs_keep_their_names(role, name, tmp_path):
    x, y = (name if role == each else each for each in "xy")
    weight = "fc.weight" if name != "fc.weight" else "w"
    nodes = [
        node("Gemm", [x, weight, "fc.bias"], ["g"]),
        node("Mul", ["g", "two"], [y]),
        node("Add", ["g", y], ["s"]),
        node("Sub", ["s", x], ["z"]),
    ]
    weights = {weight: drawn(4, 4), "fc.bias": drawn(4), "two": np.float32(2)}
    check(model_of(nodes, {x: ["N", 4]}, [y, "z"], weights), tmp_path, {x: drawn(2, 4)})


def test_a_local_function_takes_its_callers_attributes(tmp_path):
    inner = node("LeakyRelu", ["a"], ["b"])
    inner.attribute.append(helper.make_attribute_ref("alpha", onnx.AttributeProto.FLOAT))
    calls = [node("F", ["x"], ["t"], domain="own", alpha=0.5)]
    calls.append(node("F", ["t"], ["y"], domain="own", alpha=0.25))
    model = model_of(calls, {"x": ["N", 4]}, ["y"])
    opsets = list(model.opset_import)
    model.functions.append(helper.make_function("own", "F", "a", "b", [inner], opsets, ["alpha"]))
    model.opset_import.append(helper.make_opsetid("own", 1))
    check(model, tmp_path, {"x": drawn(2, 4)})


@pytest.mark.parametrize("kind", [TensorProto.FLOAT16, TensorProto.BFLOAT16])
def test_16_bits(kind, tmp_path):
    dtype = helper.tensor_dtype_to_np_dtype(kind)
    x, w = drawn(2, 4).astype(dtype), drawn(4, 3).astype(dtype)
    nodes = [node("MatMul", ["x", "w"], ["m"]), node("Cast", ["m"], ["y"], to=TensorProto.FLOAT)]
    model = model_of(nodes, {"x": (kind, ["N", 4])}, ["y"], {"w": w})
    exported = kgen.from_onnx(saved(model, tmp_path), tmp_path)
    assert yaml.safe_load(exported.spec.read_text())["dtype"] in ("fp16", "bf16")
    expected = x.astype(float) @ w.astype(float)
    np.testing.assert_allclose(run_on(exported, {"x": x})["y"], expected, rtol=2**-8)


def test_every_unsupported_node_is_listed_at_once(tmp_path):
    nodes = [
        node("Floor", ["x"], ["a"], "first"),
        node("Resize", ["a", "", "scales"], ["b"], "second", mode="cubic"),
        node("Fused", ["b"], ["c"], "third\n", domain="com.example"),
        node("Shape", ["c"], ["shape"]),
        node("ConstantOfShape", ["shape"], ["zeros"], "folded"),
        node("Add", ["c", "zeros"], ["d"], "fine"),
        node("NonZero", ["d"], ["y"]),
        node("Ceil", ["x"], ["unused"], "dead"),
    ]
    model = model_of(nodes, {"x": [1, 1, 4, 4]}, ["y"], {"scales": np.float32([1, 1, 2, 2])})
    with pytest.raises(kgen.UnsupportedError) as caught:
        kgen.from_onnx(saved(model, tmp_path), tmp_path / "out")
    assert str(caught.value).splitlines()[1:] == [
        "  'first' (Floor): kgen has no such op",
        "  'second' (Resize): its mode is 'cubic'",
        "  'third\\n' (com.example.Fused): kgen has no such op",
        "  the node that gives 'y' (NonZero): kgen has no such op",
    ]
    assert not (tmp_path / "out").exists()


def test_the_manual_lists_the_ops():
    rows = (line for line in manual.sections("docs/import.md")["onnx"].split("\n") if "|" in line)
    assert sorted(manual.code_spans(" ".join(rows))) == sorted(RULES)
