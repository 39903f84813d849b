"""Kernels that kgen did not write give the right results on the emulator, and raise no report."""

import re

import numpy as np
import pytest

from tests.witness.launch import numbers_in
from tests.witness.ptx_forms import instruction_forms
from tests.witness.witnesses import WITNESSES


@pytest.mark.parametrize("name", WITNESSES)
def test_witness_is_right_and_clean(emulator, name):
    launch = WITNESSES[name]()
    for seed in (0, 1, 2):
        result = emulator.run(launch, seed)
        assert not result.reports, "\n".join(report.text for report in result.reports)
        assert result.status == 0
        ((output, actual),) = result.outputs
        expected = numbers_in(output.expected)
        largest_error = output.tolerance * np.abs(expected).max()
        np.testing.assert_allclose(numbers_in(actual), expected, rtol=0, atol=largest_error)


# The compilers choose the instructions, so check that each witness has those that it is there for.
PURPOSES = {
    "wgmma_nt": ["wgmma.mma_async", "cp.async.cg", "cp.async.wait_group"],
    "wgmma_odd_nn": ["wgmma.mma_async", "cp.async.ca"],
    "wgmma_register_a": ["wgmma.mma_async", "ldmatrix"],
    "mma_nt": ["mma.sync", "ldmatrix", "cp.async.cg"],
    "epilogue_minus_row_max": ["shfl.sync.bfly"],
    "tma_nt": [
        "wgmma.mma_async",
        "cp.async.bulk.tensor.2d.shared",
        "cp.async.bulk.tensor.2d.global",
    ],
    "tma_convolution": ["cp.async.bulk.tensor.4d.shared"],
    "box_5d_swizzle_0": ["cp.async.bulk.tensor.5d.shared"],
    "mma_one_warp": ["mma.sync", "stmatrix"],
    "copies_on_a_barrier": ["cp.async.mbarrier.arrive.noinc", "mma.sync"],
    "ring_swizzle_128": ["setmaxnreg.inc", "setmaxnreg.dec", "mbarrier.arrive.expect_tx"],
    "cutlass_gemm_shared_a": ["wgmma.mma_async", "setmaxnreg.inc", "cp.async.bulk.tensor.3d"],
    "cutlass_gemm_register_a_cluster": [
        "cp.async.bulk.tensor.3d.shared::cluster.global.mbarrier::complete_tx::bytes.multicast",
        "fence.mbarrier_init",
        "barrier.cluster.arrive.relaxed",
        "barrier.cluster.wait",
        "mapa",
        "mbarrier.arrive.shared::cluster",
        "griddepcontrol.wait",
        "griddepcontrol.launch_dependents",
    ],
    "cute_halo": [
        "wgmma.mma_async.sync.aligned.m64n40k8",
        "cp.async.bulk.shared",
        "cp.async.bulk.global",
        "cp.async.bulk.tensor.4d",
    ],
    "fp16_wgmma_nt": ["wgmma.mma_async.sync.aligned.m64n128k16.f32.f16.f16", "cvt.rn.f16x2.f32"],
    "bf16_wgmma_nt": ["wgmma.mma_async.sync.aligned.m64n128k16.f32.bf16.bf16", "cvt.rn.bf16x2.f32"],
    "fp16_wgmma_odd": ["ld.global.b16", "st.global.b16", "st.shared.b16"],
    "bf16_sm80_nn": ["mma.sync.aligned.m16n8k16", "ldmatrix.sync.aligned.m8n8.x4.trans"],
    "bf16_tma_transposed_result": ["stmatrix.sync.aligned.m8n8.x4.trans"],
    "fp16_sums_wgmma": ["wgmma.mma_async.sync.aligned.m64n32k16.f16"],
    "fp16_split_k": ["atom.global.gpu.acq_rel.add.noftz.v8.f16"],
    "bf16_pointwise": ["add.bf16x2", "mul.bf16x2", "fma.rn.bf16x2", "setp.gt.bf16x2"],
    "cute_warp": ["mma.sync.aligned.m16n8k8.row.col.f32.f16", "max.f16x2"],
    **{
        f"cutlass_im2col_{rank}d": [
            f"cp.async.bulk.tensor.{rank}d.shared::cluster.global.im2col"
            + (".mbarrier::complete_tx::bytes.multicast::cluster" if rank == 3 else ""),
            f"cp.async.bulk.tensor.{rank}d.global.shared::cta.im2col_no_offs",
        ]
        for rank in (3, 4, 5)
    },
}


@pytest.mark.parametrize("name", PURPOSES)
@pytest.mark.usefixtures("emulator")
def test_witness_has_the_instructions_it_is_for(name):
    forms = instruction_forms(WITNESSES[name]().ptx)
    assert [want for want in PURPOSES[name] if not any(f.startswith(want) for f in forms)] == []


@pytest.mark.parametrize("name", [n for n in WITNESSES if re.search("(shared|register)_a", n)])
@pytest.mark.usefixtures("emulator")
def test_operand_a_comes_from_where_the_name_says(name):
    assert WITNESSES[name]().has_a_in_registers() == ("register_a" in name)
