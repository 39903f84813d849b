"""kgen.compile, with CPU tensors on the emulator."""

import sys
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch
import torch.autograd.forward_ad as forward_ad
from torch import nn

import kgen
from kgen import _command
from kgen._torch.runner import Options
from tests.python.modules import Lambda, assert_close, block, block_input
from tests.testing.commands import run
from tests.testing.paths import SOURCE


@pytest.fixture
def commands(monkeypatch):
    """The names of those that are run."""
    names, real = [], _command.run
    monkeypatch.setattr(_command, "run", lambda *a, **k: names.append(a[0]) or real(*a, **k))
    return names


def test_one_program_serves_any_batch_and_nothing_is_tuned(commands):
    module = block()
    compiled = kgen.compile(module, block_input(), emulator=True)
    assert compiled.report["chosen_by"] == "model"
    assert [kernel["product"] for kernel in compiled.report["kernels"]] == ["wgmma"]
    for batch in (2, 1, 5):
        x = block_input(batch)
        assert not torch.equal(compiled(x), module(x)), "TF32 leaves a trace"
        assert_close(compiled(x), module(x))
    assert commands == ["compile"]


def test_tuning_is_on_request_and_its_winner_is_found_later(commands):
    module, x = Lambda(lambda _, x: x.tanh()), torch.randn(3, 7)
    assert kgen.compile(module, x, tune="30s", emulator=True).report["chosen_by"] == "cache"
    assert kgen.compile(module, x, emulator=True).report["chosen_by"] == "cache"
    assert commands == ["tune", "compile", "compile"]


@pytest.mark.parametrize("budget", ["90", "500ms", "1.5s", ".5m", "2.h", "1d", "1e2", "5E-1s"])
def test_a_budget_of_the_command_is_one_here(budget):
    assert Options(tune=budget).tune == budget
    with pytest.raises(kgen.UnsupportedError, match="absent.yaml: cannot read"):
        _command.run("tune", "absent.yaml", "--device", "emulator", "--budget", budget)


@pytest.mark.parametrize("budget", ["s", "0s", "-1", "+1", "1.2.3s", "1 m", "1w", "inf", "1e999"])
def test_what_the_command_takes_for_no_budget_is_refused_at_once(budget):
    with pytest.raises(ValueError, match="budget"):
        Options(tune=budget)
    with pytest.raises(kgen.UnsupportedError, match="give a time above 0"):
        _command.run("tune", "absent.yaml", "--device", "emulator", "--budget", budget)


def test_other_shapes_numbers_and_structures_are_never_reinterpreted():
    module = Lambda(lambda _, x, y, k: {"sum": x / len(x) + y * k, "more": [y.exp()]})
    compiled = kgen.compile(module, (torch.randn(2, 4), torch.randn(4), 3), emulator=True)
    for batch, k in ((2, 3), (5, 3), (2, 4)):
        arguments = torch.randn(batch, 4), torch.randn(4), k
        torch.testing.assert_close(compiled(*arguments), module(*arguments))


RECORDED_CHANGES = (
    lambda m: m.conv.weight.mul_(-2),
    lambda m: m.load_state_dict(block().state_dict()),
    lambda m: m.load_state_dict(block().state_dict(), assign=True),
    lambda m: setattr(m.conv.bias, "data", torch.randn(16)),
    lambda m: setattr(m, "conv", nn.Conv2d(8, 16, 3).eval()),
    lambda m: m.conv.to(memory_format=torch.channels_last).weight.neg_(),
)
SILENT_CHANGES = (
    lambda m: m.conv.weight.data.mul_(-2),
    lambda m: m.train()(block_input() * 9) is m.eval(),  # moves the running statistics
)


@pytest.mark.parametrize("frozen", [False, True])
def test_changed_weights_are_noticed(frozen, monkeypatch):
    module, x = block(), block_input()
    compiled = kgen.compile(module, x, frozen=frozen, emulator=True)
    for change in RECORDED_CHANGES + (() if frozen else SILENT_CHANGES):
        before = module(x)
        change(module)
        assert not torch.allclose(module(x), before, rtol=0.01, atol=0.01)
        assert_close(compiled(x), module(x))

    packings = []
    monkeypatch.setattr("kgen._library.Weights.update", lambda *_: packings.append(1))
    compiled(x)
    assert len(packings) == (0 if frozen else 1)


def test_under_autograd_pytorch_runs_and_says_so():
    module, x = block(), block_input()
    compiled = kgen.compile(module, x, emulator=True)
    with torch.enable_grad():
        with pytest.warns(kgen.FallbackWarning, match="autograd is recording") as caught:
            compiled(x).sum().backward()
        assert module.conv.weight.grad.any() and caught[0].filename == __file__

        module.requires_grad_(False)
        assert not torch.equal(compiled(x), module(x))
        with pytest.warns(kgen.FallbackWarning, match="autograd is recording"):
            assert compiled(x.clone().requires_grad_()).grad_fn

    with pytest.warns(kgen.FallbackWarning, match="jvp"), forward_ad.dual_level():
        assert forward_ad.unpack_dual(compiled(forward_ad.make_dual(x, x))).tangent.any()
    with pytest.warns(kgen.FallbackWarning, match="empty"):
        assert compiled(block_input(0)).shape == (0, 16, 8, 10)


def test_inference_mode_and_threads():
    with torch.inference_mode():
        module = block()
        compiled = kgen.compile(module, block_input(), frozen=True, emulator=True)

    inputs = [block_input(1 + turn // 4) for turn in range(12)]
    with ThreadPoolExecutor(4) as pool:
        outputs = list(pool.map(torch.inference_mode()(lambda x: compiled(x)), inputs))
    for x, output in zip(inputs, outputs, strict=True):
        assert_close(output, module(x))


def test_what_cannot_run_is_refused():
    module, x = block(), block_input()
    with pytest.raises(kgen.UnsupportedError, match="on cpu.*emulator=True"):
        kgen.compile(module, x)
    with pytest.raises(ValueError, match="budget"):
        kgen.compile(module, x, tune="--force")
    with pytest.raises(ValueError, match="budget"):
        kgen.compile(module, x, tune=60)

    compiled = kgen.compile(module, x, emulator=True)
    with pytest.raises(kgen.UnsupportedError, match=r"give x.contiguous\(\)"):
        compiled(x.mT)
    module.train()
    with pytest.raises(kgen.UnsupportedError, match="training mode"):
        compiled(x)
    module.eval().half()
    with pytest.raises(kgen.Error, match="weight is torch.float16"):
        compiled(x)
    module.double()
    with pytest.raises(kgen.UnsupportedError, match="only float32"):
        compiled(x.double())


def test_the_package_and_its_command_do_without_pytorch():
    script = "import sys; sys.modules['torch'] = None; import kgen; kgen.compile"
    done = run(sys.executable, "-c", script, status=1, PYTHONPATH=SOURCE / "python")
    assert "kgen.compile needs PyTorch" in done.stderr
    done = run(sys.executable, "-P", "-m", "kgen", "tune", status=2, PYTHONPATH=SOURCE / "python")
    assert "name a spec" in done.stderr


def test_the_command_is_shown_this_pythons_nvrtc_but_not_held_to_it(tmp_path, monkeypatch):
    (tmp_path / "nvidia/cu13/lib").mkdir(parents=True)
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setenv("LD_LIBRARY_PATH", "/own")
    monkeypatch.delenv("KGEN_NVRTC", raising=False)
    variables = kgen._command.environment()
    assert variables["LD_LIBRARY_PATH"].startswith(f"/own:{tmp_path}/nvidia/cu13/lib")
    assert "KGEN_NVRTC" not in variables
