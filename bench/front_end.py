"""Checks each way from PyTorch into kgen on a GPU. scripts/gpu-check runs it.

Example: python3 -m bench.front_end --device cuda
"""

import argparse
import copy
import gc
import sys
import warnings
from collections.abc import Callable
from typing import Any
from unittest import mock

import torch
from torch import Tensor, nn

import kgen
from kgen._peer.accuracy import Expectation

Call = Callable[[Tensor], Tensor]


class Block(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.conv = nn.Conv2d(8, 8, 3, padding=1)
        self.norm = nn.GroupNorm(2, 8)

    def forward(self, x: Tensor) -> Tensor:
        return torch.relu(self.norm(self.conv(x)) + x)


class Ways:
    """Each method is one check, and fails by raising."""

    def __init__(self, device: torch.device) -> None:
        self.device = device
        self.options: dict[str, Any] = {"emulator": device.type == "cpu"}
        self.module = Block().eval().requires_grad_(False).to(device)

    def draw(self, batch: int = 4) -> Tensor:
        return torch.randn(batch, 8, 21, 20, device=self.device)

    def require(self, output: Tensor, x: Tensor) -> None:
        reference = copy.deepcopy(self.module).cpu()
        samples = x.cpu()
        expected = Expectation(lambda: reference(samples))
        if (error := expected.error(output.cpu())) > expected.tolerance:
            raise AssertionError(f"error {error:.2g}, tolerance {expected.tolerance:.2g}")

    def compiled(self, x: Tensor, **options: Any) -> Call:
        call = kgen.compile(self.module, x, **self.options, **options)
        self.require(call(x), x)
        if not any(kernel["product"].endswith("mma") for kernel in call.report["kernels"]):
            raise AssertionError(f"the variant {call.report['variant']} uses no tensor cores")
        return call

    def change_weights(self) -> None:
        self.module.conv.weight.normal_(std=0.1)

    def compile(self) -> None:
        call = self.compiled(self.draw())
        self.change_weights()
        x = self.draw(batch=7)
        self.require(call(x), x)

    def backend(self) -> None:
        x = self.draw()
        self.require(torch.compile(self.module, backend=kgen.backend, options=self.options)(x), x)

    def autocast(self) -> None:
        """In channels-last. The type and the strides must be those of PyTorch on this device."""
        self.module.to(memory_format=torch.channels_last)  # type: ignore[call-overload]
        x = self.draw().contiguous(memory_format=torch.channels_last)
        with torch.autocast(self.device.type, torch.bfloat16):
            output, eager = kgen.compile(self.module, x, **self.options)(x), self.module(x)
        if (ours := (output.dtype, output.stride())) != (theirs := (eager.dtype, eager.stride())):
            raise AssertionError(f"the result is {ours}, and PyTorch's {theirs}")
        with torch.autocast("cpu", torch.bfloat16):
            self.require(output, x)

    def reduce_overhead(self) -> None:
        """The first call is an ordinary one, and all the others are replays."""
        options = self.options | {"mode": "reduce-overhead"}
        call = torch.compile(self.module, backend=kgen.backend, options=options)
        replay = torch.cuda.CUDAGraph.replay
        with mock.patch.object(torch.cuda.CUDAGraph, "replay", autospec=True) as replayed:
            replayed.side_effect = replay
            for _ in range(4):
                self.change_weights()
                x = self.draw()
                output = call(x)
                call(self.draw())  # which must leave the result before it alone
                self.require(output, x)
        if replayed.call_count != 7:
            raise AssertionError(f"{replayed.call_count} of 8 calls were replays, and not 7")

    def side_stream(self) -> None:
        call = self.compiled(self.draw())
        stream = torch.cuda.Stream()  # type: ignore[no-untyped-call]
        with torch.cuda.stream(stream):
            # The input comes late, so a launch on any other stream would read it too early.
            x = torch.zeros(4, 8, 21, 20, device=self.device)
            torch.cuda._sleep(200_000_000)  # type: ignore[no-untyped-call]
            output = call(x.normal_())
        stream.synchronize()
        self.require(output, x)

    def graph(self) -> None:
        x = self.draw()
        call, garbage = self.compiled(x), [self.compiled(x, precision="fp32")]
        graph = torch.cuda.CUDAGraph()
        with torch.cuda.graph(graph):
            garbage.clear()  # freeing a program must wait until the capture is over
            gc.collect()
            output = call(x)
        for _ in range(2):
            x.normal_()
            self.change_weights()
            graph.replay()
            self.require(output, x)

    def frozen_graph(self) -> None:
        x = self.draw()
        call = self.compiled(x, frozen=True)
        self.change_weights()
        graph = torch.cuda.CUDAGraph()
        with torch.cuda.graph(graph):
            output = call(x)
        self.require(call(x), x)  # the capture has packed nothing yet
        graph.replay()
        self.require(output, x)


def main() -> int:
    parser = argparse.ArgumentParser(prog="python3 -m bench.front_end", description=__doc__)
    parser.add_argument("--device", default="cuda", help="cuda[:N], or emulator for a rehearsal")
    name = parser.parse_args().device
    device = torch.device("cpu" if name == "emulator" else name)
    checks = [Ways.compile, Ways.backend, Ways.autocast]
    if device.type == "cuda":
        torch.cuda.set_device(device.index or 0)
        checks += [Ways.side_stream, Ways.graph, Ways.frozen_graph, Ways.reduce_overhead]

    # PyTorch, or the plain variant, must not stand in unnoticed.
    warnings.simplefilter("error", kgen.FallbackWarning)
    torch.manual_seed(0)
    failed = 0
    for check in checks:
        print(f"checking {check.__name__}", file=sys.stderr, flush=True)
        try:
            with torch.no_grad():
                check(Ways(device))
            print(f"{check.__name__} passed", flush=True)
        except Exception as error:
            why = " ".join(str(error).split())
            print(f"{check.__name__} failed: {type(error).__name__}: {why}", file=sys.stderr)
            failed += 1
    print(f"{len(checks) - failed} passed, {failed} failed", file=sys.stderr)
    return int(failed > 0)


if __name__ == "__main__":
    sys.exit(main())
