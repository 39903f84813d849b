"""A module's forward pass as a graph of ATen ops, free of side effects until its end."""

import math
import threading
import warnings
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, fx, nn
from torch.export.graph_signature import InputKind
from torch.utils._pytree import TreeSpec

from kgen._errors import UnsupportedError

aten = torch.ops.aten
RESHAPES = (aten.view, aten._unsafe_view, aten.reshape, aten.squeeze, aten.unsqueeze)
_TRACING = threading.RLock()  # torch.export keeps its state in globals


@dataclass
class Trace:
    module: fx.GraphModule  # takes the same arguments, and reads its weights as attributes
    input_names: list[str]  # of the leaves of the arguments, as `forward` calls them
    output_structure: TreeSpec


def trace(module: nn.Module, arguments: tuple[Any, ...]) -> Trace:
    """Holds for these shapes, and for the values of all that is not a tensor."""
    try:
        with _TRACING, torch.no_grad(), warnings.catch_warnings():
            warnings.simplefilter("ignore", FutureWarning)  # PyTorch's, about its own code
            # Decomposing nothing still replaces the ops that work in place.
            program = torch.export.export(module, arguments, strict=False).run_decompositions({})
            traced = program.module()
    except Exception as error:
        cause = f"{type(error).__name__}: {str(error).strip()}".splitlines()[0]
        raise UnsupportedError(f"torch.export cannot trace it ({cause})") from error

    graph = traced.graph
    for node in list(graph.nodes):
        if node.target in ("_guards_fn", aten._assert_tensor_metadata.default):
            graph.erase_node(node)
    for node in list(graph.nodes):
        _merge_flattened_softmax(node)
    graph.eliminate_dead_code()
    traced.recompile()
    inputs = program.graph_signature.input_specs
    names = [each.arg.name for each in inputs if each.kind is InputKind.USER_INPUT]
    return Trace(traced, names, program.call_spec.out_spec)


def signature_of(arguments: Iterable[Any]) -> tuple[object, ...]:
    """All about the arguments that a trace depends on."""
    return tuple(
        (each.shape, each.stride(), each.dtype, each.device)
        if isinstance(each, Tensor) and each.layout == torch.strided
        else (type(each), getattr(each, "shape", each))
        for each in arguments
    )


def op_of(node: fx.Node) -> Any:
    """`aten.add` for any of its overloads."""
    return getattr(node.target, "overloadpacket", node.target)


def value_of(node: fx.Node) -> Any:
    """A tensor without data. Of an op that gives several, the first."""
    value = node.meta.get("val")
    return value[0] if isinstance(value, tuple | list) and value else value


def softmax_over(x: Tensor, first: int, last: int, log: bool) -> Tensor:
    """One softmax over a run of axes, which a spec can say and ATen cannot."""
    softmax = torch.log_softmax if log else torch.softmax
    return softmax(x.flatten(first, last), first).view(x.shape)


def _merge_flattened_softmax(node: fx.Node) -> None:
    """`x.flatten(2).softmax(2).view_as(x)` becomes `softmax_over`, which fuses better."""
    if op_of(node) not in RESHAPES:
        return
    softmax = node.all_input_nodes[0]
    if op_of(softmax) not in (aten.softmax, aten.log_softmax) or len(softmax.args) != 2:
        return
    flat, dim = softmax.args
    if not isinstance(flat, fx.Node) or op_of(flat) not in RESHAPES or softmax.kwargs:
        return
    x = flat.all_input_nodes[0]
    shape, flat_shape = value_of(x).shape, value_of(flat).shape
    is_static = all(isinstance(size, int) for size in (*shape, *value_of(node).shape))
    if not is_static or not flat_shape or shape != value_of(node).shape:
        return

    assert isinstance(dim, int)
    before = math.prod(flat_shape[: dim % len(flat_shape)])
    runs = [
        (first, last)
        for first in range(len(shape))
        for last in range(first, len(shape))
        if (math.prod(shape[:first]), math.prod(shape[first : last + 1]))
        == (before, flat_shape[dim])
    ]
    if runs:  # they differ only by axes of size 1, and the last leaves the batch out
        node.target = softmax_over
        node.args = (x, *runs[-1], op_of(softmax) is aten.log_softmax)
