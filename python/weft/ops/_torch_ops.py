"""The operators on PyTorch tensors. Importing any of them registers all."""

from . import _torch_matmul  # noqa: F401
from ._torch_attention import attention
from ._torch_fma import fma
from ._torch_rows import rms_norm, softmax

__all__ = ["attention", "fma", "rms_norm", "softmax"]
