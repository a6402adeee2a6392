"""Deals the tiles of keys evenly to workers in decoding, as stream-K deals a product's K.

The sequences' tiles are laid end to end, and each worker takes an equal share of that line. A
worker is one block for each key head. With three sequences of 5, 1 and 3 tiles, and three workers:

    tile       0 1 2 3 4 5 6 7 8
    sequence   0 0 0 0 0 1 2 2 2        starts = 0, 5, 6, 9
    worker     0 0 0 1 1 1 2 2 2        owners = 0, 0, 2, 3: the sequence of each one's first tile

Only sequence 0 is split, and needs merging. A worker has at most two parts of split sequences: one
that it continues, in slot `2 * worker`, and one that it begins, in slot `2 * worker + 1`.

Finding the starts takes a launch. A short cache does without: each sequence then gets as much of
the line as the longest could need, and leaves the rest of that empty.
"""

from typing import Any, NamedTuple

from ..._compiling.targets import describe_target
from ..._dtypes import i32, index
from ..._frontend.array import Array
from ..._frontend.language import arange, cdiv, maximum, minimum, tiles, where, zeros
from ..._frontend.tile import Tile
from ..._launching.kernel import kernel
from ..._programs import sizes
from ..._programs.sizes import Extent
from .batch import Sequences
from .masking import make_band

BLOCKS_PER_SM = 2
# For a device that doesn't tell its cores, or has few. The CPU splits too, to check what GPUs do.
BLOCKS_OFF_CUDA = 32
# A launch that a split adds takes as long as a block does over this many tiles of keys.
_LAUNCH_TILES = 5
# With more tiles than this, one long sequence among short ones would hold up the rest too long.
_MOST_UNEVEN_TILES = 32

# How the sequences' keys are dealt to workers.
WHOLE, EVENLY, BY_PLAN = range(3)


def choose_split(
    target: str,
    sm_count: Extent,
    resident_blocks: int | None,
    batch: Extent,
    each: Extent,
    key_tiles: Extent,
    is_even: Any,
    is_mixed: bool,
) -> tuple[Extent, Extent]:
    """The way to deal the keys in decoding, and to how many workers. Sizes may be a program's.

    A worker has `each` blocks, and a sequence at most `key_tiles` tiles; with `is_even`, all have
    the same number. With `is_mixed`, the call has `q_ends`.
    """
    properties = describe_target(target)
    # So many blocks run at once, and so many draw all that memory gives.
    if properties.is_cuda:
        room, enough = (resident_blocks or BLOCKS_PER_SM) * sm_count, 3 * sm_count // 4
    else:
        room = enough = max(2 * properties.cores, BLOCKS_OFF_CUDA)
    blocks = batch * each
    workers = sizes.minimum(room // sizes.maximum(each, 1), batch * key_tiles)
    last_wave = blocks - (sizes.ceil_divide(blocks, room) - 1) * room
    loses_little = (enough - last_wave) * key_tiles <= enough * _LAUNCH_TILES
    is_whole = sizes.any_of(
        workers <= 1,
        key_tiles <= _LAUNCH_TILES,
        sizes.all_of(loses_little, sizes.any_of(is_even, key_tiles <= _MOST_UNEVEN_TILES)),
    )
    # A plan could at best save a worker its whole share. A mixed batch's kernel has no registers
    # for the other spacing.
    is_short = 0 if is_mixed else batch * key_tiles <= workers * _LAUNCH_TILES
    split = sizes.select(sizes.any_of(is_even, is_short), EVENLY, BY_PLAN)
    return sizes.select(is_whole, WHOLE, split), workers


class Work(NamedTuple):
    """What decides how many tiles a sequence has."""

    sequences: Sequences
    batch: Any
    window: Any
    # Those of a tile.
    keys: int
    # With `q_ends`, a sequence that has more is left to prefill.
    few_queries: Any

    def count_tiles(self, b: Any) -> Any:
        length, count = self.sequences.count_keys(b), self.sequences.count_queries(b)
        begin = make_band(0, count, length, True, self.window).begin()
        # With no keys, there are still zeros to write.
        found = maximum(cdiv(length - begin, self.keys), 1)
        if self.sequences.q_ends is None:
            return found
        return where((count > 0) & (count <= self.few_queries), found, 0)


class Deal(NamedTuple):
    """`plan` holds the starts and then the owners. Without it, the starts are evenly spaced."""

    work: Work
    plan: Array | None
    workers: Any

    def _spacing(self) -> Any:
        work, first = self.work, self.work.count_tiles(0)
        if work.sequences.kv_lengths is None or work.sequences.q_ends is not None:
            return first
        return where(work.batch == 1, first, maximum(cdiv(work.sequences.capacity, work.keys), 1))

    def start(self, b: Any) -> Any:
        return b * self._spacing() if self.plan is None else int(self.plan[b])

    def end(self, b: Any) -> Any:
        return self.start(b) + self.work.count_tiles(b) if self.plan is None else self.start(b + 1)

    def share(self) -> Any:
        return maximum(cdiv(self.start(self.work.batch), self.workers), 1)

    def owner(self, worker: Any) -> Any:
        """The size of the batch, if the tiles end before this worker's."""
        if self.plan is not None:
            return int(self.plan[self.work.batch + 1 + worker])
        each = maximum(self._spacing(), 1)
        return minimum(worker * self.share() // each, self.work.batch)


@kernel
def plan_decoding(
    kv_lengths: Array,
    q_ends: Array | None,
    capacity: int,
    tokens: int,
    window: int | None,
    few_queries: int | None,
    plan: Array,
    *,
    is_packed: bool,
    keys: int,
) -> None:
    WORKERS, SEQUENCES = 8, 128
    B = kv_lengths.shape[0]
    workers = plan.shape[0] - B - 2
    work = Work(
        Sequences(kv_lengths, q_ends, capacity, tokens, is_packed), B, window, keys, few_queries
    )

    def count_tiles(first: Any) -> Tile:
        b = first + arange(SEQUENCES)
        return where(b < B, work.count_tiles(b), 0).to(i32)

    for w in tiles(workers + 1, WORKERS):
        total: Any = 0
        for b in range(0, B, SEQUENCES):
            total += int(count_tiles(b).sum())
        firsts = ((w + arange(WORKERS)) * maximum(cdiv(total, workers), 1)).to(i32)
        owners = zeros(WORKERS, index)
        passed: Any = 0
        for b in range(0, B, SEQUENCES):
            counts = count_tiles(b)
            ends = (passed + counts.cumsum()).to(i32)
            passed += int(counts.sum())
            owners += (ends <= firsts[:, None]).sum(1)
            if w == 0:
                plan[: B + 1].store(b + 1, ends)
        plan.store(B + 1 + w, minimum(owners, B))
        if w == 0:
            plan[0] = 0
