"""Writing a run of steps down as a spec. A front end makes the steps; PyTorch is not needed."""

import itertools
import statistics
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Generic, NamedTuple, TypeVar

import yaml  # type: ignore[import-untyped]

Node = TypeVar("Node", bound=Hashable)
"""What a front end knows a tensor by. Anything will do but a number."""

CONTIGUOUS, CHANNELS_LAST = "contiguous", "channels_last"
_DEFAULTS = {"dtype": "fp32", "memory_format": CONTIGUOUS}
FLOAT_TYPES = ("fp32", "fp16", "bf16")
COMMUTATIVE = ("add", "mul", "minimum", "maximum")
LARGEST_EXACT_INTEGER = 2**24  # kernels compute integers as float32
MAX_PARTS = 128  # of one `cat`


class Declaration(NamedTuple):
    """What a spec says of a tensor."""

    shape: list[int]
    dtype: str
    memory_format: str | None  # None where the two formats are the same

    def beyond(self, defaults: Mapping[str, str]) -> dict[str, str]:
        """Its settings that differ from these."""
        own = {key: getattr(self, key) for key in defaults}
        return {key: value for key, value in own.items() if value not in (None, defaults[key])}


@dataclass
class Op(Generic[Node]):
    """An item of a spec's `ops`."""

    name: str
    arguments: dict[str, Any] = field(default_factory=dict)
    weights: dict[str, Node] = field(default_factory=dict)  # by suffix: "weight", "bias"...
    # The arguments that are labels: each a node, a Derived, or a list of those.
    operands: dict[str, Any] = field(default_factory=dict)


@dataclass
class Derived(Generic[Node]):
    """`source` after these ops. Without any, it is `source` itself."""

    source: Node
    ops: list[Op[Node]]

    @property
    def operands(self) -> list[Node]:
        nodes = [self.source]
        for given in (given for op in self.ops for given in op.operands.values()):
            for each in given if isinstance(given, list) else [given]:
                nodes += each.operands if isinstance(each, Derived) else [each]
        return nodes


@dataclass
class Step(Derived[Node]):
    """How `node` is made."""

    node: Node

    @property
    def weights(self) -> list[Node]:
        return [weight for op in self.ops for weight in op.weights.values()]


@dataclass
class Spec(Generic[Node]):
    """Its tensors' nodes, by their names in it, and its ops as the YAML has them."""

    declaration_of: Callable[[Node], Declaration]
    inputs: dict[str, Node] = field(default_factory=dict)
    params: dict[str, Node] = field(default_factory=dict)
    weights: dict[str, Node] = field(default_factory=dict)  # the params and the layers' own
    outputs: dict[str, Node] = field(default_factory=dict)
    ops: list[Any] = field(default_factory=list)

    @property
    def first_input(self) -> Node:
        return next(iter(self.inputs.values()))

    def text(self, name: str, precision: str) -> str:
        defaults = self._defaults()
        # A layer's tensor is declared only to give it another type or format.
        usual = defaults | {"memory_format": CONTIGUOUS}
        params = {
            key: node
            for key, node in self.weights.items()
            if key in self.params or self.declaration_of(node).beyond(usual)
        }
        outputs = [self._output(key, defaults["memory_format"]) for key in self.outputs]

        document: dict[str, Any] = {"version": 1, "name": name}
        document |= {key: value for key, value in defaults.items() if value != _DEFAULTS[key]}
        document["inputs"] = self._entries(self.inputs, defaults)
        if params:
            document["params"] = self._entries(params, usual)
        document |= {"precision": precision, "ops": self.ops}
        if outputs != ["output"]:
            document["outputs"] = outputs
            if len(outputs) == 1:
                document["ops"] = [*self.ops[:-1], _labelled(self.ops[-1], *self.outputs)]
        return str(yaml.dump(document, Dumper=_Dumper, sort_keys=False, width=1000))

    def fix_batch(self) -> None:
        """Makes the program refuse any other batch, as a literal first size does."""
        self.ops.insert(0, {"reshape": _OneLine(shape=self.declaration_of(self.first_input).shape)})

    def name_outputs(self, names: Sequence[str]) -> None:
        """A name that an input or a weight has gets a number."""
        taken = {*self.inputs, *self.weights}
        renamed = {old: fresh(new, taken) for old, new in zip(self.outputs, names, strict=True)}

        def relabelled(item: Any) -> Any:
            if isinstance(item, dict):
                return type(item)({key: relabelled(each) for key, each in item.items()})
            if isinstance(item, list):
                return list(map(relabelled, item))
            if isinstance(item, _Label) and item not in renamed:
                renamed[item] = fresh(item, taken)
            return _Label(renamed[item]) if isinstance(item, _Label) else item

        self.ops = relabelled(self.ops)
        self.outputs = {str(renamed[old]): node for old, node in self.outputs.items()}

    def is_same_chain(self, other: "Spec[Node]") -> bool:
        """Whether the two differ at most in the first sizes of their inputs."""

        def chain(spec: Spec[Node]) -> object:
            inputs, weights, outputs = map(
                spec._declarations, (spec.inputs, spec.weights, spec.outputs)
            )
            return (
                [(name, each._replace(shape=each.shape[1:])) for name, each in inputs.items()],
                weights,
                repr(spec.ops),  # which tells 0.0 from -0.0, and finds nan equal to itself
                [(name, each.memory_format) for name, each in outputs.items()],
            )

        return chain(self) == chain(other)

    def _declarations(self, tensors: Mapping[str, Node]) -> dict[str, Declaration]:
        return {name: self.declaration_of(node) for name, node in tensors.items()}

    def _defaults(self) -> dict[str, str]:
        """The type of most floats that are given, and the first format that a tensor has."""
        given = self._declarations(self.inputs | self.weights).values()
        edges = map(self.declaration_of, (*self.inputs.values(), *self.outputs.values()))
        formats = (each.memory_format for each in edges if each.memory_format)
        floats = [each.dtype for each in given if each.dtype in FLOAT_TYPES]
        return {
            "dtype": statistics.mode(floats or [_DEFAULTS["dtype"]]),
            "memory_format": next(formats, CONTIGUOUS),
        }

    def _entries(self, tensors: Mapping[str, Node], defaults: Mapping[str, str]) -> dict[str, Any]:
        return {
            name: _OneLine(shape=each.shape, **own)
            if (own := each.beyond(defaults))
            else each.shape
            for name, each in self._declarations(tensors).items()
        }

    def _output(self, name: str, memory_format: str) -> object:
        own = self.declaration_of(self.outputs[name]).beyond({"memory_format": memory_format})
        return _OneLine(name=name, **own) if own else name


def fresh(name: str, taken: set[str]) -> str:
    """The name, with a number if it is taken. From now on it is."""
    numbered = (f"{name}_{number}" for number in itertools.count(1))
    if name in taken:
        name = next(each for each in numbered if each not in taken)
    taken.add(name)
    return name


def runs_of(positions: Iterable[int]) -> list[range]:
    """The slices that pick them: rising, each in even steps."""
    runs: list[range] = []
    for at in positions:
        step = at - runs[-1][-1] if runs else 0
        if step > 0 and (len(runs[-1]) == 1 or step == runs[-1].step):
            runs[-1] = range(runs[-1].start, at + 1, step)
        else:
            runs.append(range(at, at + 1))
    return runs


def _labelled(op: str | dict[str, Any], label: str) -> dict[str, Any]:
    item: dict[str, Any] = op if isinstance(op, dict) else {op: {}}
    return {name: _OneLine(arguments | {"as": label}) for name, arguments in item.items()}


class _OneLine(dict[str, Any]):
    """An op's arguments, or a tensor's settings."""


class _Label(str):
    """The name of an op's result, where an op gives or reads it."""


class _Dumper(yaml.SafeDumper):  # type: ignore[misc]
    def represent_data(self, data: Any) -> Any:
        if isinstance(data, _OneLine):
            return self.represent_mapping("tag:yaml.org,2002:map", dict(data), flow_style=True)
        if isinstance(data, _Label):
            return self.represent_str(str(data))
        if isinstance(data, list):
            is_shape = all(isinstance(item, int) for item in data)
            return self.represent_sequence("tag:yaml.org,2002:seq", data, flow_style=is_shape)
        return super().represent_data(data)

    def ignore_aliases(self, data: Any) -> bool:
        return True


def write_spec(
    steps: Sequence[Step[Node]],
    inputs: Mapping[Node, str],
    weights: Mapping[Node, str],
    outputs: Sequence[Node | Derived[Node]],
    declaration_of: Callable[[Node], Declaration],
) -> Spec[Node]:
    """`inputs` and `weights` name every operand that no step makes, and the first input has the
    batch. A layer's tensors keep their names if these are a prefix and PyTorch's suffixes. A
    derived output goes by its source, and is declared as that is."""
    writer = _Writer(Spec(declaration_of), inputs, weights)
    for step in steps:
        writer.add(step)
    return writer.finish(outputs)


@dataclass(eq=False)
class _Result:
    """A tensor of the chain. An op's result gets a label only if something needs one."""

    label: str | None = None
    op: str | None = None
    arguments: dict[str, Any] = field(default_factory=dict)  # labels are still results


class _Writer(Generic[Node]):
    def __init__(
        self, spec: Spec[Node], inputs: Mapping[Node, str], weights: Mapping[Node, str]
    ) -> None:
        self.spec = spec
        self.weight_names = weights
        self.taken: set[str] = set()  # the names, and their prefixes
        for name in weights.values():
            self.taken.update(itertools.accumulate(name.split("."), "{}.{}".format))
        self.results: dict[Node, _Result] = {}
        for node, name in inputs.items():
            name = fresh(name, self.taken)
            self.spec.inputs[name] = node
            self.results[node] = _Result(name)
        self.chain: list[_Result] = []
        self.previous = next(iter(self.results.values()))

    def result_of(self, node: Node | Derived[Node]) -> _Result:
        if isinstance(node, Derived):
            result = self.result_of(node.source)
            for op in node.ops:
                result = self.append(op, result)
            return result
        if node not in self.results:
            name = self.weight_names[node]
            self.spec.params[name] = self.spec.weights[name] = node
            self.results[node] = _Result(name)
        return self.results[node]

    def name_layer(self, op: Op[Node]) -> str:
        names = {suffix: self.weight_names.get(node) for suffix, node in op.weights.items()}
        prefix = (next(iter(names.values())) or "").rpartition(".")[0]
        if any(name != f"{prefix}.{suffix}".removeprefix(".") for suffix, name in names.items()):
            prefix = fresh(op.name, self.taken)
        for suffix, node in op.weights.items():
            self.spec.weights[f"{prefix}.{suffix}".removeprefix(".")] = node
        return prefix

    def append(self, op: Op[Node], source: _Result) -> _Result:
        arguments = ({"name": self.name_layer(op)} if op.weights else {}) | op.arguments
        for key, given in op.operands.items():
            is_list = isinstance(given, list)
            arguments[key] = list(map(self.result_of, given)) if is_list else self.result_of(given)
        if op.name in COMMUTATIVE and arguments["other"] is self.previous:
            source, arguments["other"] = self.previous, source
        if source is not self.previous and op.name != "cat":
            arguments["input"] = source
        self.previous = _Result(op=op.name, arguments=arguments)
        self.chain.append(self.previous)
        return self.previous

    def add(self, step: Step[Node]) -> None:
        self.results[step.node] = self.result_of(step)

    def label_of(self, argument: Any) -> Any:
        if isinstance(argument, list):
            return list(map(self.label_of, argument))
        if not isinstance(argument, _Result):
            return argument
        argument.label = argument.label or _Label(fresh(f"after_{argument.op}", self.taken))
        return argument.label

    def finish(self, outputs: Sequence[Node | Derived[Node]]) -> Spec[Node]:
        for index, node in enumerate(outputs):
            result = self.result_of(node)
            is_alone = len(outputs) == 1
            # A tensor has one label, so a second name takes an op that changes nothing.
            if result.label or (is_alone and result is not self.previous):
                result = self.append(Op("identity"), result)
            if not is_alone:
                result.label = _Label(fresh(f"output_{index}", self.taken))
            self.spec.outputs[str(result.label or "output")] = (
                node.source if isinstance(node, Derived) else node
            )

        for result in self.chain:
            result.arguments = {key: self.label_of(each) for key, each in result.arguments.items()}
        for result in self.chain:
            arguments = result.arguments | ({"as": result.label} if result.label else {})
            self.spec.ops.append({result.op: _OneLine(arguments)} if arguments else result.op)
        return self.spec
