"""Reading an ONNX file, with the weights that lie beside it."""

from collections.abc import Iterator
from pathlib import Path, PureWindowsPath
from typing import Any

import onnx
from google.protobuf.message import DecodeError, Message  # type: ignore[import-untyped]
from onnx import external_data_helper

from kgen._errors import Error, UnsupportedError
from kgen._exported import refuse_lfs_pointer

_OLDEST_OPSET = 7  # before it, ops broadcast by other rules


def read_model(path: Path) -> tuple[onnx.ModelProto, set[Path]]:
    """The model, and the files of its external weights."""
    refuse_lfs_pointer(path)
    problem = f"{path} is not an ONNX model, or is cut short; export or download it again"
    try:
        model = onnx.load(path, format="protobuf", load_external_data=False)
    except DecodeError as error:
        raise Error(problem) from error
    opset = opset_of(model)
    if not model.graph.output or not model.opset_import:
        raise Error(problem)
    if 0 < opset < _OLDEST_OPSET:
        raise UnsupportedError(
            f"{path} has opset {opset}; convert it to {_OLDEST_OPSET} or later with "
            "onnx.version_converter"
        )
    if opset > onnx.defs.onnx_opset_version():
        raise UnsupportedError(
            f"{path} has opset {opset}, which onnx {onnx.__version__} does not know; "
            "run `pip install --upgrade onnx`"
        )
    external = filter(external_data_helper.uses_external_data, _tensors_in(model))
    return model, {_load(tensor, path) for tensor in external}


def opset_of(owner: onnx.ModelProto | onnx.FunctionProto) -> int:
    """Of ONNX's own ops, or 0."""
    return max((each.version for each in owner.opset_import if is_standard(each.domain)), default=0)


def is_standard(domain: str) -> bool:
    return domain in ("", "ai.onnx")


def _tensors_in(message: Any) -> Iterator[onnx.TensorProto]:
    if isinstance(message, onnx.TensorProto):
        yield message
        return
    for field, value in message.ListFields():
        for each in (
            () if not field.message_type else [value] if isinstance(value, Message) else value
        ):
            yield from _tensors_in(each)


def _load(tensor: onnx.TensorProto, model: Path) -> Path:
    """A model must not bring a file from elsewhere into its weights. A link may lead to where the
    model's own link does, as in Hugging Face's cache."""
    entries = [entry for entry in tensor.external_data if entry.key == "location"]
    location = entries[0].value if len(entries) == 1 else ""
    place = f"{model} keeps the weight {tensor.name!r} in {location!r}"
    if not isinstance(location, str) or not location or "\0" in location:
        raise Error(f"{place}, which is no file's name; export the model again")
    spelled = PureWindowsPath(location)  # which takes both kinds of slash
    fix = "kgen reads external data only from the model's folder"
    if spelled.anchor or ".." in spelled.parts:
        raise Error(f"{place}, a path that is absolute or holds '..'; {fix}")
    file = model.parent / location
    if not file.is_file():
        raise Error(f"{place}, but {file} is missing; copy it there")
    file = file.resolve()
    if not any(map(file.is_relative_to, (model.parent.resolve(), model.resolve().parent))):
        raise Error(f"{place}, a link to {file}; {fix}")
    refuse_lfs_pointer(file)
    entries[0].value = file.name
    try:
        external_data_helper.load_external_data_for_tensor(tensor, str(file.parent))
    except (ValueError, onnx.checker.ValidationError) as error:
        raise Error(f"{place}, which cannot be read ({error}); copy it again") from error
    tensor.data_location = onnx.TensorProto.DEFAULT
    return file
