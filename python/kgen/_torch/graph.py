"""What the nodes of a trace say. A trace is an FX graph of ATen ops, views and in-place ops too."""

import operator
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, fx
from torch.fx.node import map_aggregate
from torch.utils._pytree import tree_leaves

from kgen import _spec
from kgen._torch import formats

aten = torch.ops.aten
RESHAPES = (aten.view, aten._unsafe_view, aten._reshape_alias, aten.squeeze, aten.unsqueeze)
_IN_ORDER = (*RESHAPES, aten.alias, aten.detach)
VIEWS = (*_IN_ORDER, aten.slice, aten.select, aten.permute, aten.transpose, aten.t, aten.expand)
_ELEMENTWISE = (aten.clone, aten._to_copy, aten.where, aten.masked_fill, aten.masked_fill_)


@dataclass
class Kept:
    """The `meta["kept"]` of a node of Dynamo's that stays as the model wrote it."""

    refusal: str | None  # None if there is nothing in it for kgen to compute
    has_effects: bool
    written: set[int] | None = None  # the memories, if writes to them are its only effects


def op_of(node: fx.Node) -> Any:
    """`aten.add` for any of its overloads."""
    return getattr(node.target, "overloadpacket", node.target)


def is_view(node: fx.Node) -> bool:
    return op_of(node) in VIEWS and "kept" not in node.meta


def is_reshape(node: fx.Node) -> bool:
    """Whether it is a view of all its operand's elements, in their order."""
    if not is_view(node):
        return False
    return op_of(node) in _IN_ORDER or lie_alike(value_of(node.all_input_nodes[0]), value_of(node))


def lie_alike(one: Tensor, other: Tensor) -> bool:
    """Whether the two are the same elements in the same order."""
    first, second = (
        (memory_of(x), x.storage_offset(), formats.order_of(x), x.dtype, x.is_neg(), x.is_conj())
        if x.layout == torch.strided and isinstance(x.numel(), int)
        else None
        for x in (one, other)
    )
    return first is not None and first == second


def is_elementwise(node: fx.Node) -> bool:
    return op_of(node) in _ELEMENTWISE or torch.Tag.pointwise in getattr(node.target, "tags", ())


def is_empty(node: fx.Node) -> bool:
    return any(isinstance(size, int) and size == 0 for size in shape_of(node))


def is_constant(node: fx.Node) -> bool:
    """Whether no input's values reach it. `Constancy` decides."""
    return bool(node.meta.get("is_constant"))


def is_folded(node: fx.Node) -> bool:
    """In a graph of Dynamo's, whether only weights and numbers go into it."""
    return bool(node.meta.get("is_folded"))


def batch_axis_of(node: fx.Node) -> int | None:
    """In a graph of Dynamo's that takes any batch. `mark_batch` decides."""
    return node.meta.get("batch_axis")


def rows_per_sample(node: fx.Node) -> int:
    """Along that axis. It is more than 1 after `x.flatten(0, 1)`."""
    return int(node.meta.get("rows_per_sample", 1))


def value_of(node: fx.Node) -> Any:
    """A tensor without data. Of an op that gives several, the first."""
    value = node.meta.get("val")
    return value[0] if isinstance(value, tuple | list) and value else value


def shape_of(node: fx.Node) -> list[int]:
    return list(value_of(node).shape)


def declaration_of(node: fx.Node) -> _spec.Declaration:
    return formats.declaration_of(value_of(node))


def is_cast(node: fx.Node) -> bool:
    is_copy = op_of(node) is aten._to_copy and "kept" not in node.meta
    return is_copy and value_of(node).dtype != value_of(node.all_input_nodes[0]).dtype


def is_op(node: fx.Node) -> bool:
    is_call = node.op == "call_function" and "kept" not in node.meta
    return is_call and node.target is not operator.getitem


def computes(node: fx.Node) -> bool:
    """Whether it is more than a view or a copy."""
    only_copies = op_of(node) in (aten.clone, aten._to_copy) and not is_cast(node)
    return is_op(node) and not is_view(node) and not only_copies


def runs_at_binding(node: fx.Node) -> bool:
    """Whether it is a cast that `bind_weight_casts` has left to the layers that read it."""
    return bool(node.meta.get("runs_at_binding"))


def tensors_in(tree: Any) -> list[Tensor]:
    return [leaf for leaf in tree_leaves(tree) if isinstance(leaf, Tensor)]


def memory_of(tensor: Tensor) -> int:
    """Equal for the tensors of a trace that share their memory in PyTorch."""
    return tensor.untyped_storage()._cdata if tensor.layout == torch.strided else id(tensor)


def memories_of(*nodes: fx.Node) -> set[int]:
    return {memory_of(tensor) for node in nodes for tensor in tensors_in(node.meta.get("val"))}


def outer_nodes(graph: fx.Graph) -> list[fx.Node]:
    """The arguments and the weights: what the caller can see besides the results."""
    return [node for node in graph.nodes if node.op in ("placeholder", "get_attr")]


def ancestors_of(*nodes: fx.Node) -> set[fx.Node]:
    """With the nodes themselves."""
    found, pending = set(nodes), list(nodes)
    while pending:
        new = set(pending.pop().all_input_nodes) - found
        found |= new
        pending += new
    return found


def named_arguments(node: fx.Node) -> dict[str, Any]:
    schema = node.target._schema.arguments  # type: ignore[union-attr]
    named = {parameter.name: parameter.default_value for parameter in schema}
    return named | dict(zip(named, node.args, strict=False)) | node.kwargs


def set_arguments(node: fx.Node, **changes: Any) -> None:
    """Those that were given by position stay so."""
    arguments = named_arguments(node) | changes
    positional = list(arguments)[: len(node.args)]
    node.args = tuple(arguments[name] for name in positional)
    node.kwargs = {
        name: arguments[name] for name in (*node.kwargs, *changes) if name not in positional
    }


def leaves_of(node: fx.Node) -> list[Any]:
    """Of its arguments, with the bounds of slices."""
    leaves: list[Any] = []
    map_aggregate((node.args, node.kwargs), leaves.append)
    return leaves


def set_leaves(node: fx.Node, leaves: list[Any]) -> None:
    new = iter(leaves)
    node.args, node.kwargs = map_aggregate((node.args, node.kwargs), lambda _: next(new))


def written_by(node: fx.Node) -> list[fx.Node]:
    """The operands that it changes, unless `hide_writes` has made it an op like any other."""
    if "kept" in node.meta or node.meta.get("is_write_hidden"):
        return []
    if isinstance(node.target, torch._ops.HigherOrderOperator):
        return node.all_input_nodes
    if not isinstance(node.target, torch._ops.OpOverload):
        return []
    arguments = named_arguments(node)
    names = [each.name for each in node.target._schema.arguments if each.is_write]
    if arguments.get("training") or arguments.get("use_input_stats"):
        names += ["running_mean", "running_var"]  # the norms' schemas keep quiet about it
    written = tree_leaves([arguments.get(name) for name in names])
    return [each for each in written if isinstance(each, fx.Node)]


def is_random(node: fx.Node) -> bool:
    """Attention is tagged so for its dropout, which is mostly off."""
    if op_of(node) is aten.scaled_dot_product_attention:
        return bool(named_arguments(node)["dropout_p"])
    return torch.Tag.nondeterministic_seeded in getattr(node.target, "tags", ())


def has_effects(node: fx.Node) -> bool:
    """Whether it does more than give a result, so that no op may be moved past it."""
    if kept := node.meta.get("kept"):
        return bool(kept.has_effects)
    return bool(written_by(node)) or node.meta.get("val") is None


def memories_written_by(node: fx.Node) -> set[int] | None:
    """None if it has another effect."""
    if not has_effects(node):
        return set()
    if kept := node.meta.get("kept"):
        written: set[int] | None = kept.written
        return written
    is_plain = isinstance(node.target, torch._ops.OpOverload) and written_by(node)
    return memories_of(*written_by(node)) if is_plain else None


def name_in_model(node: fx.Node) -> str:
    return str(node.meta.get("called") or getattr(op_of(node), "__name__", node.target))


def describe(node: fx.Node) -> str:
    """The op that the model called, and the submodule that it is in."""
    path = node.meta.get("submodule")
    return f"{name_in_model(node)} in {path}" if path else name_in_model(node)
