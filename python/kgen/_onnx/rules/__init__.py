"""For each ONNX op, a function that gives its outputs.

It takes the node's inputs by position and its attributes by name, so a node with anything that the
function does not know is refused. It may also ask for `opset` and `output_count`.
"""

from collections.abc import Callable
from typing import Any

from kgen._onnx.rules import layers, maps, movement, resampling, windows

RULES: dict[str, Callable[..., Any]] = {
    **layers.RULES,
    **maps.RULES,
    **movement.RULES,
    **resampling.RULES,
    **windows.RULES,
}
