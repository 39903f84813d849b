"""Finding the stretches of a lowered graph."""

from dataclasses import dataclass

from torch import fx

from kgen._errors import UnsupportedError
from kgen._torch.dynamic_batch import DEPENDS_ON_BATCH, depends_on_batch
from kgen._torch.graph import (
    is_constant,
    is_elementwise,
    is_empty,
    is_folded,
    is_view,
    memories_of,
    memories_written_by,
    outer_nodes,
    runs_at_binding,
    written_by,
)
from kgen._torch.ops import WRITES_IN_PLACE, Step, translate
from kgen._torch.stretch import Stretch, does_work, stretches_of


@dataclass(eq=False)
class _Group:
    """Steps that feed one another or read one input. They run at the last, so the group ends once
    something else needs one of its results, or may change one of its operands."""

    steps: dict[fx.Node, Step]
    operands: set[fx.Node]

    def makes_any(self, nodes: list[fx.Node]) -> bool:
        return any(node in self.steps for node in nodes)

    def is_joined_by(self, step: Step) -> bool:
        shares_input = any(node in self.operands and not is_folded(node) for node in step.operands)
        return self.makes_any(step.operands) or (shares_input and does_work(step))


def partition(graph: fx.Graph) -> tuple[list[Stretch], dict[fx.Node, str]]:
    """The stretches, and the reason for each op that is left out."""
    ended: list[_Group] = []
    growing: list[_Group] = []
    left: dict[fx.Node, str] = {}
    outer = memories_of(*outer_nodes(graph))  # which may overlap, unseen by the trace
    for node in graph.nodes:
        if not node.op.startswith("call_"):
            continue
        step = None
        try:
            step = _step_of(node)
        except UnsupportedError as error:
            left[node] = str(error)

        needed = step.weights if step else node.all_input_nodes
        written = memories_written_by(node)
        for group in list(growing):
            is_at_risk = written is None or (
                written and not written.isdisjoint(outer | memories_of(*group.operands))
            )
            if is_at_risk or group.makes_any(needed):
                growing.remove(group)
                ended.append(group)
        if step:
            _add(step, growing)
    return stretches_of(list(group.steps.values()) for group in ended + growing), left


def _add(step: Step, growing: list[_Group]) -> None:
    """PyTorch makes a view or a copy of what no group makes."""
    joined = [group for group in growing if group.is_joined_by(step)]
    if not joined and step.ops and not is_view(step.node):
        growing.append(new := _Group({}, set()))
        joined = [new]
    for other in joined[1:]:
        growing.remove(other)
        joined[0].steps |= other.steps
        joined[0].operands |= other.operands
    if joined:
        joined[0].steps[step.node] = step
        joined[0].operands.update(step.operands, step.weights)


def _step_of(node: fx.Node) -> Step | None:
    """None for what is no loss in PyTorch's hands."""
    if kept := node.meta.get("kept"):
        if kept.refusal:
            raise UnsupportedError(kept.refusal)
        return None
    if is_constant(node) or runs_at_binding(node):
        return None
    if is_folded(node) and (depends_on_batch(node) or not (is_view(node) or is_elementwise(node))):
        return None
    if is_view(node) and (is_empty(node) or depends_on_batch(node)):
        return None
    step = translate(node)
    if written_by(node):
        raise UnsupportedError(WRITES_IN_PLACE)
    if depends_on_batch(node):
        raise UnsupportedError(DEPENDS_ON_BATCH)
    return step
