"""What a rule is, and what rules share."""

from collections.abc import Callable
from typing import Any

import torch
from torch import fx

from kgen import _spec
from kgen._errors import require
from kgen._torch.formats import DTYPE_NAMES
from kgen._torch.graph import value_of

Op = _spec.Op[fx.Node]
Derived = _spec.Derived[fx.Node]
Arguments = dict[str, Any]
Rule = Callable[[str, Arguments, fx.Node], list[Op]]
"""From an op's name, its arguments but the first, and its node. The ops that it gives start from
that first argument, unless the first of them has an operand `input`."""


def rules(*groups: tuple[Rule, str]) -> dict[str, Rule]:
    """A # in a name stands for 1, 2 and 3."""
    return {
        name.replace("#", rank): rule
        for rule, names in groups
        for name in names.split()
        for rank in "123"
    }


def source_of(node: fx.Node) -> fx.Node:
    return node.all_input_nodes[0]


def cast_to(dtype: torch.dtype) -> Op:
    return Op("to", {"dtype": DTYPE_NAMES[dtype]})


def with_other(name: str, other: Any, **operands: fx.Node) -> Op:
    """`other` is a tensor or a number."""
    if isinstance(other, int | float):
        return Op(name, {"other": other}, operands=operands)
    return Op(name, operands=operands | {"other": other})


def require_floats(node: fx.Node) -> None:
    require(value_of(node).is_floating_point(), "it is not of floats")


def picked(arguments: Arguments, *names: str) -> Arguments:
    """An empty list, like None, stands for the default."""
    return {name: arguments[name] for name in names if arguments.get(name) not in (None, [])}


def without_defaults(arguments: Arguments, **defaults: object) -> Arguments:
    return {name: value for name, value in arguments.items() if value != defaults.get(name)}
