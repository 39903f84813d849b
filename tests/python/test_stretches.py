"""The backend makes one program of each stretch, and keeps it for other batches."""

import pytest
import torch
import torch.nn.functional as F
import yaml
from torch import nn

import kgen
from kgen._library import Program
from kgen._torch import backend, programs
from tests.python.modules import Lambda, assert_close, by_backend

pytestmark = pytest.mark.filterwarnings("ignore::kgen.FallbackWarning")


def assert_same(actual, expected):
    torch.testing.assert_close(actual, expected, rtol=1e-4, atol=1e-4, check_stride=True)


def counted(monkeypatch, owner, name):
    calls, real = [], getattr(owner, name)
    monkeypatch.setattr(owner, name, lambda *given: calls.append(given) or real(*given))
    return calls


def ops_in(spec):
    return [op if isinstance(op, str) else next(iter(op)) for op in yaml.safe_load(spec)["ops"]]


def test_a_stretch_ends_only_where_pytorch_needs_a_result(launches):
    def forward(m, x, y):
        left, right = m.a(x), m.b(x)  # branches that start at the input
        other = y.cumsum(1)  # nothing that they have made
        joined = m.a(left.relu() * (1 + m.gain) + other) + right
        return m.b(joined.cumsum(1)).tanh(), y.exp()

    module = Lambda(forward, a=nn.Linear(4, 4), b=nn.Linear(4, 4), gain=nn.Parameter(torch.ones(4)))
    x, y = torch.randn(2, 3, 4)
    assert_same(by_backend(module)(x, y), module(x, y))
    assert list(map(ops_in, launches)) == [
        ["linear", "linear", "relu", "add", "mul", "add", "linear", "add"],
        ["linear", "tanh"],
        ["exp"],
    ]
    assert launches[0].count("name: layer_0") == 2, "a layer that runs twice is packed once"


def test_only_a_write_to_its_own_operands_ends_a_stretch(launches):
    def forward(_, x):
        y = x.sin()
        torch._C._log_api_usage_once("as torchvision's blocks do")
        mask = x.new_zeros(4)
        mask[:2] = 1
        y = y * ((mask > 0) & (torch.arange(4) > 0)) + mask
        mask[2:] = 3
        return y + mask

    module, x = Lambda(forward), torch.randn(2, 4)
    assert_same(by_backend(module)(x), module(x))
    assert [ops_in(spec)[0] for spec in launches] == ["sin", "add"]


def test_a_stretch_reads_a_permuted_result_of_another_where_it_lies(launches):
    def forward(m, x):
        y = m.fc(x).unflatten(-1, (3, 4)).permute(2, 0, 1, 3)
        return y.cumsum(0)[0] + y[1]

    module, x = Lambda(forward, fc=nn.Linear(8, 12)), torch.randn(2, 5, 8)
    assert_same(by_backend(module)(x), module(x))
    assert list(yaml.safe_load(launches[1])["inputs"].values()) == [[2, 5, 3, 4], [2, 5, 4]]


def test_batches_1_to_20_take_two_programs_for_each_stretch(monkeypatch):
    def forward(m, x):
        y = (x.transpose(0, 1).flatten(0, 1) * m.gain).view(3, len(x), 2, 2)
        z = y.cumsum(0).view(3, x.size(0), 4)  # the batch is not first here
        return z.tanh().transpose(0, 1).reshape(len(x), -1)

    builds = counted(monkeypatch, programs, "build")
    traces = counted(monkeypatch, backend, "lower")
    launches = counted(monkeypatch, Program, "launch")
    module = Lambda(forward, gain=nn.Parameter(torch.ones(4)))
    fast = by_backend(module, precision="fp32")
    for batch in range(1, 21):
        x = torch.randn(batch, 3, 4)
        assert_same(fast(x), module(x))
    assert (len(builds), len(traces), len(launches)) == (2 * 2, 3, 2 * 20)


@pytest.mark.parametrize("start", [lambda x: x, lambda x: x.flatten(0, 1).cumsum(1)])
def test_a_stretch_takes_any_batch_through_merged_rows_and_sizes(start, monkeypatch):
    def forward(m, x):
        y, shape = start(x), x.size()[:-1] + (4,)  # as GPT-2 does
        for _ in range(2):
            y = m.fc(y.view(-1, 4)).view(shape).relu()
        return y

    launches = counted(monkeypatch, Program, "launch")
    module = Lambda(forward, fc=nn.Linear(4, 4))
    fast = by_backend(module, dynamic=True, precision="fp32")
    for batch in (2, 3, 7):
        x = torch.randn(batch, 6, 4)
        assert_same(fast(x), module(x))
    assert len(launches) == 3 and len({program for program, *_ in launches}) == 1


def test_a_batch_far_from_a_programs_own_gets_another(launches):
    fast = by_backend(nn.Linear(3, 2), dynamic=True)
    for batch in (2, 32, 33, 500, 4):
        fast(torch.randn(batch, 3))
    assert [yaml.safe_load(spec)["inputs"]["x"][0] for spec in launches] == [2, 2, 33, 33, 2]


@pytest.mark.parametrize(
    "middle",
    [
        lambda y: y - y.mean(0),
        lambda y: y * (len(y) // 4),
        lambda y: y.roll(6, 0),
        lambda y: torch.cat([y, y]),
        lambda y: y @ y.T @ y,
        lambda y: y + torch.arange(len(y))[:, None],
        lambda y: y[torch.arange(len(y)).clamp(max=3)],
        lambda y: y.new_ones(len(y) * len(y)).sum() + y,
    ],
)
def test_what_depends_on_the_batch_is_right_at_each(middle, launches):
    module = Lambda(lambda m, x: middle(m.fc(x)).tanh(), fc=nn.Linear(7, 9))
    fast = by_backend(module, dynamic=True)
    for batch in (2, 8):
        x = torch.randn(batch, 7)
        assert_same(fast(x), module(x))


def test_an_op_across_samples_is_left_so_that_the_rest_takes_any_batch(launches):
    module = Lambda(lambda m, x: m.fc(x).softmax(0).tanh(), fc=nn.Linear(7, 9))
    fast = by_backend(module, dynamic=True)
    with pytest.warns(kgen.FallbackWarning, match="1 x softmax: it mixes samples"):
        for batch in (2, 3, 9):
            fast(torch.randn(batch, 7))
    assert sorted(map(ops_in, set(launches))) == [["linear"], ["tanh"]]


@pytest.mark.parametrize(
    ("error", "taken"),
    [(kgen.UnsupportedError, {"mul", "sin", "add"}), (kgen.Error, set())],
)
def test_an_op_that_the_compiler_refuses_costs_no_other(error, taken, launches, monkeypatch):
    def build(text, *more, build=programs.build):
        if "relu" in text:
            raise error("/folder/spec.yaml:7:5: it is too large")
        return build(text, *more)

    def forward(_, x):
        y = x.cumsum(1)
        return (y * 2).sin() + y.relu_()  # so PyTorch writes to what a program has to read

    monkeypatch.setattr(programs, "build", build)
    module, x = Lambda(forward), torch.randn(2, 5)
    fast = by_backend(module)
    with pytest.warns(kgen.FallbackWarning, match=r"1 x relu_.*: it is too large"):
        assert_same(fast(x), module(x))
    assert {op for spec in launches for op in ops_in(spec)} == taken


def test_a_program_that_turns_out_to_take_only_one_batch_is_halved(launches, monkeypatch):
    def takes(runner, inputs):
        return len(ops_in(runner.text)) == 1 or len(inputs["x"]) == 2

    monkeypatch.setattr(programs.Runner, "takes", takes)
    fast = by_backend(lambda x: x.sin().cos(), dynamic=True)
    for batch in (2, 7):
        fast(torch.randn(batch, 3))
    assert list(map(ops_in, launches)) == [["sin"], ["cos"]] * 2 and len(set(launches)) == 2


def test_more_weights_than_a_program_takes(launches, monkeypatch):
    monkeypatch.setattr(programs, "MAX_TENSORS", 4)
    module, x = nn.Sequential(*(nn.Linear(3, 3) for _ in range(4))), torch.randn(2, 3)
    assert_same(by_backend(module)(x), module(x))
    assert list(map(ops_in, launches)) == [["linear", "linear"]] * 2


def test_frozen_weights_that_change_their_form_or_are_computed():
    module = Lambda(lambda m, x: F.linear(x, m.w.flip(0)) * m.w, w=nn.Parameter(torch.randn(4, 4)))
    fast, x = by_backend(module, frozen=True), torch.randn(4, 4)
    for change in (
        lambda w: None,
        lambda w: w.mul_(2),
        lambda w: setattr(w, "data", w.data.t()),
        lambda w: setattr(w, "data", torch.randn(4, 4)),
    ):
        change(module.w)
        assert_close(fast(x), module(x))


def test_an_input_is_never_frozen():
    fast = by_backend(lambda x, keys: F.linear(x, keys), frozen=True)
    with torch.inference_mode():
        x, keys = torch.randn(2, 4, 4)
        for _ in range(2):
            assert_close(fast(x, keys.normal_()), x @ keys.T)


@pytest.mark.parametrize("compile_", [by_backend, kgen.compile])
@pytest.mark.parametrize("alias", [lambda w: w.data, lambda w: w.unsafe_chunk(2)[1]])
def test_a_frozen_weight_is_followed_through_an_alias_with_no_record(alias, compile_):
    module = Lambda(lambda m, x: F.linear(x, alias(m.w)), w=nn.Parameter(torch.randn(4, 4)))
    x = torch.randn(4, 4)
    example = {"example": x} if compile_ is kgen.compile else {}
    fast = compile_(module, frozen=True, emulator=True, **example)
    for _ in range(2):
        assert_close(fast(x), module(x))
        module.w.add_(1)


def test_an_error_within_no_grad_leaves_autograd_on(launches):
    def forward(x, index):
        with torch.no_grad():
            return x.relu().gather(1, index)

    with torch.enable_grad():
        with pytest.raises(RuntimeError, match="out of bounds"):
            by_backend(forward)(torch.ones(2, 2), torch.full((2, 2), 2))
        assert torch.is_grad_enabled()
