"""Evaluates a kernel's expressions.

What is known at compile time is a Python object, and computes as in Python. What isn't is a `Tile`
or an `Array`, whose methods add to the IR. Lists are tuples, so that nothing can change in place
behind the back of a run-time loop.
"""

import abc
import ast
import contextlib
from collections import ChainMap
from collections.abc import Iterator, Sequence
from typing import Any, NoReturn

from .._errors import CompileError, Location
from . import builtins
from .array import Array
from .branches import branch, find_undefined, truth
from .builder import get_builder
from .printing import NEEDS_F_STRING, Text
from .tile import Tile, holds_tile


def require_defined(thing: Any, subject: str) -> Any:
    if undefined := find_undefined(thing):
        raise ValueError(f"{subject} {undefined.reason}")
    return thing


def _get_attribute(owner: object, name: str) -> Any:
    if isinstance(owner, tuple) and not hasattr(owner, name) and hasattr(list, name):
        raise AttributeError(
            f"a kernel's lists never change, so they have no '{name}'; make a new one, as with "
            "'items += [item]' or a comprehension"
        )
    return getattr(owner, name)


class Evaluator(abc.ABC):
    """Evaluates the expressions of one call of a function."""

    def __init__(self, file: str, scope: ChainMap[str, Any], callers: Sequence[Location]) -> None:
        self.file = file
        self.scope = scope
        self.callers = callers

    @abc.abstractmethod
    def call(self, function: Any, args: Sequence[Any], kwargs: dict[str, Any]) -> Any: ...

    @abc.abstractmethod
    def make_closure(self, node: ast.FunctionDef | ast.Lambda) -> object: ...

    @contextlib.contextmanager
    def at(self, node: ast.expr | ast.stmt) -> Iterator[None]:
        """Gives `node`'s place to the operations that are added, and to any exception."""
        builder = get_builder()
        place = Location(self.file, node.lineno, node.col_offset + 1)
        outer, builder.location = builder.location, place
        try:
            yield
        except CompileError:
            raise
        except Exception as error:
            notes = (call.describe("note", "called from here") for call in self.callers[:-9:-1])
            text = "\n".join([place.describe("error", str(error) or repr(error)), *notes])
            raise CompileError(text, place.file, place.line) from None
        finally:
            builder.location = outer

    def refuse(self, node: ast.expr | ast.stmt) -> NoReturn:
        kind = "statement" if isinstance(node, ast.stmt) else "expression"
        text = ast.unparse(node).partition("\n")[0]
        raise ValueError(f"a kernel can't contain this {kind}: {text}")

    def evaluate(self, node: ast.expr) -> Any:
        with self.at(node):
            result = self._evaluate(node)
            if isinstance(result, Iterator):
                raise TypeError("an iterator from outside a kernel would be used up; pass a tuple")
            return result

    def evaluate_all(self, nodes: Sequence[ast.expr]) -> tuple[Any, ...]:
        items: list[Any] = []
        for node in nodes:
            if isinstance(node, ast.Starred):
                items += self.evaluate(node.value)
            else:
                items.append(self.evaluate(node))
        return tuple(items)

    def evaluate_key(self, node: ast.expr) -> Any:
        """`a[[0, 1]]` keeps its list, so that it doesn't mean `a[0, 1]`."""
        key = self.evaluate(node)
        return list(key) if isinstance(node, ast.List | ast.ListComp) else key

    def _evaluate(self, node: ast.expr) -> Any:
        match node:
            case ast.Constant(value):
                return value
            case ast.Name(name):
                if name not in self.scope:
                    raise NameError(f"'{name}' is not defined")
                return require_defined(self.scope[name], f"'{name}'")
            case ast.Attribute(owner, name):
                return _get_attribute(self.evaluate(owner), name)
            case ast.Subscript(owner, key):
                return self.evaluate(owner)[self.evaluate_key(key)]
            case ast.Slice(lower, upper, step):
                return slice(*(part and self.evaluate(part) for part in (lower, upper, step)))
            case ast.Tuple(items) | ast.List(items):
                return self.evaluate_all(items)
            case ast.UnaryOp(operator, operand):
                return builtins.UNARY_OPERATORS[type(operator)](self.evaluate(operand))
            case ast.BinOp(ast.BinOp(a, ast.MatMult(), b), ast.Add(), addend):
                left, right, sums = self.evaluate_all([a, b, addend])
                return builtins.add_product(sums, left, right, accumulates=False)
            case ast.BinOp(left, operator, right):
                return self.apply(self.evaluate(left), operator, right, accumulates=False)
            case ast.BoolOp(operator, operands):
                return self._short_circuit(isinstance(operator, ast.And), operands)
            case ast.Compare(left, operators, rights):
                return self._compare(self.evaluate(left), operators, rights)
            case ast.IfExp(test, a, b):
                condition = truth(self.evaluate(test))
                result = branch(condition, lambda: self.evaluate(a), lambda: self.evaluate(b))
                return require_defined(result, "the result")
            case ast.Call(function, args, keywords):
                callee = self.evaluate(function)
                if callee is next and args and not keywords:
                    return next(self._fresh_iterator(args[0]), *self.evaluate_all(args[1:]))
                values = self.evaluate_all(args)
                return self.call(callee, values, self._evaluate_keywords(keywords))
            case ast.Lambda():
                return self.make_closure(node)
            case ast.ListComp(item, generators) | ast.GeneratorExp(item, generators):
                with self._nested_scope():
                    return tuple(self._comprehend(item, generators))
            case ast.JoinedStr(parts):
                return Text.join_parts(self.evaluate_all(parts))
            case ast.FormattedValue(expression, conversion, specification):
                if holds_tile(item := self.evaluate(expression)):
                    return Text(f"{{{ast.unparse(expression)}}}", [item])
                converter = "" if conversion < 0 else f"!{chr(conversion)}"
                options = self.evaluate(specification) if specification else ""
                return f"{{{converter}:{options}}}".format(item)
        self.refuse(node)

    def apply(
        self, left: Any, operator: ast.operator, right: ast.expr, *, accumulates: bool
    ) -> Any:
        match operator, right:
            case ast.Add(), ast.BinOp(a, ast.MatMult(), b):
                factors = self.evaluate_all([a, b])
                return builtins.add_product(left, *factors, accumulates=accumulates)
        operand = self.evaluate(right)
        if isinstance(left, str) and holds_tile(operand):
            raise TypeError(NEEDS_F_STRING)
        return builtins.BINARY_OPERATORS[type(operator)](left, operand)

    def _short_circuit(self, is_and: bool, operands: Sequence[ast.expr]) -> Any:
        first = self.evaluate(operands[0])
        if len(operands) == 1:
            return first
        condition = truth(first)
        if isinstance(first, Tile) and first.dtype.kind == "bool":
            # Where it is the result, its value is known.
            first = not is_and
        sides = [lambda: self._short_circuit(is_and, operands[1:]), lambda: first]
        return require_defined(branch(condition, *(sides if is_and else sides[::-1])), "the result")

    def _compare(self, left: Any, operators: list[ast.cmpop], rights: list[ast.expr]) -> Any:
        right = self.evaluate(rights[0])
        result = builtins.COMPARISONS[type(operators[0])](left, right)
        if len(operators) == 1:
            return result
        return branch(
            truth(result),
            lambda: builtins.to_bool(self._compare(right, operators[1:], rights[1:])),
            lambda: False,
        )

    def _fresh_iterator(self, node: ast.expr) -> Any:
        """The argument of `next`. No variable holds it, so nothing can see that it has moved."""
        match node:
            case ast.GeneratorExp():
                return iter(self.evaluate(node))
            case ast.Call(ast.Name() as function, [items], []) if self.evaluate(function) is iter:
                return iter(self.evaluate(items))
        raise TypeError("a kernel's 'next' works only as next(iter(...)) or next(x for x in ...)")

    def _evaluate_keywords(self, keywords: Sequence[ast.keyword]) -> dict[str, Any]:
        values: dict[str, Any] = {}
        for keyword in keywords:
            value = self.evaluate(keyword.value)
            values |= {keyword.arg: value} if keyword.arg else value
        return values

    @contextlib.contextmanager
    def _nested_scope(self) -> Iterator[None]:
        outer, self.scope = self.scope, self.scope.new_child()
        try:
            yield
        finally:
            self.scope = outer

    def _comprehend(self, item: ast.expr, generators: list[ast.comprehension]) -> list[Any]:
        if not generators:
            return [self.evaluate(item)]
        items = []
        for value in self.evaluate(generators[0].iter):
            self.assign(generators[0].target, value)
            if all(map(self.evaluate, generators[0].ifs)):
                items += self._comprehend(item, generators[1:])
        return items

    def assign(self, target: ast.expr, value: Any) -> None:
        with self.at(target):
            match target:
                case ast.Name(name):
                    self.scope[name] = value
                case ast.Tuple(targets) | ast.List(targets):
                    self._unpack(targets, tuple(value))
                case ast.Subscript(owner, key):
                    self.evaluate_array(owner)[self.evaluate_key(key)] = value
                case _:
                    raise ValueError(f"a kernel can't assign to {ast.unparse(target)}")

    def evaluate_array(self, node: ast.expr) -> Array:
        array = self.evaluate(node)
        if isinstance(array, Tile):
            raise TypeError("a tile never changes; t.insert(position, part) gives a new one")
        if isinstance(array, tuple):
            raise TypeError("a kernel's lists never change; make a new one, as in [*items, x]")
        if not isinstance(array, Array):
            raise TypeError(f"only an array's elements can be assigned, not those of {array!r}")
        return array

    def _unpack(self, targets: Sequence[ast.expr], values: tuple[Any, ...]) -> None:
        star = next((i for i, part in enumerate(targets) if isinstance(part, ast.Starred)), None)
        extra = len(values) - len(targets)
        if extra != 0 if star is None else extra < -1:
            statement = ", ".join(map(ast.unparse, targets))
            raise ValueError(f"can't unpack {len(values)} values into {statement}")
        if star is not None:
            values = (*values[:star], values[star : star + extra + 1], *values[star + extra + 1 :])
        for target, value in zip(targets, values, strict=True):
            self.assign(target.value if isinstance(target, ast.Starred) else target, value)
