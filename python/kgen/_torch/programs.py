"""Getting the programs of specs from the command."""

import os
import tempfile
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import torch
from torch import fx

from kgen import _command
from kgen._errors import Error, UnsupportedError
from kgen._library import MAX_TENSORS, Program
from kgen._spec import Spec
from kgen._torch.graph import value_of
from kgen._torch.memory import is_capturing, is_emulated
from kgen._torch.messages import logger, warn
from kgen._torch.runner import Options, Runner, open_device

_MAX_COMMANDS_AT_ONCE = 4  # each may open a context on the GPU


@dataclass
class Ready:
    """A spec's program, with a weight set of its own."""

    spec: Spec[fx.Node]
    runner: Runner
    report: dict[str, Any]  # what `kgen compile --json` printed

    def serves(self, spec: Spec[fx.Node]) -> bool:
        """Whether that is its spec, or its spec at another batch that it takes."""
        if _device_of(spec) != _device_of(self.spec) or not self.spec.is_same_chain(spec):
            return False
        return self.runner.takes({name: value_of(node) for name, node in spec.inputs.items()})


def prepare(specs: Sequence[Spec[fx.Node]], name: str, options: Options) -> list[Ready | Error]:
    """Equal specs share their kernels."""
    requests = [(spec.text(name, options.precision), _device_of(spec)) for spec in specs]
    if not all(is_emulated(device) for _, device in requests):
        if is_capturing():
            raise Error("kgen cannot compile while a CUDA graph is captured; make this call before")
        torch.cuda.empty_cache()  # the command needs memory there too

    fitting = dict.fromkeys(each for spec, each in zip(specs, requests, strict=True) if _fits(spec))
    workers = 1 if options.tune else min(_MAX_COMMANDS_AT_ONCE, len(os.sched_getaffinity(0)))
    with ThreadPoolExecutor(workers) as pool:
        builds = {each: pool.submit(build, *each, options) for each in fitting}
    programs: dict[object, Program] = {}

    def ready(spec: Spec[fx.Node], request: tuple[str, torch.device]) -> Ready | Error:
        if request not in builds:
            return UnsupportedError(f"a program takes at most {MAX_TENSORS} tensors of each kind")
        try:
            built = builds[request].result()
            if request not in programs:
                programs[request] = built.load(request[1])
        except Error as error:
            return error
        return Ready(spec, Runner(programs[request], request[1], options.frozen), built.report)

    return list(map(ready, specs, requests))


class Built(NamedTuple):
    file: bytes
    report: dict[str, Any]
    messages: str

    def load(self, device: torch.device) -> Program:
        if self.report["chosen_by"] == "fallback":
            warn(self.messages)
        return Program(open_device(device), self.file)


def build(spec_text: str, device: torch.device, options: Options) -> Built:
    """The command compiles, checks and tunes, so no untried kernel can ruin this process."""
    where = "--device", "emulator" if is_emulated(device) else f"cuda:{device.index}"
    with tempfile.TemporaryDirectory(prefix="kgen-") as folder:
        spec, program = Path(folder, "spec.yaml"), Path(folder, "program.kgen")
        spec.write_text(spec_text)
        if options.tune:
            budget = () if options.tune is True else ("--budget", options.tune)
            _command.run("tune", spec, *where, *budget, "--out", folder, quiet=False)
        report, messages = _command.run("compile", spec, *where, "--output", program)
        logger.info(
            "%s, chosen by the %s, runs\n%s", report["variant"], report["chosen_by"], spec_text
        )
        return Built(program.read_bytes(), report, messages)


def _device_of(spec: Spec[fx.Node]) -> torch.device:
    device: torch.device = value_of(spec.first_input).device
    return device


def _fits(spec: Spec[fx.Node]) -> bool:
    return max(map(len, (spec.inputs, spec.weights, spec.outputs))) <= MAX_TENSORS
