"""Tiles as a kernel's author sees them."""

import functools
import operator
from collections.abc import Callable, Sequence
from typing import Any, NoReturn

from .._dtypes import DType, as_dtype
from . import arithmetic, value
from .value import Operand, TileType, Value


def describe(thing: object) -> str:
    return str(thing._value.type) if isinstance(thing, Tile) else repr(thing)


def as_operand(thing: object) -> Operand:
    if isinstance(thing, Tile):
        return thing._value
    number = value.as_number(thing)
    if number is None:
        raise TypeError(f"expected a tile or a number, found {thing!r}")
    return number


def as_permutation(order: Sequence[int], rank: int) -> list[int]:
    """No order means the reverse."""
    dims = list(map(operator.index, order or reversed(range(rank))))
    if sorted(dims) != list(range(rank)):
        raise ValueError(f"{tuple(dims)} is no permutation of {rank} dimensions")
    return dims


_Method = Callable[["Tile", "TileLike"], "Tile"]


def _operator(function: Callable[[Operand, Operand], Value]) -> tuple[_Method, _Method]:
    """A method and its reflection."""
    return (
        lambda self, other: Tile(function(self._value, as_operand(other))),
        lambda self, other: Tile(function(as_operand(other), self._value)),
    )


def _binary(symbol: str) -> tuple[_Method, _Method]:
    return _operator(functools.partial(arithmetic.binary, symbol))


def _comparison(symbol: str) -> _Method:
    return _operator(functools.partial(arithmetic.compare, symbol))[0]


class Tile:
    """Inside a kernel, a small block of numbers whose shape is fixed. A scalar has shape `()`."""

    # Makes NumPy's scalars defer to the reflected operators.
    __array_ufunc__ = None

    def __init__(self, value: Value) -> None:
        self._value = value

    @property
    def dtype(self) -> DType:
        return self._value.type.dtype

    @property
    def shape(self) -> tuple[int, ...]:
        return self._value.type.shape

    @property
    def T(self) -> "Tile":
        return self.transpose()

    def to(self, dtype: object) -> "Tile":
        """Converts each element. Floats round to nearest, or towards zero to become integers."""
        return Tile(value.cast(self._value, as_dtype(dtype)))

    def transpose(self, *order: int) -> "Tile":
        """Dimension `i` of the result is dimension `order[i]`; by default they are reversed."""
        dims = as_permutation(order, len(self.shape))
        if dims == sorted(dims):
            return self
        source = self._value
        type = TileType(self.dtype, tuple(self.shape[dim] for dim in dims))
        operation = f"tile.transpose {source.name} order {dims} : {source.type.mlir} -> {type.mlir}"
        return Tile(value.define(operation, type))

    def broadcast_to(self, shape: int | Sequence[int]) -> "Tile":
        """Repeats elements. Each extent divides the result's; element `i` reads `i // ratio`."""
        return Tile(value.broadcast(self._value, value.as_shape(shape)))

    __add__, __radd__ = _binary("+")
    __sub__, __rsub__ = _binary("-")
    __mul__, __rmul__ = _binary("*")
    __floordiv__, __rfloordiv__ = _binary("//")
    __mod__, __rmod__ = _binary("%")
    __lshift__, __rlshift__ = _binary("<<")
    __rshift__, __rrshift__ = _binary(">>")
    __and__, __rand__ = _binary("&")
    __or__, __ror__ = _binary("|")
    __xor__, __rxor__ = _binary("^")
    __truediv__, __rtruediv__ = _operator(arithmetic.divide)
    __pow__, __rpow__ = _operator(arithmetic.power)
    __matmul__, __rmatmul__ = _operator(arithmetic.mma)
    __lt__ = _comparison("<")
    __le__ = _comparison("<=")
    __gt__ = _comparison(">")
    __ge__ = _comparison(">=")
    __eq__: Any = _comparison("==")
    __ne__: Any = _comparison("!=")

    def __neg__(self) -> "Tile":
        return Tile(arithmetic.negate(self._value))

    def __pos__(self) -> "Tile":
        return self

    def __invert__(self) -> "Tile":
        return Tile(arithmetic.invert(self._value))

    def __abs__(self) -> "Tile":
        return Tile(arithmetic.absolute(self._value))

    def _refuse_constant(self) -> NoReturn:
        raise TypeError(
            f"expected a compile-time value, found {self._value.type} that is known only at run "
            "time; a kernel's keyword-only parameters are fixed at compile time"
        )

    def __bool__(self) -> bool:
        self._refuse_constant()

    def __index__(self) -> int:
        self._refuse_constant()

    def __repr__(self) -> str:
        return f"<{self._value.type}>"


TileLike = Tile | bool | int | float
