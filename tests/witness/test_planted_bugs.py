"""Bugs planted in the witnesses' PTX are each reported as what they are, or spoil the result."""

import re
from dataclasses import dataclass, replace

import numpy as np
import pytest

from tests.witness.emulator import WAIVABLE
from tests.witness.witnesses import WITNESSES

RING = "ring_swizzle_128"  # warp-specialised, with TMA in and out
STAGED = "shared_a_swizzle_128"  # ordinary stores, then wgmma
CUTLASS = "cutlass_gemm_shared_a"
CLUSTER = "cutlass_gemm_register_a_cluster"  # two blocks, launched dependently
TRANSPOSED = "fp16_transposed_shared_a_swizzle_128"
IM2COL = "cutlass_im2col_4d"


@dataclass
class Bug:
    kind: str
    witness: str
    pattern: str
    replacement: str
    count: int = 0  # how many of the pattern's first matches to replace; 0 is all

    def plant(self, ptx: str) -> str:
        planted, matches = re.subn(self.pattern, self.replacement, ptx, count=self.count)
        assert matches > 0, f"{self.witness} no longer has {self.pattern}"
        return planted


def without(kind: str, witness: str, opcode: str, count: int = 0) -> Bug:
    return Bug(kind, witness, rf"(@!?%?\w+\s+)?\b{re.escape(opcode)}[^;]*;", "", count)


BUGS = {
    "no barrier between the warps": without("shared-race", "mma_one_stage", "bar.sync"),
    "partial sums stored, not added": Bug(
        "global-race",
        "wgmma_split_k",
        r"atom\.global\S+\s+\{[^}]*\},(\s*\[[^\]]*\],\s*\{[^}]*\})",
        r"st.global.v4.f32 \1",
    ),
    "part of a stage never written": without("uninitialized-shared", STAGED, "st.shared", count=1),
    "bias read from the output": Bug(
        "uninitialized-global", "epilogue_bias", r"\[matmul_param_2\]", "[matmul_param_3]"
    ),
    "loads not masked": Bug("out-of-bounds", STAGED, r"@%p\d+ (ld\.global)", r"\1"),
    "stage past the end of shared memory": Bug(
        "out-of-bounds", RING, r"(st\.shared\S+\s+\[%r\d+)\+49152\]", r"\1+131072]"
    ),
    "vector load off by four bytes": Bug(
        "misaligned", STAGED, r"(ld\.global\.v4[^;]*\[ %rd\d+ \+) 0", r"\1 4"
    ),
    "TMA destination off by 16 bytes": Bug(
        "misaligned", RING, r"(complete_tx::bytes \[%r\d+)\]", r"\1+16]"
    ),
    "no proxy fence before wgmma": without("proxy-fence", STAGED, "fence.proxy.async"),
    "no proxy fence before a TMA store": without("proxy-fence", RING, "fence.proxy.async"),
    "no proxy fence in CUTLASS's epilogue": without("proxy-fence", CUTLASS, "fence.proxy.async"),
    "no wgmma fence": without("wgmma-fence", STAGED, "wgmma.fence"),
    "no wgmma fence after loading A": without("wgmma-fence", "cute_halo", "wgmma.fence"),
    "accumulators read before the wait": Bug(
        "register-in-flight", RING, r"(wgmma\.wait_group\S+\s+)0", r"\g<1>1"
    ),
    "A loaded again before the wait": without(
        "register-in-flight", "cute_halo", "wgmma.wait_group"
    ),
    "stage released with its product in flight": Bug(
        "stage-reuse", RING, r"(wgmma\.wait_group\S+\s+)1", r"\g<1>2"
    ),
    "CUTLASS's stage released early": Bug(
        "stage-reuse", CUTLASS, r"(wgmma\.wait_group\S+\s+)1", r"\g<1>2"
    ),
    "cp.async wait too lax": Bug(
        "read-before-completion", "mma_nt", r"(cp\.async\.wait_group\s+)[1-9]", r"\g<1>8"
    ),
    "box read without waiting": Bug(
        "read-before-completion",
        "box_4d_swizzle_0",
        r"mbarrier\.try_wait\S+ (\w+),[^;]*;",
        r"setp.eq.b32 \1, 0, 0;",
    ),
    "too few bytes expected": Bug(
        "transaction-count", RING, r"(expect_tx[^;]*), 16384", r"\1, 8192"
    ),
    "too many bytes expected": Bug(
        "transaction-count", RING, r"(expect_tx[^;]*), 16384", r"\1, 16400"
    ),
    "stages never released": without("deadlock", RING, "mbarrier.arrive.shared"),
    "a named barrier waits for too many": Bug(
        "deadlock", RING, r"(bar\.sync\s+0), 128", r"\1, 160"
    ),
    "barrier never initialised": without("barrier-misuse", RING, "mbarrier.init", count=1),
    "more registers claimed than given up": Bug(
        "register-budget", CUTLASS, r"(setmaxnreg\.inc\S+\s+)232", r"\g<1>240"
    ),
    "exit before a TMA store has read": without(
        "pending-at-exit", RING, "cp.async.bulk.wait_group"
    ),
    "exit before a bulk store has read": without(
        "pending-at-exit", "cute_halo", "cp.async.bulk.wait_group"
    ),
    "one half of each word never written": without(
        "uninitialized-shared", "fp16_wgmma_odd", "st.shared.b16", count=1
    ),
    "no proxy fence before a transposed operand": without(
        "proxy-fence", TRANSPOSED, "fence.proxy.async"
    ),
    "an im2col map in a tiled store": Bug("illegal-operand", IM2COL, "im2col_no_offs", "tile"),
    "initialised barriers not published": without("shared-race", CLUSTER, "fence.mbarrier_init"),
    "a stage released to its own block alone": Bug(
        "stage-reuse", CLUSTER, r"mapa\S+\s+(\w+, %r\d+), %r\d+;", r"mov.u32 \1;"
    ),
    "a multicast that leaves out the peer": Bug(
        "transaction-count", CLUSTER, r"(multicast::cluster[^;]*)%rs\d+", r"\g<1>1"
    ),
    "exit before the peer's last release": Bug(
        "peer-exit", CLUSTER, r"(?s)(multicast::cluster.*?)(mbarrier\.try_wait)", r"\1exit; \2"
    ),
    "no wait for the launch before": without("launch-race", CLUSTER, "griddepcontrol.wait"),
}

# These break no rule, so only the result can show them.
MISREADINGS = {
    "A not transposed": Bug(
        "", "fp16_transposed_shared_a_swizzle_0", r"(wgmma\.mma_async[^;]*)1, 1;", r"\g<1>0, 1;"
    ),
    "fp16 read as bf16": Bug("", "fp16_wgmma_nt", r"f32\.f16\.f16", "f32.bf16.bf16"),
    "a pair in the wrong order": Bug(
        "", "fp16_wgmma_nt", r"(cvt\.rn\.f16x2\.f32\s+%r\d+), (%r\d+), (%r\d+)", r"\1, \3, \2"
    ),
    "results cut, not rounded": Bug("", "bf16_wgmma_nt", r"cvt\.rn\.bf16x2", "cvt.rz.bf16x2"),
    "ldmatrix not transposed": Bug("", "bf16_sm80_nn", r"\.trans", ""),
    "stmatrix not transposed": Bug("", "bf16_tma_transposed_result", r"\.trans", ""),
    "im2col offsets with H first": Bug(
        "", IM2COL, r"(global\.im2col[^;]*)\{(%\w+), (%\w+)\};", r"\1{\3, \2};"
    ),
}


def assert_fails_as(kind, emulator, launch, seed):
    result = emulator.run(launch, seed)
    assert result.status != 0, "the launch succeeded"
    error = result.reports[-1]
    assert (error.kind, error.is_error) == (kind, True), error.text
    assert launch.ptx.splitlines()[error.ptx_line - 1].rstrip(), "it points at an empty line"
    assert re.search(r"\.(py|cu|h|hpp):\d+", error.text), f"no source line in: {error.text}"


@pytest.mark.parametrize("name", BUGS)
def test_planted_bug_is_reported_in_any_schedule(emulator, name):
    bug = BUGS[name]
    launch = WITNESSES[bug.witness]()
    planted = replace(launch, ptx=bug.plant(launch.ptx))
    for seed in (0, 1, 2):
        assert_fails_as(bug.kind, emulator, planted, seed)


@pytest.mark.parametrize("name", MISREADINGS)
def test_planted_misreading_spoils_the_result(emulator, name):
    bug = MISREADINGS[name]
    launch = WITNESSES[bug.witness]()
    result = emulator.run(replace(launch, ptx=bug.plant(launch.ptx)))
    ((output, actual),) = result.outputs
    assert result.status == 0
    assert not np.array_equal(actual, output.expected)


@pytest.mark.parametrize("waiver", WAIVABLE)
def test_a_waiver_is_given_only_where_it_is_needed(emulator, waiver):
    waived = [launch for make in WITNESSES.values() if waiver in (launch := make()).waivers]
    assert waived
    for launch in waived:
        assert_fails_as(waiver, emulator, replace(launch, waivers=launch.waivers - {waiver}), 0)
