"""Which keys a query sees: the band that `causal` and `window` leave, and the caller's mask."""

import math
from typing import Any, NamedTuple

from ..._dtypes import f32, i32
from ..._frontend.array import Array
from ..._frontend.language import arange, cdiv, clamp, maximum, minimum, where
from ..._frontend.tile import Tile


class Band(NamedTuple):
    """The first of some queries sees the keys from `low` to before `high`, of `length` in all.

    For each next query both move on by one. Either is None if it hides nothing.
    """

    low: Tile | None
    high: Tile | None
    length: Tile
    # Whether `high` may pass `length`, which it doesn't for a causal query.
    is_clipped: bool

    def begin(self) -> Any:
        """The first key that any of the queries sees."""
        return 0 if self.low is None else maximum(self.low, 0)

    def end(self, queries: int) -> Tile:
        if self.high is None:
            return self.length
        return minimum(self.high + queries - 1, self.length)

    def interior(self, queries: int, keys: int) -> tuple[Any, Tile]:
        """The range of the tiles of keys that every query sees whole, so that they need no mask."""
        end = self.length if self.high is None else self.high
        if self.is_clipped:
            end = minimum(end, self.length)
        if self.low is None:
            return 0, maximum(end, 0) // keys * keys
        first = self.begin() + cdiv(maximum(self.low + queries - 1 - self.begin(), 0), keys) * keys
        return first, first + maximum(end - first, 0) // keys * keys

    def shows(self, queries: Tile, n: Tile, keys: int) -> Tile:
        """Which of the keys from `n` on each query sees. `queries` numbers them, as a column."""
        if self.high is None:
            return arange(keys) < (self.length - n).to(i32)
        # `columns - rows` would be the same in each iteration, and hold a whole tile of registers.
        columns, rows = arange(0, keys, 1, i32), queries.to(i32)
        is_seen = columns < rows + (self.high - n).to(i32)
        if self.low is not None:
            is_seen &= columns >= rows + (self.low - n).to(i32)
        if self.is_clipped:
            is_seen &= columns < (self.length - n).to(i32)
        return is_seen


def make_band(query: Any, count: Any, length: Tile, causal: bool, window: Any) -> Band:
    """From `query` on, in a sequence of `count` queries whose last is level with its last key."""
    place = query + length - count
    if window is None:
        return Band(None, place + 1 if causal else None, length, False)
    # A wider one hides no more, and might overflow.
    reach = clamp(window, 1, maximum(length + count, 1))
    return Band(place - reach + 1, place + (1 if causal else reach), length, not causal)


def broadcast_index(mask: Array, dim: int, index: Tile) -> Tile:
    """An extent of 1 serves every index."""
    return minimum(index, mask.shape[dim] - 1)


def load_padding(mask: Array | None, b: Tile, n: Any, keys: int) -> Tile | None:
    """A mask of rank 2 is a padding mask, `[batch, keys]`, which all heads and queries share."""
    if mask is None or mask.ndim != 2:
        return None
    return mask.load((broadcast_index(mask, 0, b), n), keys)


def is_kept(mask: Tile) -> Tile:
    return mask != -math.inf if mask.dtype.is_float else mask


def apply_mask(scores: Tile, mask: Tile | None) -> Tile:
    if mask is None:
        return scores
    return scores + mask.to(f32) if mask.dtype.is_float else where(mask, scores, -math.inf)
