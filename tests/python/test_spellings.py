"""Every spelling through the three entry points. Its spec runs on the command's reference, and for
the other two PyTorch evaluates the specs."""

import copy
import warnings

import pytest
import torch
import torch.nn.functional as F
import yaml
from torch import nn
from torch.utils._pytree import tree_leaves

import kgen
from kgen._peer.deviation import error_of
from tests.python.modules import Lambda, in_parts, on_reference, whole
from tests.python.spellings import SAMPLE, SPELLINGS, module_of

pytestmark = pytest.mark.filterwarnings("ignore:.*weight_norm. is deprecated")
spellings = pytest.mark.parametrize("forward", SPELLINGS)


def assert_same(actual, expected):
    torch.testing.assert_close(actual, expected, rtol=1e-4, atol=1e-4)


def ops_of(module, example, folder):
    ops = yaml.safe_load(kgen.export(module, example, folder).spec.read_text())["ops"]
    return [next(iter(op.items())) if isinstance(op, dict) else (op, {}) for op in ops]


@spellings
def test_a_spec_takes_another_batch(forward, tmp_path):
    module, x = module_of(forward), torch.randn(3, *SAMPLE)
    exported = kgen.export(module, torch.empty(1, *SAMPLE), tmp_path)
    assert_same(on_reference(exported, x=x), tree_leaves(module(x)))


@spellings
def test_one_program_takes_another_batch_and_other_weights(forward, launches):
    module = module_of(forward)
    run = whole(module, torch.randn(2, *SAMPLE))
    for batch in (2, 5):
        for parameter in module.parameters():
            parameter.data.mul_(0.9)
        x = torch.randn(batch, *SAMPLE)
        assert_same(run(x), module(x))
    assert len(set(launches)) == 1


@spellings
def test_the_backend_leaves_only_integers_to_pytorch(forward, launches):
    module, x = module_of(forward), torch.randn(2, *SAMPLE)
    with warnings.catch_warnings():
        integers = r".* leaves to PyTorch:(\n.*(below 2\^24|table of weights))+$"
        warnings.filterwarnings("ignore", integers, kgen.FallbackWarning)
        actual, expected = tree_leaves(in_parts(module)(x)), tree_leaves(module(x))
    assert_same(actual, expected)
    assert launches


@pytest.mark.parametrize("need_weights", [False, True])
@pytest.mark.parametrize("mask_type", [None, 0, 1, 2])
def test_the_fused_ops_of_attention(mask_type, need_weights, launches):
    shapes = {None: (1,), 0: (5, 5), 1: (3, 5), 2: (3, 2, 5, 5)}
    mask = (torch.rand(shapes[mask_type]) > 0.5).index_fill(-1, torch.tensor(0), False)

    def forward(m, x, mask):
        layers = *m.attention.parameters(), None if mask_type is None else mask
        fused = torch._native_multi_head_attention
        return fused(x, x, x, 8, 2, *layers, need_weights, True, mask_type)[: 1 + need_weights]

    module, x = Lambda(forward, attention=nn.MultiheadAttention(8, 2)), torch.randn(3, 5, 8)
    assert_same(whole(module, x, mask)(x, mask), module(x, mask))


def test_attention_is_written_in_its_cheapest_form(tmp_path):
    def forward(_, x, shared):
        batch, heads, length, size = shared.shape
        repeated = shared[:, :, None].expand(-1, -1, 2, -1, -1).reshape(batch, -1, length, size)
        positions = torch.arange(length)
        mask = (positions <= positions[:, None]).expand(batch, 1, -1, -1)
        return F.scaled_dot_product_attention(x, repeated, repeated, mask)

    example = torch.empty(2, 4, 6, 8), torch.empty(2, 2, 6, 8)
    arguments = {"is_causal": True, "enable_gqa": True, "key": "more_0", "value": "more_0"}
    assert ops_of(Lambda(forward), example, tmp_path) == [
        ("scaled_dot_product_attention", arguments)
    ]


@spellings
def test_under_autocast(forward, launches, monkeypatch):
    # As on a GPU. PyTorch's fused ops overlook the autocast of the CPU.
    monkeypatch.setattr(torch.backends.mha, "_is_fastpath_enabled", False)
    module, x = module_of(forward), torch.randn(2, *SAMPLE)
    with torch.autocast("cpu", torch.bfloat16):
        actual, expected = tree_leaves(whole(module, x)(x)), tree_leaves(module(x))
    for one, other in zip(actual, expected, strict=True):
        assert one.dtype == other.dtype and error_of(one.float(), other.float()) < 0.02


def test_the_backend_indexes_by_a_constant_as_it_is_by_then(launches):
    def forward(_, x):
        index = torch.arange(3)
        first = (x * 2)[:, index]
        index[0] = 2
        return first, (x * 2)[:, index]

    module, x = Lambda(forward), torch.randn(2, 4)
    with pytest.warns(kgen.FallbackWarning, match="1 x index"):
        assert_same(in_parts(module)(x), module(x))


def test_indexing_by_an_arange_is_a_view(tmp_path):
    module = Lambda(lambda _, x: x[torch.arange(len(x))[:, None], torch.arange(1, 7, 2)])
    ops = [op for op in ops_of(module, torch.empty(2, 8), tmp_path) if op[0] != "reshape"]
    assert ops == [("slice", {"dim": 1, "start": 1, "end": 6, "step": 2})]


def test_a_weight_that_an_input_gives_makes_a_matmul(launches):
    module = Lambda(lambda _, x, w: F.layer_norm(F.linear(x, w, w[:, 0]), [3], w[:, 1], w[:, 2]))
    x, w = torch.randn(2, 4), torch.randn(3, 4)
    assert_same(whole(module, x, w)(x, w), module(x, w))


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
def test_a_comparison_rounds_as_pytorchs_does(dtype, tmp_path):
    module = Lambda(lambda m, x: (x == 0.1, x < 1e5, x >= m.limit), limit=torch.zeros(()))
    module.limit.fill_(0.3)
    x = torch.tensor([[0.1, 0.3, torch.inf, 6e4]], dtype=dtype)
    assert_same(on_reference(kgen.export(module, x, tmp_path), x=x), list(module(x)))


@pytest.mark.parametrize(
    ("forward", "words"),
    [
        (lambda _, x: x.long() * 2**24, r"integer of 2\^24"),
        (lambda _, x: x.long() ** 0, "exponent is not from 1"),
        (lambda _, x: F.embedding(x.long(), torch.ones(1, 1).expand(2**24 + 1, 1)), "more than 2"),
        (lambda _, x: x.long() & 1, "not of booleans"),
        (lambda _, x: x[:, x[0, 0, 0].long()], "only constant indices"),
        (lambda _, x: F.interpolate(x, scale_factor=2, mode="bicubic"), "no such op"),
        (lambda _, x: F.scaled_dot_product_attention(x, x, x, dropout_p=0.1), r"eval\(\)"),
        (lambda _, x: F.conv2d(x, x), "weights depend on an input"),
        (lambda _, x: x + torch.rand(8), "no such op"),
    ],
)
def test_what_is_refused(forward, words, tmp_path):
    with pytest.raises(kgen.UnsupportedError, match=words):
        kgen.export(Lambda(forward), torch.randn(2, *SAMPLE), tmp_path)


def test_the_backend_keeps_large_integers_exact():
    module, x = Lambda(lambda _, x: (x + 1 == x, x * 3)), torch.tensor([2**40 + 1])
    with pytest.warns(kgen.FallbackWarning, match=r"exact only below 2\^24"):
        assert_same(in_parts(module)(x), module(x))


def test_large_integers_are_noticed_in_inputs_in_weights_and_on_the_way():
    def forward(m, x):
        m.total += (x * x + m.offset == x).sum(1) + 1
        return x * x - x * x + x

    buffers = {name: nn.Buffer(torch.zeros(1, dtype=torch.long)) for name in ("total", "offset")}
    module, small = Lambda(forward, **buffers), torch.tensor([[1, -4095]])
    run, twin = whole(module, small), copy.deepcopy(module)
    assert torch.equal(run(small), twin(small))
    for x, offset in ((small * 2, 0), (small - 2**40, 0), (small, 2**24)):
        for each in (module, twin):
            each.offset.fill_(offset)
        with pytest.warns(kgen.FallbackWarning, match=r"exact only below 2\^24"):
            assert torch.equal(run(x), twin(x))
        assert torch.equal(module.total, twin.total)


def test_look_ups_and_masks_need_no_look_at_their_integers(launches, monkeypatch):
    monkeypatch.setattr("kgen._torch.compile.are_small", None)
    module = Lambda(lambda m, x: m.w[x] * (x != 0)[..., None] + x.float()[..., None])
    module.w, x = torch.randn(5, 3), torch.tensor([[0, 4, -1]])
    assert_same(whole(module, x)(x), module(x))


def test_keywords_integers_and_booleans_on_the_emulator():
    class Masked(nn.Module):
        def __init__(self):
            super().__init__()
            self.table = nn.Embedding(9, 4)

        def forward(self, ids, *, mask=None, gain=1.0):
            return self.table(ids) * mask[..., None] * gain, None, ids + 1, ~mask

    module, ids, mask = (
        Masked(),
        torch.randint(9, (2, 5), dtype=torch.int32),
        torch.rand(2, 5) > 0.5,
    )
    run = kgen.compile(module, ids, kwargs={"mask": mask, "gain": 2.0}, emulator=True)
    assert_same(run(ids, mask=mask, gain=2.0), module(ids, mask=mask, gain=2.0))
    assert_same(run(gain=2.0, mask=~mask, ids=ids), module(ids, mask=~mask, gain=2.0))
    assert len(run._programs) == 1
