"""Kernels and data that several test files use."""

from pathlib import Path

import numpy as np

import weft

ROOT = Path(__file__).resolve().parents[2]


def make_axpy():
    """A kernel that has compiled nothing yet."""

    @weft.kernel(in_place={"out": "y"})
    def axpy(alpha: float, x, y, out, *, BLOCK=64):
        assert x.shape == y.shape == out.shape, "the lengths differ"
        for i in weft.tiles(x.shape[0], BLOCK):
            out.store(i, (alpha * x.load(i, BLOCK) + y.load(i, BLOCK)).to(x.dtype))

    return axpy


axpy = make_axpy()


@weft.kernel
def copy(x, out):
    for m, n in weft.tiles(x.shape, (8, 16)):
        out.store((m, n), x.load((m, n), (8, 16)))


def integers(*shape, dtype=np.float32, seed=0):
    """Small ones, so that sums and products are exact."""
    return np.random.default_rng([seed, *shape]).integers(-3, 4, shape).astype(dtype)
