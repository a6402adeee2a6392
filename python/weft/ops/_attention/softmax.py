"""Online softmax: the weighted sum of values, one tile of keys at a time."""

import math
from typing import Any, NamedTuple

import numpy as np

from ..._dtypes import f32, u32
from ..._frontend.array import Array
from ..._frontend.combiners import reduce
from ..._frontend.language import (
    clamp,
    exp,
    exp2,
    fma,
    full,
    log,
    maximum,
    minimum,
    tanh,
    where,
    zeros,
)
from ..._frontend.tile import Tile

# A factor of zero would make NaN of the scores that are masked.
LEAST_SCALE = 2.0**-100
_LARGEST = float(np.finfo(np.float32).max)
_LOG2_E = math.log2(math.e)

# The factor of an fp8 cache: None, a number, or an array with one element or one for each key head.
CacheScale = Any


def read_scale(scale: CacheScale, key_head: Tile) -> Any:
    if isinstance(scale, Array):
        return scale[minimum(key_head, scale.shape[0] - 1)].to(f32)
    return None if scale is None else scale.to(f32)


class Scoring(NamedTuple):
    """How `q @ k.T` becomes scores, whose weights are `2 ** (score * factor)`.

    Whatever can wait is left to `factor`, which costs no extra multiplication.
    """

    gain: Tile | None
    is_capped: bool
    # What multiplies the tanh, if that can't wait because a mask is added next.
    cap: Tile | None
    factor: Any

    def apply(self, products: Tile) -> Tile:
        scores = products if self.gain is None else products * self.gain
        if self.is_capped:
            scores = tanh(scores)
        return scores if self.cap is None else scores * self.cap


def make_scoring(scale: Any, softcap: Any, mask: Array | None, positive_scale: bool) -> Scoring:
    """`positive_scale` promises one of at least `LEAST_SCALE`."""
    is_added = mask is not None and mask.dtype.is_float
    if softcap is not None:
        cap = softcap.to(f32)
        gain = clamp(scale.to(f32) / cap, -_LARGEST, _LARGEST)
        if is_added:
            return Scoring(gain, True, cap, _LOG2_E)
        return Scoring(gain, True, None, cap * _LOG2_E)
    if is_added:
        return Scoring(scale, False, None, _LOG2_E)
    factor = maximum(abs(scale), LEAST_SCALE) * _LOG2_E
    sign = None if positive_scale else clamp(scale * (1 / LEAST_SCALE), -1.0, 1.0)
    return Scoring(sign, False, None, factor)


class Softmax(NamedTuple):
    """What the keys so far give. `total` sums the weights, `2 ** ((score - top) * factor)`."""

    top: Tile
    total: Tile
    sums: Tile


def start(rows: int, width: int) -> Softmax:
    # The top starts finite, so that scores of -inf give weights of zero and not NaN.
    lowest = full((rows, 1), -_LARGEST, f32)
    return Softmax(lowest, zeros((rows, 1), f32), zeros((rows, width), f32))


def _pick_greater(a: Tile, b: Tile) -> Tile:
    """Vulkan has no instruction for `maximum`. A NaN that this drops still makes its weight NaN."""
    return where(a > b, a, b)


def _limit_factor(factor: Any, top: Tile) -> Tile:
    """`factor`, or a power of two where `top * factor` would pass 2 ** 28.

    That product's rounding is then never more than 8, which the weights can bear. Past the limit,
    either factor leaves weight only to the scores that equal the top.
    """
    exponent = top.bitcast(u32) & 0x7F800000
    limit = full(top.shape, (2 * 127 + 27) << 23, u32) - exponent
    return minimum(full(top.shape, factor, f32).bitcast(u32), limit).bitcast(f32)


def absorb(state: Softmax, scores: Tile, factor: Any, values: Tile, is_shader: bool) -> Softmax:
    """`factor` is positive."""
    if is_shader:
        top = _pick_greater(reduce(scores, 1, _pick_greater, keepdims=True), state.top)
        # Vulkan may round an FMA's product.
        weights, decay = exp2((scores - top) * factor), exp2((state.top - top) * factor)
    else:
        top = maximum(state.top, scores.max(1, keepdims=True))
        # The weights and the decay must count from the same rounded product. The minimum and the
        # maximum keep either product from being fused into the decay's difference.
        factor = _limit_factor(factor, top)
        peak, earlier = top * factor, state.top * factor
        weights = exp2(fma(scores, factor, -peak))
        decay = exp2(minimum(earlier, peak) - maximum(earlier, peak))
    total = state.total * decay + weights.sum(1, keepdims=True)
    return Softmax(top, total, state.sums * decay + weights.to(values.dtype) @ values)


def finish(state: Softmax, factor: Any, sinks: Tile | None) -> tuple[Tile, Tile]:
    """The result and the log-sum-exp. A row that saw no key gives zero, and -inf or its sink."""
    peak = where(state.total == 0, -math.inf, state.top * (factor * (1 / _LOG2_E)))
    if sinks is None:
        result = where(state.total == 0, 0.0, state.sums * (1 / state.total))
        return result, peak + log(state.total)
    # Whichever of the sink and the top score is higher gets the weight 1.
    gap = where(sinks == peak, 0.0, sinks - peak)
    decay = exp(-maximum(gap, 0.0))
    total = state.total * decay + exp(minimum(gap, 0.0))
    return state.sums * (decay / total), maximum(peak, sinks) + log(total)
