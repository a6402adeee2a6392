"""Operators over the last axis."""

import functools
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeVar

from .. import _arrays, _dtypes
from .._compiled import CompiledKernel
from .._dtypes import ArrayType, DType, bf16, f16, f32, f64
from .._kernel import Kernel
from .._native import Device, View
from . import _operands, _row_kernels
from ._registry import PLANNERS
from ._row_kernels import RowTile

ArrayT = TypeVar("ArrayT")

_FLOATS = (f16, bf16, f32, f64)
_NARROWEST_TILE = 16


class _Sizes(NamedTuple):
    """In 32-bit words, of which a thread holds up to 32."""

    # Short rows share a block until they fill this.
    block: int
    longest_held_row: int
    step_along_longer_rows: int


_CUDA_SIZES = _Sizes(4096, 16384, 8192)
# Mali halves its occupancy past 32 registers, and Vulkan promises only 128 threads.
_OTHER_SIZES = _Sizes(1024, 4096, 1024)


@functools.cache
def tile_classes(target: str, dtype: DType) -> list[RowTile]:
    """Widths double, so few are ever compiled. The last takes rows of any length."""
    sizes = _CUDA_SIZES if target.startswith("sm_") else _OTHER_SIZES
    block, longest, step = (size // 2 if dtype is f64 else size for size in sizes)
    widths = [_NARROWEST_TILE << n for n in range((longest // _NARROWEST_TILE).bit_length())]
    return [*(RowTile(max(block // width, 1), width) for width in widths), RowTile(1, step, True)]


def _launch(kernel: Kernel, x: View, others: Sequence[object], out: View, device: Device) -> None:
    if (rows := _operands.as_matrix(x)) and (result_rows := _operands.as_matrix(out)):
        x, out = rows, result_rows
    classes = tile_classes(device.target, _dtypes.BY_NAME[x.dtype])
    doublings = (max(x.shape[-1] - 1, 0) // _NARROWEST_TILE).bit_length()
    kernel(x, *others, out, tile=classes[min(doublings, len(classes) - 1)], device=device.name)


def check_rows(caller: str, dtype: DType, rank: int) -> None:
    _operands.check_dtype(caller, "x", dtype, _FLOATS)
    if rank == 0:
        raise ValueError(f"{caller}: argument 'x' must have the shape [..., N], but has rank 0")


def check_weight(dtype: DType, shape: tuple[int, ...], columns: int) -> None:
    """The extents may be PyTorch's symbols."""
    _operands.check_dtype("rms_norm", "weight", dtype, _FLOATS)
    if shape != (columns,):
        raise ValueError(
            f"rms_norm: argument 'weight' has shape {shape}, but 'x' has {columns} columns"
        )


def launch_softmax(x: Any, out: Any, device: str | None) -> Any:
    views, chosen = _operands.view_all("softmax", {"x": x, "out": out}, device)
    rows = views["x"]
    check_rows("softmax", _dtypes.BY_NAME[rows.dtype], len(rows.shape))
    out, result = _operands.result_like("softmax", x, rows, out, views.get("out"))
    _launch(_row_kernels.softmax, rows, (), result, chosen)
    return out


def launch_rms_norm(x: Any, weight: Any, eps: float, out: Any, device: str | None) -> Any:
    views, chosen = _operands.view_all("rms_norm", {"x": x, "weight": weight, "out": out}, device)
    rows, scales = views["x"], views["weight"]
    check_rows("rms_norm", _dtypes.BY_NAME[rows.dtype], len(rows.shape))
    check_weight(_dtypes.BY_NAME[scales.dtype], scales.shape, rows.shape[-1])
    eps = _operands.as_float("rms_norm", "eps", eps)
    out, result = _operands.result_like("rms_norm", x, rows, out, views.get("out"))
    _launch(_row_kernels.rms_norm, rows, (scales, eps), result, chosen)
    return out


def softmax(x: ArrayT, *, out: ArrayT | None = None, device: str | None = None) -> ArrayT:
    """`exp(x) / sum(exp(x))` over the last axis, computed in at least f32. `out` may be `x`.

    A row that holds NaN or +inf, or nothing but -inf, gives NaN.
    """
    run = launch_softmax
    if _arrays.is_torch_tensor(x):
        from . import torch

        run = torch.softmax
    result: ArrayT = run(x, out, device)
    return result


def rms_norm(
    x: ArrayT,
    weight: Any,
    eps: float = 1e-6,
    *,
    out: ArrayT | None = None,
    device: str | None = None,
) -> ArrayT:
    """`x / sqrt(mean(x**2) + eps) * weight` over the last axis, computed in at least f32.

    `weight` may have another float type, and `out` may be `x`.
    """
    run = launch_rms_norm
    if _arrays.is_torch_tensor(x):
        from . import torch

        run = torch.rms_norm
    result: ArrayT = run(x, weight, eps, out, device)
    return result


@dataclass(frozen=True)
class _Plan:
    name: str
    kernel: Kernel
    x: ArrayType
    # The arguments between `x` and `out`.
    others: dict[str, ArrayType | DType]

    def _compile(self, rank: int, tile: RowTile) -> CompiledKernel:
        rows = ArrayType(self.x.dtype, rank)
        return self.kernel._compile(rows, *self.others.values(), rows, tile=tile)

    def exported(self) -> CompiledKernel:
        if self.x.rank == 1:
            raise ValueError(
                f"{self.name}: a compiled kernel takes a vector as a matrix of one row"
            )

        def for_target(target: str) -> Any:
            tile = tile_classes(str(target), self.x.dtype)[-1]
            return self._compile(self.x.rank, tile)._for_target(target)

        return CompiledKernel(self.name, ["x", *self.others, "out"], for_target)

    def launchable(self, target: str) -> list[CompiledKernel]:
        classes = tile_classes(target, self.x.dtype)
        return [self._compile(rank, tile) for rank in {2, max(self.x.rank, 2)} for tile in classes]


def _plan_softmax(x: object) -> _Plan:
    rows = _operands.type_of_array("softmax", "x", x)
    check_rows("softmax", rows.dtype, rows.rank)
    return _Plan("softmax", _row_kernels.softmax, rows, {})


def _plan_rms_norm(x: object, weight: object, eps: object = f32) -> _Plan:
    rows = _operands.type_of_array("rms_norm", "x", x)
    scales = _operands.type_of_array("rms_norm", "weight", weight)
    check_rows("rms_norm", rows.dtype, rows.rank)
    _operands.check_dtype("rms_norm", "weight", scales.dtype, _FLOATS)
    if scales.rank != 1:
        raise ValueError(f"rms_norm: argument 'weight' has rank {scales.rank}; expected 1")
    return _Plan("rms_norm", _row_kernels.rms_norm, rows, {"weight": scales, "eps": f32})


PLANNERS[softmax] = _plan_softmax
PLANNERS[rms_norm] = _plan_rms_norm
