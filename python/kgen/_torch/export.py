"""A whole module as one spec."""

import os
import re
from collections.abc import Mapping
from functools import partial
from typing import Any

import torch
from safetensors.torch import save_file
from torch import Tensor, fx, nn
from torch.utils._pytree import tree_map_only

from kgen._exported import Exported, write_files
from kgen._spec import Spec
from kgen._torch.batch import chain_at_larger_batch
from kgen._torch.chain import (
    Chain,
    Example,
    Given,
    chain_of,
    check_module,
    given_by,
    name_of,
    refusal,
)
from kgen._torch.runner import check_precision
from kgen._torch.signature import bits_of


def _check(module: nn.Module, chain: Chain) -> None:
    """A spec only computes. The rest of what a call does takes `kgen.compile`."""
    if chain.updates:
        name = (chain.inputs | chain.weights)[next(iter(chain.updates))]
        raise refusal(module, f"it changes an input or the module's state in place: {name}")
    if chain.changes_later:
        raise refusal(module, f"{chain.obstacle}, and the next one differs; call the module first")
    for node, tensor in chain.tensors.items():
        if type(tensor) not in (Tensor, nn.Parameter):
            raise refusal(module, f"{chain.weights[node]} is a {type(tensor).__name__}")


def _weights_of(chain: Chain, spec: Spec[fx.Node]) -> dict[str, Tensor]:
    """Copies, since safetensors refuses tensors that share memory."""
    values = chain.recipes.of(spec.weights.values()).run(chain.tensors)
    return {
        name: value.to("cpu", copy=True).resolve_neg().contiguous()
        for name, value in zip(spec.weights, values, strict=True)
    }


def _folds_batch(chain: Chain, other: Chain) -> bool:
    """Whether the batch goes into the values of a constant, as in `torch.ones(3) / len(x)`."""

    def folded(chain: Chain) -> list[Tensor]:
        nodes = chain.spec(chain.outputs).weights.values()
        return chain.recipes.of(n for n in nodes if n.op != "get_attr").run(chain.tensors)

    pairs = zip(folded(chain), folded(other), strict=True)
    return not all(torch.equal(bits_of(one), bits_of(larger)) for one, larger in pairs)


def spec_and_weights(module: nn.Module, given: Given) -> tuple[Spec[fx.Node], dict[str, Tensor]]:
    # One tensor given twice stands for two inputs.
    arguments = tree_map_only(Tensor, Tensor.detach, given)
    chain = chain_of(module, arguments)
    _check(module, chain)
    other = chain_at_larger_batch(module, arguments, chain)
    spec = chain.spec(chain.outputs)
    if not other or not spec.is_same_chain(other.spec(other.outputs)) or _folds_batch(chain, other):
        spec.fix_batch()
    return spec, _weights_of(chain, spec)


def export(
    module: nn.Module,
    example: Example = (),
    directory: str | os.PathLike[str] = ".",
    *,
    kwargs: Mapping[str, Any] | None = None,
    name: str | None = None,
    precision: str = "tf32",
) -> Exported:
    """Writes the module as NAME.yaml and NAME.safetensors, in place of any such files.

    Args:
        example: The input, or a tuple of the arguments. The tensors' values do not matter.
        kwargs: The example's keyword arguments.
        name: The spec's. By default it is the class's, in snake case.
        precision: "tf32", "fp32", "fp16" or "bf16", for the products of float32 layers.

    Raises:
        UnsupportedError: Lists each op that a spec cannot hold. Nothing is written.
    """
    check_module(module)
    check_precision(precision)
    name = name or name_of(module)
    if not re.fullmatch(r"(?!\.+$)[A-Za-z0-9_.-]{1,128}", name):
        raise ValueError(f"name is {name!r}; give up to 128 letters, digits, '_', '-' and '.'")
    spec, weights = spec_and_weights(module, given_by(example, kwargs))
    return write_files(directory, name, spec.text(name, precision), partial(save_file, weights))
