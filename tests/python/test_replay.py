"""mode="reduce-overhead", with stand-ins for torch.cuda and for the programs."""

import contextlib
from types import SimpleNamespace

import pytest
import torch
from torch import nn
from torch.utils._python_dispatch import TorchDispatchMode

import kgen
from kgen._torch import replay
from tests.python.modules import Lambda, by_backend


class Graph(TorchDispatchMode):
    """As on a GPU, a capture computes nothing, and a replay runs no Python of the model's and uses
    the very memory that was captured."""

    def __init__(self):
        super().__init__()
        self.ops, self.replays = [], 0

    def __torch_dispatch__(self, op, types, args=(), kwargs=None):
        kwargs = kwargs or {}
        if op is torch.ops.aten.linalg_inv_ex.default:
            raise RuntimeError("operation not permitted when stream is capturing")
        if op.is_view:
            return op(*args, **kwargs)
        args = [each.detach() if isinstance(each, torch.Tensor) else each for each in args]
        result = args[0] if op._schema.is_mutable else op(*args, **kwargs).fill_(torch.nan)
        self.ops.append(lambda: result.copy_(op(*args, **kwargs)))
        return result

    def replay(self):
        self.replays += 1
        for op in self.ops:
            op()

    def pool(self):
        return id(self)


@pytest.fixture
def gpu(monkeypatch, launches):
    gpu = SimpleNamespace(graphs=[], pools=[], is_capturing=False)

    @contextlib.contextmanager
    def capture(graph, pool, stream, capture_error_mode):
        gpu.graphs.append(graph)
        gpu.pools.append(pool)
        with graph:
            yield

    stand_ins = {
        "CUDAGraph": Graph,
        "graph": capture,
        "Stream": object,
        "current_stream": lambda device: "stream",
        "device": contextlib.nullcontext,
        "stream": contextlib.nullcontext,
        "is_current_stream_capturing": lambda: gpu.is_capturing,
    }
    monkeypatch.setattr(replay, "is_emulated", lambda device: False)
    for name, stand_in in stand_ins.items():
        monkeypatch.setattr(torch.cuda, name, stand_in)
    return gpu


def replayed(module, **options):
    return by_backend(module, mode="reduce-overhead", **options)


def counting():
    def forward(m, x):
        m.calls += 1
        y = m.fc(x).cumsum(1) * m.calls
        return y, y[:, 1:]

    return Lambda(forward, fc=nn.Linear(3, 5), calls=nn.Buffer(torch.zeros(())))


@pytest.mark.filterwarnings("ignore::kgen.FallbackWarning")
def test_each_call_has_its_own_results_and_effects(gpu, launches):
    module, twin = counting(), counting()
    fast, actual, expected = replayed(module, dynamic=True), [], []
    for batch in (2, 2, 4, 2, 4, 4):
        module.fc.weight.data.neg_()
        twin.load_state_dict(module.state_dict())
        x = torch.randn(batch, 3)
        actual.append(fast(x))
        expected.append(twin(x))
        assert module.calls == twin.calls
    torch.testing.assert_close(actual, expected, check_stride=True)
    assert all(part.data_ptr() == y.data_ptr() + 4 for y, part in actual)
    assert [graph.replays for graph in gpu.graphs] == [2, 2]
    assert gpu.pools == [None, gpu.graphs[0].pool()]
    assert len(launches) == 2 * 4, "Python runs for each batch's first call and its capture"


@pytest.mark.parametrize(("frozen", "replays"), [(False, [5, 2]), (True, [2, 2, 2])])
def test_no_graph_outlives_the_weights_that_it_was_captured_for(frozen, replays, gpu):
    module, x = nn.Linear(3, 5), torch.randn(2, 3)
    fast = replayed(module, frozen=frozen)
    for change in (
        lambda: None,
        lambda: module.weight.mul_(2),
        lambda: setattr(module, "weight", nn.Parameter(torch.randn(5, 3))),
    ):
        change()
        for _ in range(3):
            torch.testing.assert_close(fast(x), module(x))
    assert [graph.replays for graph in gpu.graphs] == replays


@pytest.mark.parametrize(
    ("forward", "words"),
    [
        (lambda _, x: x.mul_(1) * 2, "mul_ changes an input in place"),
        (lambda _, x: (x * 2, x[1:]), "a result is a view of an input"),
        (lambda _, x: x[x > 0] * 2, "a shape depends on data"),
        (lambda _, x: x * x.sum().item(), "item needs the CPU"),
    ],
)
def test_what_no_replay_can_do_is_named_in_the_one_warning(forward, words, gpu):
    module, x = Lambda(forward), torch.randn(2, 3)
    fast = replayed(module, fullgraph=True)
    with pytest.warns(kgen.FallbackWarning, match=f"It replays no CUDA graph: {words}") as caught:
        for _ in range(3):
            torch.testing.assert_close(fast(x), module(x))
    assert sum(issubclass(each.category, UserWarning) for each in caught) == 1 and not gpu.graphs


@pytest.mark.filterwarnings("ignore::kgen.FallbackWarning")
def test_a_capture_that_fails_is_not_tried_again(gpu, caplog):
    fast, x = replayed(lambda x: torch.linalg.inv_ex(x)[0] * 2), torch.randn(3, 3)
    for _ in range(4):
        torch.testing.assert_close(fast(x), x.inverse() * 2)
    assert (
        len(gpu.graphs) == 1
        and "capture failed (RuntimeError: operation not permitted" in caplog.text
    )


@pytest.mark.parametrize(
    ("mode", "graphs"), [("default", 0), ("max-autotune", 1), ("max-autotune-no-cudagraphs", 0)]
)
def test_which_modes_replay_and_none_within_the_callers_capture(mode, graphs, gpu, launches):
    fast, x = by_backend(lambda x: x * 2, mode=mode), torch.randn(2, 3)
    for gpu.is_capturing in (False, False, True):
        assert torch.equal(fast(x), x * 2)
    assert len(gpu.graphs) == graphs and len(launches) == 3
