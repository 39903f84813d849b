"""A whole module as one program."""

import threading
from collections.abc import Mapping
from typing import Any

import torch
from torch import Tensor, nn
from torch.utils._pytree import tree_flatten

from kgen._errors import Error, UnsupportedError
from kgen._torch.autocast import autocast_state
from kgen._torch.batch import chain_at_larger_batch, moves_batch
from kgen._torch.chain import Chain, Example, Given, chain_of, check_module, given_by, name_of
from kgen._torch.folded import Folded
from kgen._torch.formats import has_format
from kgen._torch.graph import value_of
from kgen._torch.integers import ONLY_SMALL_INTEGERS, are_small, integers_to_watch
from kgen._torch.memory import is_capturing
from kgen._torch.messages import logger, warn
from kgen._torch.programs import Ready, prepare
from kgen._torch.results import Results
from kgen._torch.runner import Options, why_pytorch_must_run
from kgen._torch.signature import bits_of, form_of, signature_of
from kgen._torch.state import State
from kgen._torch.steps import needed_by


class _Case:
    """The module for one kind of call.

    A call is given a row of tensors: the leaves of its arguments, those of the module's state, and
    the constants. The case knows only places in that row, so it outlives a replaced weight.
    """

    program: Ready

    def __init__(self, chain: Chain, leaves: list[Any], state: State) -> None:
        known = {id(tensor) for tensor in state.tensors}
        self.constants = [tensor for tensor in chain.tensors.values() if id(tensor) not in known]
        weights = enumerate([*state.tensors, *self.constants], len(leaves))
        place_of = {id(tensor): place for place, tensor in weights}
        weight_places = {node: place_of[id(tensor)] for node, tensor in chain.tensors.items()}
        places = chain.input_places | weight_places

        self.obstacle = chain.obstacle
        self.results = Results(chain, places)
        computed = self.results.computed
        watched = integers_to_watch(needed_by(computed, chain.steps))
        outputs = [*computed, *(node for node in watched if node not in computed)]
        self._watched = list(map(outputs.index, watched))
        self.spec = chain.spec(outputs or chain.outputs)
        self.used = list(places.values())
        self.inputs = {name: places[node] for name, node in self.spec.inputs.items()}
        weights_by_name = self.spec.weights.items()
        self._weights = {name: places[node] for name, node in weights_by_name if node in places}
        folded = {name: node for name, node in weights_by_name if node not in places}
        self._folded = Folded(folded, chain.recipes, places, value_of(self.spec.first_input).device)
        self._forms = {weight_places[node]: form_of(x) for node, x in chain.tensors.items()}
        self._bits = {weight_places[node]: bits_of(chain.tensors[node]) for node in chain.read}

    def given(self, leaves: list[Any], state: State) -> list[Any]:
        return [*leaves, *state.tensors, *self.constants]

    def fits(self, given: list[Any]) -> bool:
        """A weight can take other values or another form, and stay the same object."""
        return all(form_of(given[place]) == form for place, form in self._forms.items()) and all(
            torch.equal(bits_of(given[place]), bits) for place, bits in self._bits.items()
        )

    def why_pytorch_must_run(self, given: list[Any]) -> str | None:
        if reason := self.obstacle or why_pytorch_must_run(given[place] for place in self._forms):
            return reason
        if self.results.overlap(given, self.used):
            return "it changes a tensor in place that shares its memory with another"
        return None

    def weights(self, given: list[Any], frozen: bool) -> dict[str, Tensor]:
        return _named(self._weights, given) | self._folded.values(given, frozen)

    def outputs(self, given: list[Any]) -> list[Tensor] | None:
        """What `results` takes, or None if an integer was too large. Nothing is changed yet."""
        if not self.results.computed:
            return []
        runner = self.program.runner
        by_name = runner(_named(self.inputs, given), self.weights(given, runner.frozen))
        outputs = [by_name[name] for name in self.spec.outputs]
        is_checked = self._watched and not is_capturing()
        if is_checked and not are_small(outputs[index] for index in self._watched):
            return None
        return outputs[: len(self.results.computed)]


def _named(places: dict[str, int], given: list[Any]) -> dict[str, Tensor]:
    return {name: given[place] for name, place in places.items()}


def _flatten(arguments: Given) -> tuple[list[Any], object]:
    leaves = [*arguments[0], *arguments[1].values()]
    if all(type(each) is Tensor for each in leaves):  # the usual case, and much the quicker
        return leaves, tuple(arguments[1])
    return tree_flatten(arguments)


class Compiled:
    """What `kgen.compile` returns. Call it as you would the module.

    Attributes:
        module: The module, which still owns the weights.
        report: What `kgen compile --json` says of the example's program.
    """

    def __init__(self, module: nn.Module, example: Given, options: Options) -> None:
        check_module(module)
        self.module = module
        self._options = options
        self._state = State(module)
        self._cases: dict[object, _Case] = {}  # for that state
        self._programs: list[Ready] = []  # all are kept: a CUDA graph may launch any
        self._lock = threading.RLock()
        self.report = self._case_for(example, *_flatten(example))[0].program.report

    @torch.compiler.disable  # type: ignore[untyped-decorator]
    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        arguments = args, kwargs
        leaves, structure = _flatten(arguments)
        tensors = [leaf for leaf in leaves if isinstance(leaf, Tensor)]
        with self._lock:  # a trace takes whatever changes meanwhile for its own doing
            self._follow_module()
            reason = why_pytorch_must_run((*tensors, *self._state.parameters))
            if not reason and any(tensor.numel() == 0 for tensor in tensors):
                reason = "an input is empty"
            if not reason:
                case, given = self._case_for(arguments, leaves, structure)
                reason = case.why_pytorch_must_run(given)
        if not reason and (outputs := case.outputs(given)) is not None:
            return case.results(given, outputs)

        reason = reason or f"it computes with a large integer, and {ONLY_SMALL_INTEGERS}"
        warn(f"PyTorch runs {type(self.module).__name__} in kgen's place: {reason}")
        with self._lock:
            return self.module(*args, **kwargs)

    def _follow_module(self) -> None:
        if not self._state.is_current(self.module):
            before, self._state = self._state, State(self.module)
            if self._state.signature != before.signature:
                changes = ", ".join(before.changes(self._state))
                logger.info("%s is traced again for %s", type(self.module).__name__, changes)
                self._cases.clear()

    def _case_for(
        self, arguments: Given, leaves: list[Any], structure: object
    ) -> tuple[_Case, list[Any]]:
        key = structure, signature_of(leaves), autocast_state()
        case = self._cases.get(key)
        if case is None or not case.fits(given := case.given(leaves, self._state)):
            chain = chain_of(self.module, arguments)
            if moves_batch(chain):
                chain_at_larger_batch(self.module, arguments, chain)
            case = _Case(chain, leaves, self._state)
            given = case.given(leaves, self._state)
            case.program = self._program_for(case, given)
            self._cases[key] = case
        return case, given

    def _program_for(self, case: _Case, given: list[Any]) -> Ready:
        self._options.check_device(value_of(case.spec.first_input).device)
        for name, tensor in _named(case.inputs, given).items():
            if not has_format(tensor):
                raise UnsupportedError(
                    f"{name} of shape {list(tensor.shape)} has strides {list(tensor.stride())}, "
                    f"but kgen takes contiguous or channels_last ones; give {name}.contiguous()"
                )

        for program in self._programs:  # one serves any batch that it can
            if program.serves(case.spec):
                return program

        (new,) = prepare([case.spec], name_of(self.module), self._options)
        if isinstance(new, Error):
            raise new
        new.runner.bind(case.weights(given, self._options.frozen))
        self._programs.append(new)
        return new


def compile(
    module: nn.Module,
    example: Example = (),
    *,
    kwargs: Mapping[str, Any] | None = None,
    precision: str = "tf32",
    tune: bool | str = False,
    frozen: bool = False,
    emulator: bool = False,
) -> Compiled:
    """The module as fused kernels: the cached winner's, or else the cost model's first choice.

    Args:
        example: The input, or a tuple of the arguments, on the device where it will run.
        kwargs: The example's keyword arguments.
        precision: "tf32", "fp32", "fp16" or "bf16", for the products of float32 layers.
        tune: Tune first, unless the cache has a winner. A text such as "60s" is the budget.
        frozen: Pack the weights again only when PyTorch has recorded a change to them, and not on
            every call. It records none for writes through `.data`, or to inference tensors.
        emulator: Run CPU tensors on the emulator, which is slow and meant for tests.

    Raises:
        UnsupportedError: Lists each op that kgen lacks, or names the state that it cannot keep.
    """
    options = Options(precision=precision, tune=tune, frozen=frozen, emulator=emulator)
    return Compiled(module, given_by(example, kwargs), options)
