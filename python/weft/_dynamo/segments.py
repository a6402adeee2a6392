"""Some nodes of an ATen graph, as a graph of their own that torch-mlir can take."""

import functools
import operator
import re
from collections.abc import Collection, Sequence
from typing import Any

import torch
from torch.fx import Graph, Node
from torch.fx.experimental.symbolic_shapes import free_symbols
from torch.utils._pytree import tree_map_only

from .layouts import get_expression, get_memory_order, invert
from .widening import choose_wider_types

aten = torch.ops.aten
_CONVERT = torch.ops.prims.convert_element_type.default
_RESHAPES = {aten.view.default, aten._unsafe_view.default}


class Segment:
    """The graph that computes `outputs` through the nodes `inside`.

    Its arguments and results are row-major. A tensor in another order, such as channels last, is
    passed as its permutation that is, and the graph permutes it back.
    """

    def __init__(self, inside: Collection[Node], outputs: Sequence[Node]) -> None:
        self.graph = Graph()
        self.outputs = outputs
        # The outer graph's tensors, and then SymPy's expressions, that the arguments stand for.
        self.tensors: list[Node] = []
        self.numbers: list[Any] = []
        self._copies: dict[Node, Node] = {}
        self._sizes: dict[Any, Node] = {}
        self._stack_trace: str | None = None

        needed = self._find_needed(inside)
        arguments = {node: self._add_tensor(node) for node in needed if node not in inside}
        self._last_argument = next(reversed(arguments.values()), None)
        for node, argument in arguments.items():
            order = invert(get_memory_order(node.meta["val"]))
            self._copies[node] = self._permute(argument, order)
        self.nodes = [node for node in needed if node in inside]
        for node in self.nodes:
            self._stack_trace = _find_users_frame(node)
            args, kwargs = torch.fx.map_arg((node.args, node.kwargs), self._find_copy)
            self._copies[node] = self._add_op(node.target, args, node.meta["val"], kwargs)
        results = [self._permute(self._copies[n], get_memory_order(n.meta["val"])) for n in outputs]
        self.graph.output(tuple(results))

    def _find_needed(self, inside: Collection[Node]) -> list[Node]:
        """The nodes that the outputs depend on, as far as the first outside, in their order."""
        needed, pending = set(self.outputs), list(self.outputs)
        while pending:
            for operand in pending.pop().all_input_nodes:
                if operand not in needed and not isinstance(
                    operand.meta["val"], int | torch.SymInt
                ):
                    needed.add(operand)
                    pending += [operand] if operand in inside else []
        return sorted(needed)

    def _add(self, target: Any, args: Any, value: object, kwargs: Any = None) -> Node:
        """With no target, an argument. Names count up, so that equal segments print alike."""
        name = f"v{len(self.graph.nodes)}"
        kind = "call_function" if target else "placeholder"
        node = self.graph.create_node(kind, target or name, args, kwargs, name)
        node.meta["val"], node.stack_trace = value, self._stack_trace
        return node

    def _add_op(self, target: Any, args: Any, value: Any, kwargs: Any) -> Node:
        """Avoids the forms that torch-mlir 20261001 lowers wrongly."""
        # Linalg names no device, and some lowerings know only the host.
        args, kwargs = torch.fx.node.map_aggregate(
            (args, kwargs), lambda x: torch.device("cpu") if isinstance(x, torch.device) else x
        )
        if target in _RESHAPES and free_symbols(value.shape) and args[0].meta["val"].ndim > 1:
            # It guesses which open sizes a view joins, unless told that it joins all.
            flat = value.new_empty(value.numel())
            args = self._add(aten.flatten.using_ints, (args[0], 0, -1), flat), args[1]
        if target in _RESHAPES and free_symbols(value.shape):
            sizes = [self._compute(get_expression(size), size) for size in value.shape]
            return self._add(aten.unflatten.int, (args[0], 0, sizes), value)
        if target is operator.getitem:
            part = self._add(target, args, args[0].meta["val"][args[1]])
            return self._convert(part, value.dtype)

        operand_types, result_types = choose_wider_types(target)

        def widen(operand: Node) -> Node:
            dtype = getattr(operand.meta["val"], "dtype", None)
            return self._convert(operand, operand_types.get(dtype, dtype))

        args, kwargs = torch.fx.map_arg((args, kwargs), widen)
        if kwargs.get("dtype") in result_types:
            kwargs = {**kwargs, "dtype": result_types[kwargs["dtype"]]}
        wide = tree_map_only(
            torch.Tensor, lambda x: x.to(result_types.get(x.dtype, x.dtype)), value
        )
        return self._convert(self._add(target, args, wide, kwargs), getattr(value, "dtype", None))

    def _convert(self, node: Node, dtype: torch.dtype | None) -> Node:
        """None stands for what is not one tensor."""
        if dtype is None or node.meta["val"].dtype == dtype:
            return node
        return self._add(_CONVERT, (node, dtype), node.meta["val"].to(dtype))

    def _add_tensor(self, node: Node) -> Node:
        self.tensors.append(node)
        value = node.meta["val"]
        return self._add(None, (), value.permute(get_memory_order(value)))

    def _permute(self, node: Node, order: Sequence[int]) -> Node:
        if order == sorted(order):
            return node
        return self._add(aten.permute.default, (node, order), node.meta["val"].permute(order))

    def _find_copy(self, node: Node) -> Node | int:
        if node in self._copies:
            return self._copies[node]
        return self._compute(get_expression(node.meta["val"]), node.meta["val"])

    def _compute(self, size: Any, example: torch.SymInt) -> Node | int:
        """From the extents of arguments where it can, so the compiler sees which sizes agree."""
        if isinstance(size, int) or size.is_number:
            return int(size)
        if size not in self._sizes:
            self._sizes[size] = self._define(size, example)
        return self._sizes[size]

    def _define(self, size: Any, example: torch.SymInt) -> Any:
        for tensor in self.tensors:
            extents = list(map(get_expression, tensor.meta["val"].shape))
            if size in extents:
                operands = self._copies[tensor], extents.index(size)
                return self._add(aten.sym_size.int, operands, example)
        if size.is_Mul or size.is_Add:
            combine = operator.mul if size.is_Mul else operator.add
            terms = [self._compute(term, example) for term in reversed(size.args)]
            return functools.reduce(lambda a, b: self._add(combine, (a, b), example), terms)
        self.numbers.append(size)
        with self.graph.inserting_after(self._last_argument):
            self._last_argument = self._add(None, (), example)
        return self._last_argument


def _find_users_frame(node: Node) -> str | None:
    """The innermost frame that isn't PyTorch's own. torch-mlir takes it as the op's location."""
    frames: list[str] = re.findall(r'File ".*", line \d+,', node.stack_trace or "")
    return next((frame for frame in reversed(frames) if torch.__path__[0] not in frame), None)
