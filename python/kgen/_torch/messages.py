"""Telling the user of what is slower than it could be."""

import inspect
import itertools
import logging
import traceback
import warnings

from kgen._errors import FallbackWarning

logger = logging.getLogger("kgen")


def warn(message: str) -> None:
    """At the user's line, however many frames of kgen's and PyTorch's lie in between."""
    frames = (frame for frame, _ in traceback.walk_stack(inspect.currentframe()))
    packages = (frame.f_globals.get("__name__", "").partition(".")[0] for frame in frames)
    inner = list(itertools.takewhile(("kgen", "torch").__contains__, packages))
    warnings.warn(message, FallbackWarning, stacklevel=len(inner) + 1)


def first_line_of(error: Exception) -> str:
    return f"{type(error).__name__}: {str(error).strip()}".splitlines()[0]
