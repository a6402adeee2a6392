"""Errors and warnings that point at a line of source."""

import linecache
from typing import NamedTuple


class Location(NamedTuple):
    file: str
    line: int
    column: int

    def describe(self, severity: str, message: str) -> str:
        """A diagnostic, followed by the line that it points at."""
        if not self.line:
            return f"{severity}: {message}"
        text = f"{self.file}:{self.line}:{self.column}: {severity}: {message}"
        if source := linecache.getline(self.file, self.line).rstrip():
            # Python and MLIR both count columns in bytes of UTF-8.
            before = source.encode(errors="replace")[: max(self.column - 1, 0)]
            indent = "".join(c if c == "\t" else " " for c in before.decode(errors="ignore"))
            text += f"\n{source}\n{indent}^"
        return text


class CompileError(ValueError):
    """A kernel can't be compiled for these argument types or this target."""

    def __init__(
        self, message: str, filename: str | None = None, lineno: int | None = None
    ) -> None:
        super().__init__(message)
        self.filename = filename
        self.lineno = lineno


class CompileWarning(UserWarning):
    """A kernel compiles, but is likely to be slow."""
