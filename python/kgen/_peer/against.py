"""The PyTorch half of `kgen bench --against torch`; tuner/commands/against_torch.cpp is the other.

Its arguments are BATCH DEVICE PRECISION. Its standard input is one line with the filled-in spec,
and then the program file. It shows that PyTorch and the program compute the same, times PyTorch,
and prints the samples as JSON.
"""

import contextlib
import functools
import json
import math
import sys
from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager
from typing import Any

import torch
from torch import Tensor

from kgen._library import INPUT, WEIGHT, Program, Slot
from kgen._peer.accuracy import Expectation
from kgen._peer.from_spec import Tensors, function_of, index_limit
from kgen._peer.timing import samples_ms
from kgen._torch.formats import DTYPES, in_format
from kgen._torch.runner import Runner, empty_for, open_device

CHECKED_SAMPLES = 2
DISAGREEMENT = 4


def draw(slot: Slot, device: torch.device, limit: int, deviation: float = 1) -> Tensor:
    """Integers lie below `limit`."""
    tensor = empty_for(slot, device)
    if tensor.is_floating_point():
        return tensor.normal_(std=deviation)
    return tensor.random_(2 if tensor.dtype == torch.bool else limit)


def draw_weight(slot: Slot, device: torch.device, limit: int = 2) -> Tensor:
    if slot.name.endswith("running_var"):
        return empty_for(slot, device).uniform_(0.5, 1.5)
    fan_in = math.prod(slot.shape[1:]) if slot.name.endswith("weight") else 1
    return draw(slot, device, limit, 1 / math.sqrt(fan_in))


def draw_inputs(
    program: Program, batch: int, device: torch.device, limit: int = 2
) -> dict[str, Tensor]:
    return {slot.name: draw(slot, device, limit) for slot in program.slots(INPUT, batch)}


def find_disagreement(
    function: Callable[[Tensors], Tensors],
    program: Program,
    weights: Tensors,
    device: torch.device,
    precision: str,
    limit: int = 2,
) -> str | None:
    batch = CHECKED_SAMPLES if CHECKED_SAMPLES in program.batches else 0
    inputs = draw_inputs(program, batch, device, limit)

    def evaluate(name: str) -> Tensor:
        return function({**inputs, **weights})[name]

    outputs = Runner(program, device, frozen=True)(inputs, weights)
    expected = {name: Expectation(functools.partial(evaluate, name), precision) for name in outputs}
    tolerance = max(each.tolerance for each in expected.values())
    for name, output in outputs.items():
        if (error := expected[name].error(output)) > tolerance:
            return f"{name} differs from PyTorch's: error {error:.2g}, tolerance {tolerance:.2g}"
    return None


def autocast_for(spec: Mapping[str, Any], device: torch.device) -> AbstractContextManager[object]:
    """PyTorch's way to give an fp32 model products of 16 bits."""
    if spec["dtype"] == "fp32" and spec["precision"] in ("fp16", "bf16"):
        return torch.autocast(device.type, DTYPES[spec["precision"]])
    return contextlib.nullcontext()


@torch.no_grad()
def main() -> int | str:
    batch, device_name, precision = sys.argv[1:]
    device = torch.device("cpu" if device_name == "emulator" else device_name)
    if device.type == "cuda":
        if device.index >= torch.cuda.device_count():
            return f"PyTorch {torch.__version__} does not see {device}"
        torch.cuda.set_device(device)
    torch.backends.cudnn.allow_tf32 = precision != "fp32"
    torch.backends.cudnn.benchmark = True
    torch.set_float32_matmul_precision("highest" if precision == "fp32" else "high")
    torch.manual_seed(0)

    spec = json.loads(sys.stdin.buffer.readline())
    function, limit = function_of(spec), index_limit(spec)
    program = Program(open_device(device), sys.stdin.buffer.read())
    weights = {slot.name: draw_weight(slot, device, limit) for slot in program.slots(WEIGHT)}
    if disagreement := find_disagreement(function, program, weights, device, precision, limit):
        print(disagreement, file=sys.stderr)
        return DISAGREEMENT

    # PyTorch would otherwise bring a filter into its input's format on every call.
    tensors = {name: in_format(weight, spec["memory_format"]) for name, weight in weights.items()}
    tensors |= draw_inputs(program, int(batch), device, limit)
    for tensor in tensors.values():
        torch._dynamo.mark_static_address(tensor)  # or each replay would first copy it
    replayed = torch.compile(function, mode="reduce-overhead")
    peers = {"PyTorch eager": function, "torch.compile": replayed}
    with (
        contextlib.redirect_stdout(sys.stderr),  # whatever PyTorch prints
        autocast_for(spec, device),
    ):
        times = [
            {
                "implementation": name,
                "version": torch.__version__,
                "samples_ms": samples_ms(functools.partial(peer, tensors), device),
            }
            for name, peer in peers.items()
        ]
    print(json.dumps(times))
    return 0
