"""The backend of `torch.compile`."""

import dataclasses
import threading
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor, fx
from torch._subclasses import FakeTensor

from kgen._errors import UnsupportedError
from kgen._torch.assignment import Assignments, batch_of, batches_of
from kgen._torch.autocast import autocast_state
from kgen._torch.coverage import Teller
from kgen._torch.dynamic_batch import DynamicBatch, free_batch, mark_batch
from kgen._torch.dynamo import lower
from kgen._torch.forward import Call, Forward, forward_of
from kgen._torch.graph import memories_of, memories_written_by, outer_nodes, value_of
from kgen._torch.guards import guarded_weights, tighten_guards
from kgen._torch.inductor import Inductor, compiled_by_inductor
from kgen._torch.integers import ONLY_SMALL_INTEGERS, integers_at_risk
from kgen._torch.memory import is_capturing
from kgen._torch.messages import warn
from kgen._torch.partition import partition
from kgen._torch.programs import Ready
from kgen._torch.replay import Replays, has_gpu, why_no_replay
from kgen._torch.runner import Options, why_pytorch_must_run
from kgen._torch.signature import signature_of
from kgen._torch.stretch import Stretch, does_work, put_calls_in_place
from kgen._torch.watch import picker

_MODES = ("default", "reduce-overhead", "max-autotune", "max-autotune-no-cudagraphs")
_TOO_MANY_SIGNATURES = (
    "it has met more shapes or numbers than torch._dynamo.config.recompile_limit allows; "
    "pad to fewer shapes, and give a number that varies as a tensor"
)


@dataclasses.dataclass(frozen=True, kw_only=True)
class _Options(Options):
    mode: str = "default"
    inductor: bool = True

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.mode not in _MODES:
            raise ValueError(f"mode is {self.mode!r}; give one of {', '.join(_MODES)}")
        object.__setattr__(self, "tune", self.tune or self.autotunes)

    @property
    def autotunes(self) -> bool:
        return self.mode.startswith("max-autotune")

    @property
    def replays(self) -> bool:
        return self.mode in ("reduce-overhead", "max-autotune")


def backend(
    graph: fx.GraphModule,
    example_inputs: Sequence[Any],
    options: Mapping[str, Any] | None = None,
    mode: str | None = None,
) -> Call:
    """For `torch.compile(model, backend="kgen")`. What kgen cannot run is left to PyTorch, and a
    FallbackWarning says what and why.

    Args:
        options: Those of `kgen.compile`; `inductor=False`, to run the rest eagerly; and `mode`,
            since `torch.compile` takes no mode beside options.
        mode: "reduce-overhead" replays a CUDA graph, "max-autotune" also tunes, and
            "max-autotune-no-cudagraphs" only tunes.
    """
    known = [field.name for field in dataclasses.fields(_Options)]
    if unknown := [name for name in options or {} if name not in known]:
        raise TypeError(f"kgen has no option {unknown[0]!r}; it has {', '.join(known)}")
    chosen = _Options(**{**(options or {}), **({"mode": mode} if mode else {})})
    tighten_guards()
    call = _compiled(graph, example_inputs, chosen)
    switches = graph.graph.find_nodes(op="call_function", target=torch._C._set_grad_enabled)
    return _undoing_switches_on_error(call) if switches else call


def _compiled(graph: fx.GraphModule, example_inputs: Sequence[Any], chosen: _Options) -> Call:
    tensors = (x for x in example_inputs if isinstance(x, Tensor) and not isinstance(x, FakeTensor))
    if not (reason := why_pytorch_must_run(tensors) or _turns_autograd_on(graph)):
        return _Graph(graph, guarded_weights(graph, example_inputs), chosen).run
    compiled = None
    if chosen.inductor:
        settings = torch._inductor.list_mode_options(chosen.mode)
        compiled = compiled_by_inductor(graph, example_inputs, settings)
    forward = _with_warning(reason, compiled or graph.forward)
    return lambda *arguments: forward(arguments)


def _undoing_switches_on_error(call: Call) -> Call:
    """A graph enters and leaves `torch.no_grad()` by separate calls, and an op between may fail."""

    def run(*arguments: Any) -> Any:
        was_enabled = torch.is_grad_enabled()
        try:
            return call(*arguments)
        except BaseException:
            torch.set_grad_enabled(was_enabled)
            raise

    return run


def _turns_autograd_on(module: fx.GraphModule) -> str | None:
    """As `with torch.enable_grad()` in the model does, which the arguments do not show."""
    calls = (node for node in module.graph.nodes if node.op != "placeholder")
    histories = (getattr(node.meta.get("example_value"), "grad_fn", None) for node in calls)
    return "the model turns autograd on" if any(histories) else None


def _with_warning(reason: str, call: Call) -> Forward:
    def forward(arguments: tuple[Any, ...]) -> Any:
        warn(f"kgen leaves a whole graph to PyTorch: {reason}")
        return call(*arguments)

    return forward


class _Trace(NamedTuple):
    forward: Forward
    can_replay: bool = False
    takes: Callable[[int], bool] | None = None  # a batch other than the one that was traced


class _Graph:
    """One graph of Dynamo's. It is traced for each signature that it is called with, apart from the
    batch where it can be, and the traces share their programs."""

    def __init__(self, module: fx.GraphModule, guarded: set[int], options: _Options) -> None:
        self._module = module
        self._guarded = guarded
        self._options = options
        self._float_places = _take_floats_as_floats(module)
        places = range(len(module.graph.find_nodes(op="placeholder")))
        self._unguarded_in = picker([place for place in places if place not in guarded])
        self._batch = DynamicBatch(module.graph, guarded)
        self._assignments = Assignments(options)
        self._inductor = Inductor(options.autotunes) if options.inductor else None
        self._replays = Replays(guarded, options.frozen)
        self._teller = Teller()
        self._calls: dict[object, Forward] = {}  # by signature
        self._traces: dict[object, list[_Trace]] = {}  # by signature without the batch
        self._recompiles = 0
        self._whole: Call = module.forward
        self._lock = threading.Lock()

    def run(self, *arguments: Any) -> Any:
        if self._float_places:
            given = enumerate(arguments)
            arguments = tuple(x.item() if at in self._float_places else x for at, x in given)
        unguarded = self._unguarded_in(arguments)
        if reason := why_pytorch_must_run([x for x in unguarded if isinstance(x, Tensor)]):
            return _with_warning(reason, self._module.forward)(arguments)

        key = signature_of(unguarded), autocast_state()
        if (call := self._calls.get(key)) is None:
            with self._lock:
                call = self._calls.get(key) or self._call_for(key, arguments)
        return call(arguments)

    def _call_for(self, key: object, arguments: tuple[Any, ...]) -> Forward:
        if reason := why_pytorch_must_run(x for x in arguments if isinstance(x, Tensor)):
            return _with_warning(reason, self._module.forward)
        batch = self._batch.of(arguments)
        family = self._batch.signature_without(arguments), autocast_state()
        traces = self._traces.get(family, [])
        trace = next((each for each in traces if batch and each.takes and each.takes(batch)), None)
        if not trace:
            if is_capturing():
                reason = "its first call is in a CUDA graph's capture"
                return _with_warning(reason, self._module.forward)
            limits = torch._dynamo.config
            if (
                self._recompiles >= limits.recompile_limit
                or len(traces) >= limits.accumulated_recompile_limit
            ):
                return _with_warning(_TOO_MANY_SIGNATURES, self._whole)
            compiled = self._assignments.count
            self._traces[family] = [*traces, trace := self._trace(arguments)]
            self._recompiles += not traces or self._assignments.count > compiled

        call = self._replays.of(trace.forward, arguments) if trace.can_replay else trace.forward
        self._calls[key] = call
        return call

    def _trace(self, arguments: tuple[Any, ...]) -> _Trace:
        try:
            graph = self._lower(arguments)
        except UnsupportedError as error:
            return _Trace(_with_warning(str(error), self._module.forward))
        if self._inductor and not self._traces and _only_computes(graph):
            self._whole = self._inductor.whole(self._module)
        larger = self._at_larger_batch(graph, arguments)

        stretches, left = partition(graph)
        programs, refused = self._assignments.assign(stretches, may_compile=True)
        taken = [step.node for each in programs for step in each.steps.values() if does_work(step)]
        replays = self._options.replays and has_gpu(arguments)
        obstacle = why_no_replay(graph) if replays else None
        self._teller.tell(taken, left | refused, obstacle)
        put_calls_in_place(graph, programs)

        takes = (
            self._free(graph, programs, larger, len(arguments[self._batch.place]))
            if larger
            else None
        )
        if self._inductor:
            self._inductor.take_rest(graph)
        return _Trace(forward_of(self._module, graph), replays and not obstacle, takes)

    def _free(
        self, graph: fx.Graph, programs: dict[Stretch, Ready], larger: fx.Graph, batch: int
    ) -> Callable[[int], bool] | None:
        """Makes `graph` hold for any batch if it can, and gives a test of those that its programs
        take."""
        others, _ = self._assignments.assign(partition(larger)[0], may_compile=False)
        put_calls_in_place(larger, others)
        if not free_batch(graph, larger, self._batch.place, batch):
            return None
        limits = [
            (batches_of(program), batch_of(one.spec), batch_of(other.spec))
            for (one, program), other in zip(programs.items(), others, strict=True)
        ]
        return lambda new: all(a + (b - a) * (new - batch) in taken for taken, a, b in limits)

    def _lower(self, arguments: Sequence[Any]) -> fx.Graph:
        return lower(self._module, arguments, self._guarded, self._check)

    def _at_larger_batch(self, graph: fx.Graph, arguments: Sequence[Any]) -> fx.Graph | None:
        """Marks the batch in `graph`, and gives a second trace if the two can stand for all."""
        if not (batch := self._batch.of(arguments)):
            return None
        try:
            larger = self._lower(self._batch.larger(arguments))
        except UnsupportedError:
            return None
        return larger if mark_batch(graph, larger, batch) and self._batch.is_linear else None

    def _check(self, node: fx.Node) -> None:
        result = value_of(node)
        self._options.check_device(result.device)
        if any(value_of(operand).device != result.device for operand in node.all_input_nodes):
            raise UnsupportedError("its operands are on different devices")
        if integers_at_risk(node):  # to look at their values would mean waiting for the GPU
            raise UnsupportedError(ONLY_SMALL_INTEGERS)


def _only_computes(graph: fx.Graph) -> bool:
    outer = memories_of(*outer_nodes(graph))
    writes = (memories_written_by(node) for node in graph.nodes if node.op.startswith("call_"))
    return all(written is not None and not written & outer for written in writes)


def _take_floats_as_floats(module: fx.GraphModule) -> set[int]:
    """Dynamo passes a Python float that may vary as a tensor, but a trace needs its value. Changes
    the graph to take the floats themselves, and gives their places among its arguments."""
    places = set()
    for place, node in enumerate(module.graph.find_nodes(op="placeholder")):
        is_wrapped = getattr(node.meta.get("grapharg"), "pass_arg_as_tensor", False)
        if is_wrapped and all(user.target == "item" for user in node.users):
            for user in list(node.users):
                user.replace_all_uses_with(node)
                module.graph.erase_node(user)
            places.add(place)
    module.recompile()
    return places
