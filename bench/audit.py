"""Checks each spec's first choice on the emulator, and holds its estimate to the counted bound."""

import argparse
import os
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

from bench.command import add_overrides, kgen, launch_count, overrides_in

# No estimate may promise more than this share of the busiest pipe, or a cheaper launch.
BEST_UTILISATION = 0.9
LAUNCH_MS = 0.003
DEPENDENT_LAUNCH_MS = 0.0015  # on sm_90, each but the first


def bound_ms(profiled: dict[str, Any]) -> float:
    counted_ms: float = profiled["counted_ms"]
    later_ms = DEPENDENT_LAUNCH_MS if profiled["architecture"] == "sm_90a" else LAUNCH_MS
    return counted_ms / BEST_UTILISATION + LAUNCH_MS + later_ms * (launch_count(profiled) - 1)


def undercounts(explained: dict[str, Any], profiled: dict[str, Any]) -> list[str]:
    """Each launch's busiest pipe, where the model has less on it than the emulator counted."""
    found = []
    for model, counted in zip(explained["kernels"], profiled["kernels"], strict=True):
        pipe, ms = max(counted["pipes_ms"].items(), key=lambda item: item[1])
        if (share := model["pipes_ms"][pipe] / ms) < 0.995:
            found.append(f"{model['name']} {pipe}: the model has {share:.2f} of {ms:.4f} ms")
    return found


def audit(spec: Path, overrides: list[str]) -> tuple[bool, str]:
    """Whether it passes, and its line of the report."""
    with tempfile.TemporaryDirectory() as folder:
        options = (str(spec), *overrides, "--device", "emulator", "--cache", folder)
        try:
            explained = kgen("explain", *options)
            # By name, so that no other variant can stand in for it.
            tuned = kgen("tune", *options, "--variant", explained["variant"], "--out", folder)
            profiled = kgen("profile", *options)
        except RuntimeError as error:
            return False, f"FAILED {spec}: {error}"

    check = tuned["check"]
    text = f"{tuned['name']}: error {check['error']:.1e} at batch {check['batch']}"
    if large := check.get("large"):
        text += f", reduced; {large['blocks_run']} blocks, {large['values_compared']} values"
    share = explained["estimated_ms"] / bound_ms(profiled)
    text += f"; estimate / bound {share:.3f}"
    if share >= 1:
        return True, f"ok     {text}"
    return False, "; ".join([f"LOW    {text}", *undercounts(explained, profiled)])


def main() -> int:
    parser = argparse.ArgumentParser(prog="python3 -m bench.audit", description=__doc__)
    parser.add_argument("specs", nargs="+", type=Path)
    parser.add_argument("--jobs", type=int, default=os.cpu_count())
    add_overrides(parser)
    options = parser.parse_args()
    overrides = overrides_in(options)
    failed = 0
    with ThreadPoolExecutor(options.jobs) as pool:
        for passed, line in pool.map(lambda spec: audit(spec, overrides), options.specs):
            print(line, flush=True)
            failed += not passed
    print(f"{len(options.specs) - failed} passed, {failed} failed")
    return 1 if failed else 0


if __name__ == "__main__":
    sys.exit(main())
