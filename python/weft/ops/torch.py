"""Registers the operators with PyTorch, as `torch.ops.weft.*`, when it is imported."""

from typing import Any

import torch

from .. import _dtypes
from . import _matmul
from ._torch_attention import attention
from ._torch_rows import rms_norm, softmax

__all__ = ["attention", "matmul", "rms_norm", "softmax"]

_PLAIN_TYPES = (torch.Tensor, torch.nn.Parameter, type(None))


def _launch_matmul(
    a: torch.Tensor,
    b: torch.Tensor,
    bias: torch.Tensor | None = None,
    out_dtype: torch.dtype | None = None,
    run_on: str | None = None,
) -> torch.Tensor:
    return _matmul.launch(a, b, bias, out_dtype, None, run_on)


def _fake_matmul(
    a: Any, b: Any, bias: Any = None, out_dtype: Any = None, run_on: str | None = None
) -> Any:
    as_dtype = _dtypes.as_dtype
    bias_shape = None if bias is None else tuple(bias.shape)
    bias_dtype = None if bias is None else as_dtype(bias.dtype)
    shape = _matmul.result_shape(tuple(a.shape), tuple(b.shape), bias_shape)
    dtype = _matmul.result_dtype(as_dtype(a.dtype), as_dtype(b.dtype), bias_dtype, out_dtype)
    return a.new_empty(shape, dtype=getattr(torch, _dtypes.LIBRARY_NAMES[dtype]))


def _save_operands(ctx: Any, inputs: tuple[Any, ...], output: Any) -> None:
    a, b, bias, _, ctx.run_on = inputs
    ctx.bias_dtype = None if bias is None else bias.dtype
    ctx.save_for_backward(a, b)


def _differentiate_matmul(ctx: Any, gradient: Any) -> tuple[Any, ...]:
    a, b = ctx.saved_tensors
    count = a.shape[:-1].numel()
    rows = gradient.reshape(count, b.shape[1])
    of_a = of_b = of_bias = None
    if ctx.needs_input_grad[0]:
        of_a = _matmul_op(gradient.to(a.dtype), b.T, None, None, ctx.run_on)
    if ctx.needs_input_grad[1]:
        of_b = _matmul_op(a.reshape(count, b.shape[0]).T, rows.to(a.dtype), None, None, ctx.run_on)
    if ctx.bias_dtype is not None and ctx.needs_input_grad[2]:
        of_bias = rows.sum(0, dtype=ctx.bias_dtype)
    return of_a, of_b, of_bias, None, None


_matmul_op = torch.library.custom_op("weft::matmul", _launch_matmul, mutates_args=())
_matmul_op.register_fake(_fake_matmul)
_matmul_op.register_autograd(_differentiate_matmul, setup_context=_save_operands)


def _needs_dispatcher(*tensors: Any) -> bool:
    """Whether PyTorch must see the call. Otherwise its dispatcher would only add time."""
    if torch.compiler.is_compiling():
        return True
    if not all(tensor is None or isinstance(tensor, torch.Tensor) for tensor in tensors):
        return False
    return bool(
        torch.overrides.has_torch_function(tensors)
        or any(type(tensor) not in _PLAIN_TYPES for tensor in tensors)
        or (torch.is_grad_enabled() and any(t is not None and t.requires_grad for t in tensors))
    )


def matmul(a: Any, b: Any, bias: Any, out_dtype: Any, out: Any, device: str | None) -> Any:
    if not _needs_dispatcher(a, b, bias, out):
        result = _matmul.launch(a, b, bias, out_dtype, out, device)
        if isinstance(out, torch.Tensor) and not out.is_inference():
            # Autograd may have saved its old contents.
            torch.autograd.graph.increment_version(out)
        return result
    if out_dtype is not None and not isinstance(out_dtype, torch.dtype):
        out_dtype = getattr(torch, _dtypes.LIBRARY_NAMES[_dtypes.as_dtype(out_dtype)])
    result = torch.ops.weft.matmul(a, b, bias, out_dtype, device)
    if out is None:
        return result
    if out.shape != result.shape or out.dtype != result.dtype:
        raise ValueError(f"matmul: argument 'out' must be {result.dtype} of shape {result.shape}")
    return out.copy_(result)
