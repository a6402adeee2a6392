"""The sizes and strides of tensors that stand for a call's own while a graph is compiled."""

from collections.abc import Mapping, Sequence
from typing import Any

import torch
from torch.utils._sympy.interp import sympy_interp
from torch.utils._sympy.reference import PythonReferenceAnalysis

# The value of each of SymPy's symbols in one call.
Sizes = Mapping[Any, int]


def get_expression(size: Any) -> Any:
    """A Python integer, or SymPy's expression for a size that is left open."""
    if not isinstance(size, torch.SymInt):
        return size
    return int(size.node.expr) if size.node.expr.is_number else size.node.expr


def evaluate(expression: Any, sizes: Sizes) -> int:
    if isinstance(expression, int):
        return expression
    return int(sympy_interp(PythonReferenceAnalysis, sizes, expression))


def _get_example(size: Any) -> Any:
    """Its value in the call that is being compiled, or None if only the data gives it."""
    return size.node.hint if isinstance(size, torch.SymInt) else size


def get_memory_order(tensor: torch.Tensor) -> list[int]:
    """The dimensions from the outermost to the one whose elements are neighbours."""
    shape, strides = (list(map(_get_example, sizes)) for sizes in (tensor.shape, tensor.stride()))
    if None in shape + strides:
        return list(range(tensor.ndim))
    # A dimension that has one element, or repeats it, could go anywhere; it stays where it is.
    steps = [stride * (n > 1) for n, stride in zip(shape, strides, strict=True)]
    moving = iter(sorted((d for d, step in enumerate(steps) if step), key=lambda d: -steps[d]))
    return [next(moving) if step else dim for dim, step in enumerate(steps)]


def invert(order: Sequence[int]) -> list[int]:
    return sorted(range(len(order)), key=order.__getitem__)
