"""A whole module as one spec."""

import operator
import os
import re
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import torch
from safetensors.torch import save_file
from torch import Tensor, fx, nn
from torch.utils._pytree import TreeSpec, tree_leaves, tree_map_only

from kgen._errors import UnsupportedError
from kgen._ops import describe, translate
from kgen._runner import check_precision
from kgen._spec import Spec, write_spec
from kgen._trace import trace, value_of

Example = Tensor | tuple[Any, ...]


@dataclass
class Chain:
    spec: Spec
    input_places: dict[str, int]  # among the leaves of the arguments
    weight_readers: dict[str, Callable[[], Tensor]]  # each gives what the module holds now
    output_structure: TreeSpec

    def weights(self) -> dict[str, Tensor]:
        return {name: read() for name, read in self.weight_readers.items()}


def arguments_of(example: Example) -> tuple[Any, ...]:
    return example if isinstance(example, tuple) else (example,)


def name_of(module: nn.Module) -> str:
    """ConvReLU is conv_relu."""
    name = re.sub(r"(?<=[a-z0-9])(?=[A-Z][a-z])", "_", type(module).__name__)
    return re.sub(r"[^a-z0-9_]", "_", name.lower())[:128]


def chain_of(module: nn.Module, arguments: tuple[Any, ...]) -> Chain:
    if not isinstance(module, nn.Module):
        raise TypeError(f"kgen needs an nn.Module, not a {type(module).__name__}")
    try:
        return _chain_of(module, arguments)
    except UnsupportedError as error:
        raise UnsupportedError(
            f"{type(module).__name__} cannot be one kgen spec: {error}\n"
            'torch.compile(module, backend="kgen") runs the parts that can be.'
        ) from error.__cause__


def _chain_of(module: nn.Module, arguments: tuple[Any, ...]) -> Chain:
    traced = trace(module, arguments)
    nodes = list(traced.module.graph.nodes)
    weights = {node: str(node.target) for node in nodes if node.op == "get_attr"}
    steps, refusals = [], []
    for node in nodes:
        if node.op.startswith("call_"):
            try:
                steps.append(translate(node))
                if not weights.keys() >= set(steps[-1].weights):
                    raise UnsupportedError("its weights are computed; make them parameters")
            except UnsupportedError as error:
                refusals.append(f"\n  {describe(node)}: {error}")
    if refusals:
        raise UnsupportedError("it has these ops:" + "".join(dict.fromkeys(refusals)))

    placeholders = [node for node in nodes if node.op == "placeholder"]
    inputs = {n: name for n, name in zip(placeholders, traced.input_names, strict=True) if n.users}
    outputs = tree_leaves(nodes[-1].args[0])
    if not inputs or not outputs or not all(isinstance(node, fx.Node) for node in outputs):
        raise UnsupportedError("it must use a tensor that it is given, and return only tensors")
    if any(getattr(value_of(node), "dtype", None) != torch.float32 for node in outputs):
        raise UnsupportedError("it must return float32 tensors")

    spec = write_spec(steps, inputs, weights, outputs)
    return Chain(
        spec,
        {name: placeholders.index(node) for name, node in spec.inputs.items()},
        {
            name: _reader(weights[node], module, traced.module)
            for name, node in spec.weights.items()
        },
        traced.output_structure,
    )


def _reader(path: str, module: nn.Module, traced: nn.Module) -> Callable[[], Tensor]:
    read = operator.attrgetter(path)
    try:
        read(module)
    except AttributeError:  # a constant that `forward` makes
        module = traced
    return lambda: read(module)


def _takes_other_batches(module: nn.Module, arguments: tuple[Any, ...], chain: Chain) -> bool:
    """A trace does not show where the batch went into a number, as in `x / len(x)`. Two do."""
    shape = chain.spec.first_input.shape
    if not shape:
        return True  # a scalar fixes the batch by itself
    batch = shape[0]

    def grown(x: Tensor) -> Tensor:
        return x.new_empty(batch + 1, *x.shape[1:]) if x.shape[:1] == (batch,) else x

    try:
        other = chain_of(module, tree_map_only(Tensor, grown, arguments))
    except UnsupportedError:
        return False
    return chain.spec.is_same_chain(other.spec)


class Exported(NamedTuple):
    spec: Path
    weights: Path


def export(
    module: nn.Module,
    example: Example,
    directory: str | os.PathLike[str] = ".",
    *,
    name: str | None = None,
    precision: str = "tf32",
) -> Exported:
    """Writes the module as NAME.yaml and NAME.safetensors, in place of any such files.

    Args:
        example: The input, or a tuple of the arguments. Only the tensors' shapes matter.
        name: The spec's. By default it is the class's, in snake case.
        precision: "tf32" or "fp32", for the products of convolutions and linear layers.

    Raises:
        UnsupportedError: Lists each op that a spec cannot hold. Nothing is written.
    """
    check_precision(precision)
    name = name or name_of(module)
    if not re.fullmatch(r"(?!\.+$)[A-Za-z0-9_.-]{1,128}", name):
        raise ValueError(f"name is {name!r}; give up to 128 letters, digits, '_', '-' and '.'")
    arguments = arguments_of(example)
    chain = chain_of(module, arguments)
    if not _takes_other_batches(module, arguments, chain):
        chain.spec.fix_batch()

    paths = Exported(Path(directory, f"{name}.yaml"), Path(directory, f"{name}.safetensors"))
    paths.spec.parent.mkdir(parents=True, exist_ok=True)
    # Copies, since safetensors refuses tensors that share memory.
    weights = {
        key: weight.detach().to("cpu", copy=True).contiguous()
        for key, weight in chain.weights().items()
    }
    save_file(weights, paths.weights)
    paths.spec.write_text(chain.spec.text(name, precision))
    return paths
