"""A graph as a function that is quick to call with a model's hundreds of weights."""

import operator
from collections.abc import Callable
from typing import Any

from torch import fx

from kgen._torch.watch import picker

Call = Callable[..., Any]


def forward_of(module: fx.GraphModule, graph: fx.Graph) -> Call:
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
    forward = fx.GraphModule(module, graph).forward
    return lambda *arguments: forward(arguments)


def _pick_operands(call: Any, row: fx.Node, places: dict[fx.Node, int]) -> None:
    run, (strides, operands) = call.target, call.args
    computed = [node for node in operands if node not in places]
    every = places | {node: len(places) + at for at, node in enumerate(computed)}
    pick = picker([every[node] for node in operands])

    def kgen_stretch(strides: Any, row: tuple[Any, ...], *computed: Any) -> Any:
        return run(strides, pick(row + computed))

    call.target, call.args = kgen_stretch, (strides, row, *computed)
