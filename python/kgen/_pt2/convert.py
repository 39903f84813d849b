"""A .pt2 file as one spec."""

import json
import re
import zipfile
import zlib
from functools import partial
from pathlib import Path

import torch
from safetensors.torch import save_file
from torch import Tensor

from kgen._errors import Error
from kgen._exported import Exported, check_name, refuse_lfs_pointer, write_import
from kgen._pt2.archive import Json, dtype_of, read_archive
from kgen._pt2.program import Program, only_item
from kgen._sizes import Shapes, has_free_batch, settle
from kgen._torch.export import spec_and_weights
from kgen._torch.formats import CHANNELS_LAST_BY_RANK

# What a file that breaks its format leads to. PyTorch raises RuntimeError for a short tensor.
_DAMAGE = (
    *(zipfile.BadZipFile, zlib.error, EOFError),
    *(LookupError, ValueError, TypeError, AttributeError, RuntimeError),
)


def from_pt2(path: Path, directory: Path, shapes: Shapes) -> Exported:
    refuse_lfs_pointer(path)
    try:
        archive = read_archive(path)
        module, inputs = Program(archive), _examples(archive.program, shapes)
        names = _output_names(archive.program)
    except Error as error:
        raise type(error)(f"cannot import {path}: {error}") from error.__cause__
    except _DAMAGE as error:
        raise Error(
            f"{path} is not a .pt2 file, or is cut short ({type(error).__name__}: {error}); "
            "write it with torch.export.save"
        ) from error
    try:
        spec, weights = spec_and_weights(module, ((), inputs))
    except Error as error:
        raise type(error)(f"cannot import {path}: {error}") from error.__cause__
    if len(names) == len(spec.outputs):
        spec.name_outputs(names)
    return write_import(path, directory, spec, partial(save_file, weights))


def _size_of(size: Json) -> int | str:
    """A free one by its symbol's name, or by its whole expression, which is never evaluated."""
    kind, content = only_item(size)
    if kind == "int":
        return int(content)
    symbol = re.fullmatch(r"Symbol\('(\w+)'[^()]*\)", content["expr_str"])
    return str(symbol[1] if symbol else content["expr_str"])


def _examples(program: Json, given: Shapes) -> dict[str, Tensor]:
    """A free batch that is not given is the one that the model was exported with."""
    module = program["graph_module"]
    specs = map(only_item, module["signature"]["input_specs"])
    arguments = (only_item(each["arg"]) for kind, each in specs if kind == "user_input")
    names = [each["name"] for kind, each in arguments if kind == "tensor"]
    metas = {name: module["graph"]["tensor_values"][name] for name in names}
    declared = {name: list(map(_size_of, meta["sizes"])) for name, meta in metas.items()}
    names.sort(key=lambda name: not has_free_batch(declared[name]))  # the first has the batch
    free = (metas[name]["sizes"][0]["as_expr"] for name in names if has_free_batch(declared[name]))
    shapes = settle(declared, given, next((int(s["hint"]["as_int"]) for s in free if s["hint"]), 1))
    for name in names:
        check_name(name, "an input")
        for size, symbol in list(zip(shapes[name], declared[name], strict=True))[1:]:
            _check_range(name, size, program["range_constraints"].get(symbol, {}))
    return {name: _example(shapes[name], metas[name]) for name in names}


def _check_range(name: str, size: int, bounds: Json) -> None:
    """The graph holds only within it. PyTorch itself lets a size of 1 pass a bound of 2."""
    low, high = bounds.get("min_val") or 1, bounds.get("max_val")
    if (low > 2 and size < low) or (high is not None and size > high):
        raise Error(
            f"{name!r} is given a size of {size}, where the model was exported for "
            + (f"{low} or more" if high is None else f"{low} to {high}")
        )


def _example(shape: list[int], meta: Json) -> Tensor:
    """Its memory is never touched."""
    formats = CHANNELS_LAST_BY_RANK if meta["strides"][1:2] == [{"as_int": 1}] else {}
    memory_format = formats.get(len(shape), torch.contiguous_format)
    return torch.empty(shape, dtype=dtype_of(meta["dtype"]), memory_format=memory_format)


def _output_names(program: Json) -> list[str]:
    """The keys of a result that is a flat dict. Other results have no names."""
    module = program["graph_module"]
    _, tree = json.loads(module["module_call_graph"][0]["signature"]["out_spec"])
    keys = json.loads(tree["context"]) if str(tree["context"]).startswith("[") else []
    outputs = module["graph"]["outputs"]
    is_flat = not any(child["type"] for child in tree["children_spec"])
    if not is_flat or len(keys) != len(outputs) or not all(isinstance(key, str) for key in keys):
        return []
    names = [key for key, output in zip(keys, outputs, strict=True) if "as_none" not in output]
    for name in names:
        check_name(name, "an output")
    return names
