"""Finds a function's syntax tree, with the lines and columns of its file."""

import ast
import functools
import linecache
from collections.abc import Iterable, Iterator
from types import FunctionType

from .._errors import CompileError, Location


@functools.lru_cache(maxsize=16)
def _definitions(text: str) -> dict[tuple[str, int], ast.FunctionDef]:
    try:
        # Notebooks allow `await` at top level.
        tree = compile(text, "", "exec", ast.PyCF_ONLY_AST | ast.PyCF_ALLOW_TOP_LEVEL_AWAIT)
    except (SyntaxError, ValueError):
        return {}
    return {
        (node.name, (node.decorator_list[0] if node.decorator_list else node).lineno): node
        for node in ast.walk(tree)
        if isinstance(node, ast.FunctionDef)
    }


def find_definition(function: FunctionType) -> ast.FunctionDef | None:
    code = function.__code__
    text = "".join(linecache.getlines(code.co_filename, function.__globals__))
    return _definitions(text).get((code.co_name, code.co_firstlineno))


def require_definition(function: FunctionType) -> ast.FunctionDef:
    code = function.__code__
    # The module may have been edited and reloaded.
    linecache.checkcache(code.co_filename)
    if definition := find_definition(function):
        return definition
    message = f"can't find the source of '{code.co_name}'; use a plain 'def' in a file or notebook"
    place = Location(code.co_filename, code.co_firstlineno, 1)
    raise CompileError(place.describe("error", message), place.file, place.line)


def _walk_scope(nodes: Iterable[ast.AST]) -> Iterator[ast.AST]:
    """The nodes that belong to one function, and not to those inside it."""
    for node in nodes:
        yield node
        if not isinstance(node, ast.FunctionDef | ast.Lambda | ast.ListComp | ast.GeneratorExp):
            yield from _walk_scope(ast.iter_child_nodes(node))


def assigned_names(nodes: Iterable[ast.AST]) -> list[str]:
    names = (
        node.name if isinstance(node, ast.FunctionDef) else node.id
        for node in _walk_scope(nodes)
        if isinstance(node, ast.FunctionDef)
        or (isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store))
    )
    return list(dict.fromkeys(names))


def jumps_out(node: ast.AST) -> bool:
    """Whether a `return`, `continue` or `break` can leave a statement."""
    if isinstance(node, ast.For | ast.While):
        return any(isinstance(inner, ast.Return) for inner in _walk_scope([node]))
    if isinstance(node, ast.If):
        return any(map(jumps_out, node.body + node.orelse))
    return isinstance(node, ast.Return | ast.Continue | ast.Break)
