"""Operators over the last axis."""

from dataclasses import dataclass
from typing import Any, NamedTuple, TypeVar

from .. import _arrays
from .._compiled import CompiledKernel
from .._dtypes import ArrayType, DType, bf16, f16, f32, f64
from .._kernel import Kernel
from .._native import View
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
# With more, strided rows spill from Mali's 64 registers.
_OTHER_SIZES = _Sizes(256, 1024, 1024)
# A step holds a part of the weight too, and shifts both if they are not aligned.
_MALI_NORM_SIZES = _Sizes(256, 1024, 512)


def tile_classes(operator: str, target: str, dtype: DType) -> list[RowTile]:
    """Widths double, so few are ever compiled. The last takes rows of any length."""
    sizes = _CUDA_SIZES if target.startswith("sm_") else _OTHER_SIZES
    if operator == "rms_norm" and target.startswith("mali"):
        sizes = _MALI_NORM_SIZES
    block, longest, step = (size // 2 if dtype is f64 else size for size in sizes)
    widths = [_NARROWEST_TILE << n for n in range((longest // _NARROWEST_TILE).bit_length())]
    return [*(RowTile(max(block // width, 1), width) for width in widths), RowTile(1, step, True)]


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


class _Call(NamedTuple):
    device: str
    tile: RowTile
    # The shape and strides of `x` and of `out`, if their leading dimensions merge.
    matrices: list[tuple[tuple[int, ...], tuple[int, ...]]]


@_operands.remembering
def _prepare(device: str | None, x: View, weight: View | None, out: View) -> _Call:
    caller, dtype = "rms_norm" if weight else "softmax", _operands.dtype_of(x)
    chosen = _operands.choose_device_for(caller, device, x=x, weight=weight, out=out)
    check_rows(caller, dtype, len(x.shape))
    if weight:
        check_weight(_operands.dtype_of(weight), weight.shape, x.shape[-1])
    _operands.check_out(caller, out, x)

    *held, looping = tile_classes(caller, chosen.target, dtype)
    tile = next((tile for tile in held if tile.columns >= x.shape[-1]), looping)
    matrices = [(m.shape, m.strides) for m in map(_operands.as_matrix, (x, out)) if m]
    return _Call(chosen.name, tile, matrices if len(matrices) == 2 and len(x.shape) != 2 else [])


def _launch(
    kernel: Kernel, x: Any, weight: View | None, eps: float, out: Any, device: str | None
) -> Any:
    rows = _arrays.view_of(x, kernel._name, "x")
    if out is None:
        out = _arrays.empty_like(x, rows.shape, _operands.dtype_of(rows))
    result = _arrays.view_of(out, kernel._name, "out")
    call = _prepare(device, rows, weight, result)
    if call.matrices:
        rows, result = rows.restride(*call.matrices[0]), result.restride(*call.matrices[1])
    kernel(rows, *((weight, eps) if weight else ()), result, tile=call.tile, device=call.device)
    return out


def launch_softmax(x: Any, out: Any, device: str | None) -> Any:
    return _launch(_row_kernels.softmax, x, None, 0.0, out, device)


def launch_rms_norm(x: Any, weight: Any, eps: float, out: Any, device: str | None) -> Any:
    scales = _arrays.view_of(weight, "rms_norm", "weight")
    eps = _operands.as_float("rms_norm", "eps", eps)
    return _launch(_row_kernels.rms_norm, x, scales, eps, out, device)


def softmax(x: ArrayT, *, out: ArrayT | None = None, device: str | None = None) -> ArrayT:
    """`exp(x) / sum(exp(x))` over the last axis, computed in at least f32. `out` may be `x`.

    A row that holds NaN or +inf, or nothing but -inf, gives NaN.
    """
    run = launch_softmax
    if _arrays.has_torch_tensor(x, out):
        from . import _torch_ops

        run = _torch_ops.softmax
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
    if _arrays.has_torch_tensor(x, weight, out):
        from . import _torch_ops

        run = _torch_ops.rms_norm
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
            tile = tile_classes(self.name, str(target), self.x.dtype)[-1]
            return self._compile(self.x.rank, tile)._for_target(target)

        return CompiledKernel(self.name, ["x", *self.others, "out"], for_target)

    def launchable(self, target: str) -> list[CompiledKernel]:
        classes = tile_classes(self.name, target, self.x.dtype)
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
