"""torch.compile(backend="kgen"), with CPU tensors on the emulator."""

import copy
import functools

import pytest
import timm
import torch
import torch.nn.functional as F
from torch import nn

import kgen
from kgen import _command
from kgen._library import Program
from kgen._peer.accuracy import Expectation
from kgen._torch.ops import ONLY_THESE_TYPES
from tests.python.modules import Lambda, assert_close, block, block_input, by_backend, with_ops


def test_what_is_left_is_named_with_its_reason():
    def forward(m, x):
        y = m.block(x)
        flat = y.flatten(1)  # a view of one part's result, made before that part ends
        z = (y * 2).cumsum(1) + y.atan()
        return z.double().relu().float(), flat, x.view(-1)

    module, x = Lambda(forward, block=block()), block_input()
    fast = by_backend(module)
    with pytest.warns(kgen.FallbackWarning) as caught:
        fast(x)
    (warning,) = (str(each.message) for each in caught if each.category is kgen.FallbackWarning)
    assert "1 x cumsum; 1 x atan: kgen has no such op" in warning and "conv" not in warning
    assert "1 x double; 1 x relu; 1 x float: it uses torch.float64" in warning

    outputs, ops = with_ops(fast, x)
    assert {"cumsum", "atan"} <= ops and not ops & {"conv2d", "mul", "add"}
    for actual, expected in zip(outputs, module(x), strict=True):
        assert_close(actual, expected)
    assert outputs[2].data_ptr() == x.data_ptr()


@pytest.mark.filterwarnings("ignore::kgen.FallbackWarning")
def test_side_effects_strides_and_computed_weights_stay_as_in_pytorch():
    def forward(m, x):
        y = F.linear(x.transpose(1, 2), m.w * m.w)
        x.mul_(2)
        m.calls += 1
        return m.bn(y), x.transpose(1, 2).relu().transpose(1, 2).view(-1)

    parts = {"w": nn.Parameter(torch.randn(4, 6)), "calls": nn.Buffer(torch.zeros(()))}
    module, x = Lambda(forward, bn=nn.BatchNorm1d(5), **parts).train(), torch.randn(3, 6, 5)
    twin, twin_x = copy.deepcopy(module), x.clone()
    fast = by_backend(module, precision="fp32")
    for _ in range(2):
        outputs, ops = with_ops(fast, x)
        torch.testing.assert_close(outputs, twin(twin_x), rtol=1e-4, atol=1e-4)
    assert "linear" not in ops
    torch.testing.assert_close((x, module.state_dict()), (twin_x, twin.state_dict()))


def test_dynamic_shapes_changed_weights_and_a_second_instance():
    module, other = block(), block()
    fast = by_backend(module, dynamic=True)
    for batch in (2, 3):
        x = block_input(batch)
        module.conv.weight.data.neg_()
        assert_close(fast(x), module(x))
    with torch.inference_mode():
        assert_close(by_backend(other, dynamic=True)(x), other(x))
    assert "conv2d" not in with_ops(fast, x)[1]


def test_a_number_that_keeps_changing_is_never_stale_and_stops_being_compiled():
    fast, x = by_backend(lambda x, gain: x * gain, dynamic=True), torch.randn(2, 3)
    with torch._dynamo.config.patch(recompile_limit=2):
        for gain in (1.5, 2.5):
            assert torch.equal(fast(x, gain), x * gain)
        with pytest.warns(kgen.FallbackWarning, match="recompile_limit"):
            assert torch.equal(fast(x, 3.5), x * 3.5)


def test_gradients_are_never_lost():
    module, x = block(), block_input()
    with torch.enable_grad(), pytest.warns(kgen.FallbackWarning, match="autograd is recording"):
        by_backend(module)(x).sum().backward()
    assert module.conv.weight.grad.any()

    def forward(m, x):
        with torch.enable_grad():
            return m.block(x)

    with pytest.warns(kgen.FallbackWarning, match="turns autograd on"):
        assert by_backend(Lambda(forward, block=module))(x).grad_fn


def test_cpu_tensors_stay_in_pytorch_unless_the_emulator_is_asked_for():
    module, x = block(), block_input()
    with pytest.warns(kgen.FallbackWarning, match="conv2d.*on cpu.*emulator=True"):
        assert torch.equal(by_backend(module, emulator=False)(x), module(x))
    torch.compiler.reset()
    with pytest.raises(Exception, match="no option 'tuned'; it has precision, tune"):
        by_backend(module, tuned=True)(x)
    with pytest.raises(Exception, match="mode is 'fast'; give one of default, reduce-overhead"):
        torch.compile(module, backend="kgen", mode="fast")(x)


@pytest.mark.parametrize(
    ("mode", "commands"),
    [
        ("reduce-overhead", ["compile"]),
        ("max-autotune", ["tune", "compile"]),
        ("max-autotune-no-cudagraphs", ["tune", "compile"]),
    ],
)
def test_the_modes_that_tune(mode, commands, monkeypatch):
    names, run = [], _command.run
    monkeypatch.setattr(_command, "run", lambda *a, **k: names.append(a[0]) or run(*a, **k))
    on_emulator, x = functools.partial(kgen.backend, options={"emulator": True}), torch.randn(3, 7)
    fast = torch.compile(lambda x: x.tanh(), backend=on_emulator, mode=mode)
    for _ in range(3):
        assert_close(fast(x), x.tanh())
    assert names == commands


def test_a_global_module_goes_by_its_variable(monkeypatch):
    monkeypatch.setitem(globals(), "MODEL", nn.Sequential(nn.LogSigmoid()))
    with pytest.warns(kgen.FallbackWarning, match="1 x log_sigmoid in MODEL.0: "):
        by_backend(lambda x: MODEL(x))(torch.ones(2))  # noqa: F821


def test_the_warning_counts_ops_and_flops_and_names_the_places(launches):
    def forward(m, x):
        for layer in m.layers:
            x = layer(x)
        y = F.conv1d(x.double()[:, None], m.filter).float()
        return F.scaled_dot_product_attention(y, y, y)

    layers = nn.ModuleList(nn.Sequential(nn.Linear(10, 10), nn.LogSigmoid()) for _ in range(5))
    module = Lambda(forward, layers=layers, filter=nn.Buffer(torch.ones(4, 1, 3).double()))
    fast = by_backend(module)
    with pytest.warns(kgen.FallbackWarning) as caught:
        for batch in (10, 1):
            fast(torch.randn(batch, 10))
    # Taken: 5 * 2000 and 5120. Left: 5 * 100, 100, 1920 and 320.
    assert [str(each.message).splitlines() for each in caught] == [
        [
            "kgen takes 6 of 14 ops, and 15.1 of 18 kFLOPs (84.1%). It leaves to PyTorch:",
            "  1 x double; 1 x conv1d; 1 x float: it uses torch.float64, and " + ONLY_THESE_TYPES,
            "  5 x log_sigmoid in layers.0.1, layers.1.1, layers.2.1 and 2 more: "
            "kgen has no such op",
        ]
    ]


def test_a_pretrained_resnet18_is_one_program(monkeypatch):
    try:
        model = timm.create_model("resnet18.a1_in1k", pretrained=True).eval()
    except OSError as error:
        pytest.skip(f"its weights cannot be had from Hugging Face: {error}")
    # Coloured rings, which it takes for a coil. In noise, the next classes would be near ties.
    axis = torch.linspace(-1, 1, 224)
    radius = torch.hypot(axis, axis[:, None])
    image = 2 * torch.sin(30 * radius + torch.arange(3.0).view(1, 3, 1, 1))

    launches, launch = [], Program.launch
    monkeypatch.setattr(Program, "launch", lambda *given: launches.append(launch(*given)))
    logits = by_backend(model, frozen=True)(image)  # a FallbackWarning would fail the test
    assert len(launches) == 1

    reference = copy.deepcopy(model).double()
    expected = Expectation(lambda: reference(image.double()))
    print(f"error {expected.error(logits):.2g}, tolerance {expected.tolerance:.2g}")
    assert_close(logits, expected.values, expected.tolerance)
    assert logits.topk(5).indices.tolist() == model(image).topk(5).indices.tolist()
