"""The values of a spec's folded constants, from call to call."""

from collections.abc import Mapping, Sequence
from typing import Any

import torch
from torch import Tensor, fx

from kgen._torch.constants import Recipes
from kgen._torch.memory import is_capturing
from kgen._torch.watch import Watcher


class Folded:
    """Those that no weight goes into are computed once, and the others whenever the weights are
    packed."""

    def __init__(
        self,
        nodes: Mapping[str, fx.Node],
        recipes: Recipes,
        places: Mapping[fx.Node, int],
        device: torch.device,
    ) -> None:
        """`places` says where each weight stands among the tensors given to a call."""
        fixed = {name: node for name, node in nodes.items() if recipes.of([node]).is_fixed}
        values = recipes.of(fixed.values()).run({})
        self._fixed = {name: x.to(device) for name, x in zip(fixed, values, strict=True)}
        self._names = [name for name in nodes if name not in fixed]
        self._recipe = recipes.of(nodes[name] for name in self._names)
        self._places = {node: places[node] for node in self._recipe.weights}
        self._device = device
        self._watcher = Watcher()
        # The weights' marks, what they gave, and the weights, which keep their addresses taken.
        self._last: tuple[object, dict[str, Tensor], list[Tensor]] = None, {}, []

    def values(self, given: Sequence[Any], frozen: bool) -> dict[str, Tensor]:
        if not self._names:
            return self._fixed
        weights = {node: given[place] for node, place in self._places.items()}
        marks = self._watcher.marks_of(list(weights.values()), frozen) if frozen else None
        last_marks, values, _ = self._last
        if frozen and marks == last_marks:
            return values
        computed = zip(self._names, self._recipe.run(weights), strict=True)
        # What `unsafe_chunk` gives is no view, so it would lie where it did with no sign of change.
        values = self._fixed | {
            name: x.to(self._device, copy=frozen and x._base is None) for name, x in computed
        }
        if frozen and not is_capturing():  # or they hold nothing yet
            self._last = marks, values, [x.detach() for x in weights.values()]
        return values
