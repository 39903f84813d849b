"""Comparisons of kgen with its peers. docs/benchmarks.md describes them."""

import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "python"))  # this checkout's package
