"""A whole module as one program."""

import threading
import warnings
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn
from torch.utils._pytree import tree_flatten, tree_unflatten

from kgen._errors import FallbackWarning, UnsupportedError
from kgen._export import Chain, Example, arguments_of, chain_of, name_of
from kgen._runner import Options, Runner, build, why_pytorch_must_run
from kgen._trace import signature_of


@dataclass
class _Case:
    """The module for one kind of call."""

    chain: Chain
    device: torch.device
    runner: Runner
    report: dict[str, Any]


class Compiled:
    """What `kgen.compile` returns. Call it as you would the module, with positional arguments.

    Attributes:
        module: The module, which still owns the weights.
        report: What `kgen compile --json` says of the example's program.
    """

    def __init__(self, module: nn.Module, example: Example, options: Options) -> None:
        self.module = module
        self._options = options
        self._cases: dict[object, _Case] = {}
        self._lock = threading.Lock()
        arguments = arguments_of(example)
        self.report = self._case_for(arguments, *tree_flatten(arguments)).report

    @torch.compiler.disable  # type: ignore[untyped-decorator]
    def __call__(self, *arguments: Any) -> Any:
        leaves, structure = tree_flatten(arguments)
        tensors = [leaf for leaf in leaves if isinstance(leaf, Tensor)]
        with self._lock:  # while one thread traces the module, its weights are stand-ins
            reason = why_pytorch_must_run((*tensors, *self.module.parameters()))
            if not reason and any(tensor.numel() == 0 for tensor in tensors):
                reason = "an input is empty"
            if not reason:
                case = self._case_for(arguments, leaves, structure)
                weights = case.chain.weights()
                reason = why_pytorch_must_run(weights.values())  # not all need be parameters
            if reason:
                message = f"PyTorch runs {type(self.module).__name__} in kgen's place: {reason}"
                warnings.warn(message, FallbackWarning, stacklevel=3)
                return self.module(*arguments)

        outputs = case.runner(_inputs_of(case.chain, leaves), weights)
        in_order = [outputs[name] for name in case.chain.spec.outputs]
        return tree_unflatten(in_order, case.chain.output_structure)

    def _case_for(self, arguments: tuple[Any, ...], leaves: list[Any], structure: object) -> _Case:
        modes = tuple(submodule.training for submodule in self.module.modules())
        key = structure, signature_of(leaves), modes
        if (case := self._cases.get(key)) is None:
            case = self._cases[key] = self._make_case(arguments, leaves)
        return case

    def _make_case(self, arguments: tuple[Any, ...], leaves: list[Any]) -> _Case:
        chain = chain_of(self.module, arguments)
        inputs = _inputs_of(chain, leaves)
        device = next(iter(inputs.values())).device
        self._options.check_device(device)
        for name, tensor in inputs.items():
            if not tensor.is_contiguous():
                raise UnsupportedError(f"{name} is not contiguous; give {name}.contiguous()")

        for case in self._cases.values():  # one program serves any batch that it can
            is_same = case.device == device and case.chain.spec.is_same_chain(chain.spec)
            if is_same and case.runner.takes(inputs):
                return _Case(chain, device, case.runner, case.report)

        text = chain.spec.text(name_of(self.module), self._options.precision)
        built = build(text, device, self._options)
        built.warn_of_fallback()
        runner = Runner(built.program, device, self._options.frozen)
        runner.bind(chain.weights())
        return _Case(chain, device, runner, built.report)


def _inputs_of(chain: Chain, leaves: list[Any]) -> dict[str, Tensor]:
    return {name: leaves[place] for name, place in chain.input_places.items()}


def compile(
    module: nn.Module,
    example: Example,
    *,
    precision: str = "tf32",
    tune: bool | str = False,
    frozen: bool = False,
    emulator: bool = False,
) -> Compiled:
    """The module as fused kernels: the cached winner's, or else the cost model's first choice.

    Args:
        example: The input, or a tuple of the arguments, on the device where it will run.
        precision: "tf32" or "fp32", for the products of convolutions and linear layers.
        tune: Tune first, unless the cache has a winner. A text such as "60s" is the budget.
        frozen: Pack the weights again only when PyTorch has recorded a change to them, and not on
            every call. It records none for writes through `.data`, or to inference tensors.
        emulator: Run CPU tensors on the emulator, which is slow and meant for tests.

    Raises:
        UnsupportedError: Lists each op that kgen lacks.
    """
    options = Options(precision=precision, tune=tune, frozen=frozen, emulator=emulator)
    return Compiled(module, example, options)
