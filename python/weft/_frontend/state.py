"""Keeps compile-time objects from changing where a kernel's path is decided at run time.

Both sides of a condition are translated, and a loop's body is translated once or more, whatever
the device will do. So a change made there would count on every path, and the wrong number of times.
"""

import collections
import itertools
from collections.abc import Callable, Iterator, Mapping, Sequence
from types import ModuleType
from typing import Any

import numpy as np

from .builder import get_builder

_MAX_ITEMS = 2**16
_COLLECTIONS = (tuple, list, set, bytearray, collections.deque)


def freeze(result: object) -> object:
    """A call's result. Lists and iterators become tuples."""
    if isinstance(result, Iterator):
        result = list(itertools.islice(result, _MAX_ITEMS + 1))
        if len(result) > _MAX_ITEMS:
            raise ValueError(f"a kernel's iterator is a tuple, and must end by {_MAX_ITEMS} items")
    return tuple(result) if type(result) is list else result


def _contents(thing: object) -> list[object]:
    if isinstance(thing, dict):
        return [*thing.keys(), *thing.values()]
    return list(thing) if isinstance(thing, _COLLECTIONS) else []


def _reachable(roots: Sequence[object]) -> list[object]:
    found: dict[int, object] = {}
    pending = list(roots)
    while pending:
        if id(thing := pending.pop()) not in found:
            found[id(thing)] = thing
            pending += _contents(thing)
    return list(found.values())


def _watch(thing: object) -> Callable[[], bool]:
    """Gives a function that says whether `thing` has changed."""
    if isinstance(thing, np.ndarray):
        data = thing.tobytes()
        return lambda: thing.tobytes() != data
    if isinstance(thing, (dict, *_COLLECTIONS)):
        items = _contents(thing)
        return lambda: list(map(id, _contents(thing))) != list(map(id, items))
    # A new attribute doesn't count, since that is how a property is cached.
    attributes = {} if isinstance(thing, ModuleType) else getattr(thing, "__dict__", {})
    before = dict(attributes)
    return lambda: any(attributes.get(name) is not held for name, held in before.items())


def call_in_python(function: Any, args: Sequence[Any], kwargs: Mapping[str, Any]) -> object:
    """Refuses a change to what the call is given, unless that was made in the same block."""
    builder = get_builder()
    if builder.is_at_top_level:
        return function(*args, **kwargs)
    own = set(map(id, builder.block.objects))
    given = _reachable([getattr(function, "__self__", function), *args, *kwargs.values()])
    watched = [(thing, _watch(thing)) for thing in given if id(thing) not in own]
    result = function(*args, **kwargs)
    for thing, has_changed in watched:
        if has_changed():
            raise ValueError(
                f"this call changes a compile-time {type(thing).__name__} inside a run-time loop "
                "or condition; assign numbers, tiles or tuples to a variable instead"
            )
    if isinstance(function, type):
        builder.block.objects.append(result)
    return result
