"""Saves and loads packed weights, as safetensors."""

import functools
import importlib.util
import os
from collections.abc import Mapping
from typing import Any

import numpy as np

from .. import _dtypes, _native
from .._arrays import transfer
from .._arrays.device_array import view_numpy
from .._arrays.transfer import Home
from .._launching.compiled import FilePath
from .._output_file import open_whole
from . import plain_tensors
from .formats import Format, parse_format
from .packed_weight import PackedWeight, place

# The name of a weight that is saved alone.
_UNNAMED = ""
_OWN_KEYS = ("weft.format:", "weft.crc32:")


def _view_parts(weight: PackedWeight) -> dict[str, _native.View]:
    views = {}
    for name, (raw, dtype) in weight._read_raw().items():
        dense = np.ascontiguousarray(raw)
        strides = view_numpy(dense).strides
        address = dense.ctypes.data
        views[name] = _native.view_host(dense, address, dtype.name, raw.shape, strides, True)
    return views


def save(
    weights: PackedWeight | Mapping[str, Any],
    path: FilePath,
    *,
    metadata: Mapping[str, str] | None = None,
) -> None:
    """Writes a weight, or weights and plain arrays by name. After a failure the file is as it was.

    `metadata` is by default that of the files from which the weights were loaded.
    """
    if isinstance(weights, PackedWeight):
        named = {_UNNAMED: weights}
    elif isinstance(weights, Mapping) and all(isinstance(name, str) for name in weights):
        named = dict(weights)
    else:
        raise TypeError(
            "save: argument 'weights' must be a PackedWeight, or map names to those and to arrays"
        )
    packed = {name: value for name, value in named.items() if isinstance(value, PackedWeight)}
    # Those for which `load` had no name to spare go back with the weight that kept them.
    arrays = {
        name: array
        for own, weight in packed.items()
        for name, array in weight._file_tensors.items()
        if own in (_UNNAMED, name)
    }
    arrays |= {name: value for name, value in named.items() if name not in packed}
    plain = {name: plain_tensors.encode(name, array) for name, array in arrays.items()}
    if not named or (weights is not packed.get(_UNNAMED) and list(packed) == [_UNNAMED]):
        raise ValueError("save: argument 'weights' is empty, or its only PackedWeight has no name")
    if metadata is None:
        metadata = {k: v for weight in packed.values() for k, v in weight._file_metadata.items()}
    for key, text in metadata.items():
        if not isinstance(key, str) or not isinstance(text, str) or key.startswith(_OWN_KEYS):
            raise ValueError(
                f"save: argument 'metadata' maps {key!r} to {text!r}; expected strings, and no key "
                f"that starts with {' or '.join(_OWN_KEYS)}"
            )
    parts = {name: (weight._text, _view_parts(weight)) for name, weight in packed.items()}
    with open_whole(path) as file:
        _native.write_weights(parts, plain, dict(metadata), file.write)


def choose_home(*dtypes: str, device: str) -> Home:
    """NumPy's, unless it lacks one of these types and PyTorch is there."""
    in_torch = (
        any(_dtypes.TRAITS[_dtypes.BY_NAME[dtype]].needs_ml_dtypes for dtype in dtypes)
        and not importlib.util.find_spec("ml_dtypes")
        and importlib.util.find_spec("torch")
    )
    return transfer.home_on(device, Home("torch" if in_torch else "numpy"))


def _read_format(name: str, text: str) -> Format:
    try:
        return parse_format(text)
    except ValueError as error:
        raise ValueError(f"the weight '{name}': {error}" if name else str(error)) from None


def load(path: FilePath, device: Any = "cpu") -> Any:
    """What `save` was given: a `PackedWeight`, or a dict of them and of the file's plain arrays."""
    # An empty file can't be mapped.
    file = np.memmap(path, np.uint8, "r") if os.path.getsize(path) else np.empty(0, np.uint8)
    if type(device).__name__ == "device":
        device = str(device)
    try:
        found, plain, metadata = _native.read_weights(view_numpy(file))
        if not found:
            raise ValueError("the file holds no packed weight; weft.save writes those")
        formats = {name: _read_format(name, text) for name, (text, _) in found.items()}
        tensors = {
            name: plain_tensors.decode(name, *entry, functools.partial(choose_home, device=device))
            for name, entry in plain.items()
        }
    except ValueError as error:
        raise ValueError(f"load: '{os.fspath(path)}': {error}") from None
    weights = {}
    for name, (_, views) in found.items():
        home = choose_home(*(view.dtype for view in views.values()), device=device)
        parts = {part: transfer.read_raw(view, "load", part) for part, view in views.items()}
        weights[name] = place("load", formats[name], parts, home)
        weights[name]._file_metadata = metadata
    if list(weights) == [_UNNAMED]:
        weights[_UNNAMED]._file_tensors = tensors
        return weights[_UNNAMED]
    for name in weights.keys() & tensors.keys():
        weights[name]._file_tensors = {name: tensors.pop(name)}
    return weights | tensors
