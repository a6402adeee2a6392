"""Runs a kernel's statements."""

import ast
import collections
import os
from collections.abc import Sequence
from typing import Any, Literal, NamedTuple, cast

from . import loops, source
from .branches import Undefined, branch, truth
from .builder import get_builder, quote
from .expressions import Evaluator, require_defined
from .language import TileSpace
from .value import Value


class Jump(NamedTuple):
    kind: Literal["return", "continue", "break"]
    result: object = None


class Executor(Evaluator):
    """Runs the statements of one call of a function."""

    @property
    def variables(self) -> dict[str, Any]:
        return cast(dict[str, Any], self.scope.maps[0])

    def run_function(self, definition: ast.FunctionDef) -> object:
        for name in source.assigned_names(definition.body):
            self.variables.setdefault(name, Undefined("is read before it is assigned"))
        return self._run_until(definition.body, ast.copy_location(ast.Return(), definition)).result

    def _run_until(self, statements: Sequence[ast.stmt], last: ast.stmt) -> Jump:
        jump = self._run([*statements, last])
        assert jump is not None
        return jump

    def _run(self, statements: Sequence[ast.stmt]) -> Jump | None:
        pending = collections.deque(statements)
        while pending:
            node = pending.popleft()
            with self.at(node):
                if not isinstance(node, ast.If):
                    jump = self._execute(node)
                elif isinstance(condition := truth(self.evaluate(node.test)), bool):
                    pending.extendleft(reversed(node.body if condition else node.orelse))
                    continue
                else:
                    # The IR has no jumps, so what one would skip moves into the branches.
                    rest = [*pending] if source.jumps_out(node) else []
                    jump = self._branch(condition, node.body + rest, node.orelse + rest)
                if jump:
                    return jump
        return None

    def _branch(self, condition: Value, then: list[ast.stmt], other: list[ast.stmt]) -> Jump | None:
        before = dict(self.variables)
        jumps: list[Jump | None] = []

        def run(statements: list[ast.stmt]) -> tuple[object, ...]:
            self.variables.update(before)
            jumps.append(jump := self._run(statements))
            if (jump and jump.kind) != (jumps[0] and jumps[0].kind):
                raise ValueError(
                    "a run-time condition can't leave a loop; use 'while' with that condition"
                )
            if jump and jump.kind == "return":
                return (jump.result, *before.values())
            return (None, *(self.variables[name] for name in before))

        result, *merged = branch(condition, lambda: run(then), lambda: run(other))
        self.variables.update(zip(before, merged, strict=True))
        return jumps[0] and Jump(jumps[0].kind, require_defined(result, "the result"))

    def _execute(self, node: ast.stmt) -> Jump | None:
        match node:
            case ast.Expr(expression):
                self.evaluate(expression)
            case ast.Assign(targets, expression):
                result = self.evaluate(expression)
                for target in targets:
                    self.assign(target, result)
            case ast.AnnAssign(target, _, expression):
                if expression:
                    self.assign(target, self.evaluate(expression))
            case ast.AugAssign(ast.Subscript(owner, subscript), operator, operand):
                array, key = self.evaluate_array(owner), self.evaluate_key(subscript)
                array[key] = self.apply(array[key], operator, operand, accumulates=True)
            case ast.AugAssign(target, operator, operand):
                result = self.apply(self.evaluate(target), operator, operand, accumulates=True)
                self.assign(target, result)
            case ast.FunctionDef(name, decorator_list=[]):
                self.variables[name] = self.make_closure(node)
            case ast.For(orelse=[]):
                return self._for(node)
            case ast.While(test, orelse=[]):
                assigned = source.assigned_names(node.body)
                loops.build_while(
                    lambda: self.evaluate(test),
                    self.variables,
                    assigned,
                    lambda: self._iterate(node),
                )
            case ast.For() | ast.While():
                raise ValueError("a kernel's loop can't have an 'else'")
            case ast.Assert():
                self._assert(node)
            case ast.Return(expression):
                return Jump("return", expression and self.evaluate(expression))
            case ast.Continue():
                return Jump("continue")
            case ast.Break():
                return Jump("break")
            case ast.Raise(exception, None) if exception:
                self._raise(self.evaluate(exception))
            case ast.Pass():
                pass
            case _:
                self.refuse(node)
        return None

    def _raise(self, exception: object) -> None:
        if not get_builder().is_at_top_level:
            raise ValueError("'raise' happens at compile time, so it must be at top level")
        raise ValueError(str(exception))

    def _run_body(self, loop: ast.For | ast.While) -> Jump:
        return self._run_until(loop.body, ast.copy_location(ast.Continue(), loop))

    def _iterate(self, loop: ast.For | ast.While) -> None:
        if (jump := self._run_body(loop)).kind != "continue":
            raise ValueError(f"'{jump.kind}' can't leave a loop that runs on the device")

    def _for(self, node: ast.For) -> Jump | None:
        def iterate(item: object) -> None:
            self.assign(node.target, item)
            self._iterate(node)

        items = self.evaluate(node.iter)
        assigned = source.assigned_names([node.target, *node.body])
        if isinstance(items, range):
            items = loops.Range(items.start, items.stop, items.step)
        if isinstance(items, loops.Range):
            loops.build_for(items, self.variables, assigned, iterate)
        elif isinstance(items, TileSpace):
            loops.build_forall(items, self.variables, assigned, iterate)
        else:
            for item in items:
                self.assign(node.target, item)
                if (jump := self._run_body(node)).kind != "continue":
                    return jump if jump.kind == "return" else None
        return None

    def _assert(self, node: ast.Assert) -> None:
        builder = get_builder()
        was_on_host, builder.is_on_host = builder.is_on_host, builder.is_at_top_level
        condition = truth(self.evaluate(node.test))
        builder.is_on_host = was_on_host
        if condition is True:
            return
        message = self.evaluate(node.msg) if node.msg else f"expected {ast.unparse(node.test)}"
        if not isinstance(condition, Value):
            raise ValueError(str(message))
        text = f"{message} ({os.path.basename(self.file)}:{node.lineno})"
        builder.add(f"cf.assert {condition.name}, {quote(text)}")
