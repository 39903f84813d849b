"""The PyTorch half of `kgen bench --against torch`.

usage: python -m kgen._against SPEC PROGRAM_FILE DEVICE PRECISION

It shows that PyTorch and the program compute the same, times PyTorch, and prints one JSON object.
Its exit statuses are the command's.
"""

import functools
import json
import math
import sys
from collections.abc import Callable
from pathlib import Path

import torch
from torch import Tensor

from kgen._accuracy import error_of, with_tolerance
from kgen._errors import Error
from kgen._from_spec import Tensors, function_of
from kgen._library import INPUT, WEIGHT, Program, Slot
from kgen._runner import Runner, open_device
from kgen._timing import samples_ms

CHECKED_SAMPLES = 2
CHECK_FAILED, MISSING_FROM_MACHINE = 1, 3


def draw_weight(slot: Slot, device: torch.device) -> Tensor:
    if slot.name.endswith("running_var"):
        return torch.rand(slot.shape, device=device) + 0.5
    fan_in = math.prod(slot.shape[1:]) if slot.name.endswith("weight") else 1
    return torch.randn(slot.shape, device=device) / math.sqrt(fan_in)


def draw_inputs(program: Program, batch: int, device: torch.device) -> dict[str, Tensor]:
    return {s.name: torch.randn(s.shape, device=device) for s in program.slots(INPUT, batch)}


def check_agreement(
    function: Callable[[Tensors], Tensors], program: Program, weights: Tensors, device: torch.device
) -> None:
    batch = CHECKED_SAMPLES if CHECKED_SAMPLES in program.batches else 0
    inputs = draw_inputs(program, batch, device)
    exact = {name: tensor.double() for name, tensor in {**inputs, **weights}.items()}

    def evaluate(name: str) -> Tensor:
        return function(exact)[name]

    for name, output in Runner(program, device, frozen=True)(inputs, weights).items():
        expected, tolerance = with_tolerance(functools.partial(evaluate, name))
        if (error := error_of(output, expected)) > tolerance:
            raise Error(
                f"PyTorch and kgen disagree on {name}: error {error:.2g}, tolerance {tolerance:.2g}"
            )


@torch.no_grad()
def compare(spec: Path, program_file: Path, device: torch.device, precision: str) -> object:
    torch.backends.cudnn.allow_tf32 = precision == "tf32"
    torch.set_float32_matmul_precision("high" if precision == "tf32" else "highest")
    torch.manual_seed(0)
    function = function_of(spec.read_bytes())
    program = Program(open_device(device), program_file.read_bytes())
    weights = {slot.name: draw_weight(slot, device) for slot in program.slots(WEIGHT)}
    check_agreement(function, program, weights, device)

    tensors = draw_inputs(program, 0, device) | weights
    peers = {"PyTorch eager": function, "torch.compile": torch.compile(function, fullgraph=True)}
    return {
        "version": torch.__version__,
        "peers": [
            {
                "implementation": name,
                "samples_ms": samples_ms(functools.partial(peer, tensors), device),
            }
            for name, peer in peers.items()
        ],
    }


def main() -> int:
    spec, program_file, device_name, precision = sys.argv[1:]
    device = torch.device("cpu" if device_name == "emulator" else device_name)
    if device.type == "cuda":
        if device.index >= torch.cuda.device_count():
            print(f"the PyTorch of {sys.executable} does not see {device}", file=sys.stderr)
            return MISSING_FROM_MACHINE
        torch.cuda.set_device(device)
    try:
        print(json.dumps(compare(Path(spec), Path(program_file), device, precision)))
    except Error as error:
        print(error, file=sys.stderr)
        return CHECK_FAILED
    return 0


if __name__ == "__main__":
    sys.exit(main())
