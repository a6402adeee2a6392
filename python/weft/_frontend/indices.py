"""Makes indices of integers."""

from .._dtypes import i64, index, u64
from .arithmetic import compare, select
from .value import Operand, TileType, Value, cast, common_type, convert, weaken

# What stands for a u64 that doesn't fit. It is aligned, and a tile's offsets don't wrap it.
_FAR = 2**63 - 2**20


def as_index(operand: Operand) -> Value:
    """The same number if an index holds it, and otherwise one past any array."""
    type = common_type(operand)
    if type.shape or type.dtype.is_float:
        advice = "; to index an array by tiles, write x[rows[:, None], columns]"
        is_gather = type.shape and type.dtype.is_integer
        raise TypeError(f"expected an integer scalar, found {type}{advice if is_gather else ''}")
    if not isinstance(operand, Value) or type.dtype is not u64:
        return weaken(convert(operand, TileType(index)))
    wide = cast(operand, i64)
    return cast(select(compare("<", wide, 0), _FAR, wide), index)
