"""kgen from PyTorch: `kgen.export`, `kgen.compile` and `torch.compile(backend="kgen")`; and from
ONNX: `kgen.from_onnx`.

PyTorch and onnx are imported only when something that needs them is used.
"""

import importlib
from typing import TYPE_CHECKING

from kgen._command import PREFIX
from kgen._errors import Error, FallbackWarning, UnsupportedError

if TYPE_CHECKING:
    from kgen._exported import Exported
    from kgen._onnx.convert import from_onnx
    from kgen._torch.backend import backend
    from kgen._torch.compile import Compiled, compile
    from kgen._torch.export import export

__all__ = [
    "PREFIX",
    "Compiled",
    "Error",
    "Exported",
    "FallbackWarning",
    "UnsupportedError",
    "backend",
    "compile",
    "export",
    "from_onnx",
]

_MODULES = {
    "Compiled": "kgen._torch.compile",
    "Exported": "kgen._exported",
    "backend": "kgen._torch.backend",
    "compile": "kgen._torch.compile",
    "export": "kgen._torch.export",
    "from_onnx": "kgen._onnx.convert",
}


def __getattr__(name: str) -> object:
    if name not in _MODULES:
        raise AttributeError(f"module 'kgen' has no attribute {name!r}")
    try:
        return getattr(importlib.import_module(_MODULES[name]), name)
    except ModuleNotFoundError as error:
        if name == "from_onnx" and error.name in ("numpy", "onnx"):
            raise ImportError("kgen.from_onnx needs onnx; run `pip install onnx`") from error
        if error.name != "torch":
            raise
        raise ImportError(f"kgen.{name} needs PyTorch; run `pip install torch`") from error
