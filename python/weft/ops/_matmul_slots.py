"""Finds the rows of each expert's tiles.

A *slot* is a tile of one expert's rows. The rows past the last end count as expert E. A product
takes either `ends`, which each tile then searches, or in its place the table from `list_slots`.
"""

from typing import Any

from .._arrays import results
from .._dtypes import i32, i64, index, u32
from .._frontend.array import Array
from .._frontend.language import arange, clamp, maximum, minimum, tiles, where
from .._frontend.language import zeros as zero_tile
from .._frontend.tile import Tile
from .._launching.kernel import kernel

# A scan of this many experts repays its time on any tile, and of this many on a full one.
_FEW_EXPERTS, _MANY_EXPERTS = 16, 256
_MOST_I32 = 2**31 - 1
_SHORT_ROWS = 32
# How many experts, or slots, `list_slots` takes at a time.
_SPAN = 128
# Each slot's expert, first row and end.
_FIELDS = 3


def _first_row(ends: Array, expert: Any, rows: Tile) -> Tile:
    """`ends` may hold anything. Expert 0 reads before its start, which gives 0."""
    end = ends.load((expert - 1,), ())
    if end.dtype is i32:
        return clamp(end.to(index), 0, rows)
    return clamp(end.to(i64), 0, rows.to(i64)).to(index)


def _scan_slots(ends: Array, slot: Tile, rows: Tile, BM: int) -> tuple[Tile, Tile]:
    """The expert that has `slot`, and its first slot, if each has one for each of its row tiles."""
    # Every tile repeats this, so it is in 32 bits.
    limit = minimum(rows, _MOST_I32).to(i32)
    wanted = minimum(slot, _MOST_I32).to(u32)
    start = zero_tile((), i32)
    expert = first = reached = zero_tile((), u32)
    for e in range(ends.shape[0]):
        given = ends.load((e,), ())
        if given.dtype is not i32:
            given = clamp(given.to(i64), 0, _MOST_I32).to(i32)
        end = clamp(given, start, limit)
        reached += ((end - start).to(u32) + (BM - 1)) // BM
        start = end
        expert += where(reached <= wanted, 1, 0).to(u32)
        first = where(reached <= wanted, reached, first)
    return expert.to(index), first.to(index)


def _search_slots(ends: Array, slot: Tile, rows: Tile, BM: int) -> tuple[Tile, Tile]:
    """The same if expert `e` has the slots from `first_row(e) // BM + e` on.

    That leaves it enough and at most one to spare, and needs no sum over the earlier experts.
    """
    expert: Any = 0
    last = minimum(ends.shape[0], slot)
    while expert < last:
        middle = (expert + last + 1) >> 1
        is_reached = _first_row(ends, middle, rows) // BM + middle <= slot
        expert = where(is_reached, middle, expert)
        last = where(is_reached, last, middle - 1)
    return expert, _first_row(ends, expert, rows) // BM + expert


def count_slots(ends: Array, E: Tile, rows: Tile, BM: int) -> tuple[Any, Any]:
    """Two extents of a tile space, of which one is 1. A slot is the sum of their coordinates.

    Blocks walk a space's last two dimensions in bands, which lets an expert's tall tiles share its
    weight in the cache. Short tiles share nothing, and bands would mix the idle slots among them.
    """
    slots = ends.shape[0] if ends.ndim == 2 else rows // BM + E + 1
    return (slots, 1) if BM <= _SHORT_ROWS else (1, slots)


def find_slot(
    ends: Array, E: Tile, slot: Tile, rows: Tile, BM: int
) -> tuple[Tile, Tile, Tile, Tile]:
    """Its expert, some of that one's rows as a start and an end, and its offset from the start."""
    if ends.ndim == 2:
        expert, start, end = (ends.load((slot, field), ()) for field in tuple(range(_FIELDS)))
        start, end = (clamp(row.to(index), 0, rows) for row in (start, end))
        return expert.to(index), start, end, zero_tile((), index)
    # A scan leaves no idle slots among the others, to unbalance the blocks.
    fits_scan = ends.dtype is i32 or rows <= _MOST_I32
    if fits_scan and (E <= _FEW_EXPERTS or (E <= _MANY_EXPERTS and 2 * rows >= E * BM)):
        expert, first = _scan_slots(ends, slot, rows, BM)
    else:
        expert, first = _search_slots(ends, slot, rows, BM)
    start = _first_row(ends, expert, rows)
    end = _first_row(ends, expert + 1, rows)
    return expert, start, end, (slot - first) * BM


def _load_rows(ends: Array, first: Any, rows: Any) -> Tile:
    """As `_first_row`, for a span of experts."""
    given = ends.load(first - 1, _SPAN)
    return clamp(given if given.dtype is i32 else given.to(i64), 0, rows).to(i32)


@kernel
def list_slots(ends: Array, slots: Array, rows: Any, height: Any) -> None:
    """Each expert writes its own. Those of expert E run to the table's end, and are all empty."""
    (E,), step = ends.shape, height.to(u32)
    for expert in tiles(E + 1):
        counts = zero_tile(_SPAN, u32)
        for e in range(0, expert, _SPAN):
            sizes = maximum(_load_rows(ends, e + 1, rows) - _load_rows(ends, e, rows), 0).to(u32)
            counts += where(e + arange(_SPAN) < expert, (sizes + (step - 1)) // step, 0)
        first = counts.sum()
        start, end = _first_row(ends, expert, rows), _first_row(ends, expert + 1, rows)
        last = where(expert < E, first + (end - start + height - 1) // height, slots.shape[0])
        own = slots[first:last]
        for slot in range(0, own.shape[0], _SPAN):
            starts = minimum(start + (slot + arange(_SPAN)) * height, rows)
            for field, values in enumerate((expert, starts, end)):
                own[:, field].store(slot, values.to(i32).broadcast_to((_SPAN,)))


def needs_table(experts: int, rows: int) -> bool:
    """It spares each tile a search, and leaves no idle slots among the others."""
    return experts > _FEW_EXPERTS and rows <= _MOST_I32


def make_table(
    caller: str, ends: Any, experts: int, rows: int, height: int, model: Any, device: str
) -> Any:
    """Only an expert that has rows can have a slot that they don't fill."""
    count = rows // height + min(experts, rows) + 1
    slots = results.make_temporary(caller, model, (count, _FIELDS), i32)
    list_slots(ends, slots, rows, height, device=device)
    return slots
