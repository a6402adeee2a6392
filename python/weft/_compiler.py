"""Runs the compiler, through the disk cache."""

import enum
import warnings
from typing import NamedTuple

from . import _cache, _native
from ._errors import CompileError, CompileWarning, Location


class Output(enum.IntEnum):
    """The compiler's `weft::Output`."""

    BUNDLE = 0
    GUARDS = 1
    PTX = 2
    SPIRV = 3
    REPORT = 6


# By `MlirDiagnosticSeverity`.
_SEVERITIES = ("error", "warning", "note", "remark")


class Source(NamedTuple):
    """MLIR text or bytecode, and the kernel to take from it; none means all."""

    code: bytes
    kernel: str = ""
    file: str = "<mlir>"


def run(
    source: Source, target: str, output: Output, variant: str | int = "", placements: str = ""
) -> bytes:
    if not isinstance(target, str):
        raise TypeError(f"argument 'target' must be a string such as 'sm_90a', not {target!r}")
    options = (source.file, target, int(output), source.kernel, str(variant), placements)
    key = _cache.make_key(source.code, repr(options).encode())
    if (cached := _cache.load(key)) is not None:
        return cached

    result, diagnostics = _native.compile(source.code, *options)
    messages = [(_SEVERITIES[d[0]], Location(d[1], d[2], d[3]), d[4]) for d in diagnostics]
    text = "\n".join(place.describe(severity, message) for severity, place, message in messages)
    if result is None:
        place = next(place for severity, place, _ in messages if severity == "error")
        raise CompileError(text, place.file or None, place.line or None)
    if text:
        first = messages[0][1]
        warnings.warn_explicit(text, CompileWarning, first.file, first.line)
    _cache.store(key, result)
    return result
