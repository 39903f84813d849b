"""./kgen and scripts/setup.sh, in a checkout whose product is one small file."""

import os
import shutil
import subprocess
from pathlib import Path

import pytest

from tests.testing.commands import run
from tests.testing.paths import DEPS, SOURCE

PROJECT = """cmake_minimum_required(VERSION 3.22)
project(stand_in C)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
add_executable(kgen main.c)
add_custom_target(kgen_api)
add_custom_target(kgen_emulator)
add_executable(not_the_product broken.c)
"""
MAIN = """#include <stdio.h>
int main(int count, char** arguments) { printf("WORD %s", arguments[1]); return count - 2; }
"""


@pytest.fixture
def checkout(tmp_path) -> Path:
    root = tmp_path / "a checkout"
    shutil.copytree(SOURCE / "scripts", root / "scripts")
    shutil.copy(SOURCE / "kgen", root)
    (root / "CMakeLists.txt").write_text(PROJECT)
    (root / "main.c").write_text(MAIN.replace("WORD", "first"))
    (root / "broken.c").write_text("#error")
    (root / ".deps").symlink_to(DEPS)
    return root


def test_it_builds_what_has_changed_and_is_otherwise_silent(checkout):
    assert run(checkout / "kgen", "a b").stdout == "first a b"
    assert run(checkout / "kgen", "a", "b", "c", status=2).stderr == ""
    (checkout / "main.c").write_text(MAIN.replace("WORD", "second"))
    assert run(checkout / "kgen", "a").stdout == "second a"

    moved = checkout.rename(checkout.with_name("moved"))
    assert run(moved / "kgen", "a").stdout == "second a"
    (moved / "main.c").write_text("#error")
    assert run(moved / "kgen", "a", status=70).stdout == ""


def test_many_at_once_build_once(checkout):
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    racers = [subprocess.Popen([checkout / "kgen", "a"], **pipes) for _ in range(4)]
    outputs, messages = zip(*(racer.communicate() for racer in racers), strict=True)
    assert outputs == ("first a",) * 4
    assert "".join(messages).count("Linking") == 1


def test_without_the_right_to_install_it_prints_one_command(checkout, tmp_path):
    with (checkout / "scripts/requirements/apt.txt").open("a") as packages:
        packages.write("build one /absent/*.a\nlint other absent\nbuild two absent\n")
    tools = tmp_path / "tools"
    tools.mkdir()
    for name, script in {"id": "echo 1000", "sudo": "exit 1", "apt-get": "exit 100"}.items():
        (tools / name).write_text(f"#!/bin/sh\n{script}\n")
        (tools / name).chmod(0o755)
    done = run(checkout / "kgen", status=3, PATH=f"{tools}:{os.environ['PATH']}")
    assert done.stderr.endswith("sudo apt-get install --no-install-recommends one two\n")
