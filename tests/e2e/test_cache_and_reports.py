"""Real kgen processes killed at random moments, and reports read by other programs."""

import json
import os
import random
import signal
import subprocess
import time
from pathlib import Path
from xml.etree import ElementTree

import jsonschema
import pytest
import yaml

from tests.testing.commands import kgen, run, third_party
from tests.testing.paths import BUILD, KGEN

SCHEMAS = {
    "SoftwareProject": "software-project",
    "OperationSpec": "operation-spec",
    "WorkloadCase": "workload-case",
    "ImplementationRevision": "implementation-revision",
    "BenchmarkRun": "benchmark-run",
    "BenchmarkProtocol": "benchmark-protocol",
    "ExecutionEnvironment": "execution-environment",
}


@pytest.fixture(autouse=True)
def scripted_gpu(monkeypatch, tmp_path):
    monkeypatch.setenv("KGEN_DRIVER", str(BUILD / "tests/tuner/libscripted_driver.so"))
    monkeypatch.setenv("KGEN_CACHE", str(tmp_path / "cache"))
    monkeypatch.setenv("KGEN_LOCK_DIR", str(tmp_path))


def write_spec(path: Path, factor: int, more: str = "") -> Path:
    path.write_text(f"inputs: {{y: [2, 8]}}\nops: [mul: {factor}]\n{more}")
    return path


def exported(spec: Path) -> bytes:
    kgen("cache", "export", spec, "--output", spec.with_suffix(".kgen"))
    return spec.with_suffix(".kgen").read_bytes()


def test_200_kills_lose_and_damage_nothing(tmp_path):
    victim, bystander = (write_spec(tmp_path / f"by_{n}.yaml", n) for n in (2, 3))
    out = ["--out", tmp_path / "runs"]
    for spec in (victim, bystander):
        kgen("tune", spec, *out)
    programs = {spec: exported(spec) for spec in (victim, bystander)}
    commands = [
        lambda _: ["tune", victim, "--force", *out],
        lambda turn: ["cache", "merge", tmp_path / "cache", "--cache", tmp_path / f"copy{turn}"],
        lambda _: ["tune", victim, "--force", "--shard", "1/2", *out],
        lambda _: ["cache", "prune", victim, "--stale"],
    ]
    longest_s = []
    for command in commands:
        start = time.monotonic()
        kgen(*command("-whole"))
        longest_s.append(time.monotonic() - start)

    chance = random.Random(0)
    kills = 0
    for turn in range(2000):
        kind = turn % len(commands)
        process = subprocess.Popen(
            [KGEN, *commands[kind](turn)], stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL
        )
        time.sleep(chance.uniform(0, longest_s[kind]))
        process.kill()
        assert process.wait() in (0, -signal.SIGKILL)
        kills += process.returncode != 0
        assert kgen("cache", "verify")["whole"] == 5
        assert exported(victim) == programs[victim]
        if kills == 200:
            break
    assert kills == 200
    assert exported(bystander) == programs[bystander]
    for copy in tmp_path.glob("copy*"):
        kgen("cache", "verify", "--cache", copy)
    assert not kgen("tune", victim, "--force", *out)["cache_hit"]


def test_a_flipped_byte_in_any_file_costs_that_file_alone(tmp_path):
    specs = [write_spec(tmp_path / f"by_{n}.yaml", n) for n in (2, 3)]
    run(KGEN, "tune", *specs, "--out", tmp_path / "runs")
    programs = [exported(spec) for spec in specs]
    chance = random.Random(0)
    files = [path for path in (tmp_path / "cache").rglob("*") if path.is_file()]
    assert len(files) > 8
    for path in files:
        whole = path.read_bytes()
        damaged = bytearray(whole or b"\0")  # locks and names are empty
        damaged[chance.randrange(len(damaged))] ^= 0xFF
        path.write_bytes(damaged)
        found = json.loads(run(KGEN, "cache", "verify", "--json", status=int(bool(whole))).stdout)
        assert [item["file"] for item in found["faulty"]] == [os.fspath(path)] * bool(whole)
        # A tuning on a GPU leaves two entries, so the other one still serves.
        assert [exported(spec) for spec in specs] == programs
        path.write_bytes(whole)


def test_a_submission_passes_the_schemas_and_keeps_its_values(tmp_path):
    schemas = third_party("kernelindex/schemas")
    description = '<b>"no": *x* # é'
    spec = write_spec(tmp_path / "no.yaml", 2, f"description: '{description}'")
    manifests = [tmp_path / "estimated.json", tmp_path / "measured.json"]
    kgen("tune", spec, "--device", "emulator", "--manifest", manifests[0])
    kgen("tune", spec, "--manifest", manifests[1])
    originals = [json.loads(path.read_text()) for path in manifests]
    originals[1]["run"]["spec"]["correctness"]["maximumAbsoluteError"] = 1e-7
    manifests[1].write_text(json.dumps(originals[1]))

    submission = yaml.safe_load(run(KGEN, "report", *manifests, "--format", "kernelindex").stdout)
    example = yaml.safe_load(third_party("kernelindex/example-fixture.yaml").read_text())
    assert list(submission) == list(example)
    assert submission["runs"] == [
        {key: original[key] for key in example["runs"][0]} for original in originals
    ]
    assert submission["workloads"] == [originals[0]["workload"]]
    assert submission["operations"][0]["metadata"]["description"] == description
    (implementation,) = submission["implementations"]
    assert implementation["projectSlug"] == submission["projects"][0]["metadata"]["name"]

    documents = [*submission["projects"], *submission["operations"], *submission["workloads"]]
    documents += [implementation["manifest"], *(d for r in submission["runs"] for d in r.values())]
    assert {document["kind"] for document in documents} == set(SCHEMAS)
    for document in documents:
        schema = schemas / f"{SCHEMAS[document['kind']]}.v1alpha1.schema.json"
        jsonschema.validate(
            document, json.loads(schema.read_text()), format_checker=jsonschema.FormatChecker()
        )


def test_junit_is_well_formed_whatever_a_message_holds(tmp_path):
    gated, new = (write_spec(tmp_path / f"by_{n}.yaml", n) for n in (2, 3))
    baselines = ["--baseline", tmp_path / os.fsdecode(b'<a & "b">\x01')]
    kgen("regress", gated, *baselines, "--update")
    run(KGEN, "regress", gated, new, *baselines, "--junit", tmp_path / "out.xml", status=2)
    passed, missing = ElementTree.parse(tmp_path / "out.xml").iter("testcase")
    assert [child.tag for child in passed] == ["system-out"]
    assert '<a & "b">' in missing.find("error").get("message")
