"""Bringing the constants of a whole module's trace into the form in which a spec takes them.

Models repeat a constant for each sample, as with a mask or a class token. The spec gets it once,
so that its batch stays free.
"""

import functools
from collections.abc import Callable

import torch
from torch import Tensor, fx

from kgen._torch.constants import Recipes
from kgen._torch.formats import repeated_axes
from kgen._torch.graph import (
    aten,
    is_constant,
    is_elementwise,
    is_reshape,
    named_arguments,
    op_of,
    set_arguments,
    shape_of,
    value_of,
)
from kgen._torch.ops import expand_like, has_rule
from kgen._torch.signature import bits_of

_ATTENTION = aten.scaled_dot_product_attention
_PRODUCTS = (aten.matmul, aten.bmm)


def shrink_constants(graph: fx.Graph) -> None:
    """This must come after `hide_writes`. The graph is then good only for a spec."""
    constants = _Constants(graph)
    for node in list(graph.nodes):
        if not is_constant(node) and has_rule(node.target) and _has_known_sizes(node):
            if op_of(node) is _ATTENTION:
                _simplify_mask(node, constants)
            for operand in filter(is_constant, node.all_input_nodes):
                _shrink_operand(node, operand, constants)


def _has_known_sizes(node: fx.Node) -> bool:
    return all(isinstance(size, int) for each in node.all_input_nodes for size in shape_of(each))


def _simplify_mask(node: fx.Node, constants: "_Constants") -> None:
    """Libraries spell out a causal or an empty mask when they are traced."""
    arguments = named_arguments(node)
    mask = arguments["attn_mask"]
    if mask is None or arguments["is_causal"] or (values := constants.fixed_value(mask)) is None:
        return
    shown = values if values.dtype == torch.bool else values == 0
    if values.is_floating_point() and not (shown | values.isneginf()).all():
        return
    lengths = shape_of(arguments["query"])[-2], shape_of(arguments["key"])[-2]
    if shown.all():
        set_arguments(node, attn_mask=None)
    elif (shown == shown.new_ones(lengths).tril()).all():
        set_arguments(node, attn_mask=None, is_causal=True)


def _shrink_operand(node: fx.Node, operand: fx.Node, constants: "_Constants") -> None:
    roles = [name for name, each in named_arguments(node).items() if each is operand]
    shape, op = shape_of(operand), op_of(node)
    if not shape:
        is_number = roles in (["other"], ["value"]) and is_elementwise(node)
        is_number &= not value_of(operand).is_complex()
        if is_number and (value := constants.fixed_value(operand)) is not None:
            set_arguments(node, **{roles[0]: value.item()})
        return
    if not (is_elementwise(node) or op in (*_PRODUCTS, _ATTENTION, aten.cat)) or 0 in shape:
        return

    axes = constants.repeats(operand)
    peers = [each for each in node.all_input_nodes if not is_constant(each)]
    if op is _ATTENTION and roles == ["attn_mask"]:
        node.replace_input_with(operand, constants.narrowed(operand, axes))
    elif is_elementwise(node) or op in _PRODUCTS:
        spare = (axis for axis in axes if _is_spanned(axis - len(shape), shape[axis], peers))
        inner = len(shape) - (2 if op in _PRODUCTS else 0)
        axes = frozenset(axis for axis in spare if axis < inner)
        node.replace_input_with(operand, constants.narrowed(operand, axes))
    elif 0 in axes and len(shape) > (2 if op is _ATTENTION else 1):
        if op is aten.cat and named_arguments(node)["dim"] % len(shape) == 0:
            return
        of_its_rank = (each for each in peers if value_of(each).ndim == len(shape))
        if like := next((each for each in of_its_rank if shape_of(each)[0] == shape[0]), None):
            with node.graph.inserting_before(node):
                once = constants.narrowed(operand, frozenset([0]))
                repeated = node.graph.call_function(expand_like, (once, like))
            repeated.meta["val"] = value_of(operand)
            node.replace_input_with(operand, repeated)


def _is_spanned(axis: int, size: int, nodes: list[fx.Node]) -> bool:
    """`axis` counts from the end."""
    return any(len(shape) >= -axis and shape[axis] == size for shape in map(shape_of, nodes))


def _first_along(x: Tensor, axes: list[int]) -> Tensor:
    """A copy, so that the rest can be freed."""
    for axis in axes:
        x = x.narrow(axis, 0, 1)
    return x.clone(memory_format=torch.contiguous_format)


class _Constants:
    def __init__(self, graph: fx.Graph) -> None:
        self._graph = graph
        self._recipes = Recipes(graph)
        self.fixed_value: Callable[[fx.Node], Tensor | None] = functools.cache(self._fixed_value)
        self.repeats: Callable[[fx.Node], frozenset[int]] = functools.cache(self._repeats)
        self._narrowed: dict[object, fx.Node] = {}

    def _fixed_value(self, node: fx.Node) -> Tensor | None:
        """Unless an input or a weight has a say in it."""
        if not is_constant(node) or not (recipe := self._recipes.of([node])).is_fixed:
            return None
        return recipe.run({})[0]

    def _repeats(self, node: fx.Node) -> frozenset[int]:
        """The axes along which it has one value, whatever the weights are."""
        value = value_of(node)
        if value.layout != torch.strided or not value.numel():
            return frozenset()
        axes = repeated_axes(value) | {axis for axis, size in enumerate(value.shape) if size == 1}
        if (fixed := self.fixed_value(node)) is not None:
            for axis in set(range(fixed.ndim)) - axes:
                if torch.equal(bits_of(fixed), bits_of(fixed.narrow(axis, 0, 1).expand_as(fixed))):
                    axes.add(axis)
        elif node.op == "call_function" and not self._recipes.is_overwritten(node):
            axes |= self._inherited(node)
        return frozenset(axes)

    def _inherited(self, node: fx.Node) -> set[int]:
        op, shape, operands = op_of(node), shape_of(node), node.all_input_nodes
        if any(map(self._recipes.is_overwritten, operands)):
            return set()
        axes = set(range(len(shape)))
        if is_elementwise(node) or op is aten.cat:
            for operand in operands:
                added = len(shape) - value_of(operand).ndim
                axes &= {*range(added), *(axis + added for axis in self.repeats(operand))}
            return axes - {named_arguments(node)["dim"] % len(shape)} if op is aten.cat else axes
        if op is aten.repeat:
            before = [1] * len(shape) + shape_of(operands[0])
            return {axis for axis in axes if before[axis - len(shape)] == 1}
        source = named_arguments(node)["indices"] if op is aten.embedding else operands[0]
        is_by_rows = op in (aten.embedding, aten.linear, aten.layer_norm) or is_reshape(node)
        keeps_rows = is_by_rows and len(shape) > 1 and shape_of(source)[:1] == shape[:1]
        if op is aten.layer_norm:
            keeps_rows &= len(named_arguments(node)["normalized_shape"]) < len(shape)
        return {0} & self.repeats(source) if keeps_rows and value_of(source).ndim > 1 else set()

    def narrowed(self, node: fx.Node, axes: frozenset[int]) -> fx.Node:
        """A constant with only its first position along these axes."""
        shape = [1 if axis in axes else size for axis, size in enumerate(shape_of(node))]
        if shape == shape_of(node) and op_of(node) not in (aten.expand, aten.repeat):
            return node
        if op_of(node) in (aten.expand, aten.repeat):
            source = node.all_input_nodes[0]
            if shape_of(source) == shape and not any(
                map(self._recipes.is_overwritten, (node, source))
            ):
                return source
        key = node, tuple(shape)
        if key not in self._narrowed:
            with self._graph.inserting_before(next(iter(reversed(self._graph.nodes)))):
                made = self._graph.call_function(_first_along, (node, sorted(axes)))
            made.meta.update(val=value_of(node).new_empty(shape), is_constant=True)
            self._narrowed[key] = made
        return self._narrowed[key]
