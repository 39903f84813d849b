"""What Dynamo checks before it calls a graph, and two changes that it overlooks."""

import math
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, fx, nn
from torch._dynamo.guards import GuardBuilder, install_guard
from torch._guards import Guard, TracingContext

# By default Dynamo checks no empty table of hooks. Each costs time, and only these two matter.
_FORWARD_HOOKS = ("._forward_hooks", "._forward_pre_hooks")


def is_weight(node: fx.Node, value: Any) -> bool:
    """Dynamo marks the buffers of modules as static."""
    is_static = "_dynamo_static_input_type" in node.meta.get("tensor_dict", {})
    return is_static or isinstance(value, nn.Parameter)


def guarded_weights(module: fx.GraphModule, examples: Sequence[Any]) -> set[int]:
    """The places of the weights whose type, shape and strides are the same in every call."""

    def is_fixed(x: Any) -> bool:
        is_plain = isinstance(x, Tensor) and x.layout == torch.strided
        return is_plain and all(isinstance(size, int) for size in (*x.shape, *x.stride()))

    pairs = enumerate(zip(module.graph.find_nodes(op="placeholder"), examples, strict=False))
    return {
        place
        for place, (node, example) in pairs
        if is_weight(node, example) and is_fixed(node.meta.get("example_value"))
    }


def tighten_guards() -> None:
    """Adds to the guards of the frame that Dynamo is compiling, if there is one."""
    context = TracingContext.try_get()
    for guard in list(context.guards_context.dynamo_guards) if context else ():
        source, kind = guard.originating_source, guard.create_fn_name()
        if kind == "EMPTY_NN_MODULE_HOOKS_DICT" and guard.name.endswith(_FORWARD_HOOKS):
            install_guard(source.make_guard(GuardBuilder.SEQUENCE_LENGTH))
        elif kind in ("CONSTANT_MATCH", "EQUALS_MATCH"):  # for which 0.0 is -0.0
            install_guard(source.make_guard(_match_sign_of_zero))


def _match_sign_of_zero(builder: Any, guard: Guard) -> None:
    if type(zero := builder.get(guard)) is float and zero == 0:
        builder.get_guard_manager(guard).add_lambda_guard(
            lambda value: (
                type(value) is float and math.copysign(1, value) == math.copysign(1, zero)
            ),
            [f"{guard.name} has the sign of {zero}"],
            guard.user_stack,
        )
