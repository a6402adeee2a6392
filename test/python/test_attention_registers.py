"""On Hopper, attention's fastest variants don't spill at head sizes up to 128."""

import re
import shutil

import pytest

from weft import ArrayType, bf16, f32, i32, ops
from weft.ops._registry import find_operator

HEADS, LENGTHS = ArrayType(bf16, 4), ArrayType(i32, 1)
EVERYTHING = {"window": 256, "softcap": f32, "sinks": ArrayType(f32, 1)}
PAGED = [ArrayType(bf16, 3), HEADS, HEADS, ArrayType(i32, 2), LENGTHS]
# Those that are shortest of registers.
CALLS = {
    "full": (ops.attention, [HEADS] * 3, {}),
    "masked": (ops.attention, [HEADS] * 3, {"causal": True, "mask": HEADS}),
    "options": (ops.attention, [HEADS] * 3, {"causal": True, "kv_lengths": LENGTHS, **EVERYTHING}),
    "paged": (ops.paged_attention, PAGED, {"page_size": 16, "q_ends": LENGTHS, **EVERYTHING}),
}


@pytest.mark.skipif(not shutil.which("ptxas"), reason="needs ptxas")
@pytest.mark.parametrize(
    ("name", "size"), [("full", 64), ("masked", 64), ("options", 128), ("paged", 128)]
)
def test_nothing_spills(name, size):
    operator, arguments, options = CALLS[name]
    call = find_operator(operator)(*arguments, **options, head_dim=size)
    for kernel in call.launchable("sm_90a"):
        report = kernel.report("sm_90a", variant="fastest")
        assert re.findall(r"(\d+) bytes of spills", report) == ["0"], report
