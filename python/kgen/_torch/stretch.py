"""Steps of a lowered graph that run as one program: their spec, and the call in their place."""

import operator
from collections.abc import Callable, Iterable, Sequence

from torch import Tensor, fx

from kgen._spec import Spec, write_spec
from kgen._torch.dynamic_batch import depends_on_batch
from kgen._torch.formats import axes_in_memory, has_format, restride
from kgen._torch.graph import (
    aten,
    batch_axis_of,
    declaration_of,
    is_folded,
    is_view,
    memories_of,
    rows_per_sample,
    shape_of,
    value_of,
)
from kgen._torch.ops import Step, can_translate, translate
from kgen._torch.programs import Ready
from kgen._torch.rewrites import drop_dead_ops
from kgen._torch.rules.common import Derived
from kgen._torch.rules.movement import Reshape, permutation


def does_work(step: Step) -> bool:
    """Whether it is worth a program."""
    return bool(step.ops) and not is_view(step.node) and not is_folded(step.node)


def stretches_of(groups: Iterable[list[Step]]) -> list["Stretch"]:
    return [Stretch(steps) for steps in groups if any(map(does_work, steps))]


class Stretch:
    """It runs at its last step.

    Attributes:
        name: The same in the graph's other traces, if they have the same ops.
        spec: Its names say nothing of the model, so that equal stretches have equal specs.
    """

    def __init__(self, steps: list[Step]) -> None:
        self._given = sorted(steps, key=operator.attrgetter("node"))
        self.steps = {step.node: step for step in self._given}
        # PyTorch makes the views that others use. They cost nothing, and share their memory.
        self._views: list[fx.Node] = []
        for node in reversed(list(self.steps)):
            if is_view(node) and self._is_used_outside(node):
                self._views.insert(0, node)
                if self.steps.keys().isdisjoint(node.users):
                    del self.steps[node]
        self.last = next(reversed(self.steps))
        self.name = self.last.name
        self.spec = self._write_spec()

    def halves(self) -> list["Stretch"] | None:
        """None if it has only one step of any account."""
        places = [place for place, step in enumerate(self._given) if does_work(step)]
        if len(places) == 1:
            return None
        middle = places[len(places) // 2]
        return stretches_of([self._given[:middle], self._given[middle:]])

    def _is_used_outside(self, node: fx.Node) -> bool:
        return any(user not in self.steps or user in self._views for user in node.users)

    def _write_spec(self) -> Spec[fx.Node]:
        results = [n for n in self.steps if self._is_used_outside(n) and n not in self._views]
        steps: dict[fx.Node, Step] = {}
        gives_samples = all(rows_per_sample(node) == 1 for node in results)
        for step in self.steps.values():
            for operand in step.operands:
                self._read_in_place(operand, steps)
                if gives_samples and operand not in steps:
                    self._read_by_samples(operand, steps)
            steps[step.node] = step
        operands = (node for step in steps.values() for node in step.operands)
        outer = [node for node in dict.fromkeys(operands) if node not in steps]
        inputs = sorted([node for node in outer if not _is_parameter(node)] or outer, key=_rank_of)

        weights: dict[fx.Node, str] = {}
        layers = (op for step in steps.values() for op in step.ops if op.weights)
        for index, layer in enumerate(layers):
            for suffix, node in layer.weights.items():
                weights.setdefault(node, f"layer_{index}.{suffix}")
        for index, node in enumerate(node for node in outer if node not in inputs):
            weights.setdefault(node, f"param_{index}")
        outputs = [Derived(node, permutation(_order_in_program(node))) for node in results]
        names = dict.fromkeys(inputs, "x")
        return write_spec(list(steps.values()), names, weights, outputs, declaration_of)

    def _read_in_place(self, node: fx.Node, steps: dict[fx.Node, Step]) -> None:
        """Adds the steps that make an operand of other strides from a tensor that has a format."""
        if node in steps or _is_parameter(node):
            return
        is_dense = axes_in_memory(value := value_of(node)) is not None
        if not is_dense and is_view(node) and can_translate(node) and not depends_on_batch(node):
            self._read_in_place(node.all_input_nodes[0], steps)
            steps[node] = translate(node)
        elif (axes := _order_in_program(node)) != sorted(axes):
            with node.graph.inserting_before(self.last):
                memory = node.graph.call_function(aten.permute.default, (node, axes))
            memory.meta.update(val=value.permute(axes), is_folded=is_folded(node))
            if batch_axis_of(node) is not None:
                memory.meta["batch_axis"] = 0
            steps[node] = Step(memory, permutation(_inverse_of(axes)), node)

    def _read_by_samples(self, node: fx.Node, steps: dict[fx.Node, Step]) -> None:
        """A program's inputs and results have one batch, so it merges an operand's rows itself."""
        rows, value = rows_per_sample(node), value_of(node)
        if rows > 1 and batch_axis_of(node) == 0 and value.is_contiguous():
            shape = [-1, rows, *value.shape[1:]]
            with node.graph.inserting_before(self.last):
                samples = node.graph.call_function(aten.view.default, (node, shape))
            samples.meta.update(val=value.view(shape), is_folded=is_folded(node), batch_axis=0)
            steps[node] = Step(samples, [Reshape(shape_of(node), 0)], node)

    def replace(self, program: Ready) -> None:
        """Later stretches must be replaced first, as their specs have nodes of this one."""
        graph, spec = self.last.graph, self.spec
        strides = tuple(value_of(node).stride() for node in spec.outputs.values())
        inputs, weights = program.runner.arrange(spec.inputs | spec.weights)
        program.runner.frozen &= all(map(is_folded, weights))  # an input is read on every call
        arguments = strides, inputs, (*weights, *_owners_of(weights, graph))
        with graph.inserting_after(self.last):
            place = call = graph.call_function(self._caller(program), arguments)
        call.meta.update(val=list(map(value_of, spec.outputs.values())), program=program)
        for index, node in enumerate(spec.outputs.values()):
            with graph.inserting_after(place):
                place = graph.call_function(operator.getitem, (call, index))
            place.meta.update(val=value_of(node), program=program)
            node.replace_all_uses_with(place)
        for view in self._views:
            place.append(view)
            place = view

    def _caller(self, program: Ready) -> Callable[..., list[Tensor]]:
        spec = self.spec
        are_guarded = all(node.meta.get("is_guarded") for node in spec.weights.values())
        run = program.runner.run
        orders = {name: _order_in_program(node) for name, node in spec.outputs.items()}
        permuted = {name: _inverse_of(axes) for name, axes in orders.items() if permutation(axes)}

        def kgen_stretch(
            strides: Sequence[Sequence[int]], inputs: Sequence[Tensor], weights: Sequence[Tensor]
        ) -> list[Tensor]:
            outputs = run(inputs, weights, are_guarded)
            for name, axes in permuted.items():
                in_order = outputs[name].permute(axes)
                outputs[name].as_strided_(in_order.shape, in_order.stride())
            return list(map(restride, map(outputs.__getitem__, orders), strides))

        return kgen_stretch


def put_calls_in_place(graph: fx.Graph, programs: dict[Stretch, Ready]) -> None:
    for stretch in sorted(programs, key=operator.attrgetter("last"), reverse=True):
        stretch.replace(programs[stretch])
    drop_dead_ops(graph)
    # A program may now read later what an in-place op that PyTorch runs after all would change.
    for node in [node for node in graph.nodes if node.meta.get("is_write_hidden")]:
        with graph.inserting_before(node):
            copy = graph.call_function(aten.clone.default, node.args[:1])
        copy.meta["val"] = value_of(node)
        node.update_arg(0, copy)


def _owners_of(weights: Sequence[fx.Node], graph: fx.Graph) -> list[fx.Node]:
    """The arguments that some of them are views of. `w.data` has no record of changes to `w`."""
    viewed = memories_of(*(node for node in weights if node.op != "placeholder"))
    return [node for node in graph.find_nodes(op="placeholder") if memories_of(node) & viewed]


def _is_parameter(node: fx.Node) -> bool:
    return bool(node.meta.get("is_parameter"))


def _rank_of(node: fx.Node) -> tuple[bool, bool, int]:
    """A spec's batch is the first size of its first input."""
    lacks_batch = batch_axis_of(node) is None
    return lacks_batch, is_folded(node), 0 if lacks_batch else shape_of(node)[0]


def _order_in_program(node: fx.Node) -> list[int]:
    """A program takes a tensor that has no format with its axes in their order in memory. But the
    batch comes first, even if that costs a copy."""
    value = value_of(node)
    axes = None if has_format(value) else axes_in_memory(value)
    return sorted(axes or range(value.ndim), key=lambda axis: axis != batch_axis_of(node))


def _inverse_of(axes: list[int]) -> list[int]:
    return list(map(axes.index, sorted(axes)))
