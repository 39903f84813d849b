"""Finding a program for each stretch, among those of the graph's earlier traces or anew."""

import collections
import re

import torch
from torch import fx

from kgen._errors import Error, UnsupportedError
from kgen._spec import Spec
from kgen._torch.dynamic_batch import DEPENDS_ON_BATCH
from kgen._torch.graph import batch_axis_of, shape_of
from kgen._torch.programs import Ready, prepare
from kgen._torch.runner import Options
from kgen._torch.stretch import Stretch, does_work

REACH = 16  # tiles that were chosen for one batch serve those up to so many times larger or smaller


def batch_of(spec: Spec[fx.Node]) -> int:
    return next(iter(shape_of(spec.first_input)), 1)


def batches_of(program: Ready) -> range:
    planned, taken = batch_of(program.spec), program.runner.batches
    return range(max(taken.start, -(-planned // REACH)), min(taken.stop, planned * REACH + 1))


def _unless_fixed(outcome: Ready | Error) -> Ready | Error:
    """Where the batch varies, a program that takes only one would be compiled again and again."""
    if isinstance(outcome, Error) or batch_axis_of(outcome.spec.first_input) is None:
        return outcome
    doubled = {}
    for name, node in outcome.spec.inputs.items():
        sizes = enumerate(shape_of(node))
        shape = [2 * size if axis == batch_axis_of(node) else size for axis, size in sizes]
        doubled[name] = torch.empty(shape, device="meta")
    batches = outcome.runner.batches
    is_near_limit = batches[0] < batches[-1] < 2 * batch_of(outcome.spec)
    if is_near_limit or outcome.runner.takes(doubled):
        return outcome
    return UnsupportedError(DEPENDS_ON_BATCH)


class Assignments:
    """For one graph of Dynamo's. A stretch that the compiler refuses is halved until only the op
    that it objects to is left."""

    def __init__(self, options: Options) -> None:
        self._options = options
        self._programs: dict[str, list[Ready]] = collections.defaultdict(list)
        self._failures: dict[str, list[tuple[Spec[fx.Node], Error]]] = collections.defaultdict(list)

    @property
    def count(self) -> int:
        """Of the specs that have gone to the compiler."""
        return sum(map(len, self._programs.values())) + sum(map(len, self._failures.values()))

    def assign(
        self, stretches: list[Stretch], may_compile: bool
    ) -> tuple[dict[Stretch, Ready], dict[fx.Node, str]]:
        """The programs, and for each op that has none the reason, if the compiler has given one."""
        programs: dict[Stretch, Ready] = {}
        left: dict[fx.Node, str] = {}
        while stretches:
            outcomes = {stretch: self._known(stretch) for stretch in stretches}
            if may_compile:
                outcomes |= self._compiled([each for each in stretches if not outcomes[each]])
            stretches = []
            for stretch, outcome in outcomes.items():
                if isinstance(outcome, Ready):
                    programs[stretch] = outcome
                elif isinstance(outcome, UnsupportedError) and (halves := stretch.halves()):
                    stretches += halves
                elif outcome:
                    reason = re.sub(r"^.*spec\.yaml:\d+:\d+: ", "", str(outcome))
                    left |= {n: reason for n, step in stretch.steps.items() if does_work(step)}
        return programs, left

    def _known(self, stretch: Stretch) -> Ready | Error | None:
        spec = stretch.spec
        for program in self._programs[stretch.name]:
            if batch_of(spec) in batches_of(program) and program.serves(spec):
                return program
        failures = self._failures[stretch.name]
        return next((error for refused, error in failures if refused.is_same_chain(spec)), None)

    def _compiled(self, stretches: list[Stretch]) -> dict[Stretch, Ready | Error]:
        specs = [stretch.spec for stretch in stretches]
        prepared = map(_unless_fixed, prepare(specs, "torch_compile", self._options))
        outcomes = dict(zip(stretches, prepared, strict=True))
        for stretch, outcome in outcomes.items():
            if isinstance(outcome, Ready):
                self._programs[stretch.name].append(outcome)
            else:
                self._failures[stretch.name].append((stretch.spec, outcome))
        return outcomes
