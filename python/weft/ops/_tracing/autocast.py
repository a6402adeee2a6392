"""`torch.autocast` in a program, where it converts what it does outside one."""

from typing import Any

from ..._dtypes import DType, bf16, f16, f32
from ..._programs.copying import Assignment
from ..._programs.values import TracedArray, TracedWeight, allocate
from .operands import add, get_trace


def _is_eligible(operand: object) -> bool:
    return isinstance(operand, TracedArray) and operand.dtype in (f16, bf16, f32)


def _convert(operand: Any, dtype: DType) -> Any:
    if not _is_eligible(operand) or operand.dtype is dtype:
        return operand
    result = allocate(operand.shape, dtype)
    add(Assignment(result, operand))
    return result


def autocast(operands: tuple[Any, ...], out: object, out_dtype: object = None) -> tuple[Any, ...]:
    """The operands that the call takes. An `out` of the first one's type keeps that type."""
    first, dtype = operands[0], get_trace().autocast
    are_eligible = all(_is_eligible(x) or isinstance(x, TracedWeight) for x in operands[1:])
    if dtype is None or not (_is_eligible(first) and are_eligible):
        return operands
    if out_dtype is None and isinstance(out, TracedArray) and out.dtype is first.dtype:
        dtype = first.dtype
    return tuple(_convert(operand, dtype) for operand in operands)


def autocast_paged_queries(q: Any, k_pages: object, out: object) -> Any:
    """Converting the pages would copy the cache of every sequence."""
    if get_trace().autocast is None or not isinstance(k_pages, TracedArray):
        return q
    return autocast((q,), out)[0] if k_pages.dtype.bits == 8 else _convert(q, k_pages.dtype)
