"""Lets several processes share the benchmarks' cases and one GPU.

Each case goes to the first process that reaches it. They prepare side by side, and each stops the
rest while it times. Most of a run is compiling and checking, so this makes it many times shorter.
"""

import contextlib
import fcntl
import os
import signal
import subprocess
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

_Case = TypeVar("_Case")
# Names a folder that has a lock, and an empty file for each running process group and taken case.
_FOLDER = "WEFT_BENCHMARK_TURNS"


@dataclass
class Place:
    """The last case that this process reached. All processes reach a part's cases in one order."""

    part: str = ""
    number: int = 0


place = Place()


def begin(part: str) -> None:
    place.part, place.number = part, 0


def claim() -> bool:
    """Takes the next case, unless another process has."""
    place.number += 1
    if _FOLDER not in os.environ:
        return True
    try:
        Path(os.environ[_FOLDER], f"case-{place.part}-{place.number}").touch(exist_ok=False)
    except FileExistsError:
        return False
    return True


def share(cases: Iterable[_Case]) -> Iterator[_Case]:
    """The cases that fall to this process."""
    return (case for case in cases if claim())


@contextlib.contextmanager
def _lock(folder: Path) -> Iterator[None]:
    with (folder / "lock").open("a") as file:
        fcntl.flock(file, fcntl.LOCK_EX)
        yield


def _signal_others(folder: Path, number: signal.Signals) -> None:
    for group in {int(path.name) for path in folder.glob("[0-9]*")} - {os.getpgrp()}:
        with contextlib.suppress(ProcessLookupError):
            os.killpg(group, number)


@contextlib.contextmanager
def alone() -> Iterator[bool]:
    """Says whether there were others to stop. What they have queued on the GPU still runs."""
    if _FOLDER not in os.environ:
        yield False
        return
    folder = Path(os.environ[_FOLDER])
    with _lock(folder):
        _signal_others(folder, signal.SIGSTOP)
        try:
            yield True
        finally:
            _signal_others(folder, signal.SIGCONT)


def run_side_by_side(commands: Sequence[Sequence[str | Path]]) -> list[int]:
    """Gives their exit codes."""
    with tempfile.TemporaryDirectory() as name, ThreadPoolExecutor(len(commands)) as pool:
        folder = Path(name)

        def run(command: Sequence[str | Path]) -> int:
            with _lock(folder):
                child = subprocess.Popen(command, env=os.environ | {_FOLDER: name}, process_group=0)
                (folder / str(child.pid)).touch()
            code = child.wait()
            with _lock(folder):
                (folder / str(child.pid)).unlink()
                # It may have died in its turn.
                _signal_others(folder, signal.SIGCONT)
            return code

        try:
            return list(pool.map(run, commands))
        finally:
            # Ctrl-C doesn't reach other process groups.
            pool.shutdown(wait=False, cancel_futures=True)
            _signal_others(folder, signal.SIGKILL)
