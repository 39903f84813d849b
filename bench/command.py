"""Calling the built command."""

import json
import subprocess
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parents[1]
SPECS = ROOT / "specs"


def kgen(*arguments: str | Path) -> dict[str, Any]:
    """The JSON that it prints for one spec. Its progress and errors pass through on stderr."""
    command = [ROOT / "build/bin/kgen", *arguments, "--json"]
    done = subprocess.run(command, stdout=subprocess.PIPE, check=False)
    if done.returncode:
        raise RuntimeError(f"kgen {arguments[0]} ended with status {done.returncode}")
    result: dict[str, Any] = json.loads(done.stdout)
    return result
