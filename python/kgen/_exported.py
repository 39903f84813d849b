"""A spec and its weights, as two files."""

import os
import re
import tempfile
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any, NamedTuple

from safetensors import SafetensorError, safe_open

from kgen._errors import Error, UnsupportedError
from kgen._spec import Spec

_MARK = {"producer": "kgen"}
_LFS_POINTER = b"version https://git-lfs"
_MAX_NAME_BYTES = 128
_MAX_OPS = 4096
_MAX_SPEC_BYTES = 256 * 1024

Saver = Callable[[Path, dict[str, str]], None]
"""Writes the weights to a .safetensors file, with this metadata."""


class Exported(NamedTuple):
    spec: Path
    weights: Path


def _paths(directory: str | os.PathLike[str], name: str) -> Exported:
    return Exported(Path(directory, f"{name}.yaml"), Path(directory, f"{name}.safetensors"))


def write_files(directory: str | os.PathLike[str], name: str, text: str, save: Saver) -> Exported:
    """Earlier files stay whole until both new ones are."""
    paths = _paths(directory, name)
    try:
        paths.spec.parent.mkdir(parents=True, exist_ok=True)
        scratch = tempfile.TemporaryDirectory(prefix=".kgen-", dir=directory)
    except OSError as error:
        error.filename = os.fspath(directory)
        raise
    with scratch as folder:
        new = _paths(folder, name)
        new.spec.write_text(text, encoding="utf-8")
        try:
            save(new.weights, _MARK)
        except SafetensorError as error:
            raise OSError(f"cannot write {paths.weights}: {error}") from error
        new.weights.replace(paths.weights)
        new.spec.replace(paths.spec)
    return paths


def write_import(
    model: Path,
    directory: str | os.PathLike[str],
    spec: Spec[Any],
    save: Saver,
    sources: Iterable[Path] = (),
) -> Exported:
    """The files are named after the model's. They replace only files that kgen wrote, since a model
    often lies beside a checkpoint of its name, and never the `sources` that it was read from."""
    stem = re.sub(r"^\.+$|[^\w.-]", "_", model.stem)
    name = stem.encode()[:_MAX_NAME_BYTES].decode(errors="ignore")
    text = spec.text(name, "tf32")
    if len(spec.ops) > _MAX_OPS or len(text) > _MAX_SPEC_BYTES:
        raise UnsupportedError(
            f"{model} needs {len(spec.ops)} ops in {len(text)} bytes, and a spec has at most "
            f"{_MAX_OPS} in {_MAX_SPEC_BYTES}; export the model in parts"
        )
    for path, is_ours in zip(_paths(directory, name), (_is_spec, _is_marked), strict=True):
        if not path.exists():
            continue
        if not path.is_file() or not is_ours(path) or any(map(path.samefile, sources)):
            raise Error(
                f"{path} is in the way, and is no earlier result of kgen's; "
                "move it, or import into another folder"
            )
    return write_files(directory, name, text, save)


def refuse_lfs_pointer(path: Path) -> None:
    with path.open("rb") as file:
        if file.read(len(_LFS_POINTER)) == _LFS_POINTER:
            raise Error(f"{path} is a Git LFS pointer, not the file itself; run `git lfs pull`")


def check_name(name: str, place: str) -> None:
    """Of a tensor that keeps it. A spec reads `None` as no name at all."""
    is_text = isinstance(name, str) and name.isprintable()  # protobuf gives bytes for bad UTF-8
    if not is_text or name in ("", "None") or len(name.encode()) > _MAX_NAME_BYTES:
        raise UnsupportedError(
            f"{place} has the name {name!r}; rename it to 1 to {_MAX_NAME_BYTES} bytes of "
            "printable text, other than None"
        )


def _is_spec(path: Path) -> bool:
    return bool(re.search(rb"(?ms)^inputs:.*^ops:", path.read_bytes()))


def _is_marked(path: Path) -> bool:
    try:
        with safe_open(path, "numpy") as file:
            return bool(file.metadata() == _MARK)
    except SafetensorError:
        return False
