"""Prints the table of results for the chains in specs/, in Markdown. Needs no GPU."""

import argparse
import json
from pathlib import Path

import yaml  # type: ignore[import-untyped]

from bench.command import SPECS, kgen
from bench.markdown import print_table

GPU = "H100 SXM"  # the one that the floor, the counts and the estimates are for
PEERS = ("PyTorch eager", "torch.compile")


def measured_times(files: list[Path]) -> dict[str, str]:
    """By the spec's name, from lines of `kgen tune --json`. An estimate there is not taken."""
    results = [json.loads(line) for file in files for line in file.read_text().splitlines()]
    return {
        result["name"]: f"{result['time_ms']:.3f} ({result['gpu']})"
        for result in results
        if result["evidence"] == "measured"
    }


def row_of(spec: Path, measured: dict[str, str]) -> dict[str, str]:
    explained = kgen("explain", spec, "--device", "emulator")
    profiled = kgen("profile", spec, "--device", "emulator")
    published = {
        baseline["implementation"]: str(baseline["mean_ms"])
        for baseline in yaml.safe_load(spec.read_text()).get("baselines", [])
        if baseline["gpu"] == GPU
    }
    return {
        "spec": f"`{explained['name']}`",
        **{f"{peer}, published": published.get(peer, "none") for peer in PEERS},
        "floor": f"{explained['floor_ms']:.3f}",
        "kgen, counted": f"{profiled['counted_ms']:.3f}",
        "kgen, estimated": f"{explained['estimated_ms']:.3f}",
        "kgen, measured": measured.get(explained["name"], "none"),
        "DRAM bytes / least": f"{profiled['dram_bytes'] / explained['least_dram_bytes']:.2f}",
    }


def main() -> None:
    parser = argparse.ArgumentParser(prog="python3 -m bench.table", description=__doc__)
    parser.add_argument("specs", nargs="*", type=Path, default=sorted(SPECS.glob("*.yaml")))
    parser.add_argument("--measured", nargs="+", type=Path, default=[], metavar="FILE")
    options = parser.parse_args()
    measured = measured_times(options.measured)
    rows = [row_of(spec, measured) for spec in options.specs]

    print(f"Times in ms, for an {GPU}.\n")
    print_table(rows)


if __name__ == "__main__":
    main()
