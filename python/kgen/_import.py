"""What `kgen import` runs. It prints the two paths as JSON, or exits with the command's status."""

import argparse
import contextlib
import json
import re
import sys
import warnings
from pathlib import Path
from typing import TYPE_CHECKING

from kgen._errors import Error
from kgen._sizes import Shapes

if TYPE_CHECKING:
    from kgen._exported import Exported

_BAD_INPUT, _MISSING = 2, 3
_PACKAGES = {
    ".onnx": "onnx PyYAML safetensors",
    ".pt2": "torch numpy PyYAML safetensors",
}


def _shapes_in(options: list[str]) -> Shapes:
    shapes = {}
    for option in options:
        name, _, sizes = option.rpartition("=")
        if not name or not re.fullmatch(r"[0-9]{1,13}(,[0-9]{1,13})*", sizes):
            raise Error(f"--shape takes a name and its sizes, as in ids=8,128, not {option!r}")
        if name in shapes:
            raise Error(f"--shape is given twice for {name!r}; keep one")
        shapes[name] = list(map(int, sizes.split(",")))
    return shapes


def _imported(model: Path, directory: Path, shapes: Shapes) -> "Exported":
    suffix = model.suffix.lower()
    if suffix in (".yaml", ".yml"):
        raise Error(f"{model} is a spec already; give it to `kgen tune` or `kgen run`")
    if suffix not in _PACKAGES:
        raise Error(
            f"{model} is neither an .onnx nor a .pt2 file; write one with torch.onnx.export or "
            "torch.export.save"
        )
    if suffix == ".onnx":
        from kgen._onnx.convert import from_onnx

        return from_onnx(model, directory, shapes=shapes)
    from kgen._pt2.convert import from_pt2

    return from_pt2(model, directory, shapes)


def _problem_in(error: Error | OSError) -> str:
    if isinstance(error, OSError) and error.filename:
        return f"{error.filename}: {error.strerror}; check the model's path and --out"
    return str(error)


def main(arguments: list[str] | None = None) -> int:
    parser = argparse.ArgumentParser(prog="kgen import")
    parser.add_argument("model", type=Path)
    parser.add_argument("--out", type=Path, required=True)
    parser.add_argument("--shape", action="append", default=[])
    options = parser.parse_args(arguments)
    try:
        with warnings.catch_warnings(record=True) as caught, contextlib.redirect_stdout(sys.stderr):
            paths = _imported(options.model, options.out, _shapes_in(options.shape))
    except ModuleNotFoundError as error:
        install = f"{sys.executable} -m pip install {_PACKAGES[options.model.suffix.lower()]}"
        print(
            f"importing {options.model} needs the Python package {error.name}; run `{install}`, "
            "or set KGEN_PYTHON to a Python that has it",
            file=sys.stderr,
        )
        return _MISSING
    except (Error, OSError) as error:
        print(_problem_in(error), file=sys.stderr)
        return _BAD_INPUT
    for warning in caught:
        print(f"warning: {warning.message}", file=sys.stderr)
    print(json.dumps({"spec": str(paths.spec), "weights": str(paths.weights)}))
    return 0


if __name__ == "__main__":
    sys.exit(main())
