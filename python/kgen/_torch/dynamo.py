"""Dynamo's graph, with ATen ops in place of the calls that kgen can run.

Every other call stays as the model wrote it. So views, in-place ops and overlapping arguments
behave as in PyTorch, because PyTorch runs them.
"""

import re
from collections.abc import Callable, Collection, Sequence
from typing import Any

import torch
from torch import Tensor, fx, nn

from kgen._errors import UnsupportedError
from kgen._torch.coverage import flops_of
from kgen._torch.graph import (
    Kept,
    computes,
    has_effects,
    is_constant,
    is_empty,
    is_folded,
    is_op,
    is_random,
    is_view,
    memories_of,
    memories_written_by,
    memory_of,
    name_in_model,
    tensors_in,
    written_by,
)
from kgen._torch.grouped_queries import share_repeated_heads
from kgen._torch.guards import is_weight
from kgen._torch.ops import WRITES_IN_PLACE, translate
from kgen._torch.rewrites import (
    bind_weight_casts,
    drop_dead_ops,
    hide_writes,
    merge_flattened_softmaxes,
)
from kgen._torch.signature import PLAIN_VALUES
from kgen._torch.trace import Recorder

_SIZE_METHODS = ("size", "numel", "dim")
_ARITHMETIC_MODULES = ("_operator", "math", "builtins")
_ARITHMETIC = (
    torch.Size,
    torch.sym_int,
    torch.sym_float,
    torch.sym_max,
    torch.sym_min,
    torch.sym_sum,
)
# No kernel has to end for these either. torchvision logs its use in every block.
_NOTES = ("_log_api_usage_once", "_check", "_check_is_size", "_assert", "_assert_scalar")
_STARTS_OF_TRANSFORMS = (
    *("_vmap_increment_nesting", "_grad_increment_nesting", "_jvp_increment_nesting"),
    "_enter_dual_level",
)


def lower(
    module: fx.GraphModule,
    arguments: Sequence[Any],
    guarded: Collection[int],
    check: Callable[[fx.Node], None],
) -> fx.Graph:
    """It holds for arguments of this signature. `guarded` has the places of those whose signature
    never changes, and `check` may refuse more ops than `translate`."""
    if any(_name_of(node) in _STARTS_OF_TRANSFORMS for node in module.graph.nodes):
        raise UnsupportedError("the model uses a transform such as vmap, grad or jvp")
    lowering = _Lowering(module, check)
    with lowering.recorder.recording():
        lowering.run(*arguments, enable_io_processing=False)
    graph = lowering.recorder.graph
    graph.output_node().meta["readings"] = lowering.recorder.readings
    for place, node in enumerate(graph.find_nodes(op="placeholder")):
        is_parameter = isinstance(arguments[place], nn.Parameter)
        node.meta.update(is_guarded=place in guarded, is_parameter=is_parameter)
    if not any(has_effects(node) for node in graph.nodes if node.op.startswith("call_")):
        share_repeated_heads(graph)
    bind_weight_casts(graph)
    hide_writes(graph, lowering.lowered, outer=False)
    merge_flattened_softmaxes(graph)
    drop_dead_ops(graph)
    return graph


class _Lowering(fx.Interpreter):
    """Runs each call under the recorder. Its ops stay, or else a copy of it takes their place."""

    def __init__(self, module: fx.GraphModule, check: Callable[[fx.Node], None]) -> None:
        super().__init__(module, garbage_collect_values=False)
        self.extra_traceback = False
        self.recorder = Recorder(lambda: self._submodule)
        self.lowered: set[fx.Node] = set()
        self._check = check
        self._submodule = ""
        self._copies: dict[fx.Node, fx.Node] = {}
        self._opaque: set[fx.Node] = set()  # no tensors, and they may vary from call to call
        self._weights: set[int] = set()  # their memories
        self._from_inputs: set[int] = set()  # the memories that an input's values reach

    def run_node(self, node: fx.Node) -> Any:
        if node.op == "output":
            return self.recorder.graph.node_copy(node, self._argument)
        if node.op.startswith("call_"):
            self._submodule = _submodule_of(node)
            return self._run_call(node)
        self._copies[node] = copy = self.recorder.graph.node_copy(node)
        copy.meta = {}
        value = super().run_node(node)
        if node.op == "placeholder" and not isinstance(value, (Tensor, *PLAIN_VALUES)):
            self._opaque.add(node)
        if not isinstance(value, Tensor):
            return value
        stand_in = self.recorder.stand_in(value, copy)
        copy.meta["is_folded"] = is_weight(node, value)
        (self._weights if is_folded(copy) else self._from_inputs).add(memory_of(stand_in))
        return stand_in

    def _run_call(self, node: fx.Node) -> Any:
        recorder = self.recorder
        arguments = {each: self._argument(each) for each in node.all_input_nodes}
        known = [self.env[each] for each in arguments if each not in self._opaque]
        operands = [(x, recorder.node_of(x)) for x in tensors_in(known)]
        last = recorder.last_node()
        result = super().run_node(node)
        ops = recorder.nodes_after(last)

        is_known = len(known) == len(arguments)
        if is_known and _asks_for_size(node, result):  # for which no kernel must end
            return result
        refused, refusal = self._first_refusal(ops, is_known)
        is_ours = any(map(computes, ops)) or any(each in self.lowered for _, each in operands)
        is_in_place = _is_named_in_place(node)  # `requires_grad_` runs no op
        changes = is_in_place or any(map(has_effects, ops))
        if self._are_folded(ops) and is_known:  # as `kgen.compile` would have it, with no warning
            refusal, is_ours = None, is_ours and not changes
        for op in ops:
            self._label(op, node, op)
        is_whole = all(op.op == "call_function" for op in ops) and bool(ops or not is_in_place)
        if is_known and is_whole and (results := tensors_in(result)):
            # PyTorch runs the ops of a constant. They stay, so that an index can be read.
            if ops and all(map(is_constant, ops)) and not any(x.requires_grad for x in results):
                return result
            if is_ours and not refused:
                self.lowered.update(ops)
                return result

        is_arithmetic = is_known and not operands and not ops and _is_arithmetic(node)
        kept = Kept(refusal, has_effects=changes or not (tensors_in(result) or is_arithmetic))
        kept.written = _written_by(ops, {memory_of(x) for x, _ in operands}) if changes else None
        flops = sum(map(flops_of, ops))
        for op in reversed(ops):
            recorder.forget(op)
        for operand, source in operands:
            recorder.assign(operand, source)
        self._copies[node] = copy = recorder.graph.node_copy(node, arguments.__getitem__)
        copy.meta = {"kept": kept, "flops": flops}

        if not isinstance(result, Tensor) and not is_arithmetic:
            self._opaque.add(node)
        elif not changes and any(result is operand for operand, _ in operands):
            result = recorder.aliases_of(result)  # on real data it may be a copy: `resolve_neg`
        recorder.bind(result, copy)
        self._label(copy, node, refused or copy)
        return result

    def _label(self, new: fx.Node, call: fx.Node, op: fx.Node) -> None:
        """With the model's name for the call that it comes from, or for an operator the op's."""
        new.meta.update(
            call=call.name,
            called=name_in_model(op) if _is_operator(call) else _name_of(call),
            submodule=self._submodule,
            is_folded=memories_of(new).isdisjoint(self._from_inputs),
        )

    def _are_folded(self, ops: list[fx.Node]) -> bool:
        """Whether only weights and numbers go into these ops. Each call is asked once, in order."""
        are_folded = True
        for op in ops:
            written = memories_of(*written_by(op))
            reads_input = memories_of(*op.all_input_nodes) & self._from_inputs
            if reads_input or is_random(op) or written & self._weights:
                self._from_inputs |= memories_of(op) | written
                are_folded = False
        return are_folded

    def _argument(self, node: fx.Node) -> Any:
        """What stands for a node of Dynamo's by now."""
        value = self.env[node]
        if isinstance(value, Tensor):
            return self.recorder.node_of(value)
        if node not in self._copies and isinstance(value, torch.Size):
            self._copies[node] = self.recorder.graph.call_function(torch.Size, (list(value),))
            self._copies[node].meta["kept"] = Kept(None, has_effects=False)
        if node not in self._copies and isinstance(value, tuple | list):
            return tuple(x if x is None else self.recorder.node_of(x) for x in value)
        return self._copies.get(node, value)

    def _first_refusal(
        self, ops: list[fx.Node], is_known: bool
    ) -> tuple[fx.Node | None, str | None]:
        are_operands_known = is_known and all(op.op == "call_function" for op in ops)
        for op in filter(is_op, ops):
            is_ours = any(each in self.lowered or computes(each) for each in op.all_input_nodes)
            if is_view(op) and (is_empty(op) or not is_ours):  # it costs PyTorch nothing
                continue
            try:
                translate(op)
                if is_ours or computes(op):
                    self._check(op)
                if "out" in op.kwargs:
                    raise UnsupportedError(WRITES_IN_PLACE)
                if computes(op) and not are_operands_known:
                    raise UnsupportedError("an operand of it is known only when it runs")
            except UnsupportedError as error:
                return op, str(error)
        return None, None


def _written_by(ops: list[fx.Node], operands: set[int]) -> set[int] | None:
    """The memories among these that the ops write to, if they have no other effect."""
    writes = [memories_written_by(op) for op in ops if op.op == "call_function"]
    reshapes = any(torch.Tag.inplace_view in getattr(op.target, "tags", ()) for op in ops)
    if reshapes or None in writes or not any(writes):
        return None
    return {memory for each in writes for memory in each or () if memory in operands}


def _name_of(node: fx.Node) -> str:
    return str(getattr(node.target, "__name__", node.target))


def _is_operator(node: fx.Node) -> bool:
    return getattr(node.target, "__module__", None) == "_operator" or _name_of(node)[-2:] == "__"


def _is_named_in_place(node: fx.Node) -> bool:
    """`&` is `and_`, and changes nothing."""
    return _name_of(node).endswith("_") and not _is_operator(node)


def _asks_for_size(node: fx.Node, result: Any) -> bool:
    asks = node.target in _SIZE_METHODS or (node.target is getattr and node.args[1] == "shape")
    sizes = result if isinstance(result, torch.Size) else [result]
    return asks and all(type(size) is int for size in sizes)


def _is_arithmetic(node: fx.Node) -> bool:
    module = getattr(node.target, "__module__", None)
    return node.target in _ARITHMETIC or module in _ARITHMETIC_MODULES or _name_of(node) in _NOTES


def _submodule_of(node: fx.Node) -> str:
    """Dynamo's paths start at a local variable or a global one: `L['self'].conv`, `G['model']`."""
    paths = [path for path, _ in node.meta.get("nn_module_stack", {}).values()]
    return re.sub(r"^L\['\w+'\]\.?|^G\['(\w+)'\]", r"\1", paths[-1]) if paths else ""
