"""Autocast. It stays on while a module is traced, so its casts are ops of the trace."""

import contextlib
from collections.abc import Iterator
from typing import Any

import torch

from kgen._torch.graph import tensors_in

_KEYS = {"cpu": torch._C.DispatchKey.AutocastCPU, "cuda": torch._C.DispatchKey.AutocastCUDA}


def autocast_state() -> tuple[torch.dtype | None, ...]:
    """For each kind of device, the type that it casts to if it is on."""
    if not torch._C._is_any_autocast_enabled():
        return ()
    return tuple(
        torch.get_autocast_dtype(device) if torch.is_autocast_enabled(device) else None
        for device in _KEYS
    )


@contextlib.contextmanager
def autocast_restored() -> Iterator[None]:
    """A graph of Dynamo's enters and leaves autocast by separate calls, and its trace may fail
    between them."""
    with contextlib.ExitStack() as undo:
        for device in _KEYS:
            undo.callback(torch.set_autocast_enabled, device, torch.is_autocast_enabled(device))
            undo.callback(torch.set_autocast_dtype, device, torch.get_autocast_dtype(device))
        undo.callback(torch.set_autocast_cache_enabled, torch.is_autocast_cache_enabled())
        undo.callback(_leave_regions, _depth())
        yield


def _depth() -> int:
    torch.autocast_increment_nesting()
    return torch.autocast_decrement_nesting()


def _leave_regions(depth: int) -> None:
    while _depth() > depth:
        torch.autocast_decrement_nesting()


@contextlib.contextmanager
def autocast_within(op: Any, args: Any) -> Iterator[None]:
    """For taking a composite op apart in a dispatch mode, where autocast is off. In eager mode it
    acts on the parts, unless it has a rule for the whole: on a GPU `square` gives float32, because
    `pow` does."""
    keys = [_KEYS[x.device.type] for x in tensors_in(args) if x.device.type in _KEYS]
    has_rule = any(torch._C._dispatch_has_kernel_for_dispatch_key(op._name, key) for key in keys)
    with (
        torch.overrides.enable_reentrant_dispatch(),
        torch._C._AutoDispatchBelowADInplaceOrView(),  # which has seen the whole op already
        torch._C._DisableAutocast() if has_rule else contextlib.nullcontext(),
    ):
        yield
