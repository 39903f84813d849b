"""Runs a launch on libkgen_emulator.so, through the Driver API as any other program would."""

from __future__ import annotations

import ctypes
import re
from ctypes import CFUNCTYPE, POINTER, byref, c_char_p, c_int, c_size_t, c_uint, c_uint64, c_void_p
from dataclasses import dataclass

import numpy as np

from tests.testing.paths import BUILD
from tests.witness.launch import Argument, Launch, Output, Packed, Tensor, TensorMap, values_of

MAX_DYNAMIC_SHARED_SIZE_BYTES = 8  # CUfunction_attribute
CLUSTER_DIMENSION, PROGRAMMATIC_STREAM_SERIALIZATION = 4, 6  # CUlaunchAttributeID
TENSOR_MAP_BYTES = 128
WAIVABLE = ("cp-async-proxy-fence", "register-in-flight")

# Each thread writes back the first word of one tensor.
REWRITE_PTX = b""".version 8.0 .target sm_90 .address_size 64
.entry rewrite(.param .u64 tensors) {
  .reg .b64 address;  .reg .b32 word;
  ld.param.u64 address, [tensors];  mov.u32 word, %tid.x;  mad.wide.u32 address, word, 8, address;
  ld.global.u64 address, [address];  ld.global.u32 word, [address];  st.global.u32 [address], word;
}"""


class LaunchAttribute(ctypes.Structure):
    _fields_ = [("id", c_int), ("padding", c_int), ("value", c_uint * 16)]


class LaunchConfig(ctypes.Structure):
    _fields_ = [
        ("grid", c_uint * 3),
        ("block", c_uint * 3),
        ("shared_bytes", c_uint),
        ("stream", c_void_p),
        ("attributes", POINTER(LaunchAttribute)),
        ("num_attributes", c_uint),
    ]


def config_of(launch: Launch) -> LaunchConfig:
    attributes = (LaunchAttribute * 2)(
        (CLUSTER_DIMENSION, 0, launch.cluster),
        (PROGRAMMATIC_STREAM_SERIALIZATION, 0, (launch.is_dependent,)),
    )
    grid, block = (*launch.grid, 1, 1)[:3], (launch.threads, 1, 1)
    return LaunchConfig(grid, block, launch.shared_bytes, None, attributes, len(attributes))


class CReport(ctypes.Structure):
    _fields_ = [("kind", c_char_p), ("text", c_char_p), ("is_error", c_int), ("ptx_line", c_int)]


class Extension(ctypes.Structure):
    """The start of KgenEmulator in emulator/extension.h."""

    _fields_ = [
        ("size", c_size_t),
        ("set", CFUNCTYPE(c_int, c_char_p, c_char_p)),
        ("get", CFUNCTYPE(c_char_p, c_char_p)),
        ("select_blocks", c_void_p),
        ("set_register_count", c_void_p),
        ("set_progress", c_void_p),
        ("last_error", CFUNCTYPE(c_char_p)),
        ("report", CFUNCTYPE(POINTER(CReport), c_size_t)),
    ]


@dataclass
class Report:
    kind: str
    text: str
    is_error: bool
    ptx_line: int


@dataclass
class Result:
    status: int  # of cuLaunchKernelEx
    reports: list[Report]
    outputs: list[tuple[Output, np.ndarray]]


class Emulator:
    def __init__(self) -> None:
        # Global, so that CUTLASS's host code finds cuTensorMapEncodeTiled here.
        self.driver = ctypes.CDLL(str(BUILD / "lib/libkgen_emulator.so"), ctypes.RTLD_GLOBAL)
        self.driver.kgenEmulatorExtension.restype = POINTER(Extension)
        self.extension = self.driver.kgenEmulatorExtension().contents
        context = c_void_p()
        self.call("cuInit", 0)
        self.call("cuDevicePrimaryCtxRetain", byref(context), 0)
        self.call("cuCtxSetCurrent", context)
        self.set("checks", "1")
        self.addresses: dict[int, c_uint64] = {}  # of the current launch's tensors, by identity
        self.outputs: list[Output] = []

    def call(self, name: str, *arguments: object) -> None:
        if status := getattr(self.driver, name)(*arguments):
            raise RuntimeError(f"{name} gave {status}: {self.extension.last_error().decode()}")

    def set(self, name: str, value: str) -> None:
        assert self.extension.set(name.encode(), value.encode()) == 0, self.extension.last_error()

    def run(self, launch: Launch, seed: int = 0) -> Result:
        """Every hazard is reported, except the launch's waivers."""
        assert launch.waivers <= set(WAIVABLE)
        levels = (f"{kind}={'waive' if kind in launch.waivers else 'error'}" for kind in WAIVABLE)
        self.set("hazards", ",".join(levels))
        self.set("seed", str(seed))

        module, function = c_void_p(), c_void_p()
        (entry,) = re.findall(r"\.entry\s+(\w+)", launch.ptx)
        self.call("cuModuleLoadData", byref(module), launch.ptx.encode())
        try:
            self.call("cuModuleGetFunction", byref(function), module, entry.encode())
            self.call(
                "cuFuncSetAttribute", function, MAX_DYNAMIC_SHARED_SIZE_BYTES, launch.shared_bytes
            )
            values = [self.marshal(argument) for argument in launch.arguments]
            pointers = (c_void_p * len(values))(*map(ctypes.addressof, values))
            if launch.is_dependent:
                self.rewrite_inputs()
            status = self.driver.cuLaunchKernelEx(
                byref(config_of(launch)), function, pointers, None
            )
            reports = self.reports()
            if status and not reports:
                raise RuntimeError(f"launch refused: {self.extension.last_error().decode()}")
            return Result(status, reports, [(out, self.download(out)) for out in self.outputs])
        finally:
            for address in self.addresses.values():
                self.call("cuMemFree_v2", address)
            self.addresses, self.outputs = {}, []
            self.call("cuModuleUnload", module)

    def rewrite_inputs(self) -> None:
        """Launches a kernel for the next launch to depend on."""
        outputs = {id(output) for output in self.outputs}
        inputs = [address.value for key, address in self.addresses.items() if key not in outputs]
        table = self.address_of(np.array(inputs, np.uint64))
        module, function = c_void_p(), c_void_p()
        self.call("cuModuleLoadData", byref(module), REWRITE_PTX)
        self.call("cuModuleGetFunction", byref(function), module, b"rewrite")
        pointers = (c_void_p * 1)(ctypes.addressof(table))
        self.call("cuLaunchKernel", function, 1, 1, 1, len(inputs), 1, 1, 0, None, pointers, None)
        self.call("cuModuleUnload", module)

    def reports(self) -> list[Report]:
        found: list[Report] = []
        while pointer := self.extension.report(len(found)):
            report = pointer.contents
            kind, text = report.kind.decode(), report.text.decode()
            found.append(Report(kind, text, bool(report.is_error), report.ptx_line))
        return found

    def marshal(self, argument: Argument) -> ctypes._SimpleCData | ctypes.Array:
        match argument:
            case np.ndarray() | Output():
                return self.address_of(argument)
            case TensorMap():
                return self.encode(argument)
            case Packed(tensors, pack):
                packed = pack(*map(self.address_of, tensors))
                return ctypes.create_string_buffer(packed, len(packed))
            case _:
                return argument

    def address_of(self, tensor: Tensor) -> c_uint64:
        if id(tensor) not in self.addresses:
            address = self.addresses[id(tensor)] = c_uint64()
            size = c_size_t(values_of(tensor).nbytes)
            self.call("cuMemAlloc_v2", byref(address), size)
            content = tensor
            if isinstance(tensor, Output):
                self.outputs.append(tensor)
                content = tensor.initial
            if content is not None:
                self.call("cuMemcpyHtoD_v2", address, content.tobytes(), size)
        return self.addresses[id(tensor)]

    def download(self, output: Output) -> np.ndarray:
        values = np.empty(output.expected.shape, output.expected.dtype)
        source, size = self.addresses[id(output)], c_size_t(values.nbytes)
        self.call("cuMemcpyDtoH_v2", c_void_p(values.ctypes.data), source, size)
        return values

    def encode(self, recipe: TensorMap) -> ctypes.Array:
        values = np.ascontiguousarray(values_of(recipe.tensor))
        rank = values.ndim
        storage = ctypes.create_string_buffer(2 * TENSOR_MAP_BYTES)
        offset = -ctypes.addressof(storage) % TENSOR_MAP_BYTES
        tensor_map = (ctypes.c_char * TENSOR_MAP_BYTES).from_buffer(storage, offset)
        no_interleave = no_l2_promotion = zero_fill = 0
        self.call(
            "cuTensorMapEncodeTiled",
            tensor_map,
            recipe.data_type,
            rank,
            self.address_of(recipe.tensor),
            (c_uint64 * rank)(*values.shape[::-1]),
            (c_uint64 * rank)(*values.strides[-2::-1]),
            (ctypes.c_uint32 * rank)(*recipe.box[::-1]),
            (ctypes.c_uint32 * rank)(*[1] * rank),
            no_interleave,
            recipe.swizzle,
            no_l2_promotion,
            zero_fill,
        )
        return tensor_map
