"""The `@weft.kernel` decorator."""

import enum
import functools
import inspect
import operator
import types
import typing
from collections.abc import Callable, Collection, Hashable, Mapping, Sequence
from typing import Any, overload

import numpy as np

from .. import _dtypes, _native
from .._arrays import interop
from .._compiling.targets import describe_target
from .._dtypes import ArgumentType, ArrayType, DType
from .._frontend import source
from .._frontend.branches import rebuild
from .._frontend.builder import Translation
from .._frontend.precision import FLOAT_ARGUMENT
from .._frontend.translate import Group, Translations, translate
from .._interleave import Interleave
from .compiled import CallCode, CompiledKernel, choose_call_device
from .reports import make_report
from .snapshot import Reading, have_same_values, is_watched, take_snapshot

_NUMBER_TYPES = {bool: _dtypes.bool_, int: _dtypes.index, float: _dtypes.f32}


def type_of(value: object, kernel: str, name: str) -> ArgumentType:
    """The type of an argument, or of what stands for one."""
    if value is None or isinstance(value, ArrayType | DType):
        return value
    converted = interop.convert(value, kernel, name)
    if isinstance(converted, _native.View):
        interleave = converted.interleave and Interleave._wrap(converted.interleave)
        return ArrayType(_dtypes.BY_NAME[converted.dtype], len(converted.shape), interleave)
    return _NUMBER_TYPES[type(converted)]


def _alternatives(annotation: object, namespace: dict[str, Any]) -> list[object]:
    """What an annotation allows, besides None."""
    if isinstance(annotation, typing.ForwardRef):
        annotation = annotation.__forward_arg__
    if isinstance(annotation, str):
        return _alternatives(eval(annotation, namespace), namespace)
    origin, parts = typing.get_origin(annotation), typing.get_args(annotation)
    if origin is typing.Annotated:
        return _alternatives(parts[0], namespace)
    if origin in (typing.Union, types.UnionType):
        return [found for part in parts for found in _alternatives(part, namespace)]
    # NewType and the `type` statement give another name to a type.
    for attribute in ("__supertype__", "__value__"):
        if hasattr(annotation, attribute):
            return _alternatives(getattr(annotation, attribute), namespace)
    return [] if annotation is None or annotation is types.NoneType else [annotation]


def _declared_scalar(annotation: object, namespace: dict[str, Any]) -> DType | None:
    allowed = _alternatives(annotation, namespace)
    dtypes = [
        _dtypes.as_dtype(found)
        for found in allowed
        if _dtypes.find_dtype(found) or (isinstance(found, type) and issubclass(found, np.generic))
    ]
    if len(allowed) == 1 and not dtypes:
        declared = _NUMBER_TYPES | {float: FLOAT_ARGUMENT}
        return declared.get(allowed[0]) if isinstance(allowed[0], type) else None
    if dtypes and len(allowed) > 1:
        raise TypeError(f"a number has one type, so {dtypes[0]} can be joined only with None")
    return next(iter(dtypes), None)


def _as_constant(value: object) -> object:
    """NumPy's scalars become Python's."""
    if isinstance(value, tuple):
        items = list(map(_as_constant, value))
        return value if all(map(operator.is_, items, value)) else rebuild(value, items)
    return value.item() if isinstance(value, np.generic) else value


def _choose_translation(code: Translations, target: str) -> Translation:
    """Plain `vulkan` stands for any Vulkan device, so it can't count on f64."""
    if code.with_f64 is code.without_f64 or not target:
        return code.with_f64
    has_f64 = target != "vulkan" and describe_target(target).has_f64
    return code.with_f64 if has_f64 else code.without_f64


def _spell_out(signature: inspect.Signature, groups: Mapping[str, Group]) -> inspect.Signature:
    """A caller passes the members of each group one by one."""
    parameters = [
        parameter.replace(name=name)
        for own, parameter in signature.parameters.items()
        for name in (groups[own].names if own in groups else [own])
    ]
    return signature.replace(parameters=parameters)


class _Specialization(typing.NamedTuple):
    compiled: CompiledKernel
    snapshot: list[Reading]


class Kernel(_native.Launcher):
    """A Python function that runs on a device. `weft.kernel` makes one.

    The first call with some element types, ranks and compile-time values translates it, as does
    the first after a change to a global that it reads.
    """

    def __init__(
        self,
        function: Callable[..., None],
        in_place: Mapping[str, str],
        constant: Collection[str] = (),
        fast_math: bool = False,
        groups: Mapping[str, Group] | None = None,
    ) -> None:
        if not isinstance(function, types.FunctionType):
            raise TypeError(f"weft.kernel takes a Python function, not {function!r}")
        self._function = function
        self._definition = source.require_definition(function)
        self._name = function.__name__
        self._groups = dict(groups or {})
        self._signature = _spell_out(
            inspect.signature(function, follow_wrapped=False), self._groups
        )
        parameters = self._signature.parameters.values()
        for parameter in parameters:
            if parameter.kind in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD):
                raise TypeError(f"kernel '{self._name}' can't have the parameter '{parameter}'")
            if parameter.name == "device":
                raise TypeError(f"kernel '{self._name}': 'device' is a keyword of every launch")
        self._run_time = [p.name for p in parameters if p.kind != p.KEYWORD_ONLY]
        self._compile_time = [p.name for p in parameters if p.kind == p.KEYWORD_ONLY]
        self._in_place = dict(in_place)
        self._constant = (constant,) if isinstance(constant, str) else tuple(constant)
        self._fast_math = fast_math
        named = {"in_place": (*self._in_place, *in_place.values()), "constant": self._constant}
        for option, names_given in named.items():
            for name in names_given:
                if name not in self._run_time:
                    raise ValueError(f"{option} names {name!r}, which '{self._name}' doesn't take")
        self._specializations: dict[Hashable, _Specialization] = {}
        # By their IR. None is dropped, since a launch or a CUDA graph may still use its code.
        self._compiled: dict[str, CompiledKernel] = {}

        defaults = {p.name: p.default for p in parameters if p.default is not p.empty}
        names = self._run_time + self._compile_time
        super().__init__(self._name, names, len(self._run_time), defaults)
        functools.update_wrapper(self, function, updated=())

    def __repr__(self) -> str:
        return f"<kernel {self._name}{self._signature}>"

    def __reduce__(self) -> str:
        # Like a function, it is pickled by name and copied by reference.
        return self._function.__qualname__

    def _type_of(self, name: str, value: object) -> ArgumentType:
        found = type_of(value, self._name, name)
        if found is None:
            return None
        annotation = self._signature.parameters[name].annotation
        try:
            declared = _declared_scalar(annotation, self._function.__globals__)
        except Exception as error:
            if not isinstance(found, ArrayType):
                raise TypeError(
                    f"kernel '{self._name}': can't use the annotation of '{name}': {error}"
                ) from None
            # It may be meant only for a type checker or a reader, and an array knows its own type.
            declared = None
        if isinstance(found, ArrayType) and declared:
            raise TypeError(f"kernel '{self._name}': argument '{name}' must be a number")
        is_float = not isinstance(value, DType) and found is _dtypes.f32
        return declared or (FLOAT_ARGUMENT if is_float else found)

    def _freeze(self, name: str, value: object) -> Hashable:
        """Tells apart values that Python calls equal, such as 1 and 1.0."""
        if isinstance(value, tuple):
            return (type(value), *(self._freeze(name, item) for item in value))
        value = _as_constant(value)
        if value is None or type(value) in (bool, int, float, str):
            return repr(value)
        if isinstance(value, types.FunctionType):
            # A lambda is a new function each time. What it captures is in the snapshot.
            return value.__code__ if is_watched(value) else value
        if isinstance(value, functools.partial):
            keywords = tuple(value.keywords.items())
            kind: type = type(value)
            return kind, self._freeze(name, (value.func, value.args, keywords))
        if isinstance(value, DType | enum.Enum):
            # An enum may equal a number.
            return repr(value), value
        if dtype := _dtypes.find_dtype(value):
            return repr(value), dtype
        raise TypeError(
            f"kernel '{self._name}': compile-time argument '{name}' is a {type(value).__name__}; "
            "expected a bool, int, float, str, None, enum, dtype or function, or a tuple"
        )

    def _specialize(self, arguments: Sequence[object], values: Sequence[object]) -> _Specialization:
        types = {n: self._type_of(n, a) for n, a in zip(self._run_time, arguments, strict=True)}
        constants = dict(zip(self._compile_time, map(_as_constant, values), strict=True))
        key = (*types.values(), *(self._freeze(*item) for item in constants.items()))
        snapshot = take_snapshot(self._function, *values)
        known = self._specializations.get(key)
        if known and have_same_values(known.snapshot, snapshot):
            return _Specialization(known.compiled, snapshot)
        options = (self._in_place, self._constant, self._fast_math, self._groups)
        code = translate(self._function, self._definition, types, constants, *options)
        names = [name for name, found in types.items() if found]
        compiled = CompiledKernel(self._name, names, functools.partial(_choose_translation, code))
        compiled = self._compiled.setdefault(code.with_f64.render(self._name), compiled)
        # Compile-time code may itself have changed what it reads.
        known = _Specialization(compiled, take_snapshot(self._function, *values))
        self._specializations[key] = known
        return known

    def _bind(
        self, args: Sequence[object], kwargs: Mapping[str, object]
    ) -> tuple[Sequence[object], Sequence[object]]:
        """The run-time arguments, and the compile-time values."""
        try:
            bound = self._signature.bind(*args, **kwargs)
        except TypeError as error:
            raise TypeError(f"kernel '{self._name}': {error}") from None
        bound.apply_defaults()
        return bound.args, [bound.arguments[name] for name in self._compile_time]

    def _compile(self, *args: object, **kwargs: object) -> CompiledKernel:
        return self._specialize(*self._bind(args, kwargs)).compiled

    def _find_code(
        self, args: Sequence[object], options: Mapping[str, object], target: str | None
    ) -> CallCode:
        arguments, values = self._bind(args, {k: v for k, v in options.items() if k != "device"})
        given = [argument for argument in arguments if argument is not None]
        compiled = self._specialize(arguments, values).compiled
        return compiled._find_code(given, {"device": options.get("device")}, target)

    def explain(self, /, *args: object, target: str | None = None, **options: object) -> str:
        """The report of the code that this call would run. It launches nothing.

        The target is that of the call's device, unless one is named. An `ArrayType` stands for a
        dense array.
        """
        return make_report(*self._find_code(args, options, target))

    def _prepare(
        self, arguments: list[object], constants: list[object], device: object
    ) -> tuple[_native.Executable, list[Reading]]:
        chosen = choose_call_device(self._name, self._run_time, arguments, device)
        compiled, snapshot = self._specialize(arguments, constants)
        return compiled._executable(chosen), snapshot


@overload
def kernel(function: Callable[..., None], /) -> Kernel: ...
@overload
def kernel(
    *,
    in_place: Mapping[str, str] | None = None,
    constant: Collection[str] = (),
    fast_math: bool = False,
) -> Callable[[Callable[..., None]], Kernel]: ...
def kernel(
    function: Callable[..., None] | None = None,
    /,
    *,
    in_place: Mapping[str, str] | None = None,
    constant: Collection[str] = (),
    fast_math: bool = False,
) -> Kernel | Callable[[Callable[..., None]], Kernel]:
    """Makes a function a kernel. Its keyword-only parameters are fixed at compile time.

    `in_place={"out": "x"}` lets a caller pass the identical view for both; otherwise an array that
    is written may overlap no other. `constant` names arrays that no launch just before this one
    writes, such as weights. `fast_math` lets products and sums fuse, and divisions, roots and
    elementary functions be approximate.
    """
    make = functools.partial(
        Kernel, in_place=in_place or {}, constant=constant, fast_math=fast_math
    )
    return make if function is None else make(function)
