"""The manual's Markdown, and a scratch folder in which its command lines run as written."""

import json
import os
import re
import shlex
import shutil
import struct
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from tests.testing.commands import TIME_LIMIT_SECONDS
from tests.testing.paths import BUILD, HEADLINE_SPECS, KGEN, SOURCE, TORCH_PYTHON

PAGES = ["README.md", *sorted(str(p.relative_to(SOURCE)) for p in SOURCE.glob("docs/**/*.md"))]

_FENCED = re.compile(r"^( *)(```|~~~)(\S*)\n(.*?)^\1\2$", re.MULTILINE | re.DOTALL)
_HEADING = re.compile(r"^#+ (.*)$", re.MULTILINE)


@dataclass(frozen=True)
class Block:
    page: str
    anchor: str  # of the heading above it
    language: str
    text: str

    @property
    def place(self) -> str:
        return f"{self.page}#{self.anchor}"

    def command_lines(self) -> list[str]:
        """Each on one line, without its comment."""
        lines = self.text.replace("\\\n", " ").splitlines()
        return list(filter(None, (" ".join(re.sub(r"(^| )#.*", "", x).split()) for x in lines)))


def anchor_of(heading: str) -> str:
    """As GitHub makes it."""
    return re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-")


def prose(page: str) -> str:
    return _FENCED.sub("", (SOURCE / page).read_text())


def sections(page: str) -> dict[str, str]:
    """The prose under each heading, by its anchor."""
    _, *parts = _HEADING.split(prose(page))
    return dict(zip(map(anchor_of, parts[::2]), parts[1::2], strict=True))


def code_spans(text: str) -> list[str]:
    return [" ".join(span.split()) for span in re.findall(r"`([^`]+)`", text)]


def links(page: str) -> list[str]:
    return re.findall(r"\]\(([^)]+)\)", re.sub(r"`[^`]+`", "", prose(page)))


def blocks(page: str) -> list[Block]:
    text = (SOURCE / page).read_text()
    found = []
    for match in _FENCED.finditer(text):
        heading = _HEADING.findall(_FENCED.sub("", text[: match.start()]))[-1]
        found.append(Block(page, anchor_of(heading), match[3], match[4]))
    return found


BLOCKS = [block for page in PAGES for block in blocks(page)]


def blocks_at(place: str, language: str) -> list[Block]:
    return [block for block in BLOCKS if (block.place, block.language) == (place, language)]


def command_lines(page: str) -> list[str]:
    return [line for b in blocks(page) if b.language == "sh" for line in b.command_lines()]


def is_runnable(line: str) -> bool:
    """No other line is tried: one that installs something would change the machine."""
    programs = r"(\./)?kgen|scripts/slurm-tune|python3 -m bench\.(table|level2|layers|audit)"
    return re.match(f"({programs}) ", line + " ") is not None


_MODEL = """
<ir_version: 9, opset_import: ["": 17]>
model (float[N, 3, 32, 32] x) => (float[N, 1] y)
<float[1, 3, 1, 1] filter = {1, -2, 3}, float[1, 1] half = {0.5}>
{
    layer = Conv(x, filter)
    active = Relu(layer)
    mean = GlobalAveragePool(active)
    row = Flatten(mean)
    y = MatMul(row, half)
}
"""
_SAVE = "import sys, onnx; onnx.save(onnx.parser.parse_model(sys.argv[1]), 'model.onnx')"
WRITE_MODEL = shlex.join([str(TORCH_PYTHON), "-c", _SAVE, _MODEL])

# Runs each task of a job at once, and prints an id.
_SBATCH = """#!/usr/bin/env bash
set -eu
tasks=1
for (( ; $#; )); do
  case $1 in --array=1-*) tasks=${1#*=1-} ;; /dev/stdin) break ;; esac
  shift
done
script=$(cat)
for task in $(seq "$tasks"); do SLURM_ARRAY_TASK_ID=$task bash -c "$script" "$@" >&2; done
echo 1
"""


class Scratch:
    """Looks like a built checkout and is its user's home, but with tiny chains in specs/."""

    X = np.arange(-8, 8, dtype="<f4").reshape(2, 8)
    SCALE = np.arange(8, dtype="<f4")

    def __init__(self, folder: Path, has_gpu: bool):
        self.folder = folder
        (folder / "build").symlink_to(BUILD)
        for name in ("docs", "scripts"):
            (folder / name).symlink_to(SOURCE / name)
        (folder / "kgen").symlink_to(KGEN)
        shutil.copytree(SOURCE / "bench", folder / "bench")  # it finds specs/ beside itself
        self.add_program("kgen", f'#!/bin/sh\nexec {shlex.quote(str(KGEN))} "$@"\n')
        self.add_program("python3", f'#!/bin/sh\nexec {shlex.quote(sys.executable)} "$@"\n')
        self.add_program("sbatch", _SBATCH)
        self._add_stand_ins()

        self.variables = os.environ | {
            "HOME": str(folder),
            "PATH": f"{folder / 'bin'}:{os.environ['PATH']}",
            "KGEN": str(KGEN),
            "KGEN_PYTHON": str(TORCH_PYTHON),
            "KGEN_BUILD": "build",
            "KGEN_CACHE": str(folder / "cache"),
            "KGEN_LOCK_DIR": str(folder),
            "KGEN_DRIVER": str(BUILD / "tests/tuner/libscripted_driver.so"),
            "CUDA_VISIBLE_DEVICES": "",
        }
        if not has_gpu:
            del self.variables["KGEN_DRIVER"]

    def write(self, name: str, text: str) -> Path:
        path = self.folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)
        return path

    def add_program(self, name: str, script: str) -> None:
        self.write(f"bin/{name}", script).chmod(0o755)

    def _add_stand_ins(self) -> None:
        chain = "inputs: {x: [2, 8]}\nparams: {scale: [8]}\nops: [mul: scale, relu]\n"
        self.write("chain.yaml", chain)
        for spec in HEADLINE_SPECS[:2]:
            self.write(f"specs/{spec.name}", chain.replace("relu", "tanh"))
        self.write("corpus/level2/one/spec.yaml", chain)
        self.write("corpus/floors.tsv", "problem\tfloor_ms\none\t0.001\n")

        np.save(self.folder / "input.npy", self.X)
        entry = {"dtype": "F32", "shape": [8], "data_offsets": [0, self.SCALE.nbytes]}
        header = json.dumps({"scale": entry}).encode()
        weights = struct.pack("<Q", len(header)) + header + self.SCALE.tobytes()
        (self.folder / "model.safetensors").write_bytes(weights)

    def run(self, line: str, status: int = 0) -> str:
        """Its output, once it has ended with that status."""
        done = subprocess.run(
            ["bash", "-euo", "pipefail", "-c", line],
            cwd=self.folder,
            env=self.variables,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            timeout=TIME_LIMIT_SECONDS,
        )
        assert done.returncode == status, f"{line}\nstatus {done.returncode}\n{done.stderr}"
        return done.stdout

    def run_page(self, page: str) -> str:
        """Its command lines in order, since one may need what another has left."""
        return "".join(self.run(line) for line in command_lines(page) if is_runnable(line))
