"""The rules of views, copies, joins and resampling."""

import math
from typing import Any

from torch import fx
from torch.utils._pytree import tree_leaves

from kgen._errors import require
from kgen._spec import MAX_PARTS
from kgen._torch.graph import RESHAPES, batch_axis_of, shape_of, value_of
from kgen._torch.rules.common import (
    Arguments,
    Derived,
    Op,
    require_floats,
    rules,
    source_of,
    without_defaults,
)


class Reshape(Op):
    """Its -1 stands on the first axis, until the batch is found on another."""

    def __init__(self, sizes: list[int], axis: int) -> None:
        super().__init__("reshape")
        self.sizes = sizes
        self.leave_open(axis)

    def leave_open(self, axis: int) -> None:
        shape = [-1 if each == axis else size for each, size in enumerate(self.sizes)]
        self.arguments = {"shape": shape}


def permutation(axes: list[int]) -> list[Op]:
    return [] if axes == sorted(axes) else [Op("permute", {"dims": axes})]


def _reshape(name: str, arguments: Arguments, node: fx.Node) -> list[Op]:
    before, after = value_of(source_of(node)).dtype, value_of(node).dtype
    require(before == after, f"it reads the bits of {before} as {after}")
    if name == "unsqueeze" and arguments["dim"] % value_of(node).ndim == 0:
        return [Op(name, {"dim": 0})]  # a reshape cannot move the batch off the first axis
    return [Reshape(shape_of(node), batch_axis_of(node) or 0)]


def _permute(name: str, arguments: Arguments, node: fx.Node) -> list[Op]:
    if (rank := value_of(node).ndim) < 2:
        return []
    if name == "permute":
        return permutation([axis % rank for axis in arguments["dims"]])
    axes, one, other = list(range(rank)), arguments.get("dim0", 0), arguments.get("dim1", 1)
    axes[one], axes[other] = axes[other], axes[one]
    return permutation(axes)


def _slice(name: str, arguments: Arguments, node: fx.Node) -> list[Op]:
    shape = shape_of(source_of(node))
    dim = arguments["dim"] % len(shape)
    if name == "select":
        return [Op(name, {"dim": dim, "index": arguments["index"]})]
    start, end, step = slice(*map(arguments.get, ("start", "end", "step"))).indices(shape[dim])
    given = {"start": start, "end": end, "step": step}
    given = without_defaults(given, start=0, end=shape[dim], step=1)
    return [Op(name, {"dim": dim, **given})] if given else []


def _expand(name: str, arguments: Arguments, node: fx.Node) -> list[Op]:
    before, after = shape_of(source_of(node)), shape_of(node)
    padded = [0] * (len(after) - len(before)) + before
    shape = [-1 if size == old else size for old, size in zip(padded, after, strict=True)]
    return [] if before == after else [Op(name, {"shape": shape})]


def _cat(name: str, arguments: Arguments, node: fx.Node) -> list[Op]:
    def joined(parts: list[Any]) -> Op:
        return Op(name, {"dim": arguments["dim"]}, operands={"tensors": parts})

    parts: list[Any] = tree_leaves(node.args[0])
    while len(parts) > MAX_PARTS:
        groups = (parts[start : start + MAX_PARTS] for start in range(0, len(parts), MAX_PARTS))
        parts = [Derived(source_of(node), [joined(group)]) for group in groups]
    return [joined(parts)] if len(parts) > 1 else []


def _pad(name: str, arguments: Arguments, node: fx.Node) -> list[Op]:
    sizes = arguments.get("pad") or arguments.get("padding", [])
    mode = {"constant": "constant", "reflection": "reflect", "replication": "replicate"}
    given = {"pad": sizes, "mode": mode[name.partition("_")[0]]}
    if math.copysign(1, value := arguments.get("value", 0)) < 0 or value != 0:
        given["value"] = float(value)
    return [Op("pad", without_defaults(given, mode="constant"))] if any(sizes) else []


def _interpolate(name: str, arguments: Arguments, node: fx.Node) -> list[Op]:
    before, after = shape_of(source_of(node))[2:], shape_of(node)[2:]
    require_floats(node)
    scales = [value for key, value in arguments.items() if key.startswith("scales")]
    given: Arguments = {"size": after}
    if any(factors := arguments.get("scale_factors") or scales):
        pairs = zip(before, factors, strict=True)
        sizes = [factor and math.floor(size * factor) for size, factor in pairs]
        require(sizes == after, "its scales do not give its size")
        given = {"scale_factor": factors}
    if "exact" in name:
        factors = given.get("scale_factor") or [b / a for a, b in zip(before, after, strict=True)]
        require(all(factor % 1 == 0 for factor in factors), "its factors are not whole")
    elif "nearest" not in name:
        given |= {"mode": name.removeprefix("upsample_")[:-2]}
        given |= {"align_corners": True} if arguments["align_corners"] else {}
    return [Op("interpolate", given)]


def _pixel_shuffle(name: str, arguments: Arguments, node: fx.Node) -> list[Op]:
    return [Op(name, arguments)]


def _identity(name: str, arguments: Arguments, node: fx.Node) -> list[Op]:
    return []


def _copy(name: str, arguments: Arguments, node: fx.Node) -> list[Op]:
    """The node's type and strides say the rest."""
    stays = value_of(node).device == value_of(source_of(node)).device
    require(stays and not arguments["pin_memory"], "it moves a tensor to other memory")
    return []


RULES = rules(
    (_reshape, " ".join(op.__name__ for op in RESHAPES)),
    (_permute, "permute transpose t"),
    (_slice, "slice select"),
    (_expand, "expand"),
    (_cat, "cat"),
    (_pad, "constant_pad_nd reflection_pad#d replication_pad#d"),
    (_interpolate, "upsample_nearest#d _upsample_nearest_exact#d"),
    (_interpolate, "upsample_linear1d upsample_bilinear2d upsample_trilinear3d"),
    (_pixel_shuffle, "pixel_shuffle"),
    (_identity, "clone alias detach"),
    (_copy, "_to_copy"),
)
