"""The shapes of an imported model's inputs, from those in its file and those that a user gives."""

import operator
from collections.abc import Mapping, Sequence

from kgen._errors import Error

Shapes = Mapping[str, Sequence[int]]
Declared = Sequence[int | str] | None
"""A free size is a text. Equal texts are one size, but for the empty one. None leaves even the
number of axes free."""


def has_free_batch(declared: Declared) -> bool:
    return declared is None or (len(declared) > 0 and isinstance(declared[0], str))


def settle(declared: Mapping[str, Declared], given: Shapes, batch: int = 1) -> dict[str, list[int]]:
    """A free first axis that is not given takes the size of one that is, or else `batch`."""
    shapes: dict[str, list[int]] = {}
    known: dict[str, tuple[int, str]] = {}  # each free size, and the input that gave it
    for name, sizes in given.items():
        if name not in declared:
            inputs = ", ".join(map(repr, declared))
            raise Error(f"a shape is given for {name!r}, but the model's inputs are {inputs}")
        shapes[name] = shape = list(map(operator.index, sizes))
        _check(name, shape, declared[name])
        for size, symbol in zip(shape, declared[name] or (), strict=False):
            if isinstance(symbol, str) and symbol:
                earlier, source = known.setdefault(symbol, (size, name))
                if earlier != size:
                    raise Error(
                        f"the size {symbol!r} is given as {earlier} for {source!r} and as {size} "
                        f"for {name!r}; the model has one size there"
                    )

    batches = (shape[0] for name, shape in shapes.items() if has_free_batch(declared[name]))
    batch = next(batches, batch)
    missing = []
    for name, own in declared.items():
        if name in shapes:
            continue
        filled = [known[s][0] if isinstance(s, str) and s in known else s for s in own or ()]
        if filled and isinstance(filled[0], str):
            filled[0] = batch
        shapes[name] = [size for size in filled if isinstance(size, int)]
        if own is None or len(shapes[name]) < len(own):
            sizes_shown = ",".join(str(s) if isinstance(s, int) else "SIZE" for s in filled)
            missing.append(
                f"\n  {name!r} is {_shown(own)}: give --shape {name}={sizes_shown or 'SIZES'}"
            )
    if missing:
        raise Error(
            "only the batch can stay free, and these inputs have other free sizes (from Python, "
            "give them in `shapes`):" + "".join(missing)
        )
    return {name: shapes[name] for name in declared}


def _check(name: str, shape: list[int], declared: Declared) -> None:
    if min(shape, default=1) < 1:
        raise Error(f"the shape given for {name!r} is {shape}; each size must be at least 1")
    if declared is None:
        return
    pairs = zip(shape, declared, strict=False)
    if len(shape) != len(declared) or any(isinstance(own, int) and own != s for s, own in pairs):
        raise Error(
            f"the shape given for {name!r} is {shape}, but the model's is {_shown(declared)}; "
            "give a size for each axis, and change only the free ones"
        )


def _shown(declared: Declared) -> str:
    if declared is None:
        return "of any shape"
    return "[" + ", ".join(repr(size) if size != "" else "?" for size in declared) + "]"
