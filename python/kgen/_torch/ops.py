"""What one node of a trace is in a spec."""

import functools
import operator
from typing import Any

import torch
from torch import Tensor, fx
from torch.utils._pytree import tree_leaves

from kgen import _spec
from kgen._errors import UnsupportedError, require
from kgen._library import MAX_RANK
from kgen._torch.formats import DTYPE_NAMES, copy_with_strides
from kgen._torch.graph import VIEWS, named_arguments, op_of, value_of
from kgen._torch.rewrites import softmax_over
from kgen._torch.rules import RULES
from kgen._torch.rules.common import Op, cast_to, source_of
from kgen._torch.rules.layers import IN_TRAINING
from kgen._torch.rules.maps import PREDICATES

Step = _spec.Step[fx.Node]
WRITES_IN_PLACE = "it changes an input, the module's state or a tensor with other views in place"
ONLY_THESE_TYPES = "kgen has only float32, float16 and bfloat16, and int64, int32 and bool"

_DRAWS = "it draws random numbers; for a dropout, call eval() on the module"
_INDICES = "kgen takes only constant indices in a few even runs, or a table of weights"
_HINTS = {
    "native_dropout": IN_TRAINING,
    **dict.fromkeys(("bernoulli", "bernoulli_"), _DRAWS),
    **dict.fromkeys(("index", "index_select"), _INDICES),
    **dict.fromkeys(("copy_", "fill_", "index_put_"), "it assigns to a tensor; use cat or where"),
}


def expand_like(x: Tensor, like: Tensor) -> Tensor:
    """A constant, once for each sample of `like`."""
    return x.expand(len(like), *x.shape[1:])


def translate(node: fx.Node) -> Step:
    """What it computes, whether or not in place. Raises UnsupportedError with the reason, which
    reads well after the op's name."""
    if node.target is operator.getitem:  # of a result whose op was refused if another is used
        return Step(source_of(node), [], node)
    if node.target in (softmax_over, expand_like, copy_with_strides):
        _check_tensors(node)
        return Step(source_of(node), _ops_of_function(node), node)

    if not (name := _rule_name(node.target)):
        raise UnsupportedError(
            _HINTS.get(getattr(op_of(node), "__name__", ""), "kgen has no such op")
        )
    _check_tensors(node)
    arguments = named_arguments(node)
    arguments.pop("out", None)
    first = arguments.pop(next(iter(arguments)))
    require(isinstance(first, fx.Node | list | tuple), "its first operand is not a tensor")
    ops = RULES[name](name, arguments, node)
    source = ops[0].operands.pop("input", source_of(node)) if ops else source_of(node)
    return Step(source, _with_cast(ops, source, node), node)


def _ops_of_function(node: fx.Node) -> list[Op]:
    """Of those that rewrites put into a trace."""
    if node.target is softmax_over:
        _, first, last, log = node.args
        assert isinstance(first, int) and isinstance(last, int)
        return [Op("log_softmax" if log else "softmax", {"dim": list(range(first, last + 1))})]
    if node.target is expand_like:
        shape = [-1] * value_of(node).ndim
        return [Op("expand", {"shape": shape}, operands={"like": node.args[1]})]
    return []


def _with_cast(ops: list[Op], source: fx.Node, node: fx.Node) -> list[Op]:
    """Where the node has another type than the ops would give it: by an argument `dtype`, by
    autocast, by a number of another kind, or because it writes into a tensor of that type."""
    x, wanted = value_of(source), value_of(node).dtype
    last = ops[-1] if ops else Op("identity")
    other = last.operands.get("other")
    other = other.source if isinstance(other, _spec.Derived) else other
    if last.name in PREDICATES:
        return ops if wanted == torch.bool else [*ops, cast_to(wanted)]
    if last.name == "embedding":
        return ops
    if last.name == "cat":
        types = (value_of(part).dtype for part in tree_leaves(node.args[0]))
        is_right = wanted == functools.reduce(torch.promote_types, types)
        return ops if is_right else [*ops, cast_to(wanted)]
    if other is not None:
        return ops if wanted == torch.result_type(x, value_of(other)) else [*ops, cast_to(wanted)]
    if wanted == x.dtype:
        return ops
    is_asked_for = named_arguments(node).get("dtype") is not None
    casts_operand = is_asked_for or wanted == torch.float32 or not x.is_floating_point()
    return [cast_to(wanted), *ops] if casts_operand else [*ops, cast_to(wanted)]


def can_translate(node: fx.Node) -> bool:
    try:
        translate(node)
    except UnsupportedError:
        return False
    return True


def has_rule(op: Any) -> bool:
    return _rule_name(op) is not None


def _rule_name(op: Any) -> str | None:
    """`relu_` has the rule of `relu`. But `squeeze_` computes nothing: it changes a shape."""
    if getattr(op, "namespace", "") != "aten":
        return None
    name: str = op.overloadpacket.__name__
    if name.endswith("_") and name[:-1] not in (view.__name__ for view in VIEWS):
        name = name[:-1]
    return name if name in RULES else None


def _check_tensors(node: fx.Node) -> None:
    symbols = torch.SymInt, torch.SymFloat, torch.SymBool
    is_known = not any(isinstance(leaf, symbols) for leaf in tree_leaves((node.args, node.kwargs)))
    require(is_known, "it takes a number that a tensor decides")
    for value in map(value_of, (*node.all_input_nodes, node)):
        require(value.dtype in DTYPE_NAMES, f"it uses {value.dtype}, and {ONLY_THESE_TYPES}")
        require(value.layout == torch.strided, "it uses a sparse tensor")
        require(all(isinstance(size, int) for size in value.shape), "its shape depends on data")
        require(value.numel() > 0, "it uses an empty tensor")
        require(value.ndim <= MAX_RANK, f"it uses a tensor of more than {MAX_RANK} axes")
    if value_of(node) is not node.meta["val"]:
        is_first = (item.args[1] == 0 for item in node.users if item.users)
        require(all(is_first), "its indices or statistics are used")
