"""Tables of the cost model's estimates over the floor."""

import os
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from statistics import geometric_mean
from typing import Any

from bench.command import kgen, launch_count
from bench.markdown import print_table


def explain_all(specs: list[Path], overrides: list[str]) -> list[dict[str, Any]]:
    options = *overrides, "--device", "emulator"
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        return list(pool.map(lambda spec: kgen("explain", spec, *options), specs))


def print_estimates(explained: list[dict[str, Any]], floors_ms: list[float]) -> None:
    """A row for each result of `kgen explain`, the worst first."""
    ratios, rows = [], []
    for result, floor_ms in zip(explained, floors_ms, strict=True):
        products = {kernel["product"] for kernel in result["kernels"]} - {"none"}
        ratios.append(result["estimated_ms"] / floor_ms)
        rows.append(
            {
                "chain": result["name"],
                "floor": f"{floor_ms:.4f}",
                "estimated": f"{result['estimated_ms']:.4f}",
                "ratio": f"{ratios[-1]:.2f}",
                "product": ", ".join(sorted(products)) or "none",
                "plan": result["variant"].split("+")[0],
                "launches": str(launch_count(result)),
            }
        )
    print("Times in ms, for an H100 SXM. None is measured.\n")
    print_table(sorted(rows, key=lambda row: -float(row["ratio"])))
    mean = geometric_mean(max(1, ratio) for ratio in ratios)
    print(f"\nGeometric mean of max(1, estimated / floor) over {len(rows)}: {mean:.3f}")
