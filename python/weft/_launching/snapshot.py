"""Finds the Python values that a kernel can read at compile time, so that a change is noticed.

It follows the names in the bytecode of the kernel and of every function that it can reach, so it
also covers the helpers that simply run. The launcher repeats the readings before each launch.
"""

import collections
import contextlib
import functools
import importlib.util
import itertools
import marshal
import operator
import os
import sys
import threading
from collections.abc import Callable, Iterable, Sequence
from types import (
    FunctionType,
    MappingProxyType,
    MemberDescriptorType,
    MethodType,
    ModuleType,
)
from typing import Any, NamedTuple

import numpy as np

from .._arrays.interop import is_torch_tensor
from .mentions import Names, Step, find_names

# The state of these, and of installed packages other than the kernel's, is taken to be fixed.
_LIBRARIES = {"weft", *sys.stdlib_module_names}
_INSTALL_FOLDERS = {"site-packages", "dist-packages"}
_ATOMS = (bool, int, float, str, bytes, type(None), np.generic)
# A larger array may be a model's weight that merely sits beside something that is read. Comparing
# it would slow each launch, so a second walk finds out whether its elements can be read.
_MAX_TABLE_BYTES = 2**16
_ARRAY_PROPERTIES = {"shape", "ndim", "size", "dtype", "itemsize", "nbytes"}
# The last version of `marshal` whose bytes don't depend on reference counts.
_MARSHAL_VERSION = 2


class Reading(NamedTuple):
    """`value` is `source[key]` for a dict, or `NotImplemented` if absent.

    For a function it is the attribute `key`, or `source()` if that is `None`.
    """

    source: dict[Any, Any] | Callable[[], object]
    key: object
    value: object


def _has_vars(thing: object) -> bool:
    return bool(type(thing).__dictoffset__) or isinstance(thing, threading.local)


def _follow(thing: object, path: Sequence[Step]) -> object:
    """What a use of a variable gets, or else an object that holds it. Runs none of its code."""
    for is_attribute, key in path:
        is_array = type(thing) is np.ndarray or is_torch_tensor(thing)
        if is_attribute and is_array and key in _ARRAY_PROPERTIES:
            return None
        if is_attribute and not hasattr(type(thing), key) and _has_vars(thing):
            held: Any = vars(thing)
        elif not is_attribute and type(thing) in (dict, list, tuple):
            held = thing
        else:
            break
        try:
            thing = held[key]
        except (LookupError, TypeError):
            break
    return thing


def _package_of(module: object) -> str:
    return str(module).partition(".")[0]


def _is_library(module: object, own_package: str = "") -> bool:
    if (package := _package_of(module)) in _LIBRARIES:
        return True
    file = str(getattr(sys.modules.get(package), "__file__", ""))
    return package != own_package and not _INSTALL_FOLDERS.isdisjoint(file.split(os.sep))


def is_watched(function: FunctionType, own_package: str = "") -> bool:
    """Whether a snapshot has all that tells `function` from others of the same code."""
    return not _is_library(function.__globals__.get("__name__"), own_package)


def _drop_special(names: Iterable[object]) -> list[str]:
    return [name for name in names if isinstance(name, str) and not name.startswith("__")]


def _list_attributes(owner: object) -> list[str]:
    """Its own, slots included. Its classes are owners too."""
    slots = [
        name
        for kind in type(owner).__mro__
        for name, member in vars(kind).items()
        if isinstance(member, MemberDescriptorType)
    ]
    return _drop_special([*(vars(owner) if _has_vars(owner) else ()), *slots])


class _Walk:
    def __init__(self, package: str) -> None:
        self._package = package
        self.readings: list[Reading] = []
        self.large_arrays: list[Any] = []
        self._pending: collections.deque[object] = collections.deque()
        self._seen: dict[int, tuple[int, object]] = {}
        self._keys: set[tuple[int, object]] = set()
        # An object may be handed to any function, so each is asked for every name.
        self._owners: list[object] = []
        self._attributes = dict.fromkeys(["__call__", "__init__", "__getitem__", "__getattr__"])
        # Whether some function computes a name, so that any attribute may be read.
        self._reads_all = False

    def run(self, kernel: FunctionType, constants: Iterable[object]) -> None:
        # Its attributes count only if some name leads back to it.
        if is_watched(kernel, self._package):
            self._visit_function(kernel)
        self._pending += constants
        while self._pending:
            if id(thing := self._pending.popleft()) not in self._seen:
                self._seen[id(thing)] = len(self._seen), thing
                self._visit(thing)
            elif isinstance(thing, FunctionType) and thing.__closure__:
                # Tells `have_same_values` which of several closures of one code this is.
                self._look_up({"number": self._seen[id(thing)][0]}, "number")

    def _look_up(self, mapping: dict[Any, Any], key: object) -> None:
        if (id(mapping), key) not in self._keys:
            self._keys.add((id(mapping), key))
            self._note(Reading(mapping, key, dict.get(mapping, key, NotImplemented)))

    def _call(self, function: Callable[..., object], *arguments: object) -> None:
        source = functools.partial(function, *arguments)
        self._note(Reading(source, None, source()))

    def _note(self, reading: Reading) -> None:
        self.readings.append(reading)
        if not isinstance(reading.value, _ATOMS):
            self._pending.append(reading.value)

    def _visit(self, thing: object) -> None:
        if isinstance(thing, FunctionType):
            if is_watched(thing, self._package):
                self._visit_function(thing)
                self._visit_function_attributes(thing)
            else:
                self._visit_wrapper(thing)
        elif isinstance(thing, MethodType):
            self._pending += (thing.__func__, thing.__self__)
        elif isinstance(thing, functools.partial):
            self._pending += (thing.func, thing.args, thing.keywords)
        elif isinstance(thing, property):
            self._pending.append(thing.fget)
        elif isinstance(thing, staticmethod | classmethod):
            self._pending.append(thing.__func__)
        elif isinstance(thing, np.ndarray):
            if thing.nbytes <= _MAX_TABLE_BYTES:
                self._call(thing.tobytes)
            else:
                self.large_arrays.append(thing)
        elif is_torch_tensor(thing):
            self.large_arrays.append(thing)
        elif isinstance(thing, ModuleType):
            if not _is_library(thing.__name__, self._package):
                self._add_owner(thing)
        elif isinstance(thing, type):
            if not _is_library(thing.__module__, self._package):
                self._add_owner(thing)
                self._call(getattr, thing, "__mro__")
        elif not isinstance(thing, _ATOMS):
            self._visit_contents(thing)
            self._pending.append(type(thing))
            if not type(thing).__module__.startswith("weft."):
                self._add_owner(thing)

    def _visit_function(self, function: FunctionType) -> None:
        # A notebook's autoreload replaces the code of a function.
        for name in ("__code__", "__defaults__", "__kwdefaults__"):
            if part := getattr(function, name):
                self._note(Reading(function, name, part))
        names = find_names(function.__code__)
        self._visit_variables(function, names)
        self._visit_imports(function, names)
        if "globals" in names.globals:
            self._read_all(function.__globals__)
        if {"environ", "getenv"} & {*names.attributes, *names.globals}:
            for name in names.attributes:
                self._call(_read_environment, name)
        new = [name for name in names.attributes if name not in self._attributes]
        self._attributes |= dict.fromkeys(new)
        is_first = names.computes_attributes and not self._reads_all
        self._reads_all |= is_first
        for owner in self._owners:
            self._read_attributes(owner, [*new, *(_list_attributes(owner) if is_first else ())])

    def _visit_function_attributes(self, function: FunctionType) -> None:
        if vars(function):
            self._add_owner(function)
        else:
            self._call(lambda: len(vars(function)))

    def _visit_wrapper(self, function: FunctionType) -> None:
        """A library's decorator may hold the user's functions."""
        if "__wrapped__" in vars(function):
            self._pending += vars(function).values()
        for cell in function.__closure__ or ():
            with contextlib.suppress(ValueError):
                if isinstance(cell.cell_contents, FunctionType):
                    self._pending.append(cell.cell_contents)

    def _visit_imports(self, function: FunctionType, names: Names) -> None:
        for name in names.imports:
            with contextlib.suppress(ImportError):
                whole = importlib.util.resolve_name(name, function.__globals__.get("__package__"))
                for module in itertools.accumulate(whole.split("."), "{}.{}".format):
                    self._look_up(sys.modules, module)

    def _read_all(self, namespace: dict[str, Any]) -> None:
        for name in _drop_special(namespace):
            self._look_up(namespace, name)

    def _visit_variables(self, function: FunctionType, names: Names) -> None:
        for cell in function.__closure__ or ():
            with contextlib.suppress(ValueError):
                self._call(getattr, cell, "cell_contents")
        for name in names.globals:
            self._look_up(function.__globals__, name)

    def _visit_contents(self, thing: object) -> None:
        if isinstance(thing, tuple | frozenset):
            self._pending += thing
        elif isinstance(thing, dict):
            self._call(len, thing)
            for key in list(thing):
                self._look_up(thing, key)
        elif isinstance(thing, MappingProxyType):
            self._call(len, thing)
            for key in list(thing):
                self._call(thing.get, key)
        elif isinstance(thing, functools._lru_cache_wrapper):
            # The function runs again once its cache is cleared.
            if not _is_library(getattr(thing, "__module__", ""), self._package):
                self._call(lambda: thing.cache_info().currsize)
        elif isinstance(thing, list | set | bytearray | collections.deque):
            try:
                self._call(marshal.dumps, thing, _MARSHAL_VERSION)
            except ValueError:
                # It holds more than plain data.
                self._call(len, thing)
                for position, item in enumerate(thing):
                    if isinstance(thing, set):
                        self._call(operator.contains, thing, item)
                    else:
                        self._call(operator.getitem, thing, position)

    def _add_owner(self, owner: object) -> None:
        self._owners.append(owner)
        names = _list_attributes(owner) if self._reads_all else []
        # A new attribute may hide an inherited one, or replace the default of a `getattr`.
        if _has_vars(owner):
            held = vars(owner)
            self._call(len, held)
            # An instance may get another `__dict__`, and a thread-local one has many.
            if not isinstance(owner, type | ModuleType):
                self._call(lambda: vars(owner) is held)
                # A library's code isn't walked, and may call the functions that its object holds.
                if _is_library(type(owner).__module__, self._package):
                    names += (name for name in held if isinstance(held[name], FunctionType))
        if type(owner).__module__ != "builtins":
            self._call(type, owner)
        self._read_attributes(owner, [*self._attributes, *names])

    def _read_attributes(self, owner: object, names: Sequence[str]) -> None:
        """Runs none of the owner's code."""
        held = vars(owner) if _has_vars(owner) else {}
        for name in names:
            if isinstance(owner, type):
                if name in held:
                    self._call(held.get, name)
            elif isinstance(getattr(type(owner), name, None), MemberDescriptorType):
                with contextlib.suppress(AttributeError):
                    self._call(getattr, owner, name)
            elif name in held or (hasattr(type(owner), name) and _has_vars(owner)):
                # An instance may come to hide an attribute of its class.
                self._look_up(held, name)


class _NarrowWalk(_Walk):
    """Of a variable it visits only what is used: `a["eps"]` and `w.shape` lead to no array."""

    def _visit_variables(self, function: FunctionType, names: Names) -> None:
        captured = {}
        for name, cell in zip(
            function.__code__.co_freevars, function.__closure__ or (), strict=True
        ):
            with contextlib.suppress(ValueError):
                captured[name] = cell.cell_contents
        for name, path in names.uses:
            # A nested function's name may stand for either.
            for scope in (captured, function.__globals__):
                self._pending.append(_follow(scope.get(name), path))


def _watch_elements(array: Any) -> Callable[[], object]:
    """A tensor counts its writes, which spares a wait for its device."""
    if isinstance(array, np.ndarray):
        return array.tobytes
    if array.is_inference():
        return lambda: repr(array.tolist()).encode()
    return functools.partial(getattr, array, "_version")


def _read_environment(name: str) -> bytes | None:
    return os.environb.get(os.fsencode(name))


def take_snapshot(kernel: FunctionType, *constants: object) -> list[Reading]:
    package = _package_of(kernel.__globals__.get("__name__"))
    walk = _Walk(package)
    walk.run(kernel, constants)
    if walk.large_arrays:
        narrow = _NarrowWalk(package)
        narrow.run(kernel, constants)
        sources = map(_watch_elements, narrow.large_arrays)
        walk.readings += [Reading(source, None, source()) for source in sources]
    return walk.readings


def have_same_values(first: Sequence[Reading], second: Sequence[Reading]) -> bool:
    """The two may be of different functions, such as a lambda that is made for each call."""

    def are_same(a: Any, b: Any) -> bool:
        if type(a) is type(b) is tuple:
            return len(a) == len(b) and all(map(are_same, a, b))
        if type(a) is type(b) is FunctionType:
            # What the function can read has readings of its own, unless it is a library's.
            return a is b or (a.__code__ is b.__code__ and is_watched(a))
        if type(a) is type(b) and type(a) in (int, bytes, str):
            return bool(a == b)
        return a is b or (type(a) is type(b) is float and a.hex() == b.hex())

    def describe(reading: Reading) -> tuple[object, ...]:
        """A value may have moved to another name."""
        arguments = getattr(reading.source, "args", ())
        return reading.value, reading.key, *(name for name in arguments if type(name) is str)

    return are_same(tuple(map(describe, first)), tuple(map(describe, second)))
