"""The parts of a .pt2 file that are data: its graph, as JSON, and its tensors, as bytes.

`torch.export.load` is not used. It unpickles the file's example inputs and some of its tensors,
evaluates its sizes and guards as Python, and loads any compiled library that it holds.
"""

import functools
import json
import zipfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch._export.serde import schema, serialize

from kgen._errors import Error, UnsupportedError

Json = Mapping[str, Any]
_SAVE = "write it with torch.export.save of PyTorch 2.11 or later"


class Archive(NamedTuple):
    program: Json  # torch._export.serde.schema.ExportedProgram
    tensors: dict[str, Tensor]  # by their names in the module, on the CPU


def read_archive(path: Path) -> Archive:
    with zipfile.ZipFile(path) as file:
        members = {name.partition("/")[2]: name for name in file.namelist()}
        models = [name for name in members if name.startswith("models/") and name.endswith(".json")]
        if not models:
            raise Error(f"it holds no exported program, or is cut short; {_SAVE}")
        if len(models) > 1:
            raise UnsupportedError(f"it holds {len(models)} exported programs; save each alone")
        program = json.loads(file.read(members[models[0]]))
        if (version := program["schema_version"]["major"]) != schema.SCHEMA_VERSION[0]:
            raise UnsupportedError(
                f"its format has version {version}, and PyTorch {torch.__version__} reads "
                f"{schema.SCHEMA_VERSION[0]}; import it with the PyTorch that wrote it"
            )

        @functools.cache
        def tensor_in(member: str, meta: str) -> Tensor:
            """Tied weights stay one tensor."""
            return _tensor(file.read(members[member]), json.loads(meta))

        tensors = {}
        for kind in ("weights", "constants"):
            index = members.get(f"data/{kind}/{Path(models[0]).stem}_{kind}_config.json")
            if index is None:
                raise UnsupportedError(f"its {kind} are missing or pickled; {_SAVE}")
            for name, entry in json.loads(file.read(index))["config"].items():
                if entry["use_pickle"]:
                    raise UnsupportedError(
                        f"{name!r} is stored as a pickle, and loading that could run code; "
                        "export the model with plain tensors only"
                    )
                member = f"data/{kind}/{entry['path_name']}"
                tensors[name] = tensor_in(member, json.dumps(entry["tensor_meta"]))
    return Archive(program, tensors)


def dtype_of(number: int) -> torch.dtype:
    dtype: torch.dtype = serialize._SERIALIZE_TO_TORCH_DTYPE[number]
    return dtype


def _tensor(data: bytes, meta: Json) -> Tensor:
    dtype = dtype_of(meta["dtype"])
    sizes, strides = ([each["as_int"] for each in meta[key]] for key in ("sizes", "strides"))
    flat = torch.frombuffer(bytearray(data), dtype=dtype) if data else torch.empty(0, dtype=dtype)
    return flat.as_strided(sizes, strides, meta["storage_offset"]["as_int"])
