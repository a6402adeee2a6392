"""The checkout's folders, and running programs in it."""

import contextlib
import fcntl
import os
import shlex
import subprocess
import sys
from collections.abc import Iterator, Mapping
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
BUILD = ROOT / "build"
DIST = ROOT / "dist"
VENV = BUILD / "venv"
PYTHON = VENV / "bin" / "python"
JOBS = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


class DevError(Exception):
    """A failure that is shown to the user without a traceback."""


def say(message: str) -> None:
    """Reports progress. Standard output belongs to the program that `exec` runs."""
    print(message, file=sys.stderr, flush=True)


def run(*command: str | Path, env: Mapping[str, str] | None = None) -> None:
    """Runs a step that must succeed, with its output as progress."""
    if subprocess.run(command, cwd=ROOT, env=env, stdout=sys.stderr).returncode:
        raise DevError(f"this command failed: {shlex.join(map(str, command))}")


def _inherited_descriptor(path: Path) -> int | None:
    for name in os.listdir("/dev/fd"):
        with contextlib.suppress(OSError):
            if os.path.samestat(os.fstat(int(name)), path.stat()):
                return int(name)
    return None


@contextlib.contextmanager
def build_lock() -> Iterator[None]:
    """Keeps two commands from using the build folder at once, which Ninja does not survive.

    A lock that is held already, here or as in `flock build/lock tools/dev ...`, is shared.
    """
    BUILD.mkdir(exist_ok=True)
    path = BUILD / "lock"
    if _inherited_descriptor(path) is not None:
        yield
        return
    with path.open("a") as file:
        try:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            say("Waiting for another command to finish with the build folder")
            fcntl.flock(file, fcntl.LOCK_EX)
        yield
