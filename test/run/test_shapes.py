"""The ops that make and rearrange tiles, on extents that leave slots dead and threads idle."""

import numpy as np
import pytest
from harness import TARGETS, small_integers
from tile_program import SHUFFLING, Program, every_target

without_shuffling = pytest.mark.parametrize("target", TARGETS)
# Run-time indices take no shuffles.
every_index = pytest.mark.parametrize(
    ("target", "dynamic"),
    [
        pytest.param(*target.values, dynamic, marks=target.marks)
        for dynamic, targets in [(False, [*TARGETS, SHUFFLING]), (True, TARGETS)]
        for target in targets
    ],
)


def numbers(shape, seed=0):
    return small_integers(shape, "i32", seed, limit=120)


@every_target
def test_reshape(target):
    p = Program()
    odd = p.load(numbers((3, 5)), "i32")
    p.expect(p.reshape(odd, (5, 3)), p.reshape(odd, (15,)))
    row = p.load(numbers((192,)), "f16")
    p.expect(p.reshape(row, (2, 96)), p.reshape(row, (64, 1, 3)))
    blocks = p.reshape(p.load(numbers((12, 32)), "i8"), (3, 4, 2, 16))
    p.expect(p.reshape(p.transpose(blocks, (2, 0, 3, 1)), (96, 4)))
    p.check(target)


@every_index
def test_slice(target, dynamic):
    p = Program()
    x = p.load(numbers((6, 96)), "f32")
    x = p.binary("addf", np.add, x, x)
    p.expect(
        p.slice(x, (0, 48), (6, 48), dynamic),
        p.slice(x, (2, 7), (3, 5), dynamic),
        p.slice(x, (-1, 90), (8, 12), dynamic),
        p.slice(x, (4, 0), (96,), dynamic),
        p.slice(x, (5, 95), (), dynamic),
        p.slice(x, (2**31 - 1, -(2**31)), (2, 2), dynamic),
    )
    p.check(target)


@every_index
def test_insert(target, dynamic):
    p = Program()
    x = p.load(numbers((6, 96)), "i16")
    block, row = p.load(numbers((3, 5)), "i16"), p.load(numbers((96,)), "i16")
    x = p.insert(row, x, (4, 0), dynamic)
    x = p.insert(block, x, (2, 7), dynamic)
    x = p.insert(block, x, (-1, 93), dynamic)
    x = p.insert(p.slice(block, (1, 1), ()), x, (5, 50), dynamic)
    x = p.insert(row, x, (6, 0), dynamic)
    p.expect(x)
    p.check(target)


@every_target
def test_concat_and_slices_of_loads(target):
    p = Program()
    x = p.load(numbers((4, 128)), "bf16")
    p.expect(p.concat([p.slice(x, (0, 64), (4, 64)), p.slice(x, (0, 0), (4, 64))], 1))
    a, b = p.load(numbers((3, 5)), "i64"), p.load(numbers((3, 2)), "i64")
    p.expect(p.concat([a, b, a], 1), p.concat([a, a], 0))
    p.check(target)


@without_shuffling
def test_iota_and_constants(target):
    p = Program()
    p.expect(p.iota((3, 5), 0), p.iota((2, 192), 1, "i8"), p.reshape(p.iota((15,), 0), (5, 3)))
    p.expect(p.cast("index_cast", p.iota((96, 2), 0, "index"), "i64"))
    taps = p.constant(numbers((3, 5)), "f32")
    p.expect(taps, p.transpose(taps, (1, 0)), p.constant(numbers((192,)), "f16"))
    p.check(target)


@every_target
def test_narrow_elements_change_threads(target):
    p = Program()
    x = p.load(small_integers((8, 48), "i8", limit=7), "f32")
    for element, narrow, widen in [("i4", "fptosi", "sitofp"), ("f8E4M3FN", "truncf", "extf")]:
        packed = p.cast(narrow, x, element)
        for moved in (p.slice(packed, (0, 8), (8, 32)), p.slice(packed, (3, 1), (5, 47))):
            p.expect(p.cast(widen, moved, "f32"))
    p.check(target)


@without_shuffling
@pytest.mark.parametrize(("batch", "m", "n", "k"), [(3, 5, 7, 3), (2, 16, 16, 16)])
def test_batched_product(target, batch, m, n, k):
    p = Program()
    a = p.load(small_integers((batch, m, k), "i8", 1), "f16")
    b = p.load(small_integers((batch, k, n), "i8", 2), "f16")
    p.expect(p.mma(a, b, p.load(numbers((batch, m, n)), "f32")))
    p.check(target)


@without_shuffling
def test_tiles_too_large_for_shared_memory_go_in_bands(target):
    p = Program()
    x = p.load(numbers((97, 101)), "f32")
    p.expect(p.reshape(x, (101, 97)), p.slice(x, (1, -2), (96, 104), dynamic=True))
    p.check(target)
