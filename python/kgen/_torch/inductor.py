"""Having Inductor compile what kgen leaves.

It is called directly, since Dynamo does not compile again within a graph of `fullgraph=True`.
"""

import operator
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor, fx, nn
from torch._dynamo.convert_frame import compile_lock
from torch._dynamo.exc import RestartAnalysis
from torch._dynamo.source import ConstantSource
from torch._subclasses import FakeTensorMode
from torch.fx.experimental.symbolic_shapes import DimDynamic, ShapeEnv, StatelessSymbolicContext

from kgen._torch.autocast import autocast_state
from kgen._torch.coverage import flops_of
from kgen._torch.forward import Call
from kgen._torch.graph import leaves_of, memories_of, memories_written_by, set_leaves, tensors_in
from kgen._torch.memory import is_capturing
from kgen._torch.messages import first_line_of, logger
from kgen._torch.signature import PLAIN_VALUES, signature_of
from kgen._torch.watch import picker


def compiled_by_inductor(
    module: fx.GraphModule, examples: Sequence[Any], settings: Mapping[str, Any]
) -> Call | None:
    """None if that fails, as it does without Triton or a C++ compiler."""
    try:
        with compile_lock:
            compiled: Call = torch._inductor.compile(module, list(examples), dict(settings))
    except RestartAnalysis:  # for Dynamo, when this is its whole graph
        raise
    except Exception as error:
        cause = first_line_of(error)
        logger.warning("Inductor cannot compile what kgen leaves, so it runs eagerly (%s)", cause)
        return None
    return compiled


class Inductor:
    """For the traces of one graph of Dynamo's."""

    def __init__(self, tunes: bool) -> None:
        self._settings: dict[str, Any] = {"fallback_random": True}  # for eager mode's numbers
        if tunes:
            self._settings |= torch._inductor.list_mode_options("max-autotune-no-cudagraphs")
        self._pieces: dict[object, _Piece] = {}

    def take_rest(self, graph: fx.Graph) -> None:
        """Puts a call in the place of each run of ops between the programs' calls."""
        for nodes in list(_runs_in(graph)):
            if any(map(flops_of, nodes)):
                self._replace(graph, nodes)

    def whole(self, module: fx.GraphModule) -> Call:
        """It must not write to its arguments."""
        return _Piece(module, self._settings).caller(())

    def _replace(self, graph: fx.Graph, nodes: list[fx.Node]) -> None:
        """The piece takes even its integers as arguments, so that it serves other traces."""
        inner = set(nodes)
        read = (each for node in nodes for each in node.all_input_nodes if each not in inner)
        operands = list(dict.fromkeys(read))
        results = [node for node in nodes if not inner.issuperset(node.users)]
        numbers = [leaf for node in nodes for leaf in leaves_of(node) if type(leaf) is int]

        piece = fx.Graph()
        copies = {node: piece.placeholder(f"operand_{at}") for at, node in enumerate(operands)}
        holes = iter([piece.placeholder(f"number_{at}") for at in range(len(numbers))])
        for node in nodes:
            copy = copies[node] = piece.node_copy(node, copies.__getitem__)
            set_leaves(copy, [next(holes) if type(x) is int else x for x in leaves_of(copy)])
        piece.output(tuple(copies[node] for node in results))
        module = fx.GraphModule(nn.Module(), piece)
        key = module.code, *(node.target for node in nodes)
        run = self._pieces.setdefault(key, _Piece(module, self._settings)).caller(numbers)

        with graph.inserting_after(nodes[-1]):
            place = call = graph.call_function(run, tuple(operands))
        for index, node in enumerate(results):
            with graph.inserting_after(place):
                place = graph.call_function(operator.getitem, (call, index))
            node.replace_all_uses_with(place)
        for node in reversed(nodes):
            graph.erase_node(node)


def _runs_in(graph: fx.Graph) -> Iterator[list[fx.Node]]:
    """An op that writes to memory from outside its run stays eager, since only PyTorch knows what
    else lies there. So does one with any other effect."""
    run: dict[fx.Node, None] = {}
    made: set[int] = set()
    for node in graph.nodes:
        if node.op in ("placeholder", "get_attr"):
            continue
        written = None if node.op in ("output", "call_module") else memories_written_by(node)
        if written is None or not written <= made or "program" in node.meta:
            yield list(run)
            run, made = {}, set()
        elif tensors_in(node.meta.get("val")) or not run.keys().isdisjoint(node.all_input_nodes):
            run[node] = None
            made |= memories_of(node) - memories_of(*node.all_input_nodes)


class _Variant(NamedTuple):
    run: Call
    numbers: list[int]  # of the arguments that it was compiled for
    takes: Callable[[list[int]], bool]


class _Piece:
    """As with Dynamo, it is compiled for the sizes that it meets first, and then for any value of
    those that have changed."""

    def __init__(self, module: fx.GraphModule, settings: Mapping[str, Any]) -> None:
        self._module = module
        self._settings = settings
        self._variants: dict[object, list[_Variant]] = {}
        self._attempts = 0
        self._has_failed = False

    def caller(self, numbers: Sequence[int]) -> Call:
        """With these as its last arguments."""
        runs: dict[object, Call] = {}

        def inductor_piece(*given: Any) -> Any:
            arguments = *given, *numbers
            if any(isinstance(x, Tensor) and (x.is_neg() or x.is_conj()) for x in given):
                return self._module.forward(*arguments)
            key = signature_of(given), autocast_state()
            if (run := runs.get(key)) is None:
                if not (run := self._compiled_for(arguments)):
                    return self._module.forward(*arguments)
                runs[key] = run
            return run(*arguments)

        return inductor_piece

    def _compiled_for(self, arguments: Sequence[Any]) -> Call | None:
        if self._has_failed or not all(map(_is_plain, arguments)):
            return None
        numbers = _numbers_in(arguments)
        variants = self._variants.get(kind := _kind_of(arguments), [])
        if variant := next((each for each in variants if each.takes(numbers)), None):
            return variant.run
        if is_capturing() or self._attempts >= torch._dynamo.config.recompile_limit:
            return None

        self._attempts += 1
        varies = [any(v.numbers[at] != each for v in variants) for at, each in enumerate(numbers)]
        shapes = ShapeEnv()
        with torch.inference_mode(False), torch.no_grad():
            examples = _examples_of(arguments, iter(varies), shapes)
            places = [at for at, x in enumerate(examples) if isinstance(x, Tensor | torch.SymInt)]
            pick = picker(places)
            compiled = compiled_by_inductor(
                self._module_for(examples), pick(examples), self._settings
            )
        if not compiled:
            self._has_failed = True
            return None

        def run(*arguments: Any) -> Any:
            return compiled(*pick(arguments))

        # With whatever Inductor has assumed of the symbols.
        guard = shapes.produce_guards_expression(_numbers_in(examples), ignore_static=False)

        def takes(numbers: list[int]) -> bool:
            return not guard or bool(shapes.evaluate_guards_expression(guard, numbers))

        self._variants[kind] = [*variants, _Variant(run, numbers, takes)]
        return run

    def _module_for(self, examples: Sequence[Any]) -> fx.GraphModule:
        """A copy, with the constants in place of their arguments."""
        graph, source = fx.Graph(), self._module.graph
        values = {
            node: graph.placeholder(node.name) if isinstance(x, Tensor | torch.SymInt) else x
            for node, x in zip(source.find_nodes(op="placeholder"), examples, strict=True)
        }
        graph.output(graph.graph_copy(source, values))
        for node in graph.nodes:
            node.meta = {}
        return fx.GraphModule(self._module, graph)


def _is_plain(value: Any) -> bool:
    return (
        value.layout == torch.strided
        if isinstance(value, Tensor)
        else isinstance(value, PLAIN_VALUES)
    )


def _numbers_in(arguments: Sequence[Any]) -> list[Any]:
    numbers: list[Any] = []
    for each in arguments:
        if isinstance(each, Tensor):
            numbers += (*each.shape, *each.stride())
        elif type(each) in (int, torch.SymInt):
            numbers.append(each)
    return numbers


def _kind_of(arguments: Sequence[Any]) -> object:
    """All but those numbers."""
    return autocast_state(), *(
        (x.dtype, x.device, x.ndim) if isinstance(x, Tensor) else type(x) is int or repr(x)
        for x in arguments
    )


def _examples_of(arguments: Sequence[Any], varies: Iterator[bool], shapes: ShapeEnv) -> list[Any]:
    """Without data, and with a symbol for each of their numbers that varies."""
    fakes, examples = FakeTensorMode(shape_env=shapes), []
    for place, each in enumerate(arguments):
        source = ConstantSource(f"argument_{place}")
        if isinstance(each, Tensor):
            kinds = [DimDynamic.DYNAMIC if next(varies) else DimDynamic.STATIC for _ in each.shape]
            for _ in each.stride():  # which follow from the sizes
                next(varies)
            sizes, strides, _ = shapes.create_symbolic_sizes_strides_storage_offset(
                each, source, symbolic_context=StatelessSymbolicContext(kinds)
            )
            with fakes:
                each = torch.empty_strided(sizes, strides, dtype=each.dtype, device=each.device)
        elif type(each) is int and next(varies):
            each = shapes.create_unspecified_symint_and_symbol(each, source, DimDynamic.DYNAMIC)
        examples.append(each)
    return examples
