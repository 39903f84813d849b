"""Running an ONNX graph on `Tensor`s, node by node."""

import collections
from collections.abc import Iterable, Iterator, Mapping, MutableMapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import onnx
from onnx import numpy_helper

from kgen._errors import Error, UnsupportedError, require
from kgen._onnx.nodes import Node, Value, schema_of
from kgen._onnx.patterns import recognised
from kgen._onnx.reading import opset_of
from kgen._onnx.rules import RULES
from kgen._onnx.tensors import Tensor, check, constant, value_of

_NO_VALUES_READ = ("Shape", "Size")
# The reference of onnx 1.22 fails on the GatherElements of BERT's token types.
_ON_CONSTANTS_TOO = ("Identity", "GatherElements", *_NO_VALUES_READ)
_MAX_NESTING = 64  # of functions and branches
_INVALID = (ValueError, IndexError, ArithmeticError, MemoryError)  # what a damaged node leads to


def weights_of(graph: onnx.GraphProto) -> dict[str, Tensor]:
    if graph.sparse_initializer:
        raise UnsupportedError("it has sparse weights; store them as dense ones")
    weights = {}
    for each in graph.initializer:
        try:
            weights[each.name] = constant(numpy_helper.to_array(each), name=str(each.name))
        except (ValueError, TypeError, KeyError) as error:
            raise Error(
                f"its weight {each.name!r} is damaged or cut short ({error}); export it again"
            ) from error
    return weights


def _names_read(node: onnx.NodeProto) -> Iterator[str]:
    yield from node.input
    for graph in (each.g for each in node.attribute if each.HasField("g")):
        yield from (each.name for each in graph.output)
        for inner in graph.node:
            yield from _names_read(inner)


def needed(
    nodes: Sequence[onnx.NodeProto], outputs: Iterable[str]
) -> tuple[list[onnx.NodeProto], set[str]]:
    """The nodes that go into these outputs, and the names that are read."""
    names, found = set(outputs), []
    for node in reversed(nodes):
        if names.intersection(filter(None, node.output)):
            names.update(_names_read(node))
            found.append(node)
    return found[::-1], names


def translate(model: onnx.ModelProto, given: Mapping[str, Tensor]) -> list[Tensor]:
    """The outputs, from the inputs and the weights. Its error lists every node that is refused."""
    functions = {(each.domain, each.name, each.overload): each for each in model.functions}
    scope = _Scope(functions, opset_of(model), dict(given), {}, [])
    names = [each.name for each in model.graph.output]
    outputs = scope.run(model.graph.node, names)
    for name, output in zip(names, outputs, strict=True):
        try:
            require(not isinstance(output, tuple), "it is a sequence; return its tensors")
            if isinstance(output, Tensor) and not scope.refusals:
                check(output)
        except UnsupportedError as error:
            scope.refusals.append(f"the output {name!r}: {error}")
    if scope.refusals:
        raise UnsupportedError(
            "it has nodes that kgen cannot run; export the model without them, or in parts:"
            + "".join(f"\n  {each}" for each in scope.refusals)
        )
    return [output for output in outputs if isinstance(output, Tensor)]


@dataclass
class _Scope:
    """A graph, a branch or a function's body.

    After a refusal it goes on with the shapes that ONNX infers. Where there are none, a value is
    None, and of the nodes that read it only the op is checked.
    """

    functions: Mapping[tuple[str, str, str], onnx.FunctionProto]
    opset: int
    values: MutableMapping[str, Value | None]
    attributes: Mapping[str, onnx.AttributeProto]  # of the node that called the function
    refusals: list[str]
    absent: frozenset[str] = frozenset([""])  # the names of optional inputs that are left out
    depth: int = 0
    unknown_sizes: set[str] = field(default_factory=set)  # and what would be folded from them

    def run(self, nodes: Sequence[onnx.NodeProto], outputs: Sequence[str]) -> list[Value | None]:
        nodes, used = needed(nodes, outputs)
        readers = (node for node in nodes if node.op_type not in _NO_VALUES_READ)
        counts = collections.Counter([*outputs, *(name for n in readers for name in n.input)])
        for proto in map(self._with_attributes, nodes):
            results = self._results_of(proto, used)
            for name, result in zip(proto.output, results, strict=False):
                self.values[name] = result
                if isinstance(result, Tensor) and counts[name] > 1:
                    result.is_shared = True
        return list(map(self._value_of, outputs))

    def _value_of(self, name: str) -> Value | None:
        if name in self.absent:
            return None
        if name not in self.values:
            raise Error(f"it reads {name!r}, which no earlier node gives; export it again")
        return self.values[name]

    def _with_attributes(self, proto: onnx.NodeProto) -> onnx.NodeProto:
        """In a function's body, attributes may refer to the caller's, and inputs to absent ones."""
        if not self.depth and not proto.domain:
            return proto
        copy = onnx.NodeProto()
        copy.CopyFrom(proto)
        copy.domain = "" if proto.domain == "ai.onnx" else proto.domain
        copy.input[:] = ["" if name in self.absent else name for name in proto.input]
        del copy.attribute[:]
        for each in proto.attribute:
            if given := self.attributes.get(each.ref_attr_name) if each.ref_attr_name else each:
                copy.attribute.append(given)
                copy.attribute[-1].name = each.name
        return copy

    def _results_of(self, proto: onnx.NodeProto, used: set[str]) -> list[Value | None]:
        inputs = list(map(self._value_of, proto.input))
        blanks: list[Value | None] = [None] * len(proto.output)
        is_blind = any(name and x is None for name, x in zip(proto.input, inputs, strict=True))
        try:
            if function := self.functions.get((proto.domain, proto.op_type, proto.overload)):
                defaults = {each.name: each for each in function.attribute_proto}
                return self._call(function, proto, defaults, used, self.refusals)
            if (schema := schema_of(proto, self.opset)) is None:
                raise UnsupportedError("kgen has no such op")
            if is_blind:
                self._check_op(proto, schema, inputs)
                return blanks
            node = Node(proto, schema, self.opset, inputs)
            if node.is_constant and proto.op_type not in _ON_CONSTANTS_TOO:
                return list(node.folded())
            if proto.op_type == "If":
                return self._branch(node)
            blanks = list(node.inferred())
            results = self._computed(node, used)
            for name in filter(None, proto.output[len(results) :]):
                require(name not in used, f"its output {name!r} is used")
            return results
        except UnsupportedError as error:
            reason = str(error)
        except _INVALID as error:
            shapes = [list(x.shape) for x in inputs if isinstance(x, Tensor)]
            reason = f"it is not valid for inputs of {shapes} ({' '.join(str(error).split())})"
        op = f"{proto.domain}.{proto.op_type}".removeprefix(".")
        name = repr(proto.name) if proto.name else f"the node that gives {proto.output[0]!r}"
        self.refusals.append(f"{name} ({repr(op)[1:-1]}): {reason}")
        return blanks

    def _check_op(self, proto: onnx.NodeProto, schema: Any, inputs: list[Value | None]) -> None:
        pairs = zip(proto.input, inputs, strict=True)
        varying = {name for name, x in pairs if name and getattr(x, "value", None) is None}
        if proto.op_type in _NO_VALUES_READ or varying <= self.unknown_sizes:
            self.unknown_sizes.update(proto.output)
        else:
            is_defined = schema.has_function or schema.has_context_dependent_function
            require(is_defined or proto.op_type in (*RULES, "If"), "kgen has no such op")

    def _computed(self, node: Node, used: set[str]) -> list[Value | None]:
        if rule := RULES.get(node.proto.op_type):
            return [recognised(y) if isinstance(y, Tensor) else y for y in node.by_rule(rule)]
        if (function := node.definition()) is None:
            raise UnsupportedError("kgen has no such op")
        refusals: list[str] = []
        results = self._call(function, node.proto, node.defaults, used, refusals)
        if refusals:
            raise UnsupportedError(f"in ONNX's definition of it, {refusals[0]}")
        return results

    def _inner(self) -> "_Scope":
        require(self.depth < _MAX_NESTING, "its functions or branches nest too deeply")
        return replace(self, depth=self.depth + 1, unknown_sizes=set(self.unknown_sizes))

    def _call(
        self,
        function: onnx.FunctionProto,
        caller: onnx.NodeProto,
        defaults: Mapping[str, onnx.AttributeProto],
        used: set[str],
        refusals: list[str],
    ) -> list[Value | None]:
        passed = {
            own: name for own, name in zip(function.input, caller.input, strict=False) if name
        }
        body = replace(
            self._inner(),
            opset=opset_of(function) or self.opset,
            values={own: self.values[name] for own, name in passed.items()},
            attributes={**defaults, **{each.name: each for each in caller.attribute}},
            refusals=refusals,
            absent=frozenset(["", *function.input]).difference(passed),
        )
        pairs = zip(function.output, caller.output, strict=False)
        return body.run(
            function.node, [own if name and name in used else "" for own, name in pairs]
        )

    def _branch(self, node: Node) -> list[Value | None]:
        """Exporters branch on shapes."""
        (condition,) = node.inputs
        if not isinstance(condition, Tensor):
            raise ValueError("its condition is no tensor")
        name = "then_branch" if value_of(condition, "condition").item() else "else_branch"
        (graph,) = (each.g for each in node.proto.attribute if each.name == name)
        branch = self._inner()
        branch.values = collections.ChainMap({**weights_of(graph)}, self.values)
        return branch.run(graph.node, [each.name for each in graph.output])
