"""The rules of elementwise ops and reductions."""

import math
from typing import Any

import torch
from torch import fx

from kgen._errors import require
from kgen._spec import LARGEST_EXACT_INTEGER
from kgen._torch.graph import value_of
from kgen._torch.rules.common import (
    Arguments,
    Derived,
    Op,
    cast_to,
    picked,
    rules,
    source_of,
    with_other,
    without_defaults,
)

COMPARISONS = ("eq", "ne", "lt", "le", "gt", "ge")
PREDICATES = (*COMPARISONS, "logical_and", "logical_or", "logical_not")
_SPELLINGS = {"subtract": "sub", "multiply": "mul", "divide": "div", "true_divide": "div"}
_ON_BOOLEANS = {"add": "or", "maximum": "or", "mul": "and", "minimum": "and"}


def _number(given: Any, dtype: torch.dtype) -> Any:
    """As a spec writes it beside tensors of that type. A tensor stays as it is."""
    if isinstance(given, fx.Node):
        return given
    if dtype.is_floating_point:
        return float(given)
    require(abs(given) < LARGEST_EXACT_INTEGER, "it uses an integer of 2^24 or more")
    return int(bool(given) if dtype == torch.bool else given)


def _binary(name: str, arguments: Arguments, node: fx.Node) -> list[Op]:
    require(arguments.get("rounding_mode") is None, "it has a rounding_mode")
    name, dtype = _SPELLINGS.get(name, name), value_of(node).dtype
    other, alpha = _number(arguments["other"], dtype), _number(arguments.get("alpha", 1), dtype)
    if name == "rsub":
        return [Op("neg") if alpha == 1 else with_other("mul", -alpha), with_other("add", other)]
    if alpha != 1:
        is_tensor = isinstance(other, fx.Node)
        other = Derived(other, [with_other("mul", alpha)]) if is_tensor else other * alpha
    return [with_other(f"logical_{_ON_BOOLEANS[name]}" if dtype == torch.bool else name, other)]


def _comparison(name: str, arguments: Arguments, node: fx.Node) -> list[Op]:
    """PyTorch brings both sides to one type first, and so may round one of them."""
    x, other = value_of(source_of(node)), arguments["other"]
    if not isinstance(other, fx.Node):
        dtype = torch.result_type(x, other)
        return [with_other(name, _rounded(_number(other, dtype), dtype))]
    dtype = torch.result_type(x, value_of(other))

    def casts(given: torch.dtype) -> list[Op]:
        return [cast_to(dtype)] if given != dtype and dtype.itemsize == 2 else []

    return [*casts(x.dtype), with_other(name, Derived(other, casts(value_of(other).dtype)))]


def _rounded(number: float, dtype: torch.dtype) -> float:
    """To a type of 16 bits, without a tensor, since a trace may be running."""
    if dtype.itemsize != 2 or not math.isfinite(number):
        return number
    limits = torch.finfo(dtype)
    exponent = math.frexp(max(abs(number), limits.smallest_normal))[1]
    unit = math.ldexp(limits.eps, exponent - 1)
    rounded = round(number / unit) * unit
    return rounded if abs(rounded) <= limits.max else math.copysign(math.inf, number)


def _logical(name: str, arguments: Arguments, node: fx.Node) -> list[Op]:
    kind, _, name = name.partition("_")
    operands = [value_of(each).dtype == torch.bool for each in node.all_input_nodes]
    if kind == "bitwise" or name == "xor":
        require(all(operands) and value_of(node).dtype == torch.bool, "it is not of booleans")
    if name == "not":
        return [Op("logical_not")]
    other = _number(arguments["other"], torch.bool)
    return [with_other("ne" if name == "xor" else f"logical_{name}", other)]


def _fill(value: float, mask: fx.Node | Derived, **operands: fx.Node) -> Op:
    return Op("masked_fill", {"value": value}, operands={"mask": mask, **operands})


def _masked_fill(name: str, arguments: Arguments, node: fx.Node) -> list[Op]:
    mask, value = arguments["mask"], _number(arguments["value"], value_of(node).dtype)
    if isinstance(value, fx.Node):
        return [with_other("where", source_of(node), input=value, condition=mask)]
    return [_fill(value, mask)]


def _where(name: str, arguments: Arguments, node: fx.Node) -> list[Op]:
    require(len(arguments) == 2, "its shape depends on data")
    condition, dtype = source_of(node), value_of(node).dtype
    chosen, other = (_number(each, dtype) for each in arguments.values())
    # A fill keeps its input's type. A spec's `where` would take False for an integer.
    if isinstance(chosen, fx.Node):
        if dtype != torch.bool or isinstance(other, fx.Node):
            return [with_other(name, other, input=chosen, condition=condition)]
        return [_fill(other, Derived(condition, [Op("logical_not")]), input=chosen)]
    if isinstance(other, fx.Node):
        return [_fill(chosen, condition, input=other)]
    return [_fill(chosen, condition), _fill(other, Derived(condition, [Op("logical_not")]))]


def _power(name: str, arguments: Arguments, node: fx.Node) -> list[Op]:
    exponent = arguments.get("exponent", 2)
    require(not isinstance(exponent, fx.Node), "a parameter of it is a tensor")
    if (dtype := value_of(node).dtype).is_floating_point:
        return [Op("pow", {"exponent": exponent})]
    # A spec's `pow` gives floats, and not exact ones.
    require(0 < exponent < LARGEST_EXACT_INTEGER.bit_length(), "its exponent is not from 1 to 24")
    return [cast_to(dtype), *(with_other("mul", source_of(node)) for _ in range(exponent - 1))]


def _map(name: str, arguments: Arguments, node: fx.Node) -> list[Op]:
    """ATen and the spec have the same names for the parameters."""
    are_numbers = not any(isinstance(value, fx.Node) for value in arguments.values())
    require(are_numbers, "a parameter of it is a tensor")
    for scale in ("scale", "input_scale"):  # elu's
        require(arguments.pop(scale, 1) == 1, "it is scaled")
    name = "clamp" if name.startswith(("clamp", "clip")) else name
    return [Op(name, without_defaults(arguments, approximate="none"))]


def _reduction(name: str, arguments: Arguments, node: fx.Node) -> list[Op]:
    if "other" in arguments:  # torch.max(a, b)
        return _binary(name + "imum", arguments, node)
    given = without_defaults(picked(arguments, "dim", "keepdim"), keepdim=False)
    return [Op("a" + name if name in ("max", "min") else name, given)]


def _any_or_all(name: str, arguments: Arguments, node: fx.Node) -> list[Op]:
    require(arguments.get("dim") != [], "it has no axes")
    extreme = _reduction("max" if name == "any" else "min", arguments, node)
    return [with_other("ne", 0), cast_to(torch.float32), *extreme, with_other("ne", 0)]


RULES = rules(
    (_binary, "add sub rsub mul div minimum maximum " + " ".join(_SPELLINGS)),
    (_comparison, " ".join(COMPARISONS)),
    (_logical, "logical_and logical_or logical_xor logical_not"),
    (_logical, "bitwise_and bitwise_or bitwise_xor bitwise_not"),
    (_masked_fill, "masked_fill"),
    (_where, "where"),
    (_power, "pow square"),
    (_map, "neg abs reciprocal exp log sqrt rsqrt clamp clamp_min clamp_max clip"),
    (_map, "relu relu6 leaky_relu elu selu gelu silu mish sigmoid tanh softplus"),
    (_map, "hardtanh hardswish hardsigmoid erf sin cos"),
    (_reduction, "sum mean amax amin max min logsumexp softmax log_softmax"),
    (_any_or_all, "any all"),
)
