"""Telling how much of a graph kgen takes, and why it leaves the rest."""

import collections
import math
from collections.abc import Iterable, Mapping

from torch import Tensor, fx
from torch._guards import CompileContext

from kgen._torch.graph import computes, name_in_model, named_arguments, op_of, value_of
from kgen._torch.messages import warn

_PRODUCTS = ("linear", "matmul", "mm", "bmm", "mv", "dot")
_PATHS_SHOWN = 3
_told: dict[int | None, set[str]] = {}  # by Dynamo's number for a frame


def flops_of(node: fx.Node) -> int:
    """Two for each term of a layer, a product or attention, and else one for each result."""
    if not computes(node) or not isinstance(result := value_of(node), Tensor):
        return int(node.meta.get("flops", 0))
    values = [result, *map(value_of, node.all_input_nodes)]
    if not all(isinstance(x, Tensor) and isinstance(x.numel(), int) for x in values):
        return 1
    name = getattr(op_of(node), "__name__", "")
    if name in _PRODUCTS:
        return 2 * result.numel() * int(values[1].shape[-1])
    if name.startswith("conv") and (weight := named_arguments(node).get("weight")):
        is_transposed = "transpose" in name or named_arguments(node).get("transposed")
        positions = values[1] if is_transposed else result
        return int(2 * positions.numel() * math.prod(value_of(weight).shape[1:]))
    if name == "scaled_dot_product_attention":
        keys = value_of(named_arguments(node)["key"]).shape[-2]
        return int(2 * keys * (values[1].numel() + result.numel()))
    return result.numel()


class Teller:
    """Warns once of the same causes, though Dynamo compiles a frame again for other shapes. It must
    be made while Dynamo compiles."""

    def __init__(self) -> None:
        self._told: set[str] = set()
        if compile_id := CompileContext.current_compile_id():
            if not compile_id.frame_compile_id:  # the numbers start again after a reset
                _told.pop(compile_id.frame_id, None)
            self._told = _told.setdefault(compile_id.frame_id, self._told)

    def tell(
        self, taken: Iterable[fx.Node], left: Mapping[fx.Node, str], why_no_replay: str | None
    ) -> None:
        """Ops count as the model calls them, however many PyTorch makes of one."""
        rest = "".join(f"\n  {line}" for line in _lines_for(left))
        rest = f" It leaves to PyTorch:{rest}" if rest else ""
        rest += f"\nIt replays no CUDA graph: {why_no_replay}" if why_no_replay else ""
        if rest and rest not in self._told:
            warn(_summary(list(taken), list(left)) + rest)
            self._told.add(rest)


def _summary(taken: list[fx.Node], left: list[fx.Node]) -> str:
    lost = {node.meta["call"] for node in left}
    calls = {node.meta["call"] for node in taken} | lost
    ours, whole = (sum(map(flops_of, nodes)) for nodes in (taken, taken + left))
    thousands = min(4, int(math.log10(max(whole, 1))) // 3)
    amounts = " of ".join(f"{flops / 1000**thousands:.3g}" for flops in (ours, whole))
    unit = ("", "k", "M", "G", "T")[thousands] + "FLOPs"
    share = 1000 * ours // max(whole, 1) / 10
    return f"kgen takes {len(calls - lost)} of {len(calls)} ops, and {amounts} {unit} ({share:g}%)."


def _lines_for(left: Mapping[fx.Node, str]) -> list[str]:
    """One for each cause, and the costliest first."""
    causes: dict[str, list[fx.Node]] = collections.defaultdict(list)
    for node, cause in left.items():
        causes[cause].append(node)
    in_order = sorted(causes, key=lambda cause: -sum(map(flops_of, causes[cause])))
    return [f"{_list_of(causes[cause])}: {cause}" for cause in in_order]


def _list_of(nodes: list[fx.Node]) -> str:
    places: dict[str, list[str]] = collections.defaultdict(list)
    for node in {node.meta["call"]: node for node in nodes}.values():
        places[name_in_model(node)].append(node.meta["submodule"])
    items = []
    for name, each in places.items():
        paths = list(filter(None, dict.fromkeys(each)))
        where = f" in {', '.join(paths[:_PATHS_SHOWN])}" if paths else ""
        more = f" and {len(paths) - _PATHS_SHOWN} more" if paths[_PATHS_SHOWN:] else ""
        items.append(f"{len(each)} x {name}{where}{more}")
    return "; ".join(items)
