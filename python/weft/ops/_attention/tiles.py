"""The sizes of attention's tiles."""

from typing import NamedTuple

from ..._compiling.targets import describe_target
from ..._dtypes import DType, f16, f32


class AttentionTile(NamedTuple):
    queries: int
    keys: int
    # No less than the head size of `q` and `k`; the rest is padding.
    width: int
    # How much of that one product of queries and keys takes. With all, queries are loaded once.
    depth: int
    # No less than the head size of `v`.
    value_width: int
    # None leaves them to the compiler.
    threads: int | None = None
    # For few registers, 32-bit indices and no tensor cores. Prefill then has one loop, which masks
    # every step, and a merge takes one part at a time.
    is_lean: bool = False
    # For Vulkan: maxima are selects, and decoding clamps its range, which keeps it in 32 bits.
    is_shader: bool = False
    # Blocks are persistent, so the order of the tiles must even out their work.
    is_persistent: bool = False
    # In decoding, those that share an SM. None leaves them to the compiler, which fits two.
    resident_blocks: int | None = None


WIDTHS = (32, 64, 96, 128, 192, 256, 384, 512)


class _Sizes(NamedTuple):
    # For each of the widths: the queries and keys of a tile in prefill, and the keys in decoding.
    queries: tuple[int, ...]
    keys: tuple[int, ...]
    decoded_keys: tuple[int, ...]
    # The rows that a tile may have in decoding.
    decoded_rows: tuple[int, ...]
    # A sequence with no more queries than this is decoded.
    few_queries: int
    depth: int | None = None
    # The queries of a second tile for prefill, which short sequences take.
    short_queries: int | None = None
    # For a tile of up to 16 rows. With twice as many, two blocks on an SM are short of registers.
    narrow_threads: int | None = None
    is_lean: bool = False
    # For each of the widths, where the compiler's own choice would spill. With fewer in decoding, a
    # thread holds the subscripts of every row throughout.
    threads: tuple[int | None, ...] = (None,) * 8
    decoding_threads: tuple[int | None, ...] = (None,) * 8
    # For each of the widths, if they differ from `depth`.
    decoded_depths: tuple[int, ...] | None = None


_SIZES = {
    "wgmma": _Sizes(
        # A narrow head is bound by its softmax, which two blocks on an SM overlap best.
        queries=(64, 64, 128, 128, 128, 128, 64, 64),
        keys=(128, 128, 128, 128, 64, 64, 32, 32),
        decoded_keys=(128, 128, 64, 64, 64, 64, 32, 32),
        decoded_rows=(8, 16, 64),
        few_queries=16,
        narrow_threads=128,
        short_queries=64,
    ),
    "mma.sync": _Sizes(
        queries=(128, 128, 64, 64, 64, 64, 16, 16),
        keys=(64, 64, 64, 64, 32, 32, 16, 16),
        decoded_keys=(64, 64, 64, 64, 32, 32, 16, 16),
        decoded_rows=(16, 32),
        few_queries=16,
    ),
    "cuda fma": _Sizes((64, 64, 32, 32, 16, 16, 8, 8), (32,) * 8, (32,) * 8, (4, 16), 4, 16),
    # A thread gets up to 4 x 4 scores and as many sums, which is all that 64 registers hold.
    "vulkan": _Sizes(
        queries=(32, 16, 16, 16, 8, 8, 4, 4),
        keys=(32, 64, 64, 64, 64, 64, 64, 64),
        decoded_keys=(64,) * 8,
        decoded_rows=(1, 4),
        few_queries=1,
        threads=(None, None, 256, None, 256, 256, 256, 256),
        decoding_threads=(128, 128, 128, 256, 256, 256, 256, 256),
        is_lean=True,
    ),
    # Gathered keys and values pass through registers a whole tile at a time.
    "vulkan, gathered": _Sizes(
        queries=(32, 16, 8, 8, 2, 4, 1, 2),
        keys=(32, 32, 32, 32, 16, 16, 16, 16),
        decoded_keys=(16, 32, 32, 32, 16, 16, 16, 8),
        decoded_rows=(1, 4),
        few_queries=1,
        depth=32,
        threads=(256, 256, 256, 256, 256, 256, 384, 256),
        decoding_threads=(128, 256, 256, 256, 512, 512, 384, 512),
        decoded_depths=(32, 64, 8, 8, 8, 8, 8, 8),
        is_lean=True,
    ),
    "cpu": _Sizes((32,) * 8, (32,) * 8, (32,) * 8, (4, 16), 4),
}
# Those take twice the registers.
_SIZES["vulkan, gathered f32"] = _SIZES["vulkan, gathered"]._replace(
    keys=(32, 32, 32, 32, 16, 8, 8, 8),
    decoded_keys=(16, 8, 8, 16, 8, 8, 8, 8),
    decoding_threads=(256, 256, 512, 512, 512, 512, 512, 512),
)


class Tiling(NamedTuple):
    # Both by rising rows. In decoding, a row is one query of one of a key head's query heads.
    prefill: tuple[AttentionTile, ...]
    decoding: tuple[AttentionTile, ...]
    few_queries: int


def cover(tiles: tuple[AttentionTile, ...], rows: int) -> AttentionTile:
    """The smallest that has these rows, or else the largest."""
    return next((tile for tile in tiles if tile.queries >= rows), tiles[-1])


def _find_sizes(target: str, dtype: DType, may_gather: bool) -> _Sizes:
    properties = describe_target(target)
    if properties.is_cpu:
        return _SIZES["cpu"]
    if properties.has_matrix_units and dtype is f16 and not properties.is_cuda:
        return _SIZES["mma.sync"]
    if not properties.is_cuda and may_gather:
        return _SIZES["vulkan, gathered f32" if dtype is f32 else "vulkan, gathered"]
    if not properties.is_cuda:
        return _SIZES["vulkan"]
    if dtype is f32:
        return _SIZES["cuda fma"]
    return _SIZES["wgmma" if properties.has_large_wgmma_tiles else "mma.sync"]


class Features(NamedTuple):
    """What takes registers or shared memory from a tile."""

    has_window: bool = False
    has_mask: bool = False
    is_paged: bool = False
    has_fp8: bool = False
    has_lengths: bool = False


def _limit_keys(features: Features, rows: int, width: int) -> int:
    """The most keys that a tile has room for."""
    if features.has_fp8 and rows >= 64:
        return 32 if width > 64 else 64
    if features.has_mask and rows >= 64:
        return 64 if width <= 128 else 32
    if features.has_window and rows >= 128 and (features.is_paged or features.has_lengths):
        return 64 if features.is_paged else 96
    return 96 if features.is_paged and width > 64 else 128


def _shrink_for_lengths(tile: AttentionTile, max_threads: int) -> AttentionTile:
    """A length takes a few more registers than a wide head's tile leaves."""
    queries, depth = min(tile.queries, 8), min(tile.depth, 64)
    return tile._replace(queries=queries, depth=depth, threads=min(256, max_threads))


def _take_whole_sm(tile: AttentionTile) -> AttentionTile:
    """Half as many blocks leave fewer parts to merge, and have producers to gather pages.

    Narrower heads don't gain: one block's softmax can't keep up with memory.
    """
    return tile._replace(keys=2 * tile.keys, resident_blocks=1) if tile.queries <= 16 else tile


def choose_tiling(
    target: str, dtype: DType, head_size: int, value_size: int, features: Features
) -> Tiling:
    sizes = _find_sizes(target, dtype, features.is_paged or features.has_mask)
    width, value_width = (next(w for w in WIDTHS if w >= size) for size in (head_size, value_size))
    column = WIDTHS.index(max(width, value_width))
    most, widths = sizes.queries[column], (width, sizes.depth or width, value_width)

    properties = describe_target(target)
    is_shader = not (properties.is_cuda or properties.is_cpu)

    def make_tile(rows: int, keys: int, threads: int | None) -> AttentionTile:
        keys = min(keys, _limit_keys(features, rows, WIDTHS[column]))
        if threads:
            threads = min(threads, properties.max_threads)
        elif rows <= 16:
            threads = sizes.narrow_threads
        return AttentionTile(
            rows, keys, *widths, threads, sizes.is_lean, is_shader, sizes is _SIZES["wgmma"]
        )

    def make(rows: tuple[int, ...], keys: int, threads: int | None) -> tuple[AttentionTile, ...]:
        counts = sorted({min(n, most) for n in rows})
        return tuple(make_tile(count, keys, threads) for count in counts)

    prefill = make((sizes.short_queries or most, most), sizes.keys[column], sizes.threads[column])
    if sizes is _SIZES["vulkan"] and features.has_lengths and WIDTHS[column] > 96:
        prefill = (_shrink_for_lengths(prefill[-1], properties.max_threads),)
    decoding = make(sizes.decoded_rows, sizes.decoded_keys[column], sizes.decoding_threads[column])
    if sizes.decoded_depths:
        depth = min(sizes.decoded_depths[column], width)
        decoding = tuple(tile._replace(depth=depth) for tile in decoding)
    is_plain = not (features.has_mask or features.has_fp8)
    if sizes is _SIZES["wgmma"] and is_plain and width == value_width == 128:
        decoding = tuple(map(_take_whole_sm, decoding))
    return Tiling(prefill, decoding, sizes.few_queries)
