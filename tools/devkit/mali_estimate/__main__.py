"""Prints estimates. `tools/dev mali` runs this in the Python that has Weft and NumPy."""

import argparse
import os
import re
import subprocess
import sys
import tempfile
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

from ..workspace import DevError, say
from . import hardware, timing, trace
from .operators import MODELS, list_calls
from .shaders import compile_shader
from .trace import Launch

COLUMNS = ["      us", "arithmetic", "   cache", "    DRAM", "registers", "spills", " threads"]


def _print_row(cells: Sequence[float | None], text: str) -> None:
    numbers = ["" if cell is None else f"{cell:.0f}" for cell in cells]
    row = [number.rjust(len(name)) for number, name in zip(numbers, COLUMNS, strict=True)]
    print("  ".join([*row, text]), flush=True)


def _print_call(name: str, launches: Sequence[Launch], gpu: str, assembly: bool) -> None:
    if not launches:
        raise DevError(f"{name} launched nothing on Vulkan")
    is_timed = gpu == hardware.GPU
    # A model's layers launch the same kernels, on other arrays of the same sizes.
    repeats = Counter(map(trace.forget_places, launches))
    estimates = {launch: timing.estimate(launch) for launch in repeats if is_timed}
    total = sum(found.microseconds * repeats[launch] for launch, found in estimates.items())
    _print_row([total if is_timed else None, *[None] * (len(COLUMNS) - 1)], name)
    for launch, count in repeats.items():
        found = estimates.get(launch)
        shader = compile_shader(launch, gpu)
        times = [found.arithmetic, found.cache, found.dram] if found else [None] * 3
        text = f"  {launch.kernel} ({launch.variant})" + f", {count} times" * (count > 1)
        if found and found.counts.guesses:
            text += f"; {len(found.counts.guesses)} branches or addresses depend on data"
        threads = launch.blocks * launch.threads
        _print_row([None, *times, shader.registers, shader.spills, threads], text)
        for position, line in enumerate(shader.listing if assembly else []):
            print(f"{found.counts.runs[position]:12.0f}  {line}" if found else f"  {line}")


def _report(arguments: argparse.Namespace, folder: Path) -> None:
    os.environ.update(trace.environment(folder, arguments.gpu))
    print("  ".join([*COLUMNS, "call, and its launches (variant)"]))
    if arguments.command:
        if subprocess.run(arguments.command).returncode:
            raise DevError(f"{arguments.name} failed; in a trace, no launch computes anything")
        _print_call(arguments.name, trace.take_launches(folder), arguments.gpu, arguments.assembly)
        return
    if arguments.model not in MODELS:
        raise DevError(f"unknown model '{arguments.model}'; expected one of {', '.join(MODELS)}")
    calls = list_calls(MODELS[arguments.model])
    names = [name for name in calls if re.search(arguments.ops, name)]
    if not names:
        raise DevError(f"no call matches '{arguments.ops}'; the calls are {', '.join(calls)}")
    for name in names:
        try:
            calls[name]()
        except ValueError as error:
            raise DevError(f"'{name}' can't be estimated: {error}") from error
        # A step only adds one to the lengths.
        launches = trace.take_launches(folder, keeps_indices=name.startswith("step"))
        _print_call(name, launches, arguments.gpu, arguments.assembly)


def main() -> None:
    parser = argparse.ArgumentParser()
    parser.add_argument("--gpu", default=hardware.GPU)
    parser.add_argument("--assembly", action="store_true")
    parser.add_argument("--ops", default="")
    parser.add_argument("--model", default=next(iter(MODELS)))
    parser.add_argument("--name", default="the command")
    parser.add_argument("command", nargs="*")
    try:
        with tempfile.TemporaryDirectory() as folder:
            _report(parser.parse_args(), Path(folder))
    except (DevError, re.error) as error:
        say(f"error: {error}")
        sys.exit(1)


if __name__ == "__main__":
    main()
