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

from . import _arrays, _dtypes, _native
from ._compiled import CompiledKernel, choose_call_device
from ._dtypes import ArgumentType, ArrayType, DType
from ._frontend import source
from ._frontend.branches import rebuild
from ._frontend.translate import translate
from ._interleave import Interleave

_NUMBER_TYPES = {bool: _dtypes.bool_, int: _dtypes.index, float: _dtypes.f32}


def type_of(value: object, kernel: str, name: str) -> ArgumentType:
    """The type of an argument, or of what stands for one."""
    if value is None or isinstance(value, ArrayType | DType):
        return value
    converted = _arrays.convert(value, kernel, name)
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
        return _NUMBER_TYPES.get(allowed[0]) if isinstance(allowed[0], type) else None
    if dtypes and len(allowed) > 1:
        raise TypeError(f"a number has one type, so {dtypes[0]} can be joined only with None")
    return next(iter(dtypes), None)


def _as_constant(value: object) -> object:
    """NumPy's scalars become Python's."""
    if isinstance(value, tuple):
        items = list(map(_as_constant, value))
        return value if all(map(operator.is_, items, value)) else rebuild(value, items)
    return value.item() if isinstance(value, np.generic) else value


class Kernel(_native.Launcher):
    """A Python function that runs on a device. `weft.kernel` makes one.

    The first call with some element types, ranks and compile-time values translates it.
    """

    def __init__(
        self,
        function: Callable[..., None],
        in_place: Mapping[str, str],
        constant: Collection[str] = (),
        fast_math: bool = False,
    ) -> None:
        if not isinstance(function, types.FunctionType):
            raise TypeError(f"weft.kernel takes a Python function, not {function!r}")
        self._function = function
        self._definition = source.require_definition(function)
        self._name = function.__name__
        self._signature = inspect.signature(function, follow_wrapped=False)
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
        self._specializations: dict[Hashable, CompiledKernel] = {}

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
        if isinstance(found, ArrayType) and found.dtype is _dtypes.bool_:
            raise TypeError(f"kernel '{self._name}': argument '{name}' holds bool; view it as u8")
        return declared or found

    def _freeze(self, name: str, value: object) -> Hashable:
        """Tells apart values that Python calls equal, such as 1 and 1.0."""
        if isinstance(value, tuple):
            return (type(value), *(self._freeze(name, item) for item in value))
        value = _as_constant(value)
        if value is None or type(value) in (bool, int, float, str):
            return repr(value)
        if isinstance(value, DType | enum.Enum | types.FunctionType):
            # An enum may equal a number.
            return repr(value), value
        if dtype := _dtypes.find_dtype(value):
            return repr(value), dtype
        raise TypeError(
            f"kernel '{self._name}': compile-time argument '{name}' is a {type(value).__name__}; "
            "expected a bool, int, float, str, None, enum, dtype or function, or a tuple"
        )

    def _specialize(self, arguments: Sequence[object], values: Sequence[object]) -> CompiledKernel:
        types = {n: self._type_of(n, a) for n, a in zip(self._run_time, arguments, strict=True)}
        constants = dict(zip(self._compile_time, map(_as_constant, values), strict=True))
        key = (*types.values(), *(self._freeze(*item) for item in constants.items()))
        if key not in self._specializations:
            options = (self._in_place, self._constant, self._fast_math)
            code = translate(self._function, self._definition, types, constants, *options)
            names = [name for name, found in types.items() if found]
            self._specializations.setdefault(key, CompiledKernel(self._name, names, lambda _: code))
        return self._specializations[key]

    def _compile(self, *args: object, **kwargs: object) -> CompiledKernel:
        try:
            bound = self._signature.bind(*args, **kwargs)
        except TypeError as error:
            raise TypeError(f"kernel '{self._name}': {error}") from None
        bound.apply_defaults()
        return self._specialize(bound.args, [bound.arguments[name] for name in self._compile_time])

    def _prepare(
        self, arguments: list[object], constants: list[object], device: object
    ) -> _native.Executable:
        chosen = choose_call_device(self._name, self._run_time, arguments, device)
        return self._specialize(arguments, constants)._executable(chosen)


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
    writes, such as weights. `fast_math` lets products and sums fuse, and divisions and roots be
    approximate.
    """
    make = functools.partial(
        Kernel, in_place=in_place or {}, constant=constant, fast_math=fast_math
    )
    return make if function is None else make(function)
