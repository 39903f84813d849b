"""The package of the checkout, as if it were installed, on the emulator."""

import os
import re
import sys

import pytest
import torch

from tests.testing.paths import SOURCE

torch.set_num_threads(1)


@pytest.fixture(scope="session", autouse=True)
def installed(tmp_path_factory):
    """pyproject.toml's entry point is declared as pip would, and the cache is a fresh one."""
    folder = tmp_path_factory.mktemp("site")
    project = (SOURCE / "pyproject.toml").read_text()
    group, line = re.search(r"\[project\.entry-points\.(\w+)\]\n(.*)", project).groups()
    (folder / "kgen-0.dist-info").mkdir()
    (folder / "kgen-0.dist-info/METADATA").write_text("Name: kgen\nVersion: 0\n")
    (folder / "kgen-0.dist-info/entry_points.txt").write_text(
        f"[{group}]\n" + line.replace('"', "")
    )
    sys.path.append(str(folder))
    os.environ["KGEN_CACHE"] = str(folder / "cache")


@pytest.fixture(autouse=True)
def inference():
    torch.manual_seed(0)
    torch.compiler.reset()
    with torch.no_grad():
        yield


def pytest_collection_modifyitems(items):
    for item in items:
        item.add_marker(pytest.mark.filterwarnings("error::kgen.FallbackWarning"), append=False)
