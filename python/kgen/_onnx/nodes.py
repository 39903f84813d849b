"""One ONNX node with its inputs, and what the `onnx` package knows of it."""

import functools
import inspect
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper
from onnx.reference import ReferenceEvaluator

from kgen._errors import UnsupportedError, require
from kgen._onnx.reading import is_standard
from kgen._onnx.tensors import Tensor, constant, shortest

Value = Tensor | tuple[Tensor, ...]  # a tuple is one of ONNX's sequences
_MOST_SIZES = 64  # in a constant that may decide a shape
_RANDOM = ("Random", "Bernoulli", "Multinomial", "Dropout")
_signature_of = functools.cache(inspect.signature)


def schema_of(proto: onnx.NodeProto, opset: int) -> onnx.defs.OpSchema | None:
    is_known = is_standard(proto.domain) and isinstance(proto.op_type, str)
    if is_known and onnx.defs.has(proto.op_type, opset, ""):
        return onnx.defs.get_schema(proto.op_type, opset, "")
    return None


def _type_of(value: Value | None) -> onnx.TypeProto:
    if isinstance(value, tuple):
        return helper.make_sequence_type_proto(_type_of(value[0]))
    if value is None:
        return onnx.TypeProto()
    return helper.make_tensor_type_proto(helper.np_dtype_to_tensor_dtype(value.dtype), value.shape)


def _plain(attribute: onnx.AttributeProto) -> Any:
    value = helper.get_attribute_value(attribute)
    if isinstance(value, bytes):
        return value.decode(errors="replace")
    return shortest(value) if isinstance(value, float) else value


@dataclass
class Node:
    """Of one of ONNX's own ops."""

    proto: onnx.NodeProto
    schema: onnx.defs.OpSchema
    opset: int
    inputs: list[Value | None]  # None for an optional one that is left out

    @property
    def defaults(self) -> dict[str, onnx.AttributeProto]:
        values = {name: each.default_value for name, each in self.schema.attributes.items()}
        return {name: value for name, value in values.items() if value.type}

    def _named_inputs(self) -> dict[str, Value]:
        return {name: x for name, x in zip(self.proto.input, self.inputs, strict=True) if x}

    def _constants(self) -> dict[str, Any]:
        tensors = ((name, x) for name, x in self._named_inputs().items() if isinstance(x, Tensor))
        return {name: x.value for name, x in tensors if x.value is not None}

    def inferred(self) -> list[Tensor | None]:
        """Its outputs without their values, where ONNX can tell their shapes. This also checks its
        inputs and attributes."""
        types = {name: _type_of(x) for name, x in self._named_inputs().items()}
        small = {name: x for name, x in self._constants().items() if x.size <= _MOST_SIZES}
        data = {name: numpy_helper.from_array(x) for name, x in small.items()}
        opsets = [helper.make_opsetid("", self.opset)]
        try:
            found = onnx.shape_inference.infer_node_outputs(
                self.schema, self.proto, types, data, opset_imports=opsets
            )
        except (onnx.shape_inference.InferenceError, onnx.checker.ValidationError) as error:
            raise ValueError(error) from error

        def tensor_of(name: str) -> Tensor | None:
            own = found.get(name, onnx.TypeProto()).tensor_type
            is_known = own.HasField("shape") and all(d.HasField("dim_value") for d in own.shape.dim)
            if not is_known or not own.elem_type:
                return None
            shape = tuple(each.dim_value for each in own.shape.dim)
            return Tensor(shape, helper.tensor_dtype_to_np_dtype(own.elem_type))

        return list(map(tensor_of, self.proto.output))

    @property
    def is_constant(self) -> bool:
        has_graph = any(each.HasField("g") for each in self.proto.attribute)
        is_plain = not has_graph and not self.proto.op_type.startswith(_RANDOM)
        return is_plain and self._constants().keys() == self._named_inputs().keys()

    def folded(self) -> list[Value]:
        """By ONNX's reference. A result of one weight keeps that one's name."""
        given = self._named_inputs()
        inputs = [helper.make_value_info(name, _type_of(x)) for name, x in given.items()]
        wanted = [name for name in self.proto.output if name]
        outputs = list(map(helper.make_empty_tensor_value_info, wanted))
        graph = helper.make_graph([self.proto], "", inputs, outputs)
        try:
            with np.errstate(all="ignore"):
                results = ReferenceEvaluator(graph, {"": self.opset}).run(None, self._constants())
        except Exception as error:  # the reference raises every kind
            raise ValueError(error) from error
        found = dict(zip(wanted, results, strict=True))
        names = [x.name for x in given.values() if isinstance(x, Tensor)]

        def value_of(name: str) -> Value:
            if isinstance(result := found.get(name, []), list):
                return tuple(map(constant, result))
            return constant(result, name=names[0] if len(names) == 1 else name)

        return list(map(value_of, self.proto.output))

    def by_rule(self, rule: Callable[..., Any]) -> list[Value]:
        signature, defaults = _signature_of(rule), self.defaults
        known = {name: _plain(each) for name, each in defaults.items()}
        given = {each.name: _plain(each) for each in self.proto.attribute}
        for name in given.keys() - signature.parameters.keys():
            require(given[name] == known.get(name), f"kgen does not know its attribute {name!r}")
        known |= given | {"opset": self.opset, "output_count": len(self.proto.output)}
        keywords = {name: value for name, value in known.items() if name in signature.parameters}
        inputs = list(self.inputs)
        while inputs and inputs[-1] is None:
            inputs.pop()
        try:
            signature.bind(*inputs, **keywords)
        except TypeError as error:
            raise UnsupportedError(f"kgen does not know this form of it ({error})") from error
        results = rule(*inputs, **keywords)
        return results if isinstance(results, list) else [results]

    def definition(self) -> onnx.FunctionProto | None:
        """ONNX defines many of its ops by simpler ones."""
        schema: Any = self.schema
        fixed = schema.function_opset_versions
        if not (versions := fixed or schema.context_dependent_function_opset_versions):
            return None
        version = max((each for each in versions if each <= self.opset), default=min(versions))
        if fixed:
            text = schema.get_function_with_opset_version(version)
        else:
            types = [_type_of(x).SerializeToString() for x in self.inputs]
            text = schema.get_context_dependent_function_with_opset_version(
                version, self.proto.SerializeToString(), types
            )
        function: onnx.FunctionProto = onnx.FunctionProto.FromString(text)
        return function if function.node else None
