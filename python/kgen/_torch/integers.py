"""Where it shows that kernels compute integers as float32.

It does not in a cast to floats, in a comparison with a small number, or in a look-up, since an
index that is rounded lies outside its table anyway.
"""

from collections.abc import Iterable

import torch
from torch import Tensor, fx

from kgen._spec import LARGEST_EXACT_INTEGER
from kgen._torch.formats import INTEGER_DTYPES
from kgen._torch.graph import is_view, value_of
from kgen._torch.ops import Step

ONLY_SMALL_INTEGERS = "kgen's integers are exact only below 2^24"
_LOOK_UPS = ("index", "index_select")


def integers_at_risk(node: fx.Node) -> list[fx.Node]:
    """Its operands and its result, as far as a large one would make that result wrong."""
    operands = list(filter(_is_of_integers, node.all_input_nodes))
    if is_view(node) or _wraps_index(node):
        return []
    if _is_of_integers(node):
        return [*operands, node]
    return operands if value_of(node).dtype == torch.bool and len(operands) > 1 else []


def integers_to_watch(steps: Iterable[Step]) -> list[fx.Node]:
    """If all of these come out small, then every step was exact."""
    return list(dict.fromkeys(each for step in steps for each in integers_at_risk(step.node)))


def are_small(tensors: Iterable[Tensor]) -> bool:
    """On a GPU it waits for their values, once."""
    extremes = [extreme.long() for tensor in tensors for extreme in tensor.aminmax()]
    return all(abs(each) < LARGEST_EXACT_INTEGER for each in torch.stack(extremes).tolist())


def _is_of_integers(node: fx.Node) -> bool:
    return value_of(node).dtype in INTEGER_DTYPES.values()


def _wraps_index(node: fx.Node) -> bool:
    """Whether it is a part of `table[ids]`, where a negative index counts from the end."""
    is_part = node.meta.get("called") in _LOOK_UPS
    return is_part and node.target in (torch.ops.aten.add.Tensor, torch.ops.aten.where.self)
