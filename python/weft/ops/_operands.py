"""Checks and reshapes the arrays that an operator is given."""

import itertools
import math
from collections.abc import Collection, Mapping
from typing import Any

from .. import _arrays, _dtypes
from .._devices import choose_device
from .._dtypes import ArrayType, DType
from .._kernel import type_of
from .._native import Device, View


def view_all(
    caller: str, arrays: Mapping[str, Any], device: str | None, optional: Collection[str] = ("out",)
) -> tuple[dict[str, View], Device]:
    """Leaves out the optional arrays that are None. The device is the one that runs the call."""
    views = {
        name: _arrays.view_of(value, caller, name)
        for name, value in arrays.items()
        if value is not None or name not in optional
    }
    return views, choose_device(caller, views, device)


def type_of_view(view: View) -> ArrayType:
    return ArrayType(_dtypes.BY_NAME[view.dtype], len(view.shape))


def type_of_array(caller: str, name: str, value: object) -> ArrayType:
    found = type_of(value, caller, name)
    if not isinstance(found, ArrayType):
        raise TypeError(f"{caller}: argument '{name}' must be an array or an ArrayType")
    return found


def check_dtype(caller: str, name: str, found: DType, accepted: Collection[DType]) -> None:
    if found not in accepted:
        *others, last = map(str, accepted)
        wanted = f"{', '.join(others)} or {last}" if others else last
        raise TypeError(f"{caller}: argument '{name}' holds {found}; expected {wanted}")


def as_float(caller: str, name: str, value: Any) -> float:
    if isinstance(value, str) or hasattr(value, "__dlpack__") or not hasattr(value, "__float__"):
        raise TypeError(f"{caller}: argument '{name}' must be a number, not {value!r}")
    return float(value)


def result_like(
    caller: str, model: Any, view: View, out: Any, given: View | None
) -> tuple[Any, View]:
    """`out` and its view `given`, or else a new array, with the type and shape of `model`."""
    if given is None:
        out = _arrays.empty_like(model, view.shape, _dtypes.BY_NAME[view.dtype])
        return out, _arrays.view_of(out, caller, "out")
    if given.dtype != view.dtype:
        raise TypeError(f"{caller}: argument 'out' holds {given.dtype}; expected {view.dtype}")
    if given.shape != view.shape:
        raise ValueError(f"{caller}: argument 'out' has shape {given.shape}; expected {view.shape}")
    return out, given


def as_matrix(view: View) -> View | None:
    """The same elements with all the leading dimensions merged, if their strides allow."""
    shape, strides = view.shape, view.strides
    if len(shape) == 2:
        return view
    rows = math.prod(shape[:-1])
    leading = [(n, stride) for n, stride in zip(shape[:-1], strides, strict=False) if n != 1]
    for (_, outer), (extent, inner) in itertools.pairwise(leading):
        if rows and outer != extent * inner:
            return None
    return view.restride((rows, shape[-1]), (leading[-1][1] if leading else 0, strides[-1]))
