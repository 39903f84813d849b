"""16-bit types, autocast and channels-last, with CPU tensors on the emulator."""

import contextlib
import copy

import pytest
import torch
import torch.nn.functional as F
import yaml
from safetensors.torch import load_file
from torch import nn
from torch._subclasses import FakeTensorMode
from torch.utils._pytree import tree_leaves

import kgen
from kgen._peer.accuracy import Expectation
from kgen._torch.chain import chain_of
from kgen._torch.graph import value_of
from tests.python.modules import Lambda, block, block_input, by_backend, function_of, with_ops

LAST = torch.channels_last


def whole(module, x, **options):
    return kgen.compile(module, x, emulator=True, **options)


def in_parts(module, x, **options):
    return by_backend(module, **options)


both = pytest.mark.parametrize("prepare", [whole, in_parts])


def assert_as_in_pytorch(run, module, x, precision="tf32"):
    results = zip(tree_leaves(run(x)), tree_leaves(module(x)), strict=True)
    for index, (actual, eager) in enumerate(results):
        assert (actual.dtype, actual.stride()) == (eager.dtype, eager.stride())
        expected = Expectation(lambda index=index: tree_leaves(module(x))[index], precision)
        assert expected.error(actual) <= expected.tolerance


def served(dtype):
    return block().to(dtype, memory_format=LAST), block_input().to(dtype, memory_format=LAST)


@both
@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16, torch.float32])
def test_a_block_in_channels_last(dtype, prepare):
    module, x = served(dtype)
    run = prepare(module, x)
    assert_as_in_pytorch(run, module, x)
    assert not with_ops(run, x)[1] & {"conv2d", "copy_"}


def test_a_module_that_is_converted_later_is_traced_again():
    module, x = block(), block_input()
    run = whole(module, x)
    module.bfloat16().to(memory_format=LAST)
    assert_as_in_pytorch(run, module, x.to(torch.bfloat16, memory_format=LAST))


@both
def test_casts_formats_and_mixed_types(prepare):
    def forward(m, x):
        y = (x * 3).half()
        z = (y.clone().add_(x) * m.scalar).contiguous(memory_format=LAST)
        return y * m.gain, z, y.sum(1, dtype=torch.float32), z.to(torch.bfloat16).float()

    module = Lambda(forward, gain=nn.Parameter(torch.ones(4)), scalar=nn.Parameter(torch.ones(())))
    x = torch.randn(2, 3, 2, 4)
    assert_as_in_pytorch(prepare(module, x), module, x)


def test_five_axes_and_a_channels_last_input_that_is_changed_in_place():
    module = Lambda(lambda _, x: x[:].relu_() * 2)
    x = torch.randn(2, 3, 2, 2, 2).to(torch.float16, memory_format=torch.channels_last_3d)
    twin = x.clone()
    results = whole(module, x)(x), x
    torch.testing.assert_close(results, (module(twin), twin), rtol=0, atol=0, check_stride=True)


@pytest.mark.filterwarnings("ignore:An output with one or more elements was resized")
@pytest.mark.parametrize(
    "forward",
    [
        lambda _, x: F.max_pool2d(F.group_norm(x, 2), 2),
        lambda _, x: torch.add(x, 1, out=x.sum(1)),
    ],
)
def test_a_trace_has_eager_modes_strides(forward):
    module, x = Lambda(forward), torch.randn(1, 4, 4, 6).contiguous(memory_format=LAST)
    (output,) = chain_of(module, ((x,), {})).outputs
    assert value_of(output).stride() == module(x).stride()


@both
def test_autocast_is_followed_and_its_casts_see_new_weights(prepare):
    module, x = block(), block_input()
    run = prepare(module, x)
    for dtype in (torch.bfloat16, torch.float16):
        with torch.autocast("cpu", dtype, cache_enabled=False):
            assert_as_in_pytorch(run, module, x)
            module.conv.weight.data.neg_()
            assert_as_in_pytorch(run, module, x)
            assert not with_ops(run, x)[1] & {"conv2d", "_to_copy"}
    assert_as_in_pytorch(run, module, x)


@both
def test_autocast_within_the_model(prepare):
    def forward(m, x):
        with torch.autocast("cpu", torch.bfloat16):
            return m.block(x)

    module, x = Lambda(forward, block=block()), block_input()
    assert_as_in_pytorch(prepare(module, x), module, x)


def test_a_trace_that_fails_leaves_autocast_off():
    def forward(_, x):
        torch.amp._enter_autocast("cpu")
        return x if x.sum() > 0 else -x

    with pytest.raises(kgen.UnsupportedError, match="cannot trace"):
        whole(Lambda(forward), block_input())
    assert not torch.is_autocast_enabled("cpu")


@contextlib.contextmanager
def gpu_autocast():
    """`torch.autocast` turns itself off where there is no GPU."""
    torch.set_autocast_enabled("cuda", True)
    try:
        yield
    finally:
        torch.set_autocast_enabled("cuda", False)


def test_a_gpus_autocast_widens_the_operands_of_some_ops():
    module = Lambda(
        lambda _, x: (x.softmax(1), x.sum(1), x.square(), F.layer_norm(x, [3]), x.mean(1))
    )
    with FakeTensorMode():
        x = torch.empty(2, 3, dtype=torch.float16, device="cuda")
    with gpu_autocast():
        chain = chain_of(module, ((x,), {}))
    types = [torch.float32] * 4 + [torch.float16]
    assert [value_of(node).dtype for node in chain.outputs] == types

    function = function_of(chain.spec(chain.outputs).text("widened", "tf32").encode())
    x = torch.randn(2, 3).half() * 300  # whose square overflows in 16 bits
    outputs = list(function({"x": x}).values())
    torch.testing.assert_close(outputs, [*module(x.float())[:4], x.mean(1)])


def test_a_cast_is_not_moved_past_a_change_to_its_weight():
    def forward(m, x):
        weight = m.w.half()
        m.w.mul_(2)
        return F.linear(x, weight)

    module = Lambda(forward, w=nn.Buffer(torch.arange(6.0).view(2, 3)))
    x, twin = torch.ones(2, 3).half(), copy.deepcopy(module)
    assert torch.equal(whole(module, x)(x), twin(x)) and torch.equal(module.w, twin.w)
    with pytest.warns(kgen.FallbackWarning, match="mul_"):
        assert torch.equal(in_parts(module, x)(x), twin(x))


def test_a_bit_cast_is_not_taken_for_a_cast():
    module = Lambda(lambda _, x: (x * 2).view(torch.bfloat16))
    x = torch.randn(2, 3).half()
    with pytest.raises(kgen.UnsupportedError, match="bits of torch.float16 as torch.bfloat16"):
        whole(module, x)
    with pytest.warns(kgen.FallbackWarning, match="reads the bits"):
        assert torch.equal(in_parts(module, x)(x), module(x))


@both
def test_a_float32_layer_and_a_norm_widen_their_weights(prepare):
    def forward(m, x):
        y = F.linear(x.float(), m.fc.weight.float(), m.fc.bias.float())
        return F.layer_norm(y, [8], m.norm.weight.float(), m.norm.bias.float())

    module = Lambda(forward, fc=nn.Linear(16, 8), norm=nn.LayerNorm(8)).half()
    x = torch.randn(4, 16).half()
    assert_as_in_pytorch(prepare(module, x), module, x)


@pytest.mark.parametrize("precision", ["fp16", "bf16"])
def test_a_precision_of_16_bits_keeps_the_interface(precision):
    module, x = block(), block_input()
    run = whole(module, x, precision=precision)
    assert run.report["precision"] == precision
    assert_as_in_pytorch(run, module, x, precision)


def test_an_export_keeps_types_and_formats(tmp_path):
    module, x = served(torch.bfloat16)
    module.bn.float()
    module.function = lambda m, x: m.bn(m.conv(x)).contiguous()
    exported = kgen.export(module, x, tmp_path)
    spec = yaml.safe_load(exported.spec.read_text())
    assert spec["memory_format"] == "channels_last"
    assert spec["inputs"] == {"x": {"shape": [2, 8, 10, 12], "dtype": "bf16"}}
    assert spec["params"] == {
        "conv.weight": {"shape": [16, 8, 3, 3], "dtype": "bf16", "memory_format": "channels_last"},
        "conv.bias": {"shape": [16], "dtype": "bf16"},
    }
    assert spec["outputs"] == [{"name": "output", "memory_format": "contiguous"}]
    assert "reshape" not in exported.spec.read_text(), "it takes any batch"

    weights = load_file(exported.weights)
    torch.testing.assert_close(weights, {name: module.state_dict()[name] for name in weights})
    output = function_of(exported.spec.read_bytes())(weights | {"x": x})["output"]
    torch.testing.assert_close(output, module(x), check_stride=True)


def test_wrong_types_and_strides_are_named_beside_the_right_ones():
    module, x = served(torch.float16)
    run = whole(module, x)
    with pytest.raises(kgen.UnsupportedError, match="float16.*bfloat16|bfloat16.*torch.float16"):
        run(x.bfloat16())
    with pytest.raises(kgen.UnsupportedError, match=r"\[960, 1, 8, 96\].*contiguous or channels_l"):
        run(x.mT)
    with pytest.raises(kgen.UnsupportedError, match="float64.*only float32, float16 and bfloat16"):
        whole(nn.ReLU(), x.double())

    (program,) = run._programs
    with pytest.raises(kgen.Error, match="x is torch.bfloat16.*needs torch.float16"):
        program.runner({"x": x.bfloat16()}, module.state_dict())
