"""Times kgen beside PyTorch on one GPU, all with TF32 or all in 16 bits, and checks every output.

Example: python3 -m bench.compare --chains conv2d_mul_lrelu_gelu --against eager compile
"""

import argparse
import copy
import json
import math
import re
import statistics
import sys
import tempfile
import time
from dataclasses import asdict, dataclass
from pathlib import Path

import torch
from safetensors.torch import load_file, save_file

from bench.chains import CHAINS
from bench.command import add_overrides, kgen, overrides_in
from bench.engine import Engine, has_tensorrt
from bench.problem import Problem, convert_weights
from kgen._peer.timing import samples_ms
from kgen._torch.formats import in_format

PEERS = ("eager", "channels_last", "compile", "max-autotune", "tensorrt")
# A chain that the cache lacks is tuned, but must leave the peers their time.
TUNING_BUDGET_S = 300
TUNING_SHARE = 0.25


@dataclass
class Row:
    chain: str
    implementation: str
    evidence: str | None = None  # measured, estimated, or rehearsal: a CPU's time, of no meaning
    mean_ms: float | None = None
    interval_ms: float | None = None  # half the width of the mean's 95% interval
    error: float | None = None
    tolerance: float | None = None
    cache_hit: bool | None = None  # kgen's time is from an earlier tune
    failure: str | None = None
    skipped: str | None = None

    def judge(self, problem: Problem, output: torch.Tensor) -> None:
        error = problem.error(output)
        self.error, self.tolerance = error if math.isfinite(error) else None, problem.tolerance
        if error > problem.tolerance:
            self.failure = f"wrong output: error {error:.2g}, tolerance {problem.tolerance:.2g}"

    def __str__(self) -> str:
        if trouble := self.failure or self.skipped:
            outcome = trouble
        else:
            interval = f" ± {self.interval_ms:.3f}" if self.interval_ms else ""
            outcome = f"{self.mean_ms:8.3f}{interval} ms {self.evidence}, error {self.error:.1e}"
            outcome += ", timed earlier" if self.cache_hit else ""
        return f"{self.chain:36}{self.implementation:15}{outcome}"


def run_kgen(row: Row, problem: Problem, options: argparse.Namespace, scratch: Path) -> None:
    budget_s = min(TUNING_BUDGET_S, TUNING_SHARE * options.seconds / len(options.chains))
    shared = (
        "--device",
        options.device,
        "--cache",
        options.cache or scratch / "cache",
        *overrides_in(options),
    )
    tuned = kgen(
        "tune", problem.spec, *shared, "--out", scratch, "--budget", f"{max(budget_s, 1):.0f}"
    )
    row.evidence, row.mean_ms = tuned["evidence"], tuned["time_ms"]
    row.cache_hit = tuned["cache_hit"]
    if samples := json.loads(Path(tuned["manifest"]).read_text())["kgen"].get("samples_ms"):
        row.interval_ms = interval_of(samples)

    tensors, output = scratch / "tensors.safetensors", scratch / "output.safetensors"
    save_file(problem.tensors(), tensors)
    kgen("run", problem.spec, *shared, "--tensors", tensors, "--output", output)
    row.judge(problem, load_file(output)["output"])


def run_peer(row: Row, problem: Problem) -> None:
    x, peer = problem.x, row.implementation
    module = copy.deepcopy(problem.module).to(x.device)
    torch.backends.cudnn.benchmark = peer == "channels_last"
    if peer == "channels_last":  # the input is converted outside the timed region
        x = in_format(x, "channels_last")
        convert_weights(module, "channels_last")
    elif peer in ("compile", "max-autotune"):
        torch.compiler.reset()
        torch._dynamo.mark_static_address(x)  # or its CUDA graph would copy the input each time
        module.compile(mode="default" if peer == "compile" else peer)

    call = Engine(module, x) if peer == "tensorrt" else lambda: module(x)
    with torch.no_grad():
        samples = samples_ms(call, x.device)
        row.judge(problem, call())
    row.evidence = "measured" if x.is_cuda else "rehearsal"
    row.mean_ms, row.interval_ms = statistics.mean(samples), interval_of(samples)


def interval_of(samples: list[float]) -> float:
    return 1.96 * statistics.stdev(samples) / math.sqrt(len(samples))


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python3 -m bench.compare", description=__doc__)
    parser.add_argument("--chains", nargs="+", choices=CHAINS, default=list(CHAINS))
    installed = PEERS if has_tensorrt() else PEERS[:-1]
    parser.add_argument("--against", nargs="+", choices=PEERS, default=installed)
    add_overrides(parser)
    parser.set_defaults(dtype="fp32", memory_format="contiguous")  # as the chains' specs have them
    parser.add_argument("--device", default="cuda", help="cuda[:N], or emulator for a rehearsal")
    parser.add_argument("--cache", type=Path, help="take kgen's winners and times from here")
    parser.add_argument("--seconds", type=float, default=math.inf, help="start nothing after this")
    parser.add_argument("--json", action="store_true", help="one object for each row")
    options = parser.parse_args()
    if not re.fullmatch(r"cuda(:\d+)?|emulator", options.device):
        parser.error("--device takes cuda, cuda:N or emulator")
    if "tensorrt" in options.against and not has_tensorrt():
        parser.error("this Python has no TensorRT; run: pip install tensorrt onnx onnxscript")
    return options


def main() -> int:
    options = parse_options()
    deadline = time.monotonic() + options.seconds
    device = torch.device("cpu" if options.device == "emulator" else options.device)
    if device.type == "cuda":
        if (device.index or 0) >= torch.cuda.device_count():
            print(f"PyTorch sees no GPU {device}; --device emulator rehearses", file=sys.stderr)
            return 3
        torch.cuda.set_device(device.index or 0)
    torch.backends.cudnn.allow_tf32 = True
    torch.set_float32_matmul_precision("high")

    failed = False
    with tempfile.TemporaryDirectory() as folder:
        scratch = Path(folder)
        problems = [
            Problem(name, device, scratch, options.dtype, options.memory_format)
            for name in options.chains
        ]
        # The quickest come first, so that a run that is cut short has them for every chain.
        for implementation in ("kgen", *options.against):
            for problem in problems:
                row = Row(problem.name, implementation)
                try:
                    if time.monotonic() > deadline:
                        row.skipped = "out of time"
                    elif implementation == "kgen":
                        run_kgen(row, problem, options, scratch)
                    else:
                        run_peer(row, problem)
                except (RuntimeError, OSError) as error:
                    row.failure = f"{type(error).__name__}: {error}"
                failed |= row.failure is not None
                fields = {key: value for key, value in asdict(row).items() if value is not None}
                print(json.dumps(fields) if options.json else row, flush=True)
    return int(failed)


if __name__ == "__main__":
    sys.exit(main())
