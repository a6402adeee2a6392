"""Tells whether a function was compiled from a text, by compiling that again."""

import __future__

import ast
import dis
import itertools
import re
from collections.abc import Collection, Hashable, Iterator
from types import CodeType, FunctionType

# These have no effect, or depend on whether the rest of the file imports a name that is called.
_FILLERS = ("EXTENDED_ARG", "NOP", "NOT_TAKEN", "PUSH_NULL")
_VARIANTS = re.compile("_BORROW|_CHECK$")
_JUMPS = {*dis.hasjrel, *dis.hasjabs}


def first_line(definition: ast.FunctionDef) -> int:
    return (definition.decorator_list[0] if definition.decorator_list else definition).lineno


def _nested(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _nested(constant)


def _parameters(code: CodeType) -> Hashable:
    return code.co_argcount, code.co_varnames[: code.co_argcount + code.co_kwonlyargcount]


def _describe(instruction: dis.Instruction, code: CodeType) -> Hashable:
    name = _VARIANTS.sub("", instruction.opname).replace("LOAD_METHOD", "LOAD_ATTR")
    if instruction.opcode not in dis.hasconst:
        return name, None if instruction.opcode in _JUMPS else instruction.argval
    constant = code.co_consts[instruction.arg or 0]
    if isinstance(constant, CodeType):
        return name, _parameters(constant)
    return name, constant if isinstance(constant, frozenset) else repr(constant)


def _list_steps(function: CodeType) -> Iterator[Hashable]:
    """What the code does, wherever it stands in its file."""
    for code in _nested(function):
        instructions = list(dis.get_instructions(code))
        counts = itertools.accumulate((i.opname not in _FILLERS for i in instructions), initial=0)
        steps = dict(zip((i.offset for i in instructions), counts, strict=False))
        for instruction in instructions:
            if instruction.opname not in _FILLERS:
                target = steps[instruction.argval] if instruction.opcode in _JUMPS else None
                yield _describe(instruction, code), target


def _list_operations(function: CodeType, skipped_lines: Collection[int]) -> Iterator[Hashable]:
    """Places stand in for the jumps and returns, which rewriting a statement moves about."""
    for code in _nested(function):
        for instruction in dis.get_instructions(code):
            name, place = instruction.opname, instruction.positions
            is_flow = instruction.opcode in _JUMPS or name.startswith(("RETURN", "POP", "END"))
            if is_flow or name in _FILLERS or instruction.argrepr == "None":
                continue
            if place and place.lineno:
                line = place.lineno - function.co_firstlineno
                if line not in skipped_lines:
                    yield _describe(instruction, code), line, place.col_offset


def is_compiled_from(
    function: FunctionType, definition: ast.FunctionDef, statement: ast.stmt
) -> bool:
    """`statement` is the one at the file's top level that holds `definition`."""
    loaded, start = function.__code__, first_line(definition)
    flags = loaded.co_flags & __future__.annotations.compiler_flag | ast.PyCF_ALLOW_TOP_LEVEL_AWAIT
    try:
        module = compile(ast.Module([statement], []), "", "exec", flags, dont_inherit=True)
    except SyntaxError:
        return False
    place = (definition.name, start)
    fresh = next((c for c in _nested(module) if (c.co_name, c.co_firstlineno) == place), None)
    if fresh is None or _parameters(fresh) != _parameters(loaded):
        return False
    if fresh == loaded or list(_list_steps(fresh)) == list(_list_steps(loaded)):
        return True
    # pytest rewrites assertions, and gives their module this name.
    assertions = {
        line - start
        for node in ast.walk(definition)
        if isinstance(node, ast.Assert) and "@pytest_ar" in function.__globals__
        for line in range(node.lineno, (node.end_lineno or node.lineno) + 1)
    }
    return bool(assertions) and set(_list_operations(fresh, assertions)) == set(
        _list_operations(loaded, assertions)
    )
