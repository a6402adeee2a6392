"""The kernels that weft.ops picks for Mali. As a script, it reports on every variant of each.

tools/dev exec python test/run/mali_ops.py [GPU] [PART OF A NAME]
"""

import sys

import numpy as np

import weft
from weft import ArrayType, bf16, f16, f32, i8, i32, ops
from weft.ops._registry import find_operator


def _packed(bits, scales=np.float16, experts=0, has_zeros=False, group_size=128):
    shape = (*[experts] * bool(experts), 128, 16)
    codes = np.zeros(shape, np.uint8 if has_zeros else np.int8)
    groups = (*shape[:-2], 128 // group_size, 16)
    zeros = np.zeros(groups, np.uint8) if has_zeros else None
    return weft.pack(codes, np.ones(groups, scales), zeros, bits=bits, group_size=group_size)


def _permuted():
    codes, zeros = np.zeros((32, 16), np.int32), np.zeros((2, 2), np.int32)
    scales, groups = np.ones((2, 16), np.float16), np.arange(256) % 2
    return weft.from_gptq(codes, zeros, scales, groups, bits=4, group_size=128, version=2)


def list_calls():
    """By name, an operator with its arguments."""
    batch = [ArrayType(f32, 3), ArrayType(f32, 2)]
    calls = {
        "matmul i8": (ops.matmul, [ArrayType(i8, 2)] * 2, {}),
        "matmul batch f32": (ops.matmul, batch, {"bias": ArrayType(f32, 1)}),
        "matmul permuted f16": (ops.matmul, [ArrayType(f16, 2), _permuted()], {}),
        "matmul int4 by i8": (
            ops.matmul,
            [ArrayType(f16, 2), _packed(4, group_size=32)],
            {"activations": i8},
        ),
    }
    # Leading dimensions that can't be merged take registers, and no array has more than these.
    deep = {dtype: ArrayType(dtype, 8) for dtype in (f32, f16, i8)}
    for dtype, a in deep.items():
        bias = ArrayType(i32 if dtype is i8 else dtype, 1)
        calls[f"matmul rank 8 {dtype}"] = (ops.matmul, [a, ArrayType(dtype, 2)], {"bias": bias})
    for bits in 4, 8:
        calls[f"matmul rank 8 int{bits} f16"] = (ops.matmul, [deep[f16], _packed(bits)], {})
    ends = ArrayType(i32, 1)
    for dtype in (f32, f16, bf16):
        row, matrix, experts, heads = (ArrayType(dtype, rank) for rank in (1, 2, 3, 4))
        scales = np.float32 if dtype is f32 else np.float16
        by_operator = {
            "fma": (ops.fma, [matrix] * 3, {}),
            "softmax": (ops.softmax, [matrix], {}),
            "rms_norm": (ops.rms_norm, [matrix, row], {}),
            "matmul": (ops.matmul, [matrix] * 2, {"bias": row}),
            "matmul int4": (ops.matmul, [matrix, _packed(4, scales)], {}),
            "matmul uint4": (ops.matmul, [matrix, _packed(4, scales, has_zeros=True)], {}),
            "matmul int8": (ops.matmul, [matrix, _packed(8, scales)], {}),
            "grouped_matmul": (ops.grouped_matmul, [matrix, experts, ends], {}),
            "grouped_matmul int4": (ops.grouped_matmul, [matrix, _packed(4, scales, 2), ends], {}),
        }
        for size in (32, 64, 96, 128, 192, 256, 384, 512):
            options = {"head_dim": size, "causal": True, "kv_lengths": ends}
            by_operator[f"attention {size}"] = (ops.attention, [heads] * 3, options)
            options = {"head_dim": size, "mask": ArrayType(bool, 4)}
            by_operator[f"masked attention {size}"] = (ops.attention, [heads] * 3, options)
            paged = [experts, heads, heads, ArrayType(i32, 2), ends]
            options = {"head_dim": size, "page_size": 16}
            by_operator[f"paged decoding {size}"] = (ops.paged_attention, paged, options)
            options = options | {"q_ends": ends}
            by_operator[f"paged attention {size}"] = (ops.paged_attention, paged, options)
        calls |= {f"{name} {dtype}": call for name, call in by_operator.items()}
    return calls


def list_kernels(name, gpu):
    """The IR of each kernel that the call may launch."""
    operator, arguments, options = list_calls()[name]
    return [k.ir(gpu) for k in find_operator(operator)(*arguments, **options).launchable(gpu)]


def report(gpu="mali-g610", part=""):
    from mali_tools import measure

    for name in list_calls():
        for number, kernel in enumerate(list_kernels(name, gpu) if part in name else []):
            shaders = measure(kernel, gpu)
            registers, spills = [s.registers for s in shaders], [s.spills for s in shaders]
            print(f"{name}, tile {number}: registers {registers}, spills {spills}", flush=True)


if __name__ == "__main__":
    report(*sys.argv[1:])
