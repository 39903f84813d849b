"""What no input's values reach is computed by PyTorch, and follows the weights."""

import gc
import weakref

import pytest
import torch
import torch.nn.functional as F
import yaml
from safetensors.torch import load_file
from torch import nn

import kgen
from kgen._torch.constants import Recipe
from tests.python.modules import Lambda, on_reference, whole

X = torch.arange(-2.0, 4).view(2, 3)


def biased():
    def forward(m, x):
        return x * torch.arange(3).cos() + m.table[m.index].sum(0)

    table, index = nn.Parameter(torch.randn(5, 3)), nn.Buffer(torch.tensor([4, 0]))
    return Lambda(forward, table=table, index=index)


def test_a_spec_has_only_the_results(tmp_path):
    exported = kgen.export(module := biased(), X, tmp_path)
    ops = yaml.safe_load(exported.spec.read_text())["ops"]
    assert ops == [{"mul": {"other": "folded_0"}}, {"add": {"other": "folded_1"}}]
    assert torch.equal(load_file(exported.weights)["folded_1"], module.table[[4, 0]].sum(0))


@pytest.mark.parametrize("frozen", [False, True])
def test_what_is_folded_from_weights_follows_them(frozen, monkeypatch):
    module = biased()
    run = kgen.compile(module, X, frozen=frozen, emulator=True)
    for change in (
        lambda: module.table.mul_(2),
        lambda: module.index.sub_(1),
        lambda: setattr(module, "table", nn.Parameter(torch.randn(5, 3))),
        *(() if frozen else (lambda: module.table.data.neg_(),)),
    ):
        change()
        torch.testing.assert_close(run(X), module(X))

    runs, real = [], Recipe.run
    monkeypatch.setattr(Recipe, "run", lambda *arguments: runs.append(1) or real(*arguments))
    run(X)
    assert len(runs) == (0 if frozen else 1)


def test_a_weight_with_equal_rows_is_not_taken_for_a_repeat(launches):
    module = Lambda(lambda m, x: x + m.w.cumsum(1), w=nn.Parameter(torch.zeros(2, 3)))
    run = whole(module, X)
    module.w.normal_()
    torch.testing.assert_close(run(X), module(X))


def test_indices_in_a_buffer_may_change(launches):
    module = Lambda(lambda m, x: x[:, m.index] * 2, index=nn.Buffer(torch.arange(2)))
    run = whole(module, X)
    module.index.copy_(torch.tensor([2, 0]))
    assert torch.equal(run(X), module(X))


def test_an_array_that_a_tensor_shares_may_change(launches):
    module = Lambda(lambda m, x: x * torch.from_numpy(m.array)[-3:], array=torch.ones(5000).numpy())
    run = whole(module, X)
    module.array[-1] = 2
    assert torch.equal(run(X), module(X))


def test_a_replaced_weight_is_not_kept_alive(launches):
    module = biased()
    run, table = whole(module, X), weakref.ref(module.table)
    module.table = nn.Parameter(torch.randn(5, 3))
    run(X)
    gc.collect()
    assert table() is None


def test_a_constant_that_changes_after_it_was_read(launches):
    def forward(m, x):
        total = torch.ones(2, 3)
        total[0] *= m.w
        first = x * total
        total.add_(1)
        second = x * total
        total += x
        return first, second, total

    module = Lambda(forward, w=torch.randn(3))
    run = whole(module, X)
    for _ in range(2):
        torch.testing.assert_close(run(X), module(X))
        module.w.neg_()


def test_a_constant_result_is_new_each_time(launches):
    run = whole(Lambda(lambda _, x: (x * 2, (steps := torch.arange(4.0))[1:], steps[:2])), X)
    for _ in range(2):
        _, late, early = run(X)
        early += 5
        assert late.tolist() == [6, 2, 3]


@pytest.mark.parametrize(
    "forward",
    [
        lambda _, x: x + torch.arange(3) / len(x),
        lambda _, x: x + torch.arange(len(x))[:, None],
        lambda _, x: x.roll(1, 0),
        lambda _, x: x.roll(6, 0),  # which moves nothing at batches 2 and 3
    ],
)
def test_a_constant_that_depends_on_the_batch(forward, tmp_path, launches):
    module, other = Lambda(forward), torch.randn(4, 3)
    assert "takes only 2" in on_reference(kgen.export(module, X, tmp_path), x=other, status=2)
    torch.testing.assert_close(whole(module, X)(other), module(other))


def test_folding_ignores_the_autocast_around_it(launches):
    def forward(m, x):
        with torch.autocast("cpu", enabled=False):
            weight = m.w @ m.w
        return F.linear(x, m.w @ m.w), x * weight[0]

    module = Lambda(forward, w=torch.randn(3, 3))
    with torch.autocast("cpu", torch.bfloat16):
        torch.testing.assert_close(whole(module, X)(X), module(X))
