"""`softmax` and `rms_norm` as PyTorch's custom ops. Their gradients use PyTorch's own ops."""

from typing import Any

import torch

from .._dtypes import as_dtype
from . import _rows
from ._dispatch import deliver, needs_dispatcher, note_written


def _widen(tensor: Any) -> Any:
    return tensor.to(torch.promote_types(tensor.dtype, torch.float32))


def _launch_softmax(x: torch.Tensor, run_on: str | None = None) -> torch.Tensor:
    return _rows.launch_softmax(x, None, run_on)


def _fake_softmax(x: Any, run_on: str | None = None) -> Any:
    _rows.check_rows("softmax", as_dtype(x.dtype), x.ndim)
    return x.new_empty(x.shape)


def _save_softmax(ctx: Any, inputs: tuple[Any, ...], output: Any) -> None:
    ctx.save_for_backward(output)


def _differentiate_softmax(ctx: Any, gradient: Any) -> tuple[Any, ...]:
    result, wide = _widen(ctx.saved_tensors[0]), _widen(gradient)
    return (result * (wide - (wide * result).sum(-1, keepdim=True))).to(gradient.dtype), None


_softmax_op = torch.library.custom_op("weft::softmax", _launch_softmax, mutates_args=())
_softmax_op.register_fake(_fake_softmax)
_softmax_op.register_autograd(_differentiate_softmax, setup_context=_save_softmax)


def softmax(x: Any, out: Any, device: str | None) -> Any:
    if needs_dispatcher(x, out):
        return deliver("softmax", torch.ops.weft.softmax(x, device), out)
    note_written(out)
    return _rows.launch_softmax(x, out, device)


def _launch_rms_norm(
    x: torch.Tensor, weight: torch.Tensor, eps: float, run_on: str | None = None
) -> torch.Tensor:
    return _rows.launch_rms_norm(x, weight, eps, None, run_on)


def _fake_rms_norm(x: Any, weight: Any, eps: float, run_on: str | None = None) -> Any:
    _rows.check_rows("rms_norm", as_dtype(x.dtype), x.ndim)
    _rows.check_weight(as_dtype(weight.dtype), tuple(weight.shape), x.shape[-1])
    return x.new_empty(x.shape)


def _save_rms_norm(ctx: Any, inputs: tuple[Any, ...], output: Any) -> None:
    x, weight, ctx.eps, _ = inputs
    ctx.save_for_backward(x, weight)


def _differentiate_rms_norm(ctx: Any, gradient: Any) -> tuple[Any, ...]:
    x, weight = ctx.saved_tensors
    rows, wide = _widen(x), _widen(gradient)
    factor = (rows.square().mean(-1, keepdim=True) + ctx.eps).rsqrt()
    normalized, scaled = rows * factor, wide * weight
    of_x = factor * (scaled - normalized * (scaled * normalized).mean(-1, keepdim=True))
    of_weight = (wide * normalized).sum_to_size(weight.shape)
    return of_x.to(x.dtype), of_weight.to(weight.dtype), None, None


_rms_norm_op = torch.library.custom_op("weft::rms_norm", _launch_rms_norm, mutates_args=())
_rms_norm_op.register_fake(_fake_rms_norm)
_rms_norm_op.register_autograd(_differentiate_rms_norm, setup_context=_save_rms_norm)


def rms_norm(x: Any, weight: Any, eps: float, out: Any, device: str | None) -> Any:
    if needs_dispatcher(x, weight, out):
        return deliver("rms_norm", torch.ops.weft.rms_norm(x, weight, eps, device), out)
    note_written(out)
    return _rows.launch_rms_norm(x, weight, eps, out, device)
