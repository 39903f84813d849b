"""Each spec in specs/ is tuned from a cold cache, and that very winner is held to PyTorch."""

import json
import sys
from dataclasses import dataclass
from pathlib import Path

import jsonschema
import pytest

from tests.testing.commands import kgen, run, third_party
from tests.testing.paths import HEADLINE_SPECS, KGEN, TORCH_PYTHON

SCHEMAS = {
    "operation": "operation-spec",
    "workload": "workload-case",
    "implementation": "implementation-revision",
    "protocol": "benchmark-protocol",
    "environment": "execution-environment",
    "run": "benchmark-run",
}


@dataclass
class Tuned:
    spec: Path
    cache: Path
    result: dict


def tune(spec: Path, cache: Path) -> dict:
    return kgen("tune", spec, "--device", "emulator", "--cache", cache, "--out", cache.parent)


@pytest.fixture(
    scope="module",
    params=[
        pytest.param(spec, id=spec.stem, marks=pytest.mark.xdist_group(spec.stem))
        for spec in HEADLINE_SPECS
    ],
)
def tuned(request, tmp_path_factory) -> Tuned:
    cache = tmp_path_factory.mktemp("tune") / "cache"
    return Tuned(request.param, cache, tune(request.param, cache))


def test_winner_is_an_estimate_on_wgmma(tuned):
    assert (tuned.result["evidence"], tuned.result["cache_hit"]) == ("estimated", False)
    assert "wgmma" in {kernel["product"] for kernel in tuned.result["kernels"]}
    assert tuned.result["time_ms"] >= tuned.result["floor_ms"] > 0


def test_second_tune_finds_the_same_winner_in_the_cache(tuned):
    again = tune(tuned.spec, tuned.cache)
    assert again["cache_hit"]
    for field in ("kernels", "time_ms", "evidence"):
        assert again[field] == tuned.result[field]


def test_manifest_passes_the_schemas_and_claims_no_time(tuned):
    manifest = json.loads(Path(tuned.result["manifest"]).read_text())
    assert manifest.keys() == {*SCHEMAS, "kgen"}
    assert "timing" not in manifest["run"]["spec"]
    for key, name in SCHEMAS.items():
        schema = json.loads(
            third_party(f"kernelindex/schemas/{name}.v1alpha1.schema.json").read_text()
        )
        jsonschema.validate(manifest[key], schema, format_checker=jsonschema.FormatChecker())


def test_winner_matches_pytorch_at_full_spatial_size(tuned, tmp_path):
    case = tmp_path / "case"
    run(TORCH_PYTHON, "-B", third_party("tools/oracle.py"), "case", tuned.spec, case, "--batch", 2)
    options = ["--kgen", KGEN, "--cache", tuned.cache, "--product", "wgmma", "--timeout", 900]
    done = run(sys.executable, third_party("tools/check-cases"), *options, case)
    assert done.stdout == "1 passed, 0 failed\n"
