"""Scaled dot-product attention."""

from dataclasses import dataclass
from typing import Any, NamedTuple, TypeVar

import numpy as np

from .. import _arrays
from .._compiled import CompiledKernel
from .._dtypes import ArrayType, DType, bf16, f16, f32, i32, i64
from .._native import View
from . import _attention_kernel, _operands
from ._attention_kernel import LEAST_SCALE, WIDTHS, AttentionTile, tile_classes
from ._registry import PLANNERS

ArrayT = TypeVar("ArrayT")
Shape = tuple[int, ...]

_CALLER = "attention"
# It must stay finite in f32 when the kernel changes the exponent's base.
_MOST_SCALE = 1e38


def check_dtypes(q: DType, k: DType, v: DType, kv_lengths: DType | None) -> None:
    _operands.check_dtype(_CALLER, "q", q, (f16, bf16, f32))
    _operands.check_dtype(_CALLER, "k", k, (q,))
    _operands.check_dtype(_CALLER, "v", v, (q,))
    if kv_lengths:
        _operands.check_dtype(_CALLER, "kv_lengths", kv_lengths, (i32, i64))


def _check_rank(name: str, rank: int) -> None:
    wanted = "[batch]" if name == "kv_lengths" else "[batch, heads, length, head_dim]"
    if rank != wanted.count(",") + 1:
        raise ValueError(
            f"attention: argument '{name}' must have the shape {wanted}, but has rank {rank}"
        )


def _check_head_size(size: int) -> None:
    if size > WIDTHS[-1]:
        raise ValueError(f"attention: the head size is {size}, but at most {WIDTHS[-1]} fits")


def check_shapes(q: Shape, k: Shape, v: Shape, kv_lengths: Shape | None) -> None:
    """The extents may be PyTorch's symbols."""
    for name, shape in (("q", q), ("k", k), ("v", v)):
        _check_rank(name, len(shape))
    if k[0] != q[0] or k[3] != q[3]:
        raise ValueError(
            f"attention: argument 'k' has shape {k}, but needs the batch and head size of 'q', {q}"
        )
    if v != k:
        raise ValueError(f"attention: argument 'v' has shape {v}, but 'k' has {k}")
    if q[1] != 0 and (k[1] == 0 or q[1] % k[1] != 0):
        raise ValueError(f"attention: the {k[1]} heads of 'k' don't divide the {q[1]} of 'q'")
    if kv_lengths is not None and kv_lengths != q[:1]:
        raise ValueError(
            f"attention: argument 'kv_lengths' has shape {kv_lengths}, but the batch is {q[0]}"
        )
    _check_head_size(q[3])


def _check_lengths_on_host(kv_lengths: Any, keys: int) -> None:
    lengths = kv_lengths if isinstance(kv_lengths, np.ndarray) else np.from_dlpack(kv_lengths)
    if (wrong := lengths[(lengths < 0) | (lengths > keys)]).size:
        raise ValueError(
            f"attention: argument 'kv_lengths' holds {wrong[0]}; expected 0 to {keys}, the length "
            "of 'k'"
        )


class _Call(NamedTuple):
    device: str
    tile: AttentionTile
    default_scale: float


@_operands.remembering
def _prepare(
    device: str | None, q: View, k: View, v: View, lengths: View | None, out: View
) -> _Call:
    chosen = _operands.choose_device_for(
        _CALLER, device, q=q, k=k, v=v, kv_lengths=lengths, out=out
    )
    dtype_of = _operands.dtype_of
    check_dtypes(dtype_of(q), dtype_of(k), dtype_of(v), dtype_of(lengths) if lengths else None)
    check_shapes(q.shape, k.shape, v.shape, lengths.shape if lengths else None)
    _operands.check_out(_CALLER, out, q)
    *_, count, head_size = q.shape
    many, few = tile_classes(chosen.target, dtype_of(q), head_size)
    return _Call(chosen.name, few if count <= few.queries else many, max(head_size, 1) ** -0.5)


def launch(
    q: Any, k: Any, v: Any, kv_lengths: Any, causal: bool, scale: Any, out: Any, device: str | None
) -> Any:
    queries, keys = _arrays.view_of(q, _CALLER, "q"), _arrays.view_of(k, _CALLER, "k")
    values = _arrays.view_of(v, _CALLER, "v")
    lengths = None if kv_lengths is None else _arrays.view_of(kv_lengths, _CALLER, "kv_lengths")
    if out is None:
        out = _arrays.empty_like(q, queries.shape, _operands.dtype_of(queries))
    result = _arrays.view_of(out, _CALLER, "out")
    call = _prepare(device, queries, keys, values, lengths, result)
    if lengths and lengths.device is None:
        _check_lengths_on_host(kv_lengths, keys.shape[2])
    if scale is None:
        scale = call.default_scale
    elif not abs(scale := _operands.as_float(_CALLER, "scale", scale)) <= _MOST_SCALE:
        raise ValueError(f"attention: argument 'scale' must be finite in f32, not {scale}")
    _attention_kernel.attention(
        *(queries, keys, values, lengths, scale, result),
        causal=bool(causal),
        positive_scale=scale >= LEAST_SCALE,
        tile=call.tile,
        device=call.device,
    )
    return out


def attention(
    q: ArrayT,
    k: Any,
    v: Any,
    *,
    causal: bool = False,
    scale: float | None = None,
    kv_lengths: Any = None,
    out: ArrayT | None = None,
    device: str | None = None,
) -> ArrayT:
    """`softmax(q @ k.T * scale) @ v`, for shapes `[batch, heads, length, head_dim]`.

    `k` and `v` may have fewer heads than `q`; head `h` then uses their head `h // (Hq / Hkv)`.
    `kv_lengths` gives each sequence its own number of keys, `Lk`. With `causal`, query `i` sees the
    keys up to `i + Lk - Lq`. A query that sees none gives zero. `scale` defaults to
    `head_dim ** -0.5`.
    """
    run = launch
    if _arrays.has_torch_tensor(q, k, v, kv_lengths, out):
        from . import _torch_ops

        run = _torch_ops.attention
    result: ArrayT = run(q, k, v, kv_lengths, causal, scale, out, device)
    return result


@dataclass(frozen=True)
class _Plan:
    q: ArrayType
    kv_lengths: ArrayType | None
    causal: bool
    positive_scale: bool
    head_size: int

    def _compile(self, tile: AttentionTile, positive_scale: bool) -> CompiledKernel:
        arguments = (self.q, self.q, self.q, self.kv_lengths, f32, self.q)
        return _attention_kernel.attention._compile(
            *arguments, causal=self.causal, positive_scale=positive_scale, tile=tile
        )

    def exported(self) -> CompiledKernel:
        def for_target(target: str) -> Any:
            tile = tile_classes(str(target), self.q.dtype, self.head_size)[0]
            # A scale is not checked before a launch from C, so this takes any.
            return self._compile(tile, False)._for_target(target)

        names = ["q", "k", "v", *["kv_lengths"] * bool(self.kv_lengths), "scale", "out"]
        return CompiledKernel(_CALLER, names, for_target)

    def launchable(self, target: str) -> list[CompiledKernel]:
        classes = tile_classes(target, self.q.dtype, self.head_size)
        return [self._compile(tile, self.positive_scale) for tile in classes]


def _plan(
    q: object,
    k: object,
    v: object,
    *,
    causal: bool = False,
    scale: object = None,
    kv_lengths: object = None,
    head_dim: int | None = None,
) -> _Plan:
    given = {"q": q, "k": k, "v": v} | ({} if kv_lengths is None else {"kv_lengths": kv_lengths})
    types = {name: _operands.type_of_array(_CALLER, name, value) for name, value in given.items()}
    for name, type in types.items():
        _check_rank(name, type.rank)
    lengths = types.get("kv_lengths")
    check_dtypes(
        types["q"].dtype, types["k"].dtype, types["v"].dtype, lengths.dtype if lengths else None
    )
    if head_dim is None and isinstance(q, ArrayType):
        raise TypeError(
            "attention: tiles depend on the head size; with an ArrayType pass 'head_dim'"
        )
    if head_dim is None:
        head_dim = _arrays.view_of(q, _CALLER, "q").shape[-1]
    _check_head_size(head_dim)
    positive_scale = not isinstance(scale, int | float) or scale >= LEAST_SCALE
    return _Plan(types["q"], lengths, bool(causal), positive_scale, head_dim)


PLANNERS[attention] = _plan
