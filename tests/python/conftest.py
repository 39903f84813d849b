"""The package of the checkout, as if it were installed, on the emulator."""

import os
import re
import sys
from types import SimpleNamespace

import pytest
import torch

from kgen._peer.from_spec import function_of
from kgen._torch import programs
from kgen._torch.formats import ALL_DTYPES
from tests.python.modules import filled_in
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


@pytest.fixture
def launches(monkeypatch):
    """PyTorch evaluates each spec in its program's place. This lists the specs as they run."""
    specs = []

    class Evaluator:
        frozen, batches = False, range(1, 2**31)

        def __init__(self, text, device, frozen):
            self.text, self.spec = text, filled_in(text.encode())

        def takes(self, inputs):
            return True

        def bind(self, weights):
            pass

        def arrange(self, named):
            self.names = list(named)
            return tuple(named.values()), ()

        def run(self, inputs, weights, are_guarded):
            return self(dict(zip(self.names, inputs, strict=True)), {})

        def __call__(self, inputs, weights):
            specs.append(self.text)
            tensors = {**inputs, **weights}
            for name, tensor in tensors.items():
                entry = (self.spec["inputs"] | self.spec["params"]).get(name)
                own = entry if isinstance(entry, dict) else {}
                assert tensor.dtype == ALL_DTYPES[own.get("dtype", self.spec["dtype"])]
            with torch.autocast("cpu", enabled=False):
                return {name: y.clone() for name, y in function_of(self.spec)(tensors).items()}

    def build(text, device, options):
        return SimpleNamespace(load=lambda device: text, report={})

    monkeypatch.setattr(programs, "build", build)
    monkeypatch.setattr(programs, "Runner", Evaluator)
    return specs


def pytest_collection_modifyitems(items):
    for item in items:
        item.add_marker(pytest.mark.filterwarnings("error::kgen.FallbackWarning"), append=False)
