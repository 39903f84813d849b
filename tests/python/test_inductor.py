"""What kgen leaves goes to Inductor. One test has it compile, and the others a stand-in."""

import pytest
import torch
from torch import nn

import kgen
from tests.python.modules import Lambda, by_backend, with_ops
from tests.testing.paths import BUILD


@pytest.fixture
def compiled(monkeypatch):
    """The calls in each graph that Inductor gets. It runs them eagerly."""
    graphs = []

    def compile(module, examples, settings):
        calls = (node.target for node in module.graph.nodes if node.op.startswith("call_"))
        graphs.append([getattr(target, "__name__", target) for target in calls])
        return module.forward

    monkeypatch.setattr(torch._inductor, "compile", compile)
    return graphs


def test_the_rest_is_compiled_twice_for_all_batches(launches, monkeypatch):
    def forward(m, x):
        y = m.fc(x).atan()
        y[:, :2] = len(x)
        return y.view(len(x), 3, 2).sinh().relu()

    monkeypatch.setenv("TORCHINDUCTOR_CACHE_DIR", str(BUILD / "inductor"))
    calls, real = [], torch._inductor.compile
    monkeypatch.setattr(torch._inductor, "compile", lambda *given: calls.append(1) or real(*given))
    module = Lambda(forward, fc=nn.Linear(5, 6))
    fast = by_backend(module, dynamic=True, fullgraph=True, inductor=True)
    with pytest.warns(kgen.FallbackWarning, match="atan"):
        for batch in (2, 3, 4, 9):
            x = torch.randn(batch, 5)
            torch.testing.assert_close(fast(x), module(x))
    assert len(calls) == 2 and len(set(launches)) == 2
    assert not with_ops(fast, x)[1] & {"atan", "sinh"}


def test_a_write_to_an_input_stays_eager(launches, compiled):
    def forward(_, x, y):
        z = x.atan().cosh_()
        x.zero_()
        return z, y.sinh()[1:]

    x = torch.randn(2, 3)
    expected = x.atan().cosh(), torch.zeros(1, 3)
    with pytest.warns(kgen.FallbackWarning):
        actual = by_backend(Lambda(forward), inductor=True)(x, x.view(2, 3))
    torch.testing.assert_close(actual, expected)
    assert compiled == [["atan", "cosh_"], ["sinh", "getitem"]]


def test_a_graph_under_autograd_goes_to_inductor_whole(compiled):
    module = nn.Sequential(nn.Linear(3, 2), nn.Tanh())
    with torch.enable_grad(), pytest.warns(kgen.FallbackWarning, match="autograd is recording"):
        assert by_backend(module, inductor=True)(torch.randn(4, 3)).grad_fn
    assert compiled == [["linear", "tanh"]]


def test_so_does_one_that_meets_too_many_shapes(launches, compiled):
    fast = by_backend(lambda x: x.tanh() * 2, dynamic=True, inductor=True)
    with (
        torch._dynamo.config.patch(recompile_limit=3),
        pytest.warns(kgen.FallbackWarning, match="recompile_limit"),
    ):
        for width in range(3, 12):
            x = torch.randn(2, width)
            torch.testing.assert_close(fast(x), x.tanh() * 2)
    assert len(launches) == 3 and compiled == [["tanh", "mul"]] * 2


def test_where_inductor_fails_the_rest_runs_eagerly(launches, monkeypatch, caplog):
    def fail(*_):
        raise RuntimeError("no compiler was found")

    monkeypatch.setattr(torch._inductor, "compile", fail)
    fast, x = by_backend(lambda x: x.atan() * 2, inductor=True), torch.randn(2, 3)
    with pytest.warns(kgen.FallbackWarning, match="atan"):
        for _ in range(2):
            assert torch.equal(fast(x), x.atan() * 2)
    assert caplog.text.count("runs eagerly (RuntimeError: no compiler was found)") == 1
