"""The launches of the CUTLASS and CuTe kernels, whose own host code builds their tensor maps."""

from __future__ import annotations

import ctypes
import fcntl
import hashlib
import math
import os
import shutil
import subprocess
import tempfile
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np

from tests.testing.paths import BUILD, DEPS, SOURCE
from tests.witness.launch import (
    Launch,
    Output,
    Packed,
    Tensor,
    just_short_of,
    small_integers,
    stored_as,
    tiles,
)

HERE = Path(__file__).parent
MAX_ARGUMENT_BYTES = 4096


class Geometry(ctypes.Structure):
    _fields_ = [("threads", ctypes.c_int), ("shared_bytes", ctypes.c_int)]


def cuda_root() -> Path:
    wheels = DEPS / "nvcc/nvidia/cu13"
    return wheels if wheels.exists() else Path(os.environ.get("CUDA_HOME", "/usr/local/cuda"))


def compile_witness(source: Path, macros: list[str]) -> Path:
    """A folder with the kernel's PTX and its host code as a library. Each is built once."""
    command = [
        *(cuda_root() / "bin/nvcc", source, *(f"-D{macro}" for macro in macros)),
        *("-std=c++17", "-DNDEBUG", "-lineinfo"),
        *("--expt-relaxed-constexpr", "-gencode=arch=compute_90a,code=compute_90a", "--keep"),
        *("-I", DEPS / "cutlass/cutlass_library/source/include"),
        *("-I", DEPS / "cutlass/cutlass_library/source/tools/util/include"),
        *("-DCUTLASS_ENABLE_DIRECT_CUDA_DRIVER_CALL", "-L", cuda_root() / "lib"),
        *("-shared", "-Xcompiler=-fPIC", "-o", "host.so"),
    ]
    inputs = [source, HERE / "describe.cuh", SOURCE / "scripts/requirements/cutlass.txt"]
    digest = hashlib.sha256(repr((command, [path.read_text() for path in inputs])).encode())
    folder = BUILD / "witness" / f"{source.stem}-{digest.hexdigest()[:16]}"
    folder.mkdir(parents=True, exist_ok=True)
    with (folder / "lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not (folder / "host.so").exists():
            with tempfile.TemporaryDirectory(dir=folder) as scratch:
                done = subprocess.run(
                    command,
                    cwd=scratch,
                    env=os.environ | {"LD_PRELOAD": ""},  # nvcc crashes under a sanitizer's runtime
                    capture_output=True,
                    text=True,
                )
                assert done.returncode == 0, done.stderr
                shutil.move(Path(scratch, f"{source.stem}.ptx"), folder / "kernel.ptx")
                shutil.move(Path(scratch, "host.so"), folder / "host.so")
    return folder


def cuda_launch(
    source: str,
    macros: list[str],
    grid: tuple[int, ...],
    tensors: list[Tensor],
    sizes: list[int | ctypes.Array],
) -> Launch:
    folder = compile_witness(HERE / source, macros)
    host = ctypes.CDLL(str(folder / "host.so"))  # which needs the emulator to have been loaded
    host.geometry.restype = Geometry
    geometry = host.geometry()

    def pack(*addresses: ctypes.c_uint64) -> bytes:
        argument = ctypes.create_string_buffer(MAX_ARGUMENT_BYTES)
        size = host.pack(argument, *addresses, *sizes)
        return argument.raw[:size]

    ptx = (folder / "kernel.ptx").read_text()
    return Launch(ptx, grid, geometry.threads, geometry.shared_bytes, [Packed(tensors, pack)])


def gemm(a_is_k_major: bool, cluster: int = 1, is_dependent: bool = False) -> Launch:
    """The operands are integers only once the TFLOAT32 tensor maps have rounded them."""
    m, n, k, clusters = 300, 148, 300, 2
    a, b = small_integers(m, k, seed=1), small_integers(n, k, seed=2)
    c = small_integers(m, n, seed=3)
    tensors = [just_short_of(a if a_is_k_major else a.T), just_short_of(b), c, Output(a @ b.T + c)]
    macros = [f"A_IS_K_MAJOR={a_is_k_major:d}", f"CLUSTER_M={cluster}"]
    if is_dependent:
        macros.append("CUTLASS_ENABLE_GDC_FOR_SM90")
    grid, sizes = (cluster, clusters), [m, n, k, clusters]
    launch = cuda_launch("cutlass_gemm.cu", macros, grid, tensors, sizes)
    return replace(launch, cluster=(cluster, 1, 1), is_dependent=is_dependent)


def halo(columns: int) -> Launch:
    images, channels, height, width, pixels = 2, 32, 3, 52, 64
    x = small_integers(images, channels, height, width, seed=1)
    weights = small_integers(3, 3, columns, channels, seed=2)
    padded = np.pad(x.transpose(0, 2, 3, 1), [(0, 0), (1, 1), (1, pixels), (0, 0)])
    taps = np.ndindex(3, 3)
    y = sum(padded[:, i : i + height, j : j + pixels] @ weights[i, j].T for i, j in taps)
    tensors = [just_short_of(x), just_short_of(weights), Output(y)]
    sizes = [width, height, images]
    return cuda_launch("cute_halo.cu", [f"COLUMNS={columns}"], (height, images), tensors, sizes)


def warp_product() -> Launch:
    a, b, c = (small_integers(rows, 16, seed=seed) for seed, rows in enumerate((32, 16, 32)))
    d = Output(stored_as("fp16", np.maximum(a @ b.T, c)))
    inputs = [stored_as("fp16", values) for values in (a, b, c)]
    return cuda_launch("cute_warp.cu", [], (1,), [*inputs, d], [])


Sizes = tuple[int, ...]


def convolution(
    image: Sizes, taps: Sizes, padding: Sizes, stride: Sizes, dilation: Sizes, cluster_side: int = 1
) -> Launch:
    """Neither count of channels is a multiple of its tile."""
    images, channels, filters, rank = 3, 72, 88, len(image)
    x = small_integers(images, *image, channels, seed=1)
    weights = small_integers(filters, *taps, channels, seed=2)
    padded = np.pad(x, [(0, 0), *((each, each) for each in padding), (0, 0)])

    def term(tap: Sizes) -> np.ndarray:
        axes = zip(tap, taps, stride, dilation, strict=True)
        pixels = (slice(t * d, (t + 1 - n) * d or None, s) for t, n, s, d in axes)
        return padded[(slice(None), *pixels)] @ weights[(slice(None), *tap)].T

    y = sum(map(term, np.ndindex(taps)))
    dtype = "fp16" if rank == 2 else "bf16"
    tensors = [stored_as(dtype, x), stored_as(dtype, weights), Output(stored_as(dtype, y))]
    sizes = [*x.shape, *weights.shape, *padding, *stride, *dilation]
    extents = (math.prod(y.shape[:-1]), filters)
    grid = tuple(cluster_side * tiles(extent, 64 * cluster_side) for extent in extents)
    packed_sizes = (ctypes.c_int * len(sizes))(*sizes)
    macros = [f"RANK={rank}", f"CLUSTER_SIDE={cluster_side}"]
    launch = cuda_launch("cutlass_convolution.cu", macros, grid, tensors, [packed_sizes])
    return replace(launch, cluster=(cluster_side, cluster_side, 1))


WITNESSES = {
    "cutlass_gemm_shared_a": partial(gemm, True),
    "cutlass_gemm_register_a_cluster": partial(gemm, False, cluster=2, is_dependent=True),
    "cute_halo": partial(halo, 40),
    "cute_warp": warp_product,
    # No two axes are alike, so the order of corners, strides and offsets counts.
    "cutlass_im2col_3d": partial(convolution, (75,), (5,), (3,), (2,), (2,), cluster_side=2),
    "cutlass_im2col_4d": partial(convolution, (7, 9), (3, 5), (1, 2), (1, 1), (1, 1)),
    "cutlass_im2col_4d_strided": partial(convolution, (15, 20), (3, 2), (2, 0), (2, 3), (1, 2)),
    "cutlass_im2col_5d": partial(
        convolution, (4, 7, 9), (2, 3, 2), (0, 2, 1), (1, 3, 2), (2, 1, 1)
    ),
}
