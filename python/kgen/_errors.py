"""What the package raises and warns of."""


class Error(RuntimeError):
    """kgen could not do it. The message says why, and what to do."""


class UnsupportedError(Error):
    """The module or its tensors are beyond kgen, though PyTorch can run them."""


class FallbackWarning(UserWarning):
    """Something slower runs in kgen's place, and gives the right result."""


def require(condition: object, reason: str) -> None:
    """The reason reads well after a node's name."""
    if not condition:
        raise UnsupportedError(reason)
