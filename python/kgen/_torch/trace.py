"""Recording the ATen ops that PyTorch runs, on tensors without data.

`torch.export` would give such a graph too, but free of aliases and in-place ops, and so with copies
where PyTorch shares memory. Here each op returns just what it does in eager mode, and a node's
`meta["val"]` has the true shape, strides and memory.
"""

import contextlib
import itertools
import logging
import operator
import threading
from collections.abc import Callable, Iterator
from typing import Any

import torch
from torch import Tensor, fx
from torch._subclasses.fake_tensor import FakeTensorMode
from torch.autograd import forward_ad
from torch.fx.experimental.symbolic_shapes import ShapeEnv
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import TorchDispatchMode, _disable_current_modes
from torch.utils._pytree import tree_map_only

from kgen._errors import UnsupportedError
from kgen._torch import indexing
from kgen._torch.autocast import autocast_restored, autocast_within
from kgen._torch.constants import Constancy, Recipes
from kgen._torch.decompositions import DECOMPOSITIONS
from kgen._torch.eager_strides import with_eager_strides
from kgen._torch.formats import copy_with_strides
from kgen._torch.graph import aten, is_constant, lie_alike, memory_of, tensors_in
from kgen._torch.messages import first_line_of
from kgen._torch.ops import has_rule

_COMPOSITE = torch._C.DispatchKey.CompositeImplicitAutograd
_RESHAPES_IN_PLACE = (aten.squeeze_, aten.unsqueeze_, aten.detach_)
# These take only the shape, the type and the device of their operand.
_MAKERS = (
    *(aten.new_empty, aten.new_zeros, aten.new_ones, aten.new_full),
    *(aten.empty_like, aten.zeros_like, aten.ones_like, aten.full_like),
)
_READS_OF_VALUES = (Tensor.tolist, Tensor.numpy, Tensor.__array__)
_TRACING = threading.RLock()  # for the loggers, and for what `torch.compiler.is_compiling` says
_LOGGERS_OF_FAILURES = (
    "torch._subclasses.fake_tensor",
    "torch.fx.experimental.recording",
    "torch.fx.experimental.symbolic_shapes",
)


class Recorder(TorchDispatchMode):
    """An op that kgen has is recorded whole. One that PyTorch composes of others is recorded as
    those, so a `reshape` is a view or a copy, and a `dropout` in eval is nothing at all. Some
    others are recorded as their `DECOMPOSITIONS`.

    Attributes:
        constants: For each `get_attr` node, the tensor that the code took from somewhere else.
        read: The constants whose values the code has seen, as through `item`.
        readings: How each of the values that it has seen was made.
        turns_autograd_on: Whether an op ran with gradients or forward-mode AD enabled.
    """

    supports_higher_order_operators = True

    def __init__(self, submodule: Callable[[], str]) -> None:
        super().__init__()  # type: ignore[no-untyped-call]
        self.graph = fx.Graph()
        self.constants: dict[fx.Node, Tensor] = {}
        self.read: set[fx.Node] = set()
        self.readings: list[object] = []
        self.turns_autograd_on = False
        self._submodule = submodule
        self._constancy = Constancy()
        self._fakes = FakeTensorMode(allow_non_fake_inputs=True, shape_env=ShapeEnv())
        self._nodes: dict[int, tuple[Tensor, fx.Node]] = {}  # by id; the tensor keeps it taken
        self._stand_ins: dict[int, Tensor] = {}  # by the id of the constant
        self._originals: dict[int, Tensor] = {}  # of constants and arguments, by the stand-in's id
        self._called: str | None = None
        self._is_muted = False

    @contextlib.contextmanager
    def recording(self) -> Iterator[None]:
        """Whatever fails in it becomes an UnsupportedError."""
        try:
            with (
                _TRACING,
                _failures_unlogged(),
                autocast_restored(),
                torch.inference_mode(False),
                torch.no_grad(),
                torch._C._AutoDispatchBelowAutograd(),  # where composite ops are taken apart
                self._fakes,
                self,
                _StandIns(self),
            ):
                yield
        except UnsupportedError:
            raise
        except Exception as error:
            raise UnsupportedError(f"kgen cannot trace it ({first_line_of(error)})") from error

    def stand_in(self, tensor: Tensor, node: fx.Node) -> Tensor:
        """A tensor like it, whose memory is its own."""
        with self._muted():
            if tensor.layout == torch.strided:
                like: dict[str, Any] = {"dtype": tensor.dtype, "device": tensor.device}
                fake = torch.empty_strided(tensor.shape, tensor.stride(), **like)
            else:
                fake = self._fakes.from_tensor(tensor, static_shapes=True)
        self._originals[id(fake)] = tensor
        self.bind(fake, node)
        return fake

    def traced(self, tensor: Tensor) -> Tensor:
        """The tensor itself if it is of this trace, and else its stand-in."""
        is_ours = id(tensor) in self._nodes or getattr(tensor, "fake_mode", None) is self._fakes
        if is_ours or torch._C._functorch.is_functorch_wrapped_tensor(tensor):
            return tensor
        if id(tensor) not in self._stand_ins:
            node = self.graph.create_node("get_attr", f"constant_{len(self.constants)}")
            node.meta["is_constant"] = True
            self.constants[node] = tensor
            self._stand_ins[id(tensor)] = self.stand_in(tensor, node)
        return self._stand_ins[id(tensor)]

    def untraced(self, value: Any) -> Any:
        """The constant that `value` stands for, if any."""
        original = self._originals.get(id(value))
        return original if self._stand_ins.get(id(original), original) is value else value

    def read_values(self, tensor: Tensor, read: Callable[[Tensor], Any]) -> Any:
        """Of a tensor that only constants decide, from its real values. None for any other."""
        node = self.node_of(tensor)
        if not is_constant(node) or self._constancy.varies(tensor):
            return None
        recipe = Recipes(self.graph).of([node])
        self.read.update(recipe.weights)
        self.readings.append(recipe.outline)
        with _disable_current_modes(), torch._C.DisableTorchFunction():
            return read(recipe.run(self.constants)[0].clone())

    def is_outer(self, tensor: Tensor) -> bool:
        return id(tensor) in self._originals

    def node_of(self, tensor: Tensor) -> fx.Node:
        """The last one that gave this tensor, as an in-place op does."""
        if id(tensor) not in self._nodes:
            raise UnsupportedError("kgen cannot trace it (it has a tensor that no op made)")
        return self._nodes[id(tensor)][1]

    def assign(self, tensor: Tensor, node: fx.Node) -> None:
        self._nodes[id(tensor)] = tensor, node

    def last_node(self) -> fx.Node | None:
        return next(iter(reversed(self.graph.nodes)), None)

    def nodes_after(self, last: fx.Node | None) -> list[fx.Node]:
        later = itertools.takewhile(lambda node: node is not last, reversed(self.graph.nodes))
        return list(later)[::-1]

    def forget(self, node: fx.Node) -> None:
        self.graph.erase_node(node)
        self._stand_ins.pop(id(self.constants.pop(node, None)), None)

    def bind(self, result: Any, node: fx.Node) -> None:
        node.meta["val"] = self.aliases_of(result)  # as they are now: `t_` changes a tensor's shape
        if isinstance(result, Tensor):
            self.assign(result, node)
        self._constancy.visit(node)

    def aliases_of(self, tree: Any) -> Any:
        with self._muted():
            return tree_map_only(Tensor, Tensor.detach, tree)

    def __torch_dispatch__(self, op: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if self._is_muted or op.namespace == "prim":  # which asks a tensor for its device
            return self._run(op, args, kwargs or {})
        if op is aten.lift_fresh.default:  # `torch.tensor` makes a new one on every call
            literal = self.traced(args[0])
            with self._muted():
                if args[0].untyped_storage().resizable():  # or it is the memory of a NumPy array
                    self.node_of(literal).meta["literal"] = args[0]
            return self._record(aten.clone.default, (literal,), {}, op(*args))

        self.turns_autograd_on |= torch.is_grad_enabled() or forward_ad._current_level >= 0
        args, kwargs = tree_map_only(Tensor, self.traced, (args, kwargs or {}))
        if op is aten._local_scalar_dense.default:
            number = self.read_values(args[0], Tensor.item)
            return op(*args) if number is None else number
        if (result := self._in_parts(op, args, kwargs)) is not NotImplemented:
            return result

        with self._muted():
            result = with_eager_strides(self._run, op, args, kwargs)
            if self._only_reshapes(op, args, result):
                op, args, kwargs = aten.view.default, (args[0], list(result.shape)), {}
        gives_or_does = tensors_in(result) or (result is None and tensors_in((args, kwargs)))
        return self._record(op, args, kwargs, result) if gives_or_does else result

    def _in_parts(self, op: Any, args: Any, kwargs: Any) -> Any:
        """Records other ops in its place, or gives NotImplemented."""
        packet = getattr(op, "overloadpacket", None)
        varies = any(map(self._constancy.varies, tensors_in(args)))
        outer, self._called = self._called, self._called or getattr(packet, "__name__", None)
        try:
            if varies and packet in _MAKERS and args[0].layout == torch.strided:
                x = args[0]
                with self:
                    blank = aten.empty_strided(x.shape, x.stride(), dtype=x.dtype, device=x.device)
                    return op(blank, *args[1:], **kwargs)
            if varies and (op in DECOMPOSITIONS or op in indexing.OPS):
                result = self._decomposed(op, args, kwargs)
                if result is not NotImplemented:
                    return result
            is_apart = _is_composite(op) and not has_rule(op)
            return self._run(op, args, kwargs) if is_apart else NotImplemented
        finally:
            self._called = outer

    def _decomposed(self, op: Any, args: Any, kwargs: Any) -> Any:
        with self._muted():
            eager = with_eager_strides(self._run, op, args, kwargs)  # it checks the arguments too
        values = tensors_in((args, eager))
        is_plain = all(x.layout == torch.strided and isinstance(x.numel(), int) for x in values)
        if not is_plain or not tensors_in(eager)[0].numel():
            return NotImplemented

        def read(index: Tensor) -> Any:
            return self.read_values(index, lambda values: values.flatten().tolist())

        with autocast_within(op, args) if _is_composite(op) else contextlib.nullcontext(), self:
            if op in indexing.OPS:
                result = indexing.decompose(op, args, self._constancy.varies(args[0]), read)
            else:
                result = DECOMPOSITIONS[op](*args, **kwargs)
            if not isinstance(result, Tensor):
                return result
            result = result.to(eager.dtype)
            result = result if result.shape == eager.shape else result.reshape(eager.shape)
        is_shared = memory_of(result) in map(memory_of, tensors_in(args))
        if is_shared or result.stride() != eager.stride() or result.storage_offset():
            return self._record(copy_with_strides, (result, eager.stride()), {}, eager)
        return result

    def _run(self, op: Any, args: Any, kwargs: Any) -> Any:
        if not _is_composite(op):
            return op(*args, **kwargs)
        # Not `op.decompose`, which prefers Python's rewrites to what eager mode runs.
        with autocast_within(op, args), self:
            return op._op_dk(_COMPOSITE, *args, **kwargs)

    def _only_reshapes(self, op: Any, args: Any, result: Any) -> bool:
        """As a view that kgen lacks may, if it moves no element."""
        packet = getattr(op, "overloadpacket", None)
        if packet in _RESHAPES_IN_PLACE:
            return not self.is_outer(args[0])
        if not getattr(op, "is_view", False) or packet is aten.as_strided or has_rule(op):
            return False
        return isinstance(result, Tensor) and lie_alike(args[0], result)

    def _record(self, op: Any, args: Any, kwargs: Any, result: Any) -> Any:
        operands = tree_map_only(Tensor, self.node_of, (args, kwargs))
        node = self.graph.call_function(op)
        node.args, node.kwargs = operands  # in a new node, FX warns of a number read from data
        node.meta.update(called=self._called, submodule=self._submodule())
        self.bind(result, node)
        if isinstance(result, tuple | list):
            for index, item in enumerate(result):
                if isinstance(item, Tensor):
                    self.bind(item, self.graph.call_function(operator.getitem, (node, index)))
        return result

    @contextlib.contextmanager
    def _muted(self) -> Iterator[None]:
        was_muted, self._is_muted = self._is_muted, True
        try:
            with torch._C.DisableTorchFunction():
                yield
        finally:
            self._is_muted = was_muted


class _StandIns(TorchFunctionMode):
    """For what reaches a tensor without an op: `tolist` must not read a weight unnoticed, and
    `.data =` must not write to one."""

    def __init__(self, recorder: Recorder) -> None:
        self._recorder = recorder

    def __torch_function__(self, call: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        recorder = self._recorder
        args, kwargs = tree_map_only(Tensor, recorder.traced, (args, kwargs or {}))
        if call in _READS_OF_VALUES:
            values = recorder.read_values(args[0], lambda x: call(x, *args[1:], **kwargs))
            if values is not None:
                return values
        elif call == Tensor.data.__set__:  # type: ignore[attr-defined]
            if recorder.is_outer(args[0]):
                raise UnsupportedError("it keeps state by assigning to a tensor's .data")
            recorder.assign(args[0], recorder.node_of(args[1].detach()))
        result = call(*args, **kwargs)
        return recorder.untraced(result)  # so that `self.w = self.w.to(x)` changes nothing


def _is_composite(op: Any) -> bool:
    if not isinstance(op, torch._ops.OpOverload) or op.namespace == "prim":
        return False
    return torch._C._dispatch_has_kernel_for_dispatch_key(op._name, _COMPOSITE)


@contextlib.contextmanager
def _failures_unlogged() -> Iterator[None]:
    """PyTorch logs a traceback and then raises. A trace may fail, and the error says why."""
    tracing = threading.get_ident()

    def is_shown(record: logging.LogRecord) -> bool:
        return record.levelno < logging.WARNING or record.thread != tracing

    with contextlib.ExitStack() as stack:
        for logger in map(logging.getLogger, _LOGGERS_OF_FAILURES):
            logger.addFilter(is_shown)
            stack.callback(logger.removeFilter, is_shown)
        yield
