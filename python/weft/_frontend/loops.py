"""Loops that run on the device, and the variables that they carry between iterations."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

from .._dtypes import index
from . import arithmetic, value
from .branches import Undefined, add_terminator, find_undefined, is_numeric, rebuild, truth
from .builder import Block, get_builder
from .indices import as_index
from .language import TileSpace
from .tile import Tile, as_operand, describe
from .value import Operand, TileType, Value

Variables = dict[str, object]

# From a Python number to an index, a float and a tile takes three guesses.
_MAX_GUESSES = 4


@dataclass(frozen=True, eq=False)
class Range:
    start: Operand
    stop: Operand
    step: Operand = 1

    def __iter__(self) -> Iterator[int]:
        raise TypeError("only a 'for' statement can iterate over a range with run-time bounds")


def _leaves(thing: object) -> list[object]:
    if isinstance(thing, tuple):
        return [leaf for item in thing for leaf in _leaves(item)]
    return [thing]


def _with_leaves(model: object, leaves: Iterator[object]) -> object:
    if isinstance(model, tuple):
        return rebuild(model, [_with_leaves(item, leaves) for item in model])
    return next(leaves)


def _nesting(thing: object) -> object:
    return tuple(map(_nesting, thing)) if isinstance(thing, tuple) else None


class _Carried:
    """The variables that a loop assigns.

    One that starts as a Python number takes the type that the body gives it, which translating the
    body again confirms. One that keeps no single type is `Undefined`, so only reading it is wrong.
    """

    def __init__(self, variables: Variables, names: Sequence[str]) -> None:
        self._variables = variables
        self._before = {name: variables.get(name) for name in names}
        self._line = get_builder().location.line
        self._guesses: Counter[str] = Counter()
        self._types: dict[str, list[TileType]] = {}
        self._lost: dict[str, Undefined] = {}
        for name, held in self._before.items():
            if all(map(is_numeric, _leaves(held))):
                self._types[name] = [value.common_type(as_operand(x)) for x in _leaves(held)]
            elif find_undefined(held):
                self._lose(name, "is assigned in", "but has no value before it")
            else:
                self._lose(name, "is assigned in", "which can carry only numbers and tiles")

    def _lose(self, name: str, before: str, after: str = "") -> None:
        self._types.pop(name, None)
        reason = f"{before} the loop on line {self._line}"
        self._lost[name] = Undefined(f"{reason}, {after}" if after else reason)

    @property
    def types(self) -> list[TileType]:
        return [type for types in self._types.values() for type in types]

    def spell_types(self) -> str:
        return f"({', '.join(type.mlir for type in self.types)})"

    def bind(self, names: Sequence[str] | None = None) -> list[Value]:
        """Gives the variables these values of the IR, or new ones."""
        names = names or [get_builder().new_name() for _ in self.types]
        values = list(map(Value, names, self.types))
        tiles = map(Tile, values)
        self._variables.update(self._lost)
        for name in self._types:
            self._variables[name] = _with_leaves(self._before[name], tiles)
        return values

    def _fits(self, name: str) -> bool:
        before, after = self._before[name], self._variables[name]
        if undefined := find_undefined(after):
            del self._types[name]
            self._lost[name] = undefined
            return False
        if _nesting(before) != _nesting(after) or not all(map(is_numeric, _leaves(after))):
            self._lose(name, f"changes from {describe(before)} to {describe(after)} in")
            return False
        types = self._types[name]
        for position, (first, last) in enumerate(zip(_leaves(before), _leaves(after), strict=True)):
            type, operand = types[position], as_operand(last)
            found = operand.type if isinstance(operand, Value) else None
            found = found or value.common_type(Value("", type), operand)
            if found == type:
                continue
            self._guesses[name] += 1
            if isinstance(first, Tile) or self._guesses[name] > _MAX_GUESSES * len(types):
                self._lose(name, f"changes from {type} to {found} in", "where its type is fixed")
            else:
                types[position] = found
            return False
        return True

    def _convert(self, variables: Variables) -> list[Value]:
        leaves = (leaf for name in self._types for leaf in _leaves(variables[name]))
        return list(map(value.convert, map(as_operand, leaves), self.types))

    def try_yield(self) -> bool:
        """Ends the body, unless it must be translated again."""
        misfits = [name for name in list(self._types) if not self._fits(name)]
        if not misfits:
            add_terminator("scf.yield", self._convert(self._variables))
        return not misfits

    def spell_start(self, arguments: Sequence[Value]) -> str:
        pairs = zip(arguments, self._convert(self._before), strict=True)
        return f"({', '.join(f'{argument.name} = {start.name}' for argument, start in pairs)})"


def _count_trips(bounds: Range) -> Operand:
    """For a step of either sign. One that is zero at run time gives no trips."""
    distance = arithmetic.binary("-", as_index(bounds.stop), as_index(bounds.start))
    if not isinstance(bounds.step, Value):
        return arithmetic.binary("cdiv", distance, bounds.step)
    is_zero = arithmetic.compare("==", bounds.step, 0)
    divisor = arithmetic.select(is_zero, 1, as_index(bounds.step))
    return arithmetic.select(is_zero, 0, arithmetic.binary("cdiv", distance, divisor))


def build_for(
    bounds: Range, variables: Variables, assigned: Sequence[str], body: Callable[[Tile], None]
) -> None:
    builder = get_builder()
    if bounds.step == 0:
        raise ValueError("the step of a range must not be zero")
    is_direct = not isinstance(bounds.step, Value) and bounds.step > 0
    counted = bounds if is_direct else Range(0, _count_trips(bounds))
    start, stop, step = map(as_index, (counted.start, counted.stop, counted.step))
    counter = Value(builder.new_name(), TileType(index), start.is_non_negative)
    carried = _Carried(variables, assigned)
    while True:
        with builder.inside(Block()) as block:
            arguments = carried.bind()
            if is_direct:
                body(Tile(counter))
            else:
                first, stride = (Tile(as_index(x)) for x in (bounds.start, bounds.step))
                body(first + Tile(counter) * stride)
            if carried.try_yield():
                break
    header = f"scf.for {counter.name} = {start.name} to {stop.name} step {step.name}"
    if arguments:
        header += f" iter_args{carried.spell_start(arguments)} -> {carried.spell_types()}"
    carried.bind(builder.add_regions(len(arguments), (header, block)))


def build_while(
    test: Callable[[], object],
    variables: Variables,
    assigned: Sequence[str],
    body: Callable[[], None],
) -> None:
    builder = get_builder()
    carried = _Carried(variables, assigned)
    while True:
        with builder.inside(Block()) as test_block:
            arguments = carried.bind()
            condition = truth(test())
            if condition is False:
                condition = value.convert(False, value.common_type(False))
            if condition is True:
                raise ValueError("this loop never ends: its condition is always true")
            add_terminator(f"scf.condition({condition.name})", arguments)
        with builder.inside(Block()) as body_block:
            if passed := carried.bind():
                label = ", ".join(f"{item.name}: {item.type.mlir}" for item in passed)
                body_block.lines.append((f"^body({label}):", None))
            body()
            if carried.try_yield():
                break
    start = f" {carried.spell_start(arguments)}" if arguments else ""
    header = f"scf.while{start} : {carried.spell_types()} -> {carried.spell_types()}"
    carried.bind(builder.add_regions(len(arguments), (header, test_block), ("do", body_block)))


def build_forall(
    space: TileSpace, variables: Variables, assigned: Sequence[str], body: Callable[[object], None]
) -> None:
    builder = get_builder()
    if not builder.is_at_top_level:
        raise ValueError("the loop over weft.tiles must be outside every run-time loop and 'if'")
    if builder.has_tile_space:
        raise ValueError("a kernel has one loop over weft.tiles; use two kernels")
    builder.has_tile_space = True

    def spell(bounds: Sequence[object]) -> str:
        operands = map(as_operand, bounds)
        return ", ".join(str(x) if type(x) is int else as_index(x).name for x in operands)

    counters = [Value(builder.new_name(), TileType(index), True) for _ in space.extents]
    header = (
        f"scf.forall ({', '.join(counter.name for counter in counters)}) = "
        f"({spell([0] * len(counters))}) to ({spell(space.extents)}) step ({spell(space.steps)})"
    )
    reason = (
        f"is assigned in the loop over tiles on line {builder.location.line}, whose iterations "
        "are independent: no value passes into, between or out of them under that name"
    )
    private = dict.fromkeys(assigned, Undefined(reason))
    variables.update(private)
    with builder.inside(Block()) as block:
        body(Tile(counters[0]) if space.is_scalar else tuple(map(Tile, counters)))
    variables.update(private)
    builder.add_regions(0, (header, block))
