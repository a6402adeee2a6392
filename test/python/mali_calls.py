"""`mali_calls.py GROUP` checks some operators on the Vulkan device, in whatever target is set."""

import sys

import attention_cases as cases
import numpy as np
from test_ops_attention import operands
from test_ops_paged_attention import operands as paged_operands
from test_ops_rows import check_both, normal
from weights import make_act_order

import weft
from weft.ops import attention, matmul, paged_attention, rms_norm


def prefill():
    # Whole steps, a step across the diagonal, and one across the edge of the keys.
    for queries, keys in (37, 150), (64, 128):
        arrays = operands(queries, keys, 64, weft.f16, heads=(2, 1))
        cases.check(attention, "vulkan", *arrays, causal=True)


def decoding():
    q, k, v = operands(1, 400, 64, weft.f16, batch=2, heads=(8, 2))
    k[1, :, 130:] = v[1, :, 130:] = np.nan
    cases.check(attention, "vulkan", q, k, v, kv_lengths=np.int32([400, 130]))


def long_rows():
    check_both(normal(2, 9001, dtype=weft.f16), "vulkan")


def rows():
    """A warm call must not lend its kernel to one that works in place."""
    x, gains = normal(3, 2048, dtype=weft.f16), normal(2048, dtype=weft.f16)
    check_both(x, "vulkan")
    there, out, gains = (weft.to_device(array, "vulkan") for array in (x, x, gains))
    for _ in range(3):
        rms_norm(there, gains, out=out)
    assert (rms_norm(there, gains, out=there) == out).all()


def products():
    """Shared K, a weight decoded for several rows, and rows of bytes. All the sums are exact."""
    random = np.random.default_rng(0)
    codes = random.integers(-2, 3, (1056, 72), np.int8)
    weight = weft.pack(codes, np.ones((33, 72), np.float16), bits=4, group_size=32)
    for count, b, activations in (
        (1, weight, None),
        (1, np.float16(codes), None),
        (70, weight, None),
        (9, weight, weft.i8),
    ):
        a = random.integers(-2, 3, (count, 1056))
        # Rounding to bytes then changes nothing.
        a[:, 0] = 127
        found = matmul(
            np.float16(a), b, out_dtype=weft.f32, activations=activations, device="vulkan"
        )
        np.testing.assert_array_equal(found, a @ codes)


def act_order():
    """The product gathers the columns of a host array itself. A shard's groups have gaps."""
    for bits, count in (4, 70), (8, 1):
        weight, values = make_act_order((160, 32), bits, 64)
        a = np.random.default_rng(0).integers(-2, 3, (count, 96))
        found = matmul(np.float16(a), weight[16:112], out_dtype=weft.f32, device="vulkan")
        np.testing.assert_array_equal(found, a @ values[16:112])


def exported():
    heads = weft.ArrayType(weft.f32, 4)
    compiled = weft.compile(attention, heads, heads, heads, causal=True, head_dim=32)
    # Prefill, each tile of decoding with and without a split, and nothing at all.
    for queries, keys, group in (
        (5, 70, 2),
        (1, 300, 1),
        (1, 300, 6),
        (1, 9, 3),
        (0, 9, 1),
        (1, 0, 1),
    ):
        q, k, v = operands(queries, keys, 32, batch=2, heads=(group, 1))
        out = np.full_like(q, np.nan)
        compiled(q, k, v, 0.25, out, device="vulkan")
        cases.assert_close(out, None, cases.exact(q, k, v, True, 0.25))


def exported_with_pages():
    compiled = weft.compile(paged_attention, *paged_operands([5]), q_ends=np.int32([1]))
    for lengths, ends in ([150, 9, 40], [1, 2, 3]), ([150, 0, 40], [1, 1, 30]):
        arrays = paged_operands(lengths, ends[-1])
        out = np.full_like(arrays[0], np.nan)
        compiled(*arrays, np.int32(ends), 0.5, out, device="vulkan")
        cases.assert_close(out, None, cases.exact_paged(*arrays, q_ends=ends, scale=0.5))


if __name__ == "__main__":
    for name in sys.argv[1:]:
        globals()[name]()
