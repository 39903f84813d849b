"""The plumbing of bench/, on CPU PyTorch. test_gpu_check.py takes all five chains through it."""

import json

from tests.testing.commands import run
from tests.testing.paths import BUILD, HEADLINE_SPECS, TORCH_PYTHON

COMPARE = (TORCH_PYTHON, "-m", "bench.compare")
CHAIN = HEADLINE_SPECS[0].stem


def rows_of(done) -> dict[str, dict]:
    return {row["implementation"]: row for row in map(json.loads, done.stdout.splitlines())}


def test_every_peer_runs_and_is_checked():
    options = ["--device", "emulator", "--chains", CHAIN, "--json"]
    rows = rows_of(run(*COMPARE, *options, TORCHINDUCTOR_CACHE_DIR=BUILD / "inductor"))
    assert list(rows) == ["kgen", "eager", "channels_last", "compile", "max-autotune"]
    for row in rows.values():
        assert row["evidence"] != "measured"
        assert row["mean_ms"] > 0 and 0 < row["error"] <= row["tolerance"] < 0.01


def test_a_module_that_differs_from_its_spec_fails():
    script = f"""
import sys, torch
from bench import compare
torch.nn.functional.gelu = torch.nn.functional.silu
sys.argv[1:] = "--device emulator --chains {CHAIN} --against eager --json".split()
sys.exit(compare.main())
"""
    rows = rows_of(run(TORCH_PYTHON, "-c", script, status=1))
    assert rows["kgen"]["failure"].startswith("wrong output")
    assert "failure" not in rows["eager"]


def test_without_a_gpu_nothing_is_timed():
    done = run(*COMPARE, status=3, CUDA_VISIBLE_DEVICES="")
    assert done.stdout == "" and "--device emulator" in done.stderr
