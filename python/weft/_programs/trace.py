"""Runs a program's function on stand-ins, and notes what it would launch."""

import functools
from collections.abc import Callable, Mapping, Sequence
from types import FunctionType
from typing import Any

import numpy as np

from .. import _dtypes, _native
from .._dtypes import DType
from .._errors import Location
from .._launching.snapshot import Reading, take_snapshot
from . import scope, sizes
from .arguments import Arguments, list_leaves, map_leaves
from .conditions import Scope
from .copying import Assignment
from .operations import Operation, bind_kernel_call, check_operand
from .scope import refuse
from .sizes import Size, Values
from .values import Flag, Storage, TracedArray, TracedFloat, allocate, as_shape


class _Identity:
    """Stand-ins have an `==` of their own."""

    def __init__(self, leaf: object) -> None:
        self.leaf = leaf

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _Identity) and other.leaf is self.leaf


class Trace(Scope):
    """Attributes:
    returned: What the function returned. Its arrays are arguments, or else among `results`.
    results: Whole temporaries, which the caller provides after the arguments.
    autocast: The type to which `torch.autocast` converts the operands of products, if it is on.
    """

    def __init__(self, function: Any, arguments: Arguments, autocast: DType | None = None) -> None:
        super().__init__(arguments.values)
        self.autocast = autocast
        self.function = function
        self.location = Location(function.__code__.co_filename, function.__code__.co_firstlineno, 1)
        self.operations: list[Operation] = []
        # The floats whose values it has used, and where.
        self.floats: dict[str, tuple[float, Location]] = {}
        # What operators check of the number arguments, in each call.
        self.number_checks: list[tuple[Any, Callable[[Any], object]]] = []
        self.returned: Any = None
        self.results: list[TracedArray] = []
        self._readings: dict[int, list[Reading]] = {}
        self._functions = {function: None}
        self.stand_ins = arguments.make_stand_ins()

    def run(self, constants: Mapping[str, object]) -> None:
        tracer = self._launch
        with scope.enter(self):
            self.stand_ins = map_leaves(self._fix_flag, "", self.stand_ins)
            given = self._identify_arguments()
            _native.set_tracer(tracer)
            try:
                returned = self.function(*self.stand_ins.values(), **constants)
                self.returned = map_leaves(self._keep, "result", returned)
            finally:
                _native.set_tracer(None)
        if self._identify_arguments() != given:
            raise refuse(
                "a program can't change a list or a dict that it is given; return the new value, "
                "or copy it into the old array with a[...] = b",
                self.location,
            )
        readings = [take_snapshot(function, *constants.values()) for function in self._functions]
        merged = [reading for some in (*readings, *self._readings.values()) for reading in some]
        self.snapshot = _native.Snapshot(merged)

    def _fix_flag(self, _: str, leaf: Any) -> Any:
        """No stand-in could pass `is True`, so each value of a bool has its own trace."""
        return bool(leaf) if isinstance(leaf, Flag) and self.peek(leaf) is not None else leaf

    def _identify_arguments(self) -> object:
        return map_leaves(lambda _, leaf: _Identity(leaf), "", self.stand_ins)

    def inline(self, function: FunctionType, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
        """A call of another program."""
        self._functions[function] = None
        return function(*args, **kwargs)

    def _launch(self, kernel: object, args: Sequence[object], kwargs: Any) -> None:
        call, readings = bind_kernel_call(kernel, args, dict(kwargs or {}))
        self._readings[id(call.kernel)] = readings
        self.add(call)

    def add(self, operation: Operation) -> None:
        self.operations.append(operation)

    def allocate(self, shape: Any, dtype: object) -> TracedArray:
        return allocate(as_shape(shape), _dtypes.as_dtype(dtype))

    def assign(self, target: TracedArray, value: Any) -> None:
        source = check_operand("an assignment", "value", value)
        if isinstance(source, TracedArray):
            if source.dtype is not target.dtype:
                raise TypeError(
                    f"can't copy elements of {source.dtype} into an array of {target.dtype}"
                )
            source = source.copy() if source.storage is target.storage else source
            source = source.broadcast_to(target.shape)
        elif not isinstance(source, int | float | Size | TracedFloat):
            raise TypeError(f"can't copy {source!r} into an array")
        elif target.dtype.is_integer:
            # NumPy refuses a number that doesn't fit, as it does outside a program.
            self.check_number(
                source, functools.partial(np.array, dtype=_dtypes.to_numpy(target.dtype))
            )
        self.add(Assignment(target, source))

    def fix_float(self, number: TracedFloat) -> float:
        if number.name not in self.values:
            raise refuse(f"this needs the value of '{number}'; make it a keyword-only parameter")
        return self.floats.setdefault(number.name, (self.values[number.name], self.locate()))[0]

    def check_number(self, number: Any, check: Callable[[Any], object]) -> None:
        """`check` gets its value now, or else in each call."""
        if isinstance(number, Size | TracedFloat):
            self.number_checks.append((number, check))
        else:
            check(number)

    def admits(self, values: Values) -> bool:
        return (
            self.snapshot.is_current()
            and all(repr(values.get(name)) == repr(x) for name, (x, _) in self.floats.items())
            and super().admits(values)
        )

    def _keep(self, name: str, value: Any) -> Any:
        if not isinstance(value, TracedArray):
            if isinstance(value, Size | TracedFloat | int | float | str | None):
                return value
            raise refuse(
                f"'{name}' is a {type(value).__name__}; a program returns its own arrays, numbers, "
                "and lists, tuples or dicts of those",
                self.location,
            )
        for known in (*self.results, *list_leaves(self.stand_ins)):
            if value.is_same_as(known):
                return known
        taken: set[Storage] = {result.storage for result in self.results}
        is_whole = value.storage.name is None and value.window.is_whole
        self.results.append(value if is_whole and value.storage not in taken else value.copy())
        return self.results[-1]


def evaluate_number(number: Any, values: Values) -> Any:
    if isinstance(number, TracedFloat):
        return values[number.name]
    return sizes.evaluate(number, values) if isinstance(number, Size) else number
