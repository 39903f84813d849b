"""The nodes of a trace that no input's values reach, and computing them with PyTorch."""

import collections
from collections.abc import Iterable, Mapping
from typing import Any

import torch
from torch import Tensor, fx
from torch.utils._python_dispatch import _disable_current_modes

from kgen._torch.graph import (
    aten,
    is_constant,
    is_random,
    is_view,
    memories_of,
    memory_of,
    op_of,
    written_by,
)


class Constancy:
    """Marks the constant nodes as they are recorded.

    A constant may be built in place, as a mask that is filled slice by slice. It is finished once
    something that varies has read it, and a later write varies too. So whatever reads a constant
    sees the value that it has after all the constant nodes have run.
    """

    def __init__(self) -> None:
        self._varying: set[int] = set()  # memories, as are the others
        self._finished: set[int] = set()

    def varies(self, tensor: Tensor) -> bool:
        return memory_of(tensor) in self._varying

    def visit(self, node: fx.Node) -> None:
        read, written = memories_of(*node.all_input_nodes), memories_of(*written_by(node))
        if "kept" in node.meta and node.meta["kept"].has_effects:
            written = read
        is_op = node.op == "call_function" and "kept" not in node.meta and not is_random(node)
        is_op &= not isinstance(node.target, torch._ops.HigherOrderOperator)
        is_op &= node.meta["val"] is not None
        if is_constant(node):  # a weight or a literal, which no constant may write to
            self._finished |= memories_of(node)
        elif is_op and not read & self._varying and not written & self._finished:
            node.meta["is_constant"] = True
        else:
            self._varying |= memories_of(node) | written
            self._finished |= read


class Recipes:
    """For the constants of a graph as it is now."""

    def __init__(self, graph: fx.Graph) -> None:
        self._writers: dict[int, list[fx.Node]] = collections.defaultdict(list)
        for node in filter(is_constant, graph.nodes):
            for memory in memories_of(*written_by(node)):
                self._writers[memory].append(node)

    def is_overwritten(self, node: fx.Node) -> bool:
        return not memories_of(node).isdisjoint(self._writers)

    def of(self, results: Iterable[fx.Node]) -> "Recipe":
        pending = list(results := list(results))
        found = set(pending)
        while pending:
            node = pending.pop()
            writers = (w for memory in memories_of(node) for w in self._writers.get(memory, ()))
            new = {*node.all_input_nodes, *writers} - found
            found |= new
            pending += new
        return Recipe(sorted(found), results)


class Recipe:
    """The ops that make some constants.

    Attributes:
        weights: The tensors that it reads and that may change. Without any, it is `is_fixed`.
    """

    def __init__(self, nodes: list[fx.Node], results: list[fx.Node]) -> None:
        given = [node for node in nodes if node.op == "get_attr"]
        self.weights = [node for node in given if "literal" not in node.meta]
        self._literals = {node: node.meta["literal"] for node in given if "literal" in node.meta}
        self._ops = [node for node in nodes if node.op != "get_attr"]
        self._results = results

    @property
    def is_fixed(self) -> bool:
        return not self.weights

    @property
    def outline(self) -> list[object]:
        """Its ops and their numbers. Nothing for a range or a view of one, whose ends tell all."""
        if all(is_view(node) or op_of(node) is aten.arange for node in self._ops):
            return []
        return [(node.target, repr(node.args), repr(node.kwargs)) for node in self._ops]

    def run(self, weights: Mapping[fx.Node, Tensor]) -> list[Tensor]:
        """The trace has the casts of autocast already."""
        values: dict[fx.Node, Any] = self._literals | {node: weights[node] for node in self.weights}
        with (
            _disable_current_modes(),
            torch._C.DisableTorchFunction(),
            torch._C._DisableAutocast(),
            torch.no_grad(),
        ):
            for node in self._ops:
                args, kwargs = fx.map_arg((node.args, node.kwargs), values.__getitem__)
                values[node] = node.target(*args, **kwargs)  # type: ignore[operator]
            return [values[node].detach() for node in self._results]
