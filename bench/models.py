"""Prints whole models' estimates over their layer floors, in Markdown. Needs no GPU.

With --device cuda it also tunes each model, and times it beside torch.compile under CUDA graphs,
and beside TensorRT where that is installed.
"""

import argparse
import resource
import runpy
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path
from statistics import geometric_mean, mean
from typing import Any

import torch
from torch import Tensor, nn

from bench.command import add_overrides, kgen, launch_count
from bench.engine import Engine, has_tensorrt
from bench.markdown import print_table
from bench.problem import convert_weights
from kgen import export
from kgen._peer.timing import samples_ms
from kgen._torch.formats import DTYPES, in_format


def as_served(model: Any, options: argparse.Namespace) -> tuple[nn.Module, Tensor]:
    dtype, x = DTYPES[options.dtype], model.input(test=False)
    module = model.build(test=False).to(dtype)
    if x.ndim == 4:
        convert_weights(module, options.memory_format)
        x = in_format(x, options.memory_format)
    return module, x.to(dtype) if x.is_floating_point() else x


def children_seconds() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def estimates(spec: Path) -> dict[str, str]:
    options = spec, "--device", "emulator", "--cache", spec.with_name("cache")
    start = children_seconds()
    kgen("compile", *options, "--output", spec.with_suffix(".kgen"))
    seconds = children_seconds() - start
    result = kgen("explain", *options)
    copies_ms = sum(kernel["estimated_ms"] for kernel in result["kernels"] if kernel["copy"])
    return {
        "layer floor": f"{result['layer_floor_ms']:.3f}",
        "estimated": f"{result['estimated_ms']:.3f}",
        "ratio": f"{result['estimated_ms'] / result['layer_floor_ms']:.2f}",
        "in copies": f"{copies_ms / result['estimated_ms']:.1%}",
        "launches": str(launch_count(result)),
        "packing launches": str(result["bind_launches"]),
        "CPU seconds to compile": f"{seconds:.0f}",
    }


def measurements(spec: Path, module: nn.Module, x: Tensor, device: str) -> dict[str, str]:
    times = {"kgen": kgen("tune", spec, "--device", device, "--out", spec.parent)["time_ms"]}
    module, x = module.to(device), x.to(device)
    torch.compiler.reset()
    torch._dynamo.mark_static_address(x)
    compiled = torch.compile(module, mode="reduce-overhead")
    peers: dict[str, Callable[[], object]] = {"torch.compile": lambda: compiled(x)}
    if has_tensorrt():
        peers["TensorRT"] = Engine(module, x)
    times |= {name: mean(samples_ms(call, x.device)) for name, call in peers.items()}
    return {f"{name}, measured": f"{time_ms:.3f}" for name, time_ms in times.items()}


def main() -> None:
    parser = argparse.ArgumentParser(prog="python3 -m bench.models", description=__doc__)
    parser.add_argument("models", type=Path, help="a Python file that defines MODELS")
    parser.add_argument("names", nargs="*", help="default: all")
    parser.add_argument("--device", choices=["cuda"], help="also measure, on GPU 0")
    add_overrides(parser)
    parser.set_defaults(dtype="fp32", memory_format="contiguous")
    options = parser.parse_args()
    if not options.models.is_file():
        parser.error(f"{options.models} is no file")
    sys.path.append(str(options.models.parent))
    models = runpy.run_path(str(options.models))["MODELS"]
    if unknown := [name for name in options.names if name not in models]:
        parser.error(f"there is no model {', '.join(unknown)}; there are {', '.join(models)}")
    torch.set_grad_enabled(False)
    torch.set_float32_matmul_precision("high")
    torch.backends.cudnn.benchmark = True

    rows = []
    for name in options.names or models:
        module, x = as_served(models[name], options)
        with tempfile.TemporaryDirectory() as folder:
            spec, _ = export(module, x, folder)
            rows.append({"model": name, "input": "×".join(map(str, x.shape)), **estimates(spec)})
            if options.device:
                rows[-1] |= measurements(spec, module, x, options.device)
    print("Times in ms. Floors and estimates are for an H100 SXM.\n")
    print_table(rows)
    ratio = geometric_mean(float(row["ratio"]) for row in rows)
    print(f"\nGeometric mean of estimated / layer floor over {len(rows)}: {ratio:.2f}")


if __name__ == "__main__":
    main()
