"""An ONNX model as one spec."""

import os
import warnings
from functools import partial
from pathlib import Path

import numpy as np
import onnx
from onnx.helper import tensor_dtype_to_np_dtype
from safetensors.numpy import save_file

from kgen._errors import Error, UnsupportedError, require
from kgen._exported import Exported, check_name, write_import
from kgen._onnx.reading import read_model
from kgen._onnx.tensors import Array, Batch, Tensor, check
from kgen._onnx.translate import needed, translate, weights_of
from kgen._onnx.writing import spec_of
from kgen._sizes import Declared, Shapes, has_free_batch, settle
from kgen._spec import Spec


def from_onnx(
    path: str | os.PathLike[str],
    directory: str | os.PathLike[str] = ".",
    *,
    shapes: Shapes | None = None,
) -> Exported:
    """Writes the model in NAME.onnx as NAME.yaml and NAME.safetensors.

    Args:
        shapes: The sizes of inputs, by name. A free first axis stays free, and is 1 unless it is
            given. Any other free size must be given, and is then fixed.

    Raises:
        UnsupportedError: Lists each node that a spec cannot hold.
        Error: The file or the shapes are wrong. After any error, earlier files are as they were.
    """
    file = Path(path)
    proto, sources = read_model(file)
    try:
        spec = _Model(proto, shapes or {}).spec()
    except Error as error:
        raise type(error)(f"cannot import {file}: {error}") from error.__cause__
    return write_import(file, directory, spec, partial(save_file, _values_of(spec)), sources)


def _values_of(spec: Spec[Tensor]) -> dict[str, Array]:
    return {name: np.asarray(x.value, order="C") for name, x in spec.weights.items()}


def _is_same(one: Spec[Tensor], other: Spec[Tensor]) -> bool:
    """But for the batch. It may also have gone into a constant's values."""

    def are_equal(x: Array | None, y: Array | None) -> bool:
        assert x is not None and y is not None
        return x.__array_interface__ == y.__array_interface__ or x.tobytes() == y.tobytes()

    pairs = zip(one.weights.values(), other.weights.values(), strict=True)
    return one.is_same_chain(other) and all(are_equal(x.value, y.value) for x, y in pairs)


def _declared(given: onnx.ValueInfoProto) -> Declared:
    """Some exporters write a free size that has no name as -1, or as a question mark."""

    def size_of(axis: onnx.TensorShapeProto.Dimension) -> int | str:
        if axis.HasField("dim_value") and axis.dim_value >= 0:
            return int(axis.dim_value)
        return "" if axis.dim_param in ("?", "None") else str(axis.dim_param)

    own = given.type.tensor_type
    return list(map(size_of, own.shape.dim)) if own.HasField("shape") else None


class _Model:
    def __init__(self, proto: onnx.ModelProto, shapes: Shapes) -> None:
        self._proto = proto
        self._weights = weights_of(proto.graph)
        self._outputs = [each.name for each in proto.graph.output]
        for name in self._outputs:
            check_name(name, "an output")
        given = [each for each in proto.graph.input if each.name not in self._weights]
        _, read = needed(proto.graph.node, self._outputs)
        if not any(each.name in read for each in given):
            raise UnsupportedError("its outputs depend on no input")

        # The first input of a spec has the batch.
        given.sort(key=lambda each: (each.name not in read, not has_free_batch(_declared(each))))
        declared = {each.name: _declared(each) for each in given}
        for each in given:
            check_name(each.name, "an input")
            is_tensor = each.type.tensor_type.elem_type in onnx.helper.get_all_tensor_dtypes()
            require(is_tensor, f"its input {each.name!r} is no tensor")
        self._shapes = settle(declared, shapes)
        self._types = {
            each.name: tensor_dtype_to_np_dtype(each.type.tensor_type.elem_type) for each in given
        }
        first = self._shapes[given[0].name]
        self._batch = first[0] if first else 1
        self._is_free = has_free_batch(declared[given[0].name])
        self._with_batch = {
            name
            for name, shape in self._shapes.items()
            if shape[:1] == [self._batch] and has_free_batch(declared[name]) == self._is_free
        }

    def _inputs_at(self, batch: int) -> dict[str, Tensor]:
        inputs = {}
        for name, shape in self._shapes.items():
            x = inputs[name] = Tensor(tuple(shape), self._types[name])
            if name in self._with_batch:
                x.shape, x.batch = (batch, *shape[1:]), Batch(0, 1, batch)
            try:
                check(x)
            except UnsupportedError as error:
                raise UnsupportedError(f"for its input {name!r}, {error}") from error
        return inputs

    def _spec_at(self, batch: int) -> Spec[Tensor]:
        inputs = self._inputs_at(batch)
        outputs = translate(self._proto, self._weights | inputs)
        return spec_of(inputs, dict(zip(self._outputs, outputs, strict=True)))

    def _spec_for_any_batch(self) -> Spec[Tensor] | None:
        """One spec does not show which of its numbers come from the batch. Two do, but a batch of 1
        cannot be told from any other axis of that size."""
        batch = max(self._batch, 2)
        try:
            spec = self._spec_at(batch)
            return spec if _is_same(spec, self._spec_at(batch + 1)) else None
        except UnsupportedError:
            return None

    def spec(self) -> Spec[Tensor]:
        usual = self._spec_for_any_batch() if self._is_free else None
        if usual and self._batch > 1:
            return usual
        name, shape = next(iter(self._shapes.items()))
        larger = f"--shape {name}={','.join(map(str, [2, *shape[1:]]))} gives a free batch"
        try:
            spec = self._spec_at(self._batch)
        except UnsupportedError as error:
            if not usual:
                raise
            raise UnsupportedError(f"it fails at a batch of 1, and only there; {larger}") from error
        if usual and _ranks_of(usual) == _ranks_of(spec):
            usual.inputs = spec.inputs
            return usual
        if self._is_free:
            cure = larger if usual else "give the input's shape for another"
            warnings.warn(
                "the model's ops depend on its batch, so the spec takes only a batch of "
                f"{self._batch}; {cure}",
                stacklevel=3,
            )
            spec.fix_batch()
        return spec


def _ranks_of(spec: Spec[Tensor]) -> list[int]:
    return [y.rank for y in spec.outputs.values()]
