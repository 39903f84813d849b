"""Noticing, quickly enough for every call, that some hundreds of weights have changed."""

import collections
import operator
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor

_VERSION = operator.attrgetter("_version")


def picker(places: Sequence[Any]) -> Callable[[Any], tuple[Any, ...]]:
    """`operator.itemgetter`, but always for a tuple."""
    if len(places) > 1:
        return operator.itemgetter(*places)
    if not places:
        return lambda row: ()
    (place,) = places
    return lambda row: (row[place],)


class Marks(NamedTuple):
    """Equal for tensors that hold the same values as far as PyTorch has recorded, if the earlier
    ones are still alive. A transposed or negated view has the address and version of its base."""

    forms: list[object]
    addresses: list[int]
    versions: list[int]  # empty unless the weights are frozen


class _Forms:
    def __init__(self, tensors: Sequence[Tensor]) -> None:
        self.each: list[object] = [
            (x.dtype, x.device, x.shape, x.stride(), x.is_neg()) for x in tensors
        ]
        versioned = [at for at, x in enumerate(tensors) if not x.is_inference()]
        self.with_versions = picker(versioned) if len(versioned) < len(tensors) else iter
        # PyTorch's check is native, but takes no tensor twice.
        counts: collections.Counter[int] = collections.Counter()
        groups: dict[int, list[int]] = collections.defaultdict(list)
        for place, tensor in enumerate(tensors):
            counts[id(tensor)] += 1
            groups[counts[id(tensor)]].append(place)
        check: Any = torch._C._dynamo.guards.TensorGuards
        self._checks = [
            (check(*pick(tensors), dynamic_dims_sizes=None, dynamic_dims_strides=None).check, pick)
            for pick in map(picker, groups.values())
        ]

    def hold_for(self, tensors: Sequence[Tensor]) -> bool:
        return all(check(*pick(tensors)) for check, pick in self._checks)


class Watcher:
    """For the strided tensors that stand in one row of places, call after call."""

    def __init__(self) -> None:
        self._last: tuple[_Forms, list[int]] | None = None

    def marks_of(self, tensors: Sequence[Tensor], frozen: bool, are_guarded: bool = False) -> Marks:
        """`are_guarded` says that Dynamo has checked their types, shapes and strides."""
        addresses = list(map(Tensor.data_ptr, tensors))
        forms, before = self._last or (None, None)
        if addresses == before:
            addresses = before  # so that marks compare at a glance
        if not forms or not ((are_guarded and addresses is before) or forms.hold_for(tensors)):
            forms = _Forms(tensors)
        self._last = forms, addresses
        versions = list(map(_VERSION, forms.with_versions(tensors))) if frozen else []
        return Marks(forms.each, addresses, versions)
