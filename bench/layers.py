"""Prints estimate over floor for any specs, in Markdown. Needs no GPU."""

import argparse
from pathlib import Path

from bench.command import add_overrides, overrides_in
from bench.estimates import explain_all, print_estimates


def main() -> None:
    parser = argparse.ArgumentParser(prog="python3 -m bench.layers", description=__doc__)
    parser.add_argument("specs", nargs="+", type=Path)
    add_overrides(parser)
    options = parser.parse_args()
    explained = explain_all(options.specs, overrides_in(options))
    print_estimates(explained, [result["floor_ms"] for result in explained])


if __name__ == "__main__":
    main()
