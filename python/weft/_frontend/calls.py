"""Calls from a kernel. A Python function that is given run-time values is translated in place."""

import ast
import builtins
import contextlib
import functools
import inspect
from collections import ChainMap
from collections.abc import Sequence
from dataclasses import dataclass
from types import FunctionType, MethodType
from typing import Any, NoReturn

from .._errors import Location
from . import language, source, state
from .array import Array
from .builder import get_builder
from .builtins import RUN_TIME_FORMS
from .language import TileSpace
from .loops import Range
from .printing import NEEDS_F_STRING, print_on_device
from .statements import Executor
from .tile import Tile

_MAX_CALL_DEPTH = 32


@dataclass(frozen=True, eq=False)
class Function:
    """A function's syntax, and the names that it can see."""

    node: ast.FunctionDef | ast.Lambda
    signature: inspect.Signature
    file: str
    scope: ChainMap[str, Any]

    @classmethod
    def from_python(cls, function: FunctionType, node: ast.FunctionDef) -> "Function":
        code, captured = function.__code__, {}
        for name, cell in zip(code.co_freevars, function.__closure__ or (), strict=True):
            # A cell that is still empty leaves its name undefined.
            with contextlib.suppress(ValueError):
                captured[name] = cell.cell_contents
        scope = ChainMap(captured, function.__globals__, vars(builtins))
        return cls(node, inspect.signature(function, follow_wrapped=False), code.co_filename, scope)

    def run(self, arguments: dict[str, Any], callers: Sequence[Location]) -> Any:
        if len(callers) > _MAX_CALL_DEPTH:
            raise ValueError("calls nest too deeply; recursion must end at compile time")
        scope = self.scope
        if "__class__" in scope.maps[0] and arguments:
            # Python's own `super()` finds these two in its caller's frame, which isn't there.
            implied = scope["__class__"], next(iter(arguments.values()))
            scope = scope.new_child({"super": lambda *given: super(*(given or implied))})
        frame = Frame(self.file, scope.new_child(arguments), callers)
        if isinstance(self.node, ast.Lambda):
            return frame.evaluate(self.node.body)
        return frame.run_function(self.node)

    def inline(self, args: Sequence[Any], kwargs: dict[str, Any], outer: Sequence[Location]) -> Any:
        bound = self.signature.bind(*args, **kwargs)
        bound.apply_defaults()
        return self.run(dict(bound.arguments), [*outer, get_builder().location])

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        return self.inline(args, kwargs, [])


def _is_run_time(thing: object) -> bool:
    if isinstance(thing, tuple | list):
        return any(map(_is_run_time, thing))
    return isinstance(thing, Tile | Array | Range | TileSpace | Function)


def _refuse_mask(function: FunctionType, args: Sequence[Any], kwargs: dict[str, Any]) -> None:
    name = function.__name__
    if not kwargs.keys() & {"mask", "other"} and len(args) <= function.__code__.co_argcount:
        return
    if name in ("load", "gather"):
        advice = "weft.where(mask, tile, other) replaces elements inside it"
        edge = "a read outside the array gives 'padding'"
    elif name in ("store", "scatter") or name.startswith("atomic_"):
        advice = (
            "to skip other elements, write to a view such as a[:n], or scatter to the indices "
            "weft.where(mask, indices, -1)"
        )
        edge = "a write outside the array is dropped"
    else:
        return
    raise TypeError(f"'{name}' takes no mask: {edge}, and {advice}")


def _refuse_call(function: object) -> NoReturn:
    if isinstance(getattr(function, "__self__", None), str):
        raise TypeError(NEEDS_F_STRING)
    name = getattr(function, "__name__", repr(function))
    has_twin = isinstance(getattr(language, name, None), FunctionType)
    advice = f"weft.{name}" if has_twin else "one of weft's functions or a plain Python function"
    raise TypeError(f"'{name}' can't take run-time values; call {advice}")


class Frame(Executor):
    def make_closure(self, node: ast.FunctionDef | ast.Lambda) -> Function:
        spec, kinds = node.args, inspect.Parameter
        if spec.vararg or spec.kwarg:
            raise ValueError("a function inside a kernel can't have '*' or '**' parameters")
        positional = spec.posonlyargs + spec.args
        defaults = [None] * (len(positional) - len(spec.defaults)) + spec.defaults
        parameters = [
            inspect.Parameter(
                argument.arg,
                kinds.POSITIONAL_OR_KEYWORD if argument in positional else kinds.KEYWORD_ONLY,
                default=self.evaluate(default) if default else kinds.empty,
            )
            for argument, default in zip(
                positional + spec.kwonlyargs, defaults + spec.kw_defaults, strict=True
            )
        ]
        return Function(node, inspect.Signature(parameters), self.file, self.scope)

    def call(self, function: Any, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
        if isinstance(function, Function):
            return function.inline(args, kwargs, self.callers)
        if isinstance(function, MethodType):
            # A named tuple's own methods only rearrange its fields.
            if isinstance(function.__self__, tuple) and function.__module__ == "collections":
                return function(*args, **kwargs)
            return self.call(function.__func__, (function.__self__, *args), kwargs)
        if isinstance(function, functools.partial):
            return self.call(function.func, (*function.args, *args), function.keywords | kwargs)
        if function is print:
            return print_on_device(*args, **kwargs)
        if function is iter:
            # As a tuple it would start again, and zip(it, it) would pair each item with itself.
            raise TypeError("a kernel's 'iter' works only in next(iter(...)); use a tuple")
        if not _is_run_time([*args, *kwargs.values()]):
            return state.freeze(state.call_in_python(function, args, kwargs))

        if isinstance(function, FunctionType):
            if refusal := vars(function).get("_refusal_in_kernels"):
                raise TypeError(refusal)
            if function.__globals__.get("__package__") == __package__:
                _refuse_mask(function, args, kwargs)
                return function(*args, **kwargs)
            if node := source.find_definition(function):
                return Function.from_python(function, node).inline(args, kwargs, self.callers)
            # Without source, as for a lambda, the operators of tiles still do their work.
            return state.freeze(state.call_in_python(function, args, kwargs))
        if isinstance(function, type) and issubclass(function, tuple) and function is not tuple:
            return function(*args, **kwargs)
        if function not in RUN_TIME_FORMS:
            _refuse_call(function)
        return RUN_TIME_FORMS[function](*args, **kwargs)
