"""Makes indices of integers. The IR doesn't say whether an index has 32 bits or 64."""

from .._dtypes import i64, index, u32, u64
from .arithmetic import binary, compare, select
from .value import Operand, TileType, Value, cast, common_type, convert

# What stands for an integer that doesn't fit. It is aligned, and a tile's offsets don't wrap it.
_ROOM = 2**20
_FAR_32, _FAR_64 = 2**31 - _ROOM, 2**63 - _ROOM


def as_index(operand: Operand) -> Value:
    """The same number if an index holds it, and otherwise one far out on the same side."""
    type = common_type(operand)
    if type.shape or type.dtype.is_float:
        raise TypeError(f"expected an integer scalar, found {type}")
    if not isinstance(operand, Value) or type.dtype not in (u32, i64, u64):
        return convert(operand, TileType(index))
    if type.dtype is u32:
        narrow = cast(operand, index)
        return select(compare("<", narrow, 0), _FAR_32, narrow)
    wide = cast(operand, i64)
    if type.dtype is u64:
        wide = select(compare("<", wide, 0), _FAR_64, wide)
    narrow = cast(wide, index)
    # MLIR folds a plain cast there and back, as if every index had 64 bits.
    fits = compare("==", cast(binary("-", -1, narrow), i64), binary("-", -1, wide))
    return select(fits, narrow, select(compare("<", wide, 0), -_FAR_32, _FAR_32))
