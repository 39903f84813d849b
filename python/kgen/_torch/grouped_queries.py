"""Attention whose keys and values are repeated for a group of query heads reads them once."""

from torch import fx

from kgen._torch.graph import (
    aten,
    is_constant,
    is_reshape,
    named_arguments,
    op_of,
    set_arguments,
    shape_of,
)


def share_repeated_heads(graph: fx.Graph) -> None:
    """Only for a graph without writes, or one in which `hide_writes` has left none."""
    for node in graph.find_nodes(
        op="call_function", target=aten.scaled_dot_product_attention.default
    ):
        arguments = named_arguments(node)
        query = shape_of(arguments["query"])
        key, value = (_before_repeats(arguments[name], query) for name in ("key", "value"))
        if key and value and not is_constant(node):
            set_arguments(node, key=key, value=value, enable_gqa=True)


def _before_repeats(node: fx.Node, query: list[int]) -> fx.Node | None:
    """From [..., H * n, L, D] back to [..., H, L, D], by way of [..., H, n, L, D]."""
    shape = shape_of(node)
    if len(shape) < 3 or shape[:-2] != query[:-2] or is_constant(node):
        return None
    while _keeps_order(node):
        node = node.all_input_nodes[0]
    if op_of(node) is not aten.expand:
        return None
    wide, node = shape_of(node), node.all_input_nodes[0]
    if len(wide) != len(shape) + 1 or wide[:-4] + wide[-2:] != shape[:-3] + shape[-2:]:
        return None
    if shape_of(node) != [*wide[:-3], 1, *wide[-2:]]:
        return None
    while _keeps_order(node) and len(shape_of(node)) != len(shape):
        node = node.all_input_nodes[0]
    return node if shape_of(node) == wide[:-3] + wide[-2:] else None


def _keeps_order(node: fx.Node) -> bool:
    return not is_constant(node) and (is_reshape(node) or op_of(node) is aten.clone)
