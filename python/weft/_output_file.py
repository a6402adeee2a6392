"""Writes a file whole or not at all."""

import contextlib
import errno
import os
import secrets
import stat
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO


def _copy_access(old: os.stat_result, file: int) -> None:
    """As far as this user and the file system allow."""
    for owner in (-1, old.st_uid):
        with contextlib.suppress(OSError):
            os.fchown(file, owner, old.st_gid)
    mode = old.st_mode & 0o777
    if os.fstat(file).st_gid != old.st_gid:
        # Another group gets no more than everyone had.
        mode &= 0o707 | (mode & 0o7) << 3
    with contextlib.suppress(OSError):
        os.fchmod(file, mode)


def _sync(file: BinaryIO) -> None:
    file.flush()
    try:
        os.fsync(file.fileno())
    except OSError as error:
        # Some file systems have no way to sync.
        if error.errno != errno.EINVAL:
            raise


@contextlib.contextmanager
def replacing(target: Path, old: os.stat_result | None = None) -> Iterator[BinaryIO]:
    """Readers see the old file or the new one, never a part. `old` gives its owner and mode."""
    draft = target.with_name(f".weft-{secrets.token_hex(8)}")
    descriptor = os.open(draft, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600 if old else 0o666)
    try:
        with open(descriptor, "wb") as file:
            if old:
                _copy_access(old, descriptor)
            yield file
        draft.replace(target)
    finally:
        draft.unlink(missing_ok=True)


@contextlib.contextmanager
def open_whole(path: str | os.PathLike[str]) -> Iterator[BinaryIO]:
    """For what a user keeps: after a failure, or a crash, the file is the old one or the new.

    Links are followed. What is not a regular file, such as a pipe, is written in place.
    """
    target = Path(os.path.realpath(path))
    try:
        try:
            old = os.stat(path)
        except FileNotFoundError:
            old = None
        # A link in /proc may lead to a file that has no name.
        if old and not (stat.S_ISREG(old.st_mode) and target.exists()):
            with open(path, "wb") as stream:
                yield stream
            return
        if old and not os.access(target, os.W_OK):
            raise OSError(errno.EACCES, os.strerror(errno.EACCES))
        with replacing(target, old) as file:
            yield file
            _sync(file)
    except OSError as error:
        # It may name a temporary file.
        raise OSError(error.errno, error.strerror, os.fspath(path)) from None
