"""The `@weft.program` decorator."""

import collections
import functools
import inspect
import sys
import threading
import types
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from typing import Any, NamedTuple, overload

import numpy as np

from .. import _native
from .._arrays import interop, results
from .._arrays.device_array import DeviceArray, empty
from .._arrays.devices import choose_device, get_device
from .._dtypes import ArrayType, DType, as_dtype
from .._weights.packed_weight import PackedWeight
from ..ops._matmul_launch import describe_weight, is_apart
from ..ops._tracing.fusion import fuse_operations
from . import scope, sizes
from .arguments import Arguments, flatten, list_part_operands, map_leaves
from .compiled import CompiledProgram
from .lowering import Lowering, name_results
from .operations import fix_constant
from .trace import Trace, evaluate_number
from .values import TracedArray

_MOST_CALLS = 1024
# For one combination of types. A trace that is tied to a value may never be used again.
_MOST_TRACES = 64
_NUMBERS = (int, float, np.generic)


class _Traced(NamedTuple):
    trace: Trace
    # Each with its device, and the guards of the cases that it has.
    lowered: list[tuple[_native.Device, Lowering, CompiledProgram]]


class _Call(NamedTuple):
    """What follows from the types, shapes and strides of a call's arguments."""

    trace: Trace
    device: _native.Device
    compiled: CompiledProgram
    values: dict[str, Any]
    shapes: list[tuple[int, ...]]
    # The leaf whose library and place the results have, and the weights that stay on the device.
    model: int | None
    apart: frozenset[int]
    # The leaves' names.
    names: list[str]
    # The leaves that are numbers, and those of them on whose values the rest of this depends.
    numbers: list[int]
    fixed: list[int]

    def admits(self, leaves: Sequence[Any]) -> bool:
        return (
            self.trace.snapshot.is_current()
            and get_device(self.device.name) is self.device
            and all(
                repr(_as_number(leaves[n])) == repr(self.values[self.names[n]]) for n in self.fixed
            )
        )


def _as_number(value: Any) -> Any:
    return value.item() if isinstance(value, np.generic) else value


def _find_autocast(leaves: Iterable[Any]) -> DType | None:
    """The type of a `torch.autocast` that applies to the call's tensors."""
    torch = sys.modules.get("torch")
    if torch is None or not torch._C._is_any_autocast_enabled():
        return None
    place = next((x.device.type for x in leaves if interop.is_torch_tensor(x)), None)
    is_on = place in ("cpu", "cuda") and torch.is_autocast_enabled(place)
    return as_dtype(torch.get_autocast_dtype(place)) if is_on else None


class Program:
    """A Python function of several launches, which run as one call. `weft.program` makes one.

    The first call with some element types, ranks and keyword-only values traces it, as does the
    first after a change to a global that it reads.
    """

    def __init__(self, function: Callable[..., Any], fuse: bool = True) -> None:
        if not isinstance(function, types.FunctionType):
            raise TypeError(f"weft.program takes a Python function, not {function!r}")
        self._function, self._fuse = function, fuse
        self._caller = f"program '{function.__name__}'"
        self._signature = inspect.signature(function, follow_wrapped=False)
        parameters = self._signature.parameters.values()
        for parameter in parameters:
            if parameter.kind in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD):
                raise TypeError(f"{self._caller} can't have the parameter '{parameter}'")
            if parameter.name == "device":
                raise TypeError(f"{self._caller}: 'device' is a keyword of every call")
        self._run_time = [p.name for p in parameters if p.kind != p.KEYWORD_ONLY]
        self._traces: dict[Hashable, list[_Traced]] = {}
        self._calls: dict[Hashable, _Call] = {}
        self._lock = threading.RLock()
        functools.update_wrapper(self, function, updated=())

    def __repr__(self) -> str:
        return f"<program {self._function.__name__}{self._signature}>"

    def __reduce__(self) -> str:
        return self._function.__qualname__

    def _bind(
        self, args: Sequence[object], kwargs: Mapping[str, object]
    ) -> tuple[dict[str, Any], dict[str, Any]]:
        """The run-time arguments, and the keyword-only ones."""
        try:
            bound = self._signature.bind(*args, **kwargs)
        except TypeError as error:
            raise TypeError(f"{self._caller}: {error}") from None
        bound.apply_defaults()
        constants = dict(bound.arguments)
        return {name: constants.pop(name) for name in self._run_time}, constants

    def _freeze(self, constants: Mapping[str, object]) -> Hashable:
        """Tells apart values that Python calls equal, such as 1 and 1.0."""
        for name, value in constants.items():
            if hasattr(value, "__dlpack__") or not isinstance(value, Hashable):
                raise TypeError(
                    f"{self._caller}: keyword-only argument '{name}' is fixed in a trace, so it "
                    f"must be a hashable value, not a {type(value).__name__}"
                )
        return tuple((value, repr(value)) for value in constants.values())

    def _find_trace(
        self,
        given: dict[str, Any],
        arguments: Arguments,
        constants: dict[str, Any],
        autocast: DType | None = None,
    ) -> _Traced:
        structure: list[Hashable] = []
        flatten(given, [], structure)
        key = (tuple(structure), arguments.types, self._freeze(constants), autocast)
        known = self._traces.setdefault(key, [])
        for traced in known:
            if traced.trace.admits(arguments.values):
                return traced
        trace = Trace(self._function, arguments, autocast)
        trace.run(constants)
        if self._fuse:
            with scope.enter(trace):
                trace.operations = fuse_operations(trace.operations, trace.results)
        known[:] = [_Traced(trace, []), *known[: _MOST_TRACES - 1]]
        return known[0]

    def _name_parameters(self, trace: Trace, arguments: Arguments) -> list[str]:
        own = [parameter.name for parameter in arguments.parameters]
        return own + name_results(arguments.parameters, len(trace.results))

    def _prepare(self, given: dict[str, Any], constants: dict[str, Any], device: object) -> _Call:
        arguments = Arguments(self._caller, given)
        leaves: dict[str, Any] = {}
        for name, value in given.items():
            map_leaves(leaves.__setitem__, name, value)
        for name, leaf in leaves.items():
            if isinstance(leaf, ArrayType | DType):
                raise TypeError(f"{self._caller}: '{name}' is only a type, as weft.compile takes")
        names, views = list(leaves), dict(arguments.views)
        model = next((number for number, name in enumerate(names) if name in views), None)
        apart = set()
        for number, (name, leaf) in enumerate(leaves.items()):
            if isinstance(leaf, PackedWeight) and model is not None:
                parts = [f"{name}.{part}" for part in leaf._names]
                if is_apart(leaf, views[names[model]], views[parts[0]]):
                    apart.add(number)
                    views |= {part: views[part].resident() for part in parts}
        # One of each place will do, and a model has hundreds.
        places = {(x.device, x.is_foreign, x.is_resident): n for n, x in reversed(views.items())}
        chosen = choose_device(
            self._caller, {n: views[n] for n in reversed(places.values())}, device
        )

        values = arguments.values | {sizes.SM_COUNT.text: chosen.sm_count}
        autocast = _find_autocast(leaves.values())
        trace, lowered = self._find_trace(given, arguments, constants, autocast)
        for own, lowering, compiled in lowered:  # noqa: B007
            if own is chosen and lowering.admits(values):
                break
        else:
            lowering = Lowering(trace, arguments.parameters, values, chosen.target, False)
            parameters = self._name_parameters(trace, arguments)
            name = self._function.__name__
            compiled = CompiledProgram(name, parameters, lambda _: lowering)  # noqa: B023
            lowered.append((chosen, lowering, compiled))
        # The launch refuses a call that would make an extent negative.
        shapes = [tuple(max(sizes.evaluate(n, values), 0) for n in x.shape) for x in trace.results]
        numbers = [n for n, leaf in enumerate(leaves.values()) if isinstance(leaf, _NUMBERS)]
        used = {*trace.floats}
        if numbers:
            guarded = [guard.size for guard in (*trace.guards.values(), *lowering.guards.values())]
            for size in (*guarded, *(extent for x in trace.results for extent in x.shape)):
                used |= sizes.list_leaves(size)
        fixed = [number for number in numbers if names[number] in used]
        return _Call(
            trace, chosen, compiled, values, shapes, model, frozenset(apart), names, numbers, fixed
        )

    def _describe(self, leaves: list[Any], key: list[Hashable]) -> list[Any]:
        """Adds to the key of a call, and gives what the launch takes for each leaf."""
        operands, arrays = [], []
        for leaf in leaves:
            kind: Any = type(leaf)
            if kind is DeviceArray:
                arrays.append(leaf := leaf._view)
            elif isinstance(leaf, PackedWeight):
                key += describe_weight(leaf), leaf._is_shared
                arrays += (leaf := list_part_operands(leaf))
            elif leaf is not None and not isinstance(leaf, _NUMBERS):
                arrays.append(leaf)
            key.append(kind)
            operands.append(leaf)
        if (description := _native.describe_arrays(*arrays)) is None:
            try:
                views = [interop.view_of(array, self._caller, "") for array in arrays]
                description = _native.describe_arrays(*views)
            except (TypeError, ValueError):
                # `_prepare` says which it is.
                description = None
        key.append(description)
        return operands

    def __call__(self, *args: Any, device: str | None = None, **kwargs: Any) -> Any:
        if scope.ACTIVE and isinstance(outer := scope.find_scope(), Trace):
            given, constants = self._bind(args, kwargs)
            constants = {name: fix_constant(value) for name, value in constants.items()}
            return outer.inline(self._function, list(given.values()), constants)
        given, constants = self._bind(args, kwargs)
        leaves: list[Any] = []
        key = [self._freeze(constants), repr(device)]
        flatten(given, leaves, key)
        key.append(_find_autocast(leaves))
        operands = self._describe(leaves, key)
        call = self._calls.get(frozen := tuple(key))
        if not (call and call.admits(leaves)):
            with self._lock:
                call = self._prepare(given, constants, device)
                if len(self._calls) >= _MOST_CALLS:
                    self._calls.clear()
                self._calls[frozen] = call
        return self._run(call, leaves, operands)

    def _run(self, call: _Call, leaves: list[Any], operands: list[Any]) -> Any:
        numbers = {call.names[number]: _as_number(leaves[number]) for number in call.numbers}
        values = collections.ChainMap(numbers, call.values)
        for argument, check in call.trace.number_checks:
            check(evaluate_number(argument, values))
        flat: list[Any] = []
        for number, operand in enumerate(operands):
            if number in call.apart:
                flat += filter(None, leaves[number]._view_resident())
            elif type(operand) is list:
                flat += operand
            elif operand is not None:
                flat.append(operand)
        made = {}
        for result, shape in zip(call.trace.results, call.shapes, strict=True):
            if call.model is None:
                made[result.storage] = target = empty(shape, result.dtype, call.device.name)
            else:
                model = leaves[call.model]
                made[result.storage], target = results.make(
                    self._caller, model, shape, result.dtype
                )
            flat.append(target)
        call.compiled(*flat, device=call.device.name)

        def replace(_: str, value: Any) -> Any:
            if not isinstance(value, TracedArray):
                return evaluate_number(value, values)
            name = value.storage.name
            return made[value.storage] if name is None else leaves[call.names.index(name)]

        return map_leaves(replace, "", call.trace.returned)

    def _precompile(
        self, args: Sequence[object], kwargs: Mapping[str, object], device: object
    ) -> None:
        views = Arguments(self._caller, self._bind(args, kwargs)[0]).views
        placed = {name: view for name, view in views.items() if view.device is not None}
        chosen = choose_device(self._caller, dict(list(placed.items())[:1]), device)
        self._compile(*args, **kwargs)._precompile(chosen, "")

    def _compile(self, *args: object, **kwargs: object) -> CompiledProgram:
        given, constants = self._bind(args, kwargs)
        arguments = Arguments(self._caller, given)
        with self._lock:
            trace, _ = self._find_trace(given, arguments, constants)
        for name, (_, location) in trace.floats.items():
            message = (
                f"a compiled program can't depend on the value of '{name}'; make it keyword-only"
            )
            raise scope.refuse(message, location)
        parameters, values = arguments.parameters, arguments.values
        return CompiledProgram(
            self._function.__name__,
            self._name_parameters(trace, arguments),
            lambda target: Lowering(trace, parameters, values, target, True),
        )


@overload
def program(function: Callable[..., Any], /) -> Program: ...
@overload
def program(*, fuse: bool = True) -> Callable[[Callable[..., Any]], Program]: ...
def program(
    function: Callable[..., Any] | None = None, /, *, fuse: bool = True
) -> Program | Callable[[Callable[..., Any]], Program]:
    """Makes a function a program. Its keyword-only parameters are fixed when it is traced.

    It may call kernels, operators and other programs, allocate with `weft.empty`, and take views.
    With `fuse=False`, each operator keeps the launches that it has alone.
    """
    return (
        Program(function, fuse) if function is not None else functools.partial(Program, fuse=fuse)
    )
