"""Calling the built command."""

import argparse
import json
import os
import subprocess
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parents[1]
SPECS = ROOT / "specs"
COMMAND = ROOT / os.environ.get("KGEN_BUILD", "build") / "bin/kgen"


def add_overrides(parser: argparse.ArgumentParser) -> None:
    """The command's options that replace a spec's type and format."""
    parser.add_argument("--dtype", choices=("fp32", "fp16", "bf16"), help="default: the spec's")
    parser.add_argument(
        "--memory-format", choices=("contiguous", "channels_last"), help="default: the spec's"
    )


def overrides_in(options: argparse.Namespace) -> list[str]:
    """Those that were given, to pass on."""
    given = {"--dtype": options.dtype, "--memory-format": options.memory_format}
    return [f"{option}={value}" for option, value in given.items() if value]


def launch_count(result: dict[str, Any]) -> int:
    """Of the program that the command's JSON describes, with each kernel's passes."""
    return sum(kernel.get("passes", 1) for kernel in result["kernels"])


def kgen(*arguments: str | Path) -> dict[str, Any]:
    """The JSON that it prints for one spec. Its progress and errors pass through on stderr."""
    command = [COMMAND, *arguments, "--json"]
    done = subprocess.run(command, stdout=subprocess.PIPE, check=False)
    if done.returncode:
        raise RuntimeError(f"kgen {arguments[0]} ended with status {done.returncode}")
    result: dict[str, Any] = json.loads(done.stdout)
    return result
