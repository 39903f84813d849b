"""Every chain of the corpus gives PyTorch's result."""

import sys

import pytest

from tests.testing.commands import run, third_party
from tests.testing.paths import KGEN

SHARDS = 4  # so that the cores finish together


@pytest.mark.parametrize("shard", range(SHARDS))
@pytest.mark.parametrize(
    ("device", "arch", "precision"),
    [
        ("emulator", "sm_90", "tf32"),
        ("emulator", "sm_90", "fp32"),
        ("emulator", "sm_80", "tf32"),
        ("emulator", "sm_80", "fp32"),
        ("reference", "sm_90", "fp32"),
    ],
)
def test_corpus(device, arch, precision, shard):
    cases = sorted(path.parent for path in third_party("corpus").glob("*/*/case.json"))
    cases = cases[shard::SHARDS]
    options = ["--kgen", KGEN, "--device", device, "--arch", arch, "--precision", precision]
    options += ["--jobs", 1]
    done = run(sys.executable, third_party("tools/check-cases"), *options, *cases)
    assert done.stdout.endswith(f"{len(cases)} passed, 0 failed\n")
