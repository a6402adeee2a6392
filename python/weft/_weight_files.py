"""Saves and loads packed weights, as safetensors."""

import importlib.util
import os
from collections.abc import Mapping
from typing import Any

import numpy as np

from . import _native, _transfer
from ._compiled import FilePath
from ._device_array import view_numpy
from ._output_file import open_whole
from ._transfer import Home
from ._weights import PackedWeight

# The name of a weight that is saved alone.
_UNNAMED = ""


def _view_parts(weight: PackedWeight) -> dict[str, _native.View]:
    views = {}
    for name, (raw, dtype) in weight._read_raw().items():
        dense = np.ascontiguousarray(raw)
        strides = view_numpy(dense).strides
        address = dense.ctypes.data
        views[name] = _native.view_host(dense, address, dtype.name, raw.shape, strides, True)
    return views


def save(weights: PackedWeight | Mapping[str, PackedWeight], path: FilePath) -> None:
    """Writes a weight, or several by name. After a failure the file is as it was."""
    named = {_UNNAMED: weights} if isinstance(weights, PackedWeight) else weights
    if not isinstance(named, Mapping) or not all(
        isinstance(name, str) and isinstance(weight, PackedWeight) for name, weight in named.items()
    ):
        raise TypeError("save: argument 'weights' must be a PackedWeight, or map names to those")
    if not named or (named is weights and _UNNAMED in named):
        raise ValueError("save: argument 'weights' is empty, or has an empty name")
    parts = {name: (weight._format, _view_parts(weight)) for name, weight in named.items()}
    with open_whole(path) as file:
        _native.write_weights(parts, file.write)


def _choose_home(scale_type: str, device: str) -> Home:
    in_torch = (
        scale_type == "bf16"
        and not importlib.util.find_spec("ml_dtypes")
        and importlib.util.find_spec("torch")
    )
    return _transfer.home_on(device, Home("torch" if in_torch else "numpy"))


def load(path: FilePath, device: str = "cpu") -> Any:
    """What `save` was given: a `PackedWeight`, or a dict of them."""
    # An empty file can't be mapped.
    file = np.memmap(path, np.uint8, "r") if os.path.getsize(path) else np.empty(0, np.uint8)
    try:
        found = _native.read_weights(view_numpy(file))
    except ValueError as error:
        raise ValueError(f"load: '{os.fspath(path)}': {error}") from None
    weights = {}
    for name, (format, views) in found.items():
        home = _choose_home(views["scales"].dtype, device)
        parts = {
            part: _transfer.place_raw(*_transfer.read_raw(view, "load", part), home)
            for part, view in views.items()
        }
        weights[name] = PackedWeight(format, parts, True)
    return weights[_UNNAMED] if list(weights) == [_UNNAMED] else weights
