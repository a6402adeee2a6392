"""Imports the quantized weights of other libraries. Each array may start with the experts."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .. import _native
from .._arrays import interop, transfer
from .._arrays.device_array import view_numpy
from .._interleave import Interleave, PackedArray
from .._native import WeightFormat
from .integers import make_format
from .packed_weight import PackedWeight
from .packing import describe_codes, finish, with_experts
from .quantized import Quantized, group_of

# Which nibble of an AWQ word holds each of its eight columns.
_AWQ_ORDER = (0, 4, 1, 5, 2, 6, 3, 7)


def check_choice(caller: str, name: str, value: object, choices: Sequence[object]) -> None:
    if value not in choices:
        expected = " or ".join(map(repr, choices))
        raise ValueError(f"{caller}: argument '{name}' is {value!r}; expected {expected}")


def read_words(caller: str, name: str, array: Any) -> NDArray[np.uint32]:
    words, dtype = transfer.read(array, caller, name)
    if not dtype.is_integer or dtype.bits != 32:
        raise TypeError(f"{caller}: argument '{name}' holds {dtype}; expected 32-bit integers")
    if words.ndim not in (2, 3):
        raise ValueError(
            f"{caller}: argument '{name}' has shape {words.shape}; expected rank 2 or 3"
        )
    return words.view(np.uint32)


def split_words(
    words: NDArray[np.uint32], bits: int, axis: int, order: Sequence[int] = ()
) -> NDArray[np.uint8]:
    """The fields of each word, laid along `axis` from the lowest or in `order`."""
    fields = [
        (words >> (bits * field)).astype(np.uint8) & ((1 << bits) - 1)
        for field in order or range(32 // bits)
    ]
    shape = list(words.shape)
    shape[axis] *= len(fields)
    return np.stack(fields, axis).reshape(shape)


def _read_gptq_zeros(qzeros: Any, bits: int, version: int) -> NDArray[np.uint8]:
    words = read_words("from_gptq", "qzeros", qzeros)
    stored, middle = split_words(words, bits, -1), 1 << (bits - 1)
    # Symmetric layers are common, and no other has all its zero points just beside the middle.
    other, its_middle = (2, middle) if version == 1 else (1, middle - 1)
    if stored.size and (stored == its_middle).all():
        raise ValueError(
            f"from_gptq: every zero point in 'qzeros' is stored as {its_middle}, as a symmetric "
            f"layer's are in version {other}, but 'version' is {version}; pass version={other}, or "
            f"set a folder's 'checkpoint_format' to {'gptq_v2' if other == 2 else 'gptq'!r}"
        )
    if version == 2:
        return stored
    # Writers subtract a one in every field from the whole word, so a 0 borrows from the next field.
    return split_words(words + np.uint32(0xFFFFFFFF // ((1 << bits) - 1)), bits, -1)


def sort_by_group(
    caller: str, format: WeightFormat, codes: NDArray[Any], scales: Any, zeros: Any, g_idx: Any
) -> Quantized:
    """As `describe_codes`, where `g_idx`, unless it is None, gives each row's group."""
    if g_idx is None:
        return describe_codes(caller, format, codes, scales, zeros)
    groups, dtype = transfer.read(g_idx, caller, "g_idx")
    if not dtype.is_integer:
        raise TypeError(f"{caller}: argument 'g_idx' holds {dtype}; expected integers")
    if groups.shape != format.shape[:-1]:
        raise ValueError(
            f"{caller}: argument 'g_idx' has shape {groups.shape}; expected {format.shape[:-1]}"
        )
    # Writers that use no act-order may leave the index at zero.
    regular = group_of(np.arange(groups.shape[-1]), format.group_size)
    is_given = groups.any(axis=-1, keepdims=True)
    groups = np.where(is_given, groups.astype(np.int64), regular)
    # A shard of the rows may keep all the groups.
    count = zeros.shape[-2] if zeros.ndim >= 2 else 1
    shape = (*format.shape[:-2], count, format.shape[-1])
    weight = describe_codes(caller, format, codes, scales, zeros, shape)
    if (outside := groups[(groups < 0) | (groups >= count)]).size:
        found = "holds" if is_given.all() else "is all zeros, so 'group_size' puts rows in group"
        raise ValueError(
            f"{caller}: argument 'g_idx' {found} {outside[0]}, but 'scales' has {count} groups"
        )
    return weight.sort_rows(with_experts(groups, format))


def without_columns(format: WeightFormat, dtype: type[np.integer[Any]]) -> NDArray[Any]:
    """Stands for codes that `Quantized.read_codes` gives."""
    return np.empty((*format.shape[:-1], 0), dtype)


def from_gptq(
    qweight: Any,
    qzeros: Any,
    scales: Any,
    g_idx: Any = None,
    *,
    bits: int,
    group_size: int,
    version: int,
    layout: str = "auto",
) -> PackedWeight:
    """A GPTQ layer, where `qweight` is `[K * bits / 32, N]` and `g_idx` gives each row's group.

    `version` is 1 for checkpoints that store each zero point less one, and otherwise 2. `qzeros` is
    None for a symmetric layer.
    """
    caller = "from_gptq"
    check_choice(caller, "bits", bits, (4, 8))
    check_choice(caller, "version", version, (1, 2))
    words = read_words(caller, "qweight", qweight)
    *experts, rows, n = words.shape
    format = make_format(caller, layout, bits, group_size, (*experts, rows * 32 // bits, n))
    if qzeros is None:
        zeros = np.full(interop.view_of(scales, caller, "scales").shape, 1 << (bits - 1), np.uint8)
    else:
        zeros = _read_gptq_zeros(qzeros, bits, version)

    def read_codes(expert: int, columns: slice) -> NDArray[np.uint8]:
        return split_words(with_experts(words, format)[expert, :, columns], bits, -2)

    weight = sort_by_group(caller, format, without_columns(format, np.uint8), scales, zeros, g_idx)
    return finish(caller, replace(weight, read_codes=read_codes), format, qweight)


def from_awq(
    qweight: Any, qzeros: Any, scales: Any, *, bits: int = 4, group_size: int, layout: str = "auto"
) -> PackedWeight:
    """An AWQ layer in the GEMM format, where `qweight` is `[K, N / 8]`."""
    caller = "from_awq"
    check_choice(caller, "bits", bits, (4,))
    words = read_words(caller, "qweight", qweight)
    zeros = split_words(read_words(caller, "qzeros", qzeros), bits, -1, _AWQ_ORDER)
    format = make_format(caller, layout, bits, group_size, (*words.shape[:-1], words.shape[-1] * 8))

    def read_codes(expert: int, columns: slice) -> NDArray[np.uint8]:
        chunk = with_experts(words, format)[expert, :, columns.start // 8 : columns.stop // 8]
        return split_words(chunk, bits, -1, _AWQ_ORDER)

    weight = describe_codes(caller, format, without_columns(format, np.uint8), scales, zeros)
    return finish(caller, replace(weight, read_codes=read_codes), format, qweight)


def read_bytes(caller: str, name: str, data: Any) -> NDArray[np.uint8]:
    if isinstance(data, bytes | bytearray | memoryview):
        return np.frombuffer(data, np.uint8)
    values, dtype = transfer.read_raw(data, caller, name)
    if not dtype.is_integer:
        raise TypeError(f"{caller}: argument '{name}' holds {dtype}; expected bytes")
    return np.ascontiguousarray(values).view(np.uint8)


def from_fastertransformer(
    data: Any,
    scales: Any,
    zeros: Any = None,
    *,
    shape: Sequence[int],
    bits: int,
    group_size: int = -1,
    layout: str = "auto",
) -> PackedWeight:
    """Signed codes that FasterTransformer has preprocessed for sm80, as a weight of `shape`.

    The rest is as in `weft.pack`, but the scales of whole columns may also be `[..., N]`.
    """
    caller = "from_fastertransformer"
    format = make_format(caller, layout, bits, group_size, tuple(shape))
    stored = make_format(caller, "fastertransformer", bits, group_size, format.shape).interleave
    raw = read_bytes(caller, "data", data).ravel()
    packed = PackedArray(raw, format.shape, f"int{bits}", Interleave._wrap(stored))
    view = interop.view_of(packed, caller, "data")
    codes = np.empty(format.shape, np.int8)
    _native.unpack_codes(view, view_numpy(codes))
    if group_size == -1 and len(interop.view_of(scales, caller, "scales").shape) == codes.ndim - 1:
        scales = scales[..., None, :]
    return finish(caller, describe_codes(caller, format, codes, scales, zeros), format, data)
