"""The steps of a whole module's trace. The constants that have none are computed by PyTorch."""

from torch import fx

from kgen._errors import UnsupportedError
from kgen._torch.constants import Recipes
from kgen._torch.formats import DTYPE_NAMES
from kgen._torch.graph import (
    describe,
    is_constant,
    is_elementwise,
    is_view,
    runs_at_binding,
    value_of,
    written_by,
)
from kgen._torch.ops import WRITES_IN_PLACE, Step, can_translate, translate
from kgen._torch.rules.common import Derived, Op, cast_to, with_other
from kgen._torch.rules.movement import permutation

_COMPUTED_WEIGHTS = "its weights depend on an input or change in place; make them parameters"


def steps_of(graph: fx.Graph) -> list[Step]:
    """Views and elementwise ops of weights have steps too. They cost next to nothing in a kernel,
    and the spec then takes those weights as the module has them."""
    steps, refusals = [], []
    recipes = Recipes(graph)
    weights = [node for node in graph.find_nodes(op="get_attr") if "literal" not in node.meta]
    same = {node: node for node in weights if value_of(node).dtype in DTYPE_NAMES}  # `w.detach()`
    from_weights = set(same)
    for node in graph.nodes:
        if node.op != "call_function":
            continue
        if is_constant(node):
            is_cheap = (is_view(node) or is_elementwise(node)) and not recipes.is_overwritten(node)
            if not (is_cheap and from_weights >= set(node.all_input_nodes) and can_translate(node)):
                continue
            from_weights.add(node)
        try:
            step = translate(node)
            if written_by(node):
                raise UnsupportedError(WRITES_IN_PLACE)
            if not all(map(is_constant, step.weights)):
                step.ops = [each for op in step.ops for each in _with_weights_as_operands(op, node)]
        except UnsupportedError as error:
            refusals.append(f"\n  {describe(node)}: {error}")
            continue
        for op in step.ops:
            op.weights = {suffix: same.get(weight, weight) for suffix, weight in op.weights.items()}
        if not step.ops and step.source in same and is_constant(node):
            same[node] = same[step.source]
        if not runs_at_binding(node):
            steps.append(step)
    if refusals:
        raise UnsupportedError("it has these ops:" + "".join(dict.fromkeys(refusals)))
    return steps


def _with_weights_as_operands(op: Op, node: fx.Node) -> list[Op]:
    if not op.weights:
        return [op]
    if op.name not in ("linear", "layer_norm", "rms_norm"):
        raise UnsupportedError(_COMPUTED_WEIGHTS)
    dtype = value_of(node).dtype
    operands = {
        suffix: Derived(weight, [] if value_of(weight).dtype == dtype else [cast_to(dtype)])
        for suffix, weight in op.weights.items()
    }
    bias = [with_other("add", operands["bias"])] if "bias" in operands else []
    if op.name == "linear":
        operands["weight"].ops += permutation([1, 0])
        return [with_other("matmul", operands["weight"]), *bias]
    plain = Op(op.name, op.arguments | {"elementwise_affine": False})
    return [plain, with_other("mul", operands["weight"]), *bias]


def needed_by(outputs: list[fx.Node], steps: list[Step]) -> list[Step]:
    needed, found = set(outputs), []
    for step in reversed(steps):
        if step.node in needed:
            needed.update(step.operands)
            found.append(step)
    return found[::-1]
