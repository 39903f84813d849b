"""From a model's tensors to a spec, with a name for each weight."""

import itertools
import re
from collections.abc import Iterable, Mapping

import yaml  # type: ignore[import-untyped]

from kgen._onnx.tensors import DTYPE_NAMES, Tensor, constant
from kgen._spec import CONTIGUOUS, Declaration, Op, Spec, Step, fresh, write_spec

_LONGEST_NAME = 100  # which leaves room for a number and a suffix


def spec_of(inputs: Mapping[str, Tensor], outputs: Mapping[str, Tensor]) -> Spec[Tensor]:
    namer = _Namer({*inputs, *outputs})
    tensors = _ancestors(outputs.values())
    steps = [Step(y.source, [namer.named(y.op, y.source)], y) for y in tensors if y.made]
    for x in tensors:
        if x.value is not None:
            namer.add_param(x)
    names = {x: name for name, x in inputs.items()}
    spec = write_spec(steps, names, namer.names, list(outputs.values()), _declaration_of)
    spec.name_outputs(list(outputs))
    return spec


def _declaration_of(x: Tensor) -> Declaration:
    return Declaration(list(x.shape), DTYPE_NAMES[x.dtype.name], CONTIGUOUS)


def _ancestors(outputs: Iterable[Tensor]) -> list[Tensor]:
    """In the model's order, and without the layers' own weights."""
    pending = list(outputs)
    found = set(pending)
    while pending:
        made = pending.pop().made
        new = set(made.operands if made else ()) - found
        found |= new
        pending += new
    return sorted(found, key=lambda x: x.order)


class _Namer:
    """Weights keep what they can of their names. Those of inputs and outputs come first."""

    def __init__(self, labels: set[str]) -> None:
        self.names: dict[Tensor, str] = {}
        self._labels = labels
        self._taken = {"None", *labels, *(label.rpartition(".")[0] for label in labels)}
        self._layers: dict[object, dict[str, Tensor]] = {}

    def _fresh(self, given: str, kind: str) -> str:
        name = re.sub(r"[^A-Za-z0-9_.]+", "_", given)[-_LONGEST_NAME:].strip("._")
        if not name[:1].isalpha():  # or a spec may read it as a number
            name = f"{kind}_{name}".rstrip("_")
        if self._labels.intersection(itertools.accumulate(name.split("."), "{}.{}".format)):
            name = name.replace(".", "_")
        return fresh(name, self._taken)

    def add_param(self, x: Tensor) -> None:
        self.names[x] = self._fresh(x.name, "folded")

    def named(self, op: Op[Tensor], source: Tensor) -> Op[Tensor]:
        """This comes before any param is named."""
        arguments, operands = dict(op.arguments), dict(op.operands)
        number = arguments.get("other")
        if number is not None and yaml.safe_dump(number).split()[0] in self._labels:
            operands["other"] = constant(arguments.pop("other"), source.dtype)
            self.add_param(operands["other"])  # a spec reads `other: 1` as the input called 1
        return Op(op.name, arguments, self._weights_of(op) if op.weights else {}, operands)

    def _weights_of(self, op: Op[Tensor]) -> dict[str, Tensor]:
        """Layers with the same weights in the model share them in the spec."""
        values = {suffix: x.value for suffix, x in op.weights.items() if x.value is not None}
        key = tuple((suffix, x.ctypes.data, x.shape, x.strides) for suffix, x in values.items())
        if key not in self._layers:
            parts = ((x.name.rpartition("."), suffix) for suffix, x in op.weights.items())
            stems = (stem for (stem, _, own), suffix in parts if own == suffix)
            prefix = self._fresh(next(stems, ""), op.name)
            self._layers[key] = {suffix: constant(x) for suffix, x in values.items()}
            for suffix, x in self._layers[key].items():
                self.names[x] = fresh(f"{prefix}.{suffix}", self._taken)
        return self._layers[key]
