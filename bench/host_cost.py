"""What a call of ResNet-50 through the backend costs the host, against a driver that does nothing.

It needs no GPU: CPU tensors pose as CUDA ones. The driver is one that scripts/test builds. The exit
status is 1 if a way misses the aim in its quickest call, since other work only ever adds time.

Example: PYTHONPATH=python python3 -m bench.host_cost
"""

import argparse
import ctypes
import os
import statistics
import sys
import timeit
import warnings
from collections.abc import Callable
from pathlib import Path
from types import SimpleNamespace
from typing import Any
from unittest import mock

import torch
from torch import Tensor
from torchvision.models import resnet50  # type: ignore[import-untyped]

import kgen
from kgen._library import Device
from kgen._torch import memory, programs, runner

AIM_US = 150  # beyond Dynamo with an empty backend
WORKSPACE_ALIGNMENT = 256
CALLS_PER_ROUND = 200
BASELINE = "Dynamo, empty backend"


class _RecordingDriver(ctypes.Structure):
    """The start of the struct in tests/runtime/recording_driver.h."""

    _fields_ = [("answers", ctypes.c_int * 7), ("is_recording", ctypes.c_bool)]


class _AlignedOnTheCpu(memory.InPlace):
    def scratch(self, size: int) -> int:
        start = super().scratch(size + WORKSPACE_ALIGNMENT)
        return start + -start % WORKSPACE_ALIGNMENT


def pose_as_gpu(driver: Path) -> None:
    """The command still compiles for the emulator's sm_90."""
    library = ctypes.CDLL(str(driver))
    library.recording_driver.restype = ctypes.POINTER(_RecordingDriver)
    library.recording_driver().contents.is_recording = False
    with mock.patch.dict(os.environ, KGEN_DRIVER=str(driver)):
        device = Device(0)
    stream = SimpleNamespace(cuda_stream=0)
    for owner, name, stand_in in (
        (programs, "open_device", lambda _: device),
        (runner, "is_emulated", lambda _: False),
        (runner, "InPlace", _AlignedOnTheCpu),
        (torch.cuda, "current_stream", lambda _: stream),
        (torch.cuda, "is_current_stream_capturing", lambda: False),
    ):
        setattr(owner, name, stand_in)


def empty_backend(graph: Any, example_inputs: Any) -> Callable[..., Any]:
    results = (torch.empty(0),)
    return lambda *arguments: results


def microseconds_of(call: Callable[[Tensor], Tensor], x: Tensor) -> list[float]:
    call(x)
    return [1e6 * each for each in timeit.repeat(lambda: call(x), number=1, repeat=CALLS_PER_ROUND)]


@torch.no_grad()
def main() -> int:
    parser = argparse.ArgumentParser(prog="python3 -m bench.host_cost", description=__doc__)
    parser.add_argument("--rounds", type=int, default=10)
    driver = kgen.PREFIX / "tests/runtime/librecording_driver.so"
    parser.add_argument("--driver", type=Path, default=driver, help="default: the build's")
    options = parser.parse_args()
    if not options.driver.exists():
        parser.error(f"{options.driver} is missing; scripts/test builds it")
    pose_as_gpu(options.driver)
    warnings.simplefilter("error", kgen.FallbackWarning)

    served: dict[str, Any] = {"dtype": torch.bfloat16, "memory_format": torch.channels_last}
    model, x = resnet50().eval().to(**served), torch.empty(1, 3, 224, 224, **served)
    # Dynamo tries a function's compilations in turn, so each way gets a function of its own.
    calls = {
        BASELINE: torch.compile(lambda x: model(x), backend=empty_backend),
        "kgen": torch.compile(lambda x: model(x), backend=kgen.backend, options={"emulator": True}),
        "kgen, frozen": torch.compile(
            lambda x: model(x), backend=kgen.backend, options={"emulator": True, "frozen": True}
        ),
    }
    times: dict[str, list[float]] = {name: [] for name in calls}
    for _ in range(options.rounds):
        for name, call in calls.items():
            times[name] += microseconds_of(call, x)
    beyond = {name: min(each) - min(times[BASELINE]) for name, each in times.items()}
    print(f"{'microseconds':22} {'median':>7} {'least':>7} {'beyond':>7} (aim: {AIM_US})")
    for name, each in times.items():
        print(f"{name:22} {statistics.median(each):7.0f} {min(each):7.0f} {beyond[name]:7.0f}")
    return int(max(beyond.values()) > AIM_US)


if __name__ == "__main__":
    sys.exit(main())
