"""The backend of `torch.compile`."""

import collections
import dataclasses
import os
import threading
import warnings
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import torch
from torch import Tensor, fx, nn

from kgen._errors import FallbackWarning, UnsupportedError
from kgen._spec import Spec
from kgen._torch.autocast import autocast_state
from kgen._torch.dynamo import lower
from kgen._torch.formats import restride
from kgen._torch.graph import describe, value_of
from kgen._torch.guards import tighten_guards
from kgen._torch.integers import ONLY_SMALL_INTEGERS, integers_at_risk
from kgen._torch.partition import order_in_program, partition
from kgen._torch.runner import Options, Runner, build, is_capturing, why_pytorch_must_run
from kgen._torch.signature import signature_of

_MAX_COMMANDS_AT_ONCE = 4  # each may open a context on the GPU


def backend(
    graph: fx.GraphModule, example_inputs: Sequence[Any], options: Mapping[str, Any] | None = None
) -> Callable[..., Any]:
    """For `torch.compile(model, backend="kgen", options={...})`, with `kgen.compile`'s options.

    What kgen cannot run is left to PyTorch, and a FallbackWarning says what and why.
    """
    known = [field.name for field in dataclasses.fields(Options)]
    if unknown := [name for name in options or {} if name not in known]:
        raise TypeError(f"kgen has no option {unknown[0]!r}; it has {', '.join(known)}")
    tighten_guards()
    return _Graph(graph, Options(**options or {})).run


class _Graph:
    """One graph of Dynamo's. It is compiled for each signature that it is called with."""

    def __init__(self, graph: fx.GraphModule, options: Options) -> None:
        self._graph = graph
        self._float_places = _take_floats_as_floats(graph)
        self._options = options
        self._cases: dict[object, Callable[..., Any]] = {}
        self._lock = threading.Lock()
        # As `with torch.enable_grad()` in the model does, which no check before the call sees.
        self._turns_autograd_on = any(
            getattr(node.meta.get("example_value"), "grad_fn", None) is not None
            for node in graph.graph.nodes
            if node.op != "placeholder"
        )

    def run(self, *given: Any) -> Any:
        arguments = tuple(
            each.item() if place in self._float_places else each for place, each in enumerate(given)
        )
        reason = why_pytorch_must_run(each for each in arguments if isinstance(each, Tensor))
        if not reason and self._turns_autograd_on:
            reason = "the model turns autograd on"
        if reason:
            return self._leave_all(reason)(*arguments)

        key = signature_of(arguments), autocast_state()
        if (case := self._cases.get(key)) is None:
            if len(self._cases) >= torch._dynamo.config.recompile_limit:
                reason = "it has met more shapes than torch._dynamo.config.recompile_limit allows"
                return self._leave_all(reason)(*arguments)
            if is_capturing():
                return self._leave_all("its first call is in a CUDA graph's capture")(*arguments)
            with self._lock:
                case = self._cases[key] = self._cases.get(key) or self._compile(arguments)
        return case(*arguments)

    def _leave_all(self, reason: str) -> Callable[..., Any]:
        warnings.warn(f"kgen leaves a whole graph to PyTorch: {reason}", FallbackWarning, 2)
        return self._graph.forward

    def _compile(self, arguments: tuple[Any, ...]) -> Callable[..., Any]:
        try:
            graph = lower(self._graph, arguments, self._check)
        except UnsupportedError as error:
            return self._leave_all(str(error))

        parts, left = partition(graph)
        placeholders = graph.find_nodes(op="placeholder")
        parameters = {
            node
            for node, argument in zip(placeholders, arguments, strict=True)
            if isinstance(argument, nn.Parameter)
        }
        specs = [part.spec(parameters) for part in parts]
        for part, spec, runner in reversed(
            list(zip(parts, specs, self._build(specs), strict=True))
        ):
            if isinstance(runner, Runner):
                part.replace(spec, _caller(runner, spec))
            else:
                left |= dict.fromkeys(part.steps, runner)

        if left:
            counts = collections.Counter((describe(node), why) for node, why in left.items())
            lines = (f"\n  {count} x {op}: {why}" for (op, why), count in counts.items())
            warnings.warn("kgen leaves to PyTorch:" + "".join(lines), FallbackWarning, 2)
        return fx.GraphModule(self._graph, graph).forward if parts else self._graph.forward

    def _check(self, node: fx.Node) -> None:
        result = value_of(node)
        self._options.check_device(result.device)
        if any(value_of(operand).device != result.device for operand in node.all_input_nodes):
            raise UnsupportedError("its operands are on different devices")
        if integers_at_risk(node):  # to look at their values would mean waiting for the GPU
            raise UnsupportedError(ONLY_SMALL_INTEGERS)

    def _build(self, specs: list[Spec[fx.Node]]) -> list[Runner | str]:
        """For each spec its runner, or why the compiler refuses it."""
        options = self._options
        requests = [
            (spec.text("torch_compile", options.precision), value_of(spec.first_input).device)
            for spec in specs
        ]
        workers = 1 if options.tune else min(_MAX_COMMANDS_AT_ONCE, len(os.sched_getaffinity(0)))
        with ThreadPoolExecutor(workers) as pool:
            builds = {each: pool.submit(build, *each, options) for each in dict.fromkeys(requests)}

        runners: list[Runner | str] = []
        for text, device in requests:
            try:
                built = builds[text, device].result()
            except UnsupportedError as error:
                runners.append(str(error))
            else:
                built.warn_of_fallback()
                runners.append(Runner(built.program, device, options.frozen))
        return runners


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


def _caller(runner: Runner, spec: Spec[fx.Node]) -> Callable[..., object]:
    names = [*spec.inputs, *spec.weights]
    values = {name: value_of(node) for name, node in spec.outputs.items()}
    layouts = {name: (x.shape, x.stride()) for name, x in values.items()}
    permuted = [name for name, x in values.items() if order_in_program(x)]

    def kgen_part(*tensors: Tensor) -> dict[str, Tensor]:
        by_name = dict(zip(names, tensors, strict=True))
        outputs = runner(by_name, by_name)
        for name in permuted:
            outputs[name].as_strided_(*layouts[name])
        return {name: restride(output, layouts[name][1]) for name, output in outputs.items()}

    return kgen_part
