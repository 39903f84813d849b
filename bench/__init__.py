"""Comparisons of kgen with its peers. docs/benchmarks.md describes them."""
