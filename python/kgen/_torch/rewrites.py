"""Bringing a trace into the form that specs are written from."""

import collections
import math

import torch
from torch import Tensor, fx

from kgen._torch.formats import DTYPES
from kgen._torch.graph import (
    RESHAPES,
    aten,
    has_effects,
    is_cast,
    is_reshape,
    memories_of,
    named_arguments,
    op_of,
    outer_nodes,
    value_of,
    written_by,
)

_CONTRACTIONS = (
    *(aten.conv1d, aten.conv2d, aten.conv3d, aten.linear),
    *(aten.conv_transpose1d, aten.conv_transpose2d, aten.conv_transpose3d),
)
_NORMS = (aten.batch_norm, aten.instance_norm, aten.group_norm, aten.layer_norm)


def bind_weight_casts(graph: fx.Graph) -> None:
    """Marks the casts that a program does by itself when it packs its weights, as autocast's are.

    A convolution or linear layer rounds its weights to its input's type, and a norm takes any type
    for float32. The casts stay in the graph, in case PyTorch has to run those layers. This must
    come before `hide_writes`.
    """
    for cast in filter(is_cast, graph.nodes):
        is_of_floats = value_of(cast.all_input_nodes[0]).dtype in DTYPES.values()
        if is_of_floats and cast.users and all(_binds(user, cast) for user in cast.users):
            cast.meta["runs_at_binding"] = not _may_change_before_use(cast)


def _binds(layer: fx.Node, cast: fx.Node) -> bool:
    kinds = _CONTRACTIONS + (_NORMS if value_of(cast).dtype == torch.float32 else ())
    is_layer = op_of(layer) in kinds and "kept" not in layer.meta
    return is_layer and named_arguments(layer)["input"] is not cast and not written_by(layer)


def _may_change_before_use(cast: fx.Node) -> bool:
    """Whether its operand may, since the layers will read that in its place."""
    memory, last = memories_of(*cast.all_input_nodes), max(cast.users)
    node = cast
    while (node := node.next) is not last:
        if has_effects(node) if "kept" in node.meta else memory & memories_of(*written_by(node)):
            return True
    return False


def hide_writes(graph: fx.Graph, candidates: set[fx.Node], outer: bool) -> dict[fx.Node, fx.Node]:
    """Lets an in-place op pass for one that makes a new tensor, where nothing can tell.

    Whatever reads that memory later is made to read the op's result. So the op must write all of
    the memory, and the readers must see it at most reshaped. Writes to arguments and weights are
    hidden only if `outer` is set. For each of those, this gives the node of its last value, which
    the caller must store.
    """
    owners = {memory: node for node in outer_nodes(graph) for memory in memories_of(node)}
    sharers: dict[int, list[fx.Node]] = collections.defaultdict(list)
    bases: dict[fx.Node, fx.Node] = {}  # of the nodes so far: the tensor that each only reshapes
    updates = {}

    def visit(node: fx.Node, source: fx.Node | None) -> None:
        bases[node] = bases[source] if source else node
        for memory in memories_of(node):
            sharers[memory].append(node)

    for node in list(graph.nodes):
        written = written_by(node)
        if node not in candidates or len(written) != 1:
            visit(node, node.all_input_nodes[0] if is_reshape(node) else None)
            continue

        (target,), (memory,) = written, memories_of(node)
        visit(node, target)
        value, owner = value_of(node), owners.get(memory)
        stale = [
            each
            for each in sharers[memory]
            if each is not node and any(user not in bases for user in each.users)
        ]
        if owner:
            is_allowed = outer and _share_base(owner, node, bases)
        else:
            reshapes = (value_of(each) for each in sharers[memory] if bases[each] is bases[node])
            is_allowed = any(x.nbytes == value.untyped_storage().nbytes() for x in reshapes)
        if not is_allowed or not all(_share_base(each, node, bases) for each in stale):
            continue

        node.meta["is_write_hidden"] = True
        node.kwargs = {name: given for name, given in node.kwargs.items() if name != "out"}
        if owner:
            updates[owner] = node
        for old in stale:
            readers = [user for user in old.users if user not in bases]
            with graph.inserting_after(node):
                new = graph.call_function(aten.view.default, (node, list(value_of(old).shape)))
            new.meta["val"] = value_of(old)
            visit(new, node)
            for reader in readers:
                reader.replace_input_with(old, new)
    return updates


def _share_base(one: fx.Node, other: fx.Node, bases: dict[fx.Node, fx.Node]) -> bool:
    """An `out=` tensor may have been resized."""
    return bases[one] is bases[other] and value_of(one).numel() == value_of(other).numel()


def drop_dead_ops(graph: fx.Graph) -> None:
    """Also those that write to memory which nothing reads again."""
    read = memories_of(*outer_nodes(graph))
    for node in reversed(graph.nodes):
        written = written_by(node)
        matters = read & memories_of(*written) if written else has_effects(node)
        if node.users or matters or node.op != "call_function" or "kept" in node.meta:
            read |= memories_of(*node.all_input_nodes)
        else:
            graph.erase_node(node)


def softmax_over(x: Tensor, first: int, last: int, log: bool) -> Tensor:
    """One softmax over a run of axes, which a spec can say and ATen cannot."""
    softmax = torch.log_softmax if log else torch.softmax
    return softmax(x.flatten(first, last), first).view(x.shape)


def merge_flattened_softmaxes(graph: fx.Graph) -> None:
    """`x.flatten(2).softmax(2).view_as(x)` becomes `softmax_over`, which fuses better."""
    for node in list(graph.nodes):
        if is_reshape(node) and op_of(node) in RESHAPES:
            _merge_softmax(node, node.all_input_nodes[0])


def _merge_softmax(node: fx.Node, softmax: fx.Node) -> None:
    if op_of(softmax) not in (aten.softmax, aten.log_softmax) or "kept" in softmax.meta:
        return
    if len(softmax.args) != 2 or softmax.kwargs or len(softmax.users) != 1:
        return
    flat, dim = softmax.args
    if not isinstance(flat, fx.Node) or not is_reshape(flat):
        return
    x = flat.all_input_nodes[0]
    shape, flat_shape = value_of(x).shape, value_of(flat).shape
    values = [value_of(each) for each in (x, flat, softmax, node)]
    is_static = all(isinstance(size, int) for value in values for size in value.shape)
    is_bit_cast = len({value.dtype for value in values}) > 1
    if not is_static or is_bit_cast or not flat_shape or shape != value_of(node).shape:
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
        node.meta = softmax.meta | {"val": node.meta["val"]}
        node.args = (x, *runs[-1], op_of(softmax) is aten.log_softmax)
        softmax.append(node)  # x may be written to in between
