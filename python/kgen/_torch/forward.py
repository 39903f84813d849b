"""A graph as a function that is quick to call with a model's hundreds of weights."""

import operator
from collections.abc import Callable
from typing import Any

from torch import fx

from kgen._torch.watch import picker

Call = Callable[..., Any]
Forward = Callable[[tuple[Any, ...]], Any]  # a `*` would copy the arguments at each step


def forward_of(module: fx.GraphModule, graph: fx.Graph) -> Forward:
    """FX would give each argument a name, and clear that after its last use. Here they stay in one
    tuple, from which the programs' calls pick theirs. This changes the graph."""
    places = {node: at for at, node in enumerate(graph.find_nodes(op="placeholder"))}
    with graph.inserting_before(None):
        row = graph.placeholder("arguments")
    for node in graph.nodes:
        if "program" in node.meta and node.target is not operator.getitem:
            _pick_operands(node, row, places)
    for node, at in places.items():
        if node.users:
            with graph.inserting_after(row):
                node.replace_all_uses_with(graph.call_function(operator.getitem, (row, at)))
        graph.erase_node(node)
    forward: Forward = fx.GraphModule(module, graph).forward
    return forward


def _pick_operands(call: Any, row: fx.Node, places: dict[fx.Node, int]) -> None:
    run, (strides, inputs, weights) = call.target, call.args
    computed = [node for node in (*inputs, *weights) if node not in places]
    every = places | {node: len(places) + at for at, node in enumerate(computed)}
    inputs_in, weights_in = (picker([every[node] for node in each]) for each in (inputs, weights))

    def kgen_stretch(strides: Any, row: tuple[Any, ...], *computed: Any) -> Any:
        row += computed
        return run(strides, inputs_in(row), weights_in(row))

    call.target, call.args = kgen_stretch, (strides, row, *computed)
