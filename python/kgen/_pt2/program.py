"""An exported program as a module, which kgen then traces like any other.

The file only chooses among PyTorch's tensor ops and a table of arithmetic on sizes.
"""

import functools
import math
import operator
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import torch
from torch import Tensor, nn
from torch._export.serde import serialize

from kgen._errors import UnsupportedError
from kgen._exported import check_name
from kgen._pt2.archive import Archive, Json, dtype_of

_OPERATORS = "add sub mul truediv floordiv mod neg pos eq ne lt le gt ge and_ or_"
_SYMBOLIC = "sym_not sym_int sym_float sym_ite sym_max sym_min sym_sum"
_CHECKS = "_assert_scalar _assert_tensor_metadata sym_constrain_range sym_constrain_range_for_size"
_OUTSIDE = ("from_file", "_print")  # the tensor ops that read or write anything but tensors
_PLAIN = "int ints float floats string strings bool bools int_lists float_lists"
_TENSORS = {
    "parameter": "parameter_name",
    "buffer": "buffer_name",
    "tensor_constant": "tensor_constant_name",
}


def _with_autocast(
    device: str, dtype: torch.dtype, enabled: bool, cache: bool, body: Callable[..., Any], *xs: Any
) -> Any:
    if enabled and device != "cpu":
        raise UnsupportedError("it was exported under autocast on a GPU; cast the model instead")
    with torch.autocast("cpu", dtype if enabled else None, enabled):
        return body(*xs)


_FUNCTIONS: dict[str, Callable[..., Any]] = {
    **{f"_operator.{name}": getattr(operator, name) for name in _OPERATORS.split()},
    **{f"torch.{name}": getattr(torch, name) for name in _SYMBOLIC.split()},
    **{f"math.{name}": getattr(math, name) for name in ("trunc", "floor", "ceil")},
    **{f"torch.ops.aten.{name}.default": lambda *_, **__: None for name in _CHECKS.split()},
    "_operator.pow": lambda x, y: x**y if y <= 64 else math.pow(x, y),  # no endless integers
    "torch._sym_sqrt": math.sqrt,
    "torch.ops.aten.sym_size.int": lambda self, dim: self.size(dim),
    "torch.ops.aten.sym_numel.default": lambda self: self.numel(),
    "torch.ops.higher_order.wrap_with_set_grad_enabled": lambda _, body, *xs: body(*xs),
    "torch.ops.higher_order.wrap_with_autocast": _with_autocast,
}


@functools.cache
def _function_of(target: str) -> Callable[..., Any] | None:
    if target in _FUNCTIONS:
        return _FUNCTIONS[target]
    name, _, overload = target.removeprefix("torch.ops.aten.").partition(".")
    # TorchScript's interpreter has ops in that namespace too, such as `save`.
    is_tensor_op = f"aten::{name}.{overload}".removesuffix(".default") in _dispatched_ops()
    if not target.startswith("torch.ops.aten.") or not is_tensor_op or name in _OUTSIDE:
        return None
    op: Callable[..., Any] = getattr(getattr(torch.ops.aten, name), overload)
    return op


@functools.cache
def _dispatched_ops() -> frozenset[str]:
    return frozenset(torch._C._dispatch_get_all_op_names())


def _nodes_in(graph: Json) -> Iterator[Json]:
    for node in graph["nodes"]:
        yield node
        for given in node["inputs"]:
            if "as_graph" in given["arg"]:
                yield from _nodes_in(given["arg"]["as_graph"]["graph"])


def only_item(union: Json) -> tuple[str, Any]:
    ((kind, content),) = union.items()
    return kind.removeprefix("as_"), content


def _name_of(node: Json) -> str:
    contents = (only_item(each)[1] for each in node["outputs"])
    names = (each["name"] for each in contents if isinstance(each, dict) and "name" in each)
    return str(node.get("name") or next(names, "unnamed"))


class _Place(nn.Module):
    """It holds tensors under their old names. An op that it calls is refused with its name."""

    def forward(self, call: Callable[[], Any]) -> Any:
        return call()


def _place_in(module: nn.Module, path: Sequence[str]) -> nn.Module:
    for name in path:
        module = module._modules.setdefault(name, _Place()) or module
    return module


class Program(nn.Module):
    """`forward` takes the tensors among the user's inputs by name, and gives a tuple."""

    def __init__(self, archive: Archive) -> None:
        super().__init__()
        self.graph: Json = archive.program["graph_module"]["graph"]
        self.tensors: dict[str, Tensor] = {}  # by their names in the graph
        signature = archive.program["graph_module"]["signature"]
        for kind, given in map(only_item, signature["input_specs"]):
            if kind in _TENSORS:
                *path, last = (name := given[_TENSORS[kind]]).split(".")
                check_name(name, "a weight")
                self.tensors[given["arg"]["name"]] = archive.tensors[name]
                _place_in(self, path)._buffers[last] = archive.tensors[name]
            elif kind == "user_input" and only_item(given["arg"])[0].startswith("sym_"):
                raise UnsupportedError("it takes a free number; export it with a fixed one")
        if others := {only_item(each)[0] for each in signature["output_specs"]} - {"user_output"}:
            raise UnsupportedError(f"it has a {min(others)}, and a spec only computes results")

        refusals = []
        for node in _nodes_in(self.graph):
            _place_in(self, [_name_of(node)])
            if not _function_of(node["target"]):
                refusals.append(f"\n  {_name_of(node)!r} calls {node['target']!r}")
        if refusals:
            raise UnsupportedError(
                "these nodes are none of PyTorch's own tensor ops; export the model without them:"
                + "".join(refusals)
            )

    def forward(self, /, **inputs: Tensor) -> tuple[Any, ...]:
        return self._run(self.graph, self.tensors | inputs)

    def _run(self, graph: Json, values: dict[str, Any]) -> tuple[Any, ...]:
        for node in graph["nodes"]:
            function = _function_of(node["target"])
            assert function
            given = [(each["name"], self._value(each["arg"], values)) for each in node["inputs"]]
            is_op = node["target"].startswith("torch.ops.aten.")
            args, kwargs = ([], dict(given)) if is_op else ([value for _, value in given], {})
            result = _place_in(self, [_name_of(node)])(functools.partial(function, *args, **kwargs))
            outputs = node["outputs"]
            is_whole = len(outputs) == 1 and (is_op or not isinstance(result, tuple))
            for output, value in zip(outputs, [result] if is_whole else result or (), strict=False):
                _assign(output, value, values)
        return tuple(self._value(each, values) for each in graph["outputs"])

    def _value(self, argument: Json, values: dict[str, Any]) -> Any:
        kind, content = only_item(argument)
        if kind in ("float", "floats"):  # JSON has no infinity, so that is a text
            return float(content) if kind == "float" else list(map(float, content))
        if kind in _PLAIN.split():
            return content
        if kind in ("sym_ints", "sym_floats", "sym_bools", "optional_tensors"):
            return [self._value(each, values) for each in content]
        match kind:
            case "none":
                return None
            case "name":
                return values[content]
            case "tensor":
                return values[content["name"]]
            case "tensors":
                return [values[each["name"]] for each in content]
            case "sym_int" | "sym_float" | "sym_bool" | "optional_tensor":
                return self._value(content, values)
            case "scalar_type":
                return dtype_of(content)
            case "memory_format":
                return serialize._SERIALIZE_TO_TORCH_MEMORY_FORMAT[content]
            case "layout":
                return serialize._SERIALIZE_TO_TORCH_LAYOUT[content]
            case "device":
                return torch.device("cpu")
            case "graph":
                return functools.partial(self._run_body, content["graph"])
        raise UnsupportedError(f"an op of it has an argument of the kind {kind!r}")

    def _run_body(self, graph: Json, *arguments: Any) -> tuple[Any, ...]:
        values: dict[str, Any] = {}
        for given, value in zip(graph["inputs"], arguments, strict=True):
            _assign(given, value, values)
        return self._run(graph, values)


def _assign(output: Json, value: Any, values: dict[str, Any]) -> None:
    kind, content = only_item(output)
    if kind == "tensors":
        values.update(zip((each["name"] for each in content), value, strict=True))
    elif isinstance(content, dict):
        values[content.get("name") or content.get("as_name", "")] = value
