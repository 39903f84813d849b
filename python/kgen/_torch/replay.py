"""Running a graph of Dynamo's by replaying a CUDA graph."""

import contextlib
import threading
from collections.abc import Collection, Iterator, Sequence
from typing import Any

import torch
from torch import Tensor, fx

from kgen._torch.autocast import autocast_restored
from kgen._torch.formats import repeated_axes
from kgen._torch.forward import Forward
from kgen._torch.graph import describe, memories_of, memories_written_by, memory_of, tensors_in
from kgen._torch.memory import Turns, is_capturing, is_emulated
from kgen._torch.messages import first_line_of, logger
from kgen._torch.watch import Marks, Watcher, picker

_MAX_GRAPHS = 64
_SWITCHES = ("_enter_autocast", "_exit_autocast")  # which a graph of Dynamo's has in pairs


def why_no_replay(graph: fx.Graph) -> str | None:
    """A replay runs only kernels, and on copies of the inputs."""
    arguments = graph.find_nodes(op="placeholder")
    inputs = [node for node in arguments if not node.meta["is_guarded"]]
    tensors = tensors_in([node.meta.get("val") for node in graph.nodes])
    if len({x.device for x in tensors}) > 1:
        return "its tensors are on several devices"
    if any(x.layout != torch.strided or x.is_neg() or x.is_conj() for x in tensors):
        return "it has a sparse, negated or conjugated tensor"
    if not all(isinstance(x.numel(), int) for x in tensors):
        return "a shape depends on data"
    if any(map(repeated_axes, tensors_in([node.meta.get("val") for node in inputs]))):
        return "an input is expanded"
    if memories_of(*graph.output_node().all_input_nodes) & memories_of(*arguments):
        return "a result is a view of an input or a weight"
    for node in graph.nodes:
        if node.op.startswith("call_") and getattr(node.target, "__name__", "") not in _SWITCHES:
            if (written := memories_written_by(node)) is None:
                return f"{describe(node)} needs the CPU"
            if written & memories_of(*inputs):
                return f"{describe(node)} changes an input in place"
    return None


def has_gpu(arguments: Sequence[Any]) -> bool:
    return any(isinstance(x, Tensor) and not is_emulated(x.device) for x in arguments)


class Replays:
    """The CUDA graphs of one graph of Dynamo's. A kind of call runs as usual once, and is captured
    the next time. They read the weights where they lie, and share their memory."""

    def __init__(self, guarded: Collection[int], frozen: bool) -> None:
        """`guarded` has the weights' places among the arguments."""
        self._guarded = guarded
        self._weights_in = picker(sorted(guarded))
        self._frozen = frozen
        self._watcher = Watcher()
        self._marks: Marks | None = None
        self._graphs: dict[object, _Graph] = {}
        self._turns = Turns()
        self._lock = threading.Lock()

    def of(self, forward: Forward, example: Sequence[Any]) -> Forward:
        """For calls with the example's signature."""
        device = tensors_in(example)[0].device
        places = [
            at for at, x in enumerate(example) if isinstance(x, Tensor) and at not in self._guarded
        ]
        has_failed = False

        def replay(arguments: tuple[Any, ...]) -> Any:
            nonlocal has_failed
            if has_failed or is_capturing():  # the caller's own graph takes the kernels
                return forward(arguments)
            with self._lock:
                self._turns.take(device)
                key = replay, torch.is_inference_mode_enabled(), *self._addresses_in(arguments)
                if not (graph := self._graphs.get(key)):
                    if len(self._graphs) >= _MAX_GRAPHS:
                        del self._graphs[next(iter(self._graphs))]
                    graph = self._graphs[key] = _Graph(arguments, places, device)
                    return graph.run(forward, arguments)
                if not graph.captured and not graph.capture(forward, arguments, self._pool()):
                    has_failed = True
                    del self._graphs[key]
                    return forward(arguments)
                return graph.replay(arguments)

        return replay

    def _addresses_in(self, arguments: Sequence[Any]) -> list[int]:
        """A graph of frozen weights holds no packing, so any change to them ends all graphs."""
        marks = self._watcher.marks_of(self._weights_in(arguments), self._frozen, are_guarded=True)
        if self._frozen and marks != self._marks:
            self._marks = marks
            self._graphs.clear()
        return marks.addresses

    def _pool(self) -> Any:
        return next((each.captured.pool() for each in self._graphs.values() if each.captured), None)


class _Graph:
    def __init__(self, arguments: Sequence[Any], places: list[int], device: torch.device) -> None:
        self.captured: torch.cuda.CUDAGraph | None = None
        self._device = device
        self._inputs = {
            at: arguments[at].new_empty_strided(arguments[at].shape, arguments[at].stride())
            for at in places
        }
        self._outputs: Sequence[Any] = ()

    def run(self, forward: Forward, arguments: Sequence[Any]) -> Any:
        """Just as the capture will, so that nothing is left to compile or allocate then."""
        self._fill(arguments)
        return self._on_copies(forward, arguments)

    def capture(self, forward: Forward, arguments: Sequence[Any], pool: Any) -> bool:
        graph = torch.cuda.CUDAGraph()
        try:
            with _capturing(graph, pool, self._device):
                self._outputs = self._on_copies(forward, arguments)
        except RuntimeError as error:
            cause = first_line_of(error)
            logger.warning("A graph runs without a CUDA graph, as its capture failed (%s)", cause)
            return False
        self.captured = graph
        return True

    def replay(self, arguments: Sequence[Any]) -> tuple[Any, ...]:
        assert self.captured
        self._fill(arguments)
        self.captured.replay()
        return _copies_of(self._outputs)

    def _fill(self, arguments: Sequence[Any]) -> None:
        for place, copy in self._inputs.items():
            copy.copy_(arguments[place])

    def _on_copies(self, forward: Forward, arguments: Sequence[Any]) -> Any:
        with autocast_restored():
            torch.set_autocast_cache_enabled(False)  # a replay must make its own casts
            return forward(tuple(self._inputs.get(at, each) for at, each in enumerate(arguments)))


@contextlib.contextmanager
def _capturing(graph: torch.cuda.CUDAGraph, pool: Any, device: torch.device) -> Iterator[None]:
    with (
        torch.cuda.device(device),
        torch.cuda.stream(torch.cuda.current_stream(device)),  # which a failure would not put back
        torch.cuda.graph(graph, pool, torch.cuda.Stream(), capture_error_mode="thread_local"),  # type: ignore[no-untyped-call]
    ):
        yield


def _copies_of(outputs: Sequence[Any]) -> tuple[Any, ...]:
    """Which no later replay overwrites. They share their memory as the outputs do."""
    tensors = {id(x): x for x in outputs if isinstance(x, Tensor)}
    memories = {memory_of(x): x.untyped_storage() for x in tensors.values()}
    memories = {key: memory.clone() for key, memory in memories.items()}  # type: ignore[no-untyped-call]
    copies = {
        key: x.new_empty(0).set_(memories[memory_of(x)], x.storage_offset(), x.shape, x.stride())
        for key, x in tensors.items()
    }
    return tuple(copies.get(id(each), each) for each in outputs)
