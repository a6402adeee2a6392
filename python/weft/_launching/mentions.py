"""Finds the names that a function's bytecode mentions: of globals, attributes and modules."""

import dis
import itertools
import weakref
from collections.abc import Iterator, Sequence
from types import CodeType
from typing import Any, NamedTuple

_VARIABLE_LOADS = ("LOAD_GLOBAL", "LOAD_NAME", "LOAD_DEREF")
# These can read an attribute whose name is computed.
_GETTERS = ("getattr", "hasattr")
_LOOKUPS = {"vars", "__dict__", "attrgetter", "methodcaller"}
# These can find a module that a string names.
_IMPORTERS = {"import_module", "__import__", "modules"}


class Step(NamedTuple):
    """`.key` or `[key]`."""

    is_attribute: bool
    key: Any


class Names(NamedTuple):
    globals: tuple[str, ...]
    attributes: tuple[str, ...]
    # Each use of a global or captured variable, with the constant steps after it.
    uses: tuple[tuple[str, tuple[Step, ...]], ...]
    # The modules that it may import; a relative name starts with dots.
    imports: tuple[str, ...]
    computes_attributes: bool


_names: weakref.WeakKeyDictionary[CodeType, Names] = weakref.WeakKeyDictionary()


def _instructions(code: CodeType) -> Iterator[dis.Instruction]:
    yield from dis.get_instructions(code)
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _instructions(constant)


def _find_uses(steps: Sequence[tuple[str, Any]]) -> Iterator[tuple[str, tuple[Step, ...]]]:
    for start, (op, name) in enumerate(steps):
        if op not in _VARIABLE_LOADS:
            continue
        path, place = [], start + 1
        while place + 1 < len(steps):
            op, key = steps[place]
            if op == "LOAD_ATTR":
                path.append(Step(True, key))
                place += 1
            elif op == "LOAD_CONST" and steps[place + 1][0] == "BINARY_SUBSCR":
                path.append(Step(False, key))
                place += 2
            else:
                break
        yield name, tuple(path)


def _spells_attribute(steps: Sequence[tuple[str, Any]]) -> bool:
    """Whether the steps after a `getattr` load a variable, a literal, and at most a default."""
    rest = itertools.dropwhile(lambda step: step[0] == "LOAD_ATTR", steps[1:])
    match [op for op, _ in itertools.islice(rest, 3)]:
        case ["LOAD_CONST", "PRECALL" | "CALL", *_]:
            return True
        case ["LOAD_CONST", default, "PRECALL" | "CALL"]:
            return default.startswith("LOAD")
    return False


def find_names(code: CodeType) -> Names:
    if code not in _names:
        instructions = (step for step in _instructions(code) if step.opname != "EXTENDED_ARG")
        steps = [(step.opname, step.argval) for step in instructions]
        variables = [name for op, name in steps if op in ("LOAD_GLOBAL", "LOAD_NAME")]
        # A string may be meant for `getattr`.
        others = (name for op, name in steps if op != "LOAD_GLOBAL" and "FAST" not in op)
        attributes = [name for name in others if isinstance(name, str)]
        # An import's level is loaded two steps before it.
        imports = [
            "." * steps[at - 2][1] + name
            for at, (op, name) in enumerate(steps)
            if op == "IMPORT_NAME"
        ]
        mentioned = {*variables, *attributes}
        if mentioned & _IMPORTERS:
            imports += attributes
        is_computed = any(
            op == "LOAD_GLOBAL" and name in _GETTERS and not _spells_attribute(steps[at + 1 :])
            for at, (op, name) in enumerate(steps)
        )
        _names[code] = Names(
            tuple(dict.fromkeys(variables)),
            tuple(dict.fromkeys(attributes)),
            tuple(_find_uses(steps)),
            tuple(dict.fromkeys(imports)),
            is_computed or bool(mentioned & _LOOKUPS),
        )
    return _names[code]
