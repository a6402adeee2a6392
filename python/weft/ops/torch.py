"""Registers the operators with PyTorch, as `torch.ops.weft.*`, when it is imported."""

from . import _torch_ops  # noqa: F401
