"""Making one trace hold for every batch, where Dynamo's graph takes any.

A trace has numbers where that graph has symbols. A second trace, with one more sample, shows which
of them come from the batch. If the graph's own sizes are all linear in the batch, then so are those
numbers, and two values of each give it for any batch.
"""

from collections.abc import Collection, Sequence
from typing import Any

import torch
from torch import Tensor, fx
from torch.utils._pytree import tree_leaves

from kgen._torch.graph import (
    Kept,
    aten,
    batch_axis_of,
    is_constant,
    is_op,
    leaves_of,
    op_of,
    set_leaves,
    tensors_in,
    value_of,
)
from kgen._torch.ops import can_translate, translate
from kgen._torch.signature import signature_of

DEPENDS_ON_BATCH = "it mixes samples or counts them, and their number varies"
_SYMBOLS = (torch.SymInt, torch.SymFloat, torch.SymBool)


def _expression_of(size: Any) -> Any:
    """Of a size in Dynamo's graph. None if it is a constant."""
    is_symbolic = isinstance(size, _SYMBOLS) and size.node.expr.free_symbols
    return size.node.expr if is_symbolic else None


class DynamicBatch:
    """The batch of a call is the first size of the first input for which that may vary.

    Attributes:
        is_linear: Whether each number in the graph, and each size, is so in the batch.
    """

    def __init__(self, graph: fx.Graph, guarded: Collection[int]) -> None:
        """`guarded` has the places of the arguments that never vary."""
        self._guarded = guarded
        self._firsts: dict[int, Any] = {}  # by a tensor's place, the symbol of its first size
        self._sizes: dict[int, Any] = {}  # by a number's place, its symbol
        for place, node in enumerate(graph.find_nodes(op="placeholder")):
            example = node.meta.get("example_value")
            if not isinstance(example, Tensor):
                self._sizes[place] = _expression_of(example)
            elif place not in guarded and example.ndim and example.layout == torch.strided:
                first = _expression_of(example.shape[0])
                if first is not None and first.is_Symbol:
                    self._firsts[place] = first
        self.is_linear = bool(self._firsts) and _is_linear(graph, set(self._firsts.values()))

    def of(self, arguments: Sequence[Any]) -> int | None:
        """None if it is below 2, where ops broadcast and squeeze it."""
        batch = len(arguments[self.place]) if self._firsts else 0
        return batch if batch > 1 else None

    @property
    def place(self) -> int:
        return min(self._firsts)

    def _places_in(self, arguments: Sequence[Any]) -> list[int]:
        tensors = [at for at in self._firsts if len(arguments[at]) == self.of(arguments)]
        symbols = {self._firsts[place] for place in tensors}
        return tensors + [place for place, symbol in self._sizes.items() if symbol in symbols]

    def signature_without(self, arguments: Sequence[Any]) -> tuple[object, ...]:
        """Equal for the calls that differ only in their batch."""
        places = self._places_in(arguments)
        tensors = tensors_in([arguments[place] for place in places])
        known = {*places, *self._guarded}
        return (
            *places,
            *((x.dtype, x.device, x.shape[1:], x.stride()) for x in tensors),
            signature_of(each for place, each in enumerate(arguments) if place not in known),
        )

    def larger(self, arguments: Sequence[Any]) -> list[Any]:
        """With one more sample, and without values."""
        larger = list(arguments)
        for place in self._places_in(arguments):
            if isinstance(x := arguments[place], Tensor):
                larger[place] = x.new_empty_strided((len(x) + 1, *x.shape[1:]), x.stride())
            else:
                larger[place] += 1
        return larger


def _is_linear(graph: fx.Graph, symbols: set[Any]) -> bool:
    leaves = tree_leaves([node.meta.get("example_value") for node in graph.nodes])
    sizes = (size for x in tensors_in(leaves) for size in (*x.shape, x.numel()))
    for expression in {_expression_of(each) for each in (*leaves, *sizes)} - {None}:
        if not symbols.isdisjoint(expression.free_symbols):
            polynomial = not expression.is_Relational and expression.is_polynomial(*symbols)
            if not polynomial or expression.as_poly(*symbols).total_degree() > 1:
                return False
    return True


def depends_on_batch(node: fx.Node) -> bool:
    """Whether a program with this op would take only one batch. `mark_batch` decides."""
    return bool(node.meta.get("depends_on_batch"))


def mark_batch(graph: fx.Graph, larger: fx.Graph, batch: int) -> bool:
    """Notes in both traces where each tensor has the batch, and which ops depend on it. Says
    whether `free_batch` may follow."""
    if not _have_same_calls(graph, larger):
        return False
    irregular: set[fx.Node] = set()  # they grow, but not as a row of samples does
    is_regular: bool = graph.output_node().meta["readings"] == larger.output_node().meta["readings"]
    for node, other in zip(graph.nodes, larger.nodes, strict=True):
        ours, theirs = _sizes_of(node), _sizes_of(other)
        axes = [axis for axis, (a, b) in enumerate(zip(ours, theirs, strict=False)) if a != b]
        if len(axes) == 1 and ours[axes[0]] * (batch + 1) == theirs[axes[0]] * batch:
            for each in node, other:
                each.meta.update(batch_axis=axes[0], rows_per_sample=ours[axes[0]] // batch)
        elif ours != theirs:
            irregular.add(node)
        if is_op(node) and not is_constant(node) and can_translate(node):
            is_irregular = not irregular.isdisjoint((node, *node.all_input_nodes))
            if is_irregular or _mixes_samples(node) or _ops_of(node) != _ops_of(other):
                node.meta["depends_on_batch"] = other.meta["depends_on_batch"] = True
                is_regular &= op_of(node) is aten.expand  # a roll's slices, for one, are not linear
    return is_regular


def _have_same_calls(graph: fx.Graph, larger: fx.Graph) -> bool:
    def calls(graph: fx.Graph) -> list[object]:
        return [(n.name, n.op, id(n.meta.get("program")), n.meta.get("call")) for n in graph.nodes]

    return calls(graph) == calls(larger)


def _sizes_of(node: fx.Node) -> list[int]:
    """With -1 for one that depends on data."""
    shape = value.shape if isinstance(value := value_of(node), Tensor) else ()
    return [size if isinstance(size, int) else -1 for size in shape]


def _ops_of(node: fx.Node) -> str | None:
    return repr(translate(node).ops) if can_translate(node) else None


def _mixes_samples(node: fx.Node) -> bool:
    if batch_axis_of(node) is None:
        return any(batch_axis_of(operand) is not None for operand in node.all_input_nodes)
    step = translate(node)
    if (axis := batch_axis_of(step.source)) is None:
        return False
    rank = value_of(step.source).ndim
    along = (op.arguments.get("dim", []) for op in step.ops if op.name != "unsqueeze")
    has_own_statistics = any(op.arguments.get("training") for op in step.ops)
    return has_own_statistics or any(dim % rank == axis for dim in tree_leaves(list(along)))


def free_batch(graph: fx.Graph, larger: fx.Graph, place: int, batch: int) -> bool:
    """Makes `graph` compute its numbers from the first size of the argument at `place`, unless the
    two differ in more than integers. Their stretches must be calls by now."""
    if not _have_same_calls(graph, larger):
        return False
    pairs = [
        (node, leaves_of(node), leaves_of(other))
        for node, other in zip(graph.nodes, larger.nodes, strict=True)
    ]
    if any(_outline_of(ours) != _outline_of(theirs) for _, ours, theirs in pairs):
        return False

    source = graph.find_nodes(op="placeholder")[place]
    for node, ours, theirs in pairs:
        leaves = []
        for one, other in zip(ours, theirs, strict=True):
            if type(one) is int and (slope := other - one):
                with graph.inserting_before(node):
                    one = graph.call_function(_size_for, (source, slope, one - slope * batch))
                one.meta["kept"] = Kept(None, has_effects=False)
            leaves.append(one)
        set_leaves(node, leaves)
    return True


def _size_for(x: Tensor, slope: int, offset: int) -> int:
    return x.shape[0] * slope + offset


def _outline_of(leaves: list[Any]) -> list[object]:
    return [int if type(leaf) is int else repr(leaf) for leaf in leaves]
