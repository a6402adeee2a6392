"""Conditions that are known only at run time."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any

from .._dtypes import bool_
from . import arithmetic, value
from .builder import Block, get_builder
from .tile import Tile, as_operand, describe
from .value import Operand, TileType, Value


@dataclass(frozen=True)
class Undefined:
    """What a variable holds when it may not be read. The reason continues its name."""

    reason: str


def is_numeric(thing: object) -> bool:
    return isinstance(thing, Tile) or value.as_number(thing) is not None


def rebuild(model: tuple[Any, ...], items: Iterable[object]) -> tuple[Any, ...]:
    """A tuple like `model`, which may be a named one."""
    make: Callable[[Iterable[object]], tuple[Any, ...]] = getattr(model, "_make", tuple)
    return make(items)


def truth(thing: object) -> bool | Value:
    if not isinstance(thing, Tile):
        return bool(thing)
    if thing.shape:
        raise TypeError(
            f"a condition must be a scalar, not {describe(thing)}; for each element use "
            "weft.where, '&', '|' and '~'"
        )
    return value.cast(thing._value, bool_)


def add_terminator(operation: str, values: list[Value]) -> None:
    if values:
        names = ", ".join(item.name for item in values)
        operation += f" {names} : {', '.join(item.type.mlir for item in values)}"
    get_builder().add(operation)


@dataclass(eq=False)
class _Choice:
    """A result that differs between the two sides."""

    sides: tuple[Operand, Operand]
    type: TileType
    result: Value | None = None


def _merge(a: object, b: object, choices: list[_Choice]) -> object:
    if a is b or (type(a) in (int, float, str) and repr(a) == repr(b)):
        return a
    if isinstance(a, Undefined) or isinstance(b, Undefined):
        line = get_builder().location.line
        return Undefined(f"has a value on only one side of the condition on line {line}")
    if isinstance(a, tuple) and isinstance(b, tuple) and len(a) == len(b):
        return rebuild(a, [_merge(x, y, choices) for x, y in zip(a, b, strict=True)])
    if is_numeric(a) and is_numeric(b):
        sides = (as_operand(a), as_operand(b))
        try:
            choices.append(_Choice(sides, value.common_type(*sides)))
            return choices[-1]
        except (TypeError, ValueError):
            pass
    return Undefined(
        f"is {describe(a)} on one side of the condition on line {get_builder().location.line}, "
        f"and {describe(b)} on the other"
    )


def _resolve(merged: object) -> object:
    if isinstance(merged, _Choice) and merged.result:
        return Tile(merged.result)
    return rebuild(merged, map(_resolve, merged)) if isinstance(merged, tuple) else merged


def find_undefined(thing: object) -> Undefined | None:
    if isinstance(thing, tuple):
        return next(filter(None, map(find_undefined, thing)), None)
    return thing if isinstance(thing, Undefined) else None


def _select(condition: Value, choice: _Choice) -> Value:
    """Spells `and` and `or` as such, which the host evaluates lazily."""
    a, b = choice.sides
    if choice.type == TileType(bool_) and b is False:
        return arithmetic.binary("&", condition, a)
    if choice.type == TileType(bool_) and a is True:
        return arithmetic.binary("|", condition, b)
    return arithmetic.select(condition, a, b)


def branch(condition: bool | Value, then: Callable[[], Any], otherwise: Callable[[], Any]) -> Any:
    """The result of one function or the other. A part with no common type is `Undefined`."""
    if isinstance(condition, bool):
        return then() if condition else otherwise()
    builder = get_builder()
    with builder.inside(Block()) as then_block:
        a = then()
    with builder.inside(Block()) as else_block:
        b = otherwise()
    blocks = (then_block, else_block)
    choices: list[_Choice] = []
    merged = _merge(a, b, choices)

    if all(block.is_speculatable for block in blocks):
        for block in blocks:
            builder.splice(block)
        for choice in choices:
            choice.result = _select(condition, choice)
        return _resolve(merged)

    for side, block in enumerate(blocks):
        with builder.inside(block):
            add_terminator("scf.yield", [value.convert(c.sides[side], c.type) for c in choices])
    types = f" -> ({', '.join(choice.type.mlir for choice in choices)})" if choices else ""
    regions = [(f"scf.if {condition.name}{types}", then_block), ("else", else_block)]
    if not choices and len(else_block.lines) == 1:
        regions.pop()
    for choice, name in zip(choices, builder.add_regions(len(choices), *regions), strict=True):
        choice.result = Value(name, choice.type)
    return _resolve(merged)
