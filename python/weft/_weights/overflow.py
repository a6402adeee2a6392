"""Finds the element types that a weight's values may overflow or underflow, from its scales."""

import weakref
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from .._arrays import interop, transfer
from .._arrays.device_array import DeviceArray
from .._dtypes import DType, bf16, f16, f32
from . import small_floats
from .encoding import Encoding
from .parts import WHOLE, Part

# A scale that is rounded to f16 before it multiplies a code may gain a last place.
_LARGEST = {f16: 65504.0 * (1 - 2.0**-10), bf16: 3.38e38, f32: 3.4e38}
_LEAST_NORMAL_F16 = 2.0**-14
# Scales are widened this many rows at a time, which bounds the memory of loading a model.
_WIDENED_ROWS = 16


class _Finding(NamedTuple):
    # For each array of scales, its identity, and its count of writes if it has one.
    versions: list[tuple[int, int | None]]
    encoding: Encoding
    types: tuple[DType, ...]


# By the identity of the first array of scales.
_findings: dict[int, _Finding] = {}


def list_scales(encoding: Encoding) -> list[Part]:
    return [part for part in encoding.parts if part.dtype.is_float and not part.holds_codes]


def _find_peaks(part: Part, array: Any, n: int) -> NDArray[np.float64]:
    raw, dtype = transfer.read_raw(array, "PackedWeight", part.name)
    if small_floats.is_small_float(part.dtype):
        peaks = small_floats.find_peaks(raw, part.dtype, -2)
    else:
        peaks = np.zeros((*raw.shape[:-2], raw.shape[-1]))
        for start in range(0, raw.shape[-2], _WIDENED_ROWS):
            rows = transfer.from_raw(raw[..., start : start + _WIDENED_ROWS, :], dtype)
            peaks = np.fmax(peaks, np.fmax.reduce(np.abs(rows, dtype=np.float32), axis=-2))
    return peaks[..., np.arange(n) // (max(n, 1) if part.columns == WHOLE else part.columns)]


def find_types(encoding: Encoding, arrays: Mapping[str, Any], n: int) -> tuple[DType, ...]:
    if not encoding.is_bounded:
        return (f16,)
    scales = list_scales(encoding)
    with np.errstate(all="ignore"):
        bounds = encoding.bound({p.name: _find_peaks(p, arrays[p.name], n) for p in scales})
    if bounds is None:
        return (f16,)
    largest = float(np.fmax.reduce(bounds, axis=None, initial=0))
    types = tuple(dtype for dtype, limit in _LARGEST.items() if largest > limit)
    # A tiny group is lost beside its column's others anyway, and f16 holds its own multiples.
    least = float(np.min(bounds, initial=np.inf, where=bounds > 0))
    underflows = least < _LEAST_NORMAL_F16 and any(part.dtype is not f16 for part in scales)
    return types or ((f16,) if underflows else ())


def _get_version(array: Any) -> tuple[int, int | None]:
    if isinstance(array, DeviceArray):
        return id(array), array._watch.writes
    is_counted = interop.is_torch_tensor(array) and not array.is_inference()
    return id(array), array._version if is_counted else None


def track_types(
    encoding: Encoding, arrays: Mapping[str, Any], n: int, scales: tuple[Any, ...]
) -> tuple[DType, ...]:
    """The same for `scales` that may change. Reading a device's waits, so that is seldom done."""
    if not scales:
        return find_types(encoding, arrays, n)
    first, versions = scales[0], list(map(_get_version, scales))
    known = _findings.get(id(first))
    if known and (known.versions, known.encoding) == (versions, encoding):
        return known.types
    view = interop.view_of(first, "PackedWeight", "scales")
    if view.device is None or not encoding.is_bounded:
        return find_types(encoding, arrays, n)
    if interop.is_capturing() or (view.is_foreign and not interop.is_torch_tensor(first)):
        return known.types if known else ()
    if not known:
        weakref.finalize(first, _findings.pop, id(first), None)
    known = _findings[id(first)] = _Finding(versions, encoding, find_types(encoding, arrays, n))
    return known.types
