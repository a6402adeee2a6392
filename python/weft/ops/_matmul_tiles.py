"""The tile sizes of the matrix products. Each is a kernel to compile, so there are few."""

from .._dtypes import DType, f32, f64
from .._frontend.language import cdiv

# The extents along M, N and K.
TileSizes = tuple[int, int, int]

# For packed weights of 4 and 8 bits, and for plain experts of 16. Rows ascend.
_BY_ROWS: dict[tuple[str, int], list[TileSizes]] = {
    ("sm_90a", 4): [(16, 128, 128), (64, 128, 128), (128, 128, 64), (256, 128, 64)],
    ("sm_90a", 8): [(16, 128, 128), (64, 128, 128), (128, 128, 64), (256, 128, 64)],
    ("sm_90a", 16): [(16, 128, 64), (64, 128, 64), (128, 256, 64)],
    ("cuda", 4): [(16, 128, 128), (64, 128, 64), (128, 128, 64)],
    ("cuda", 8): [(16, 128, 64), (64, 128, 64), (128, 128, 64)],
    ("cuda", 16): [(16, 128, 64), (64, 128, 32), (128, 128, 32)],
    ("cuda f32", 4): [(8, 64, 64), (64, 64, 64)],
    ("cuda f32", 8): [(8, 64, 32), (64, 64, 32)],
    ("vulkan", 4): [(1, 64, 64), (8, 64, 64)],
    ("vulkan", 8): [(1, 64, 32), (8, 64, 32)],
    ("cpu", 4): [(8, 64, 64), (64, 64, 64)],
    ("cpu", 8): [(8, 64, 64), (64, 64, 64)],
}


def _plain_tiles(target: str, dtype: DType) -> list[TileSizes]:
    if target == "cpu":
        return [(64, 64, 64)]
    if not target.startswith("sm_"):
        return [(32, 32, 4) if dtype is f64 else (32, 64, 4)]
    if dtype.bits >= 32:
        return [(64, 64, 16) if dtype is f32 else (32, 64, 8)]
    if dtype.bits == 8:
        return [(64, 64, 64), (128, 128, 128)] if target == "sm_90a" else [(64, 64, 64)]
    if target == "sm_90a":
        return [(64, 64, 64), (128, 128, 64), (128, 256, 64)]
    return [(64, 64, 32), (128, 128, 32)]


def list_tiles(target: str, dtype: DType, bits: int | None, is_grouped: bool) -> list[TileSizes]:
    """The smallest first. `dtype` is that of `a`, and `bits` that of a packed weight."""
    target = str(target).partition("+")[0]
    if not target.startswith("sm_"):
        family = "cpu" if target == "cpu" else "vulkan"
    else:
        family = "cuda f32" if dtype is f32 else target if target == "sm_90a" else "cuda"
    if bits:
        return _BY_ROWS[family, bits]
    if is_grouped and dtype.bits == 16 and (family, 16) in _BY_ROWS:
        return _BY_ROWS[family, 16]
    return _plain_tiles(target, dtype)


def cover_rows(tiles: list[TileSizes], rows: int) -> TileSizes:
    """The first that reads the weight only once, or else the last."""
    return next((tile for tile in tiles if tile[0] >= rows), tiles[-1])


def fill_device(tiles: list[TileSizes], rows: int, columns: int, sm_count: int) -> TileSizes:
    """The largest that the problem half fills, and that gives work to most of the GPU."""
    for tile in reversed(tiles):
        count = cdiv(rows, tile[0]) * cdiv(columns, tile[1])
        if 2 * rows > tile[0] and 2 * columns > tile[1] and 4 * count >= 3 * sm_count:
            return tile
    return tiles[0]
