"""Decides whether a call on PyTorch's tensors goes through PyTorch's dispatcher."""

from typing import Any

import torch

_PLAIN_TYPES = (torch.Tensor, torch.nn.Parameter, type(None))


def needs_dispatcher(*tensors: Any) -> bool:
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


def note_written(out: Any) -> None:
    """Autograd may have saved the old contents of a tensor that a direct launch wrote."""
    if isinstance(out, torch.Tensor) and not out.is_inference():
        torch.autograd.graph.increment_version(out)


def deliver(caller: str, result: Any, out: Any) -> Any:
    """Custom ops are pure, so `out` gets a copy of the result."""
    if out is None:
        return result
    if out.shape != result.shape or out.dtype != result.dtype:
        raise ValueError(f"{caller}: argument 'out' must be {result.dtype} of shape {result.shape}")
    return out.copy_(result)
