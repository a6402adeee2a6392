"""Packs the tests that run kernels, for a GPU machine that has no MLIR."""

import shutil
import tempfile
from pathlib import Path

from . import toolchain
from .build import build
from .workspace import BUILD, DIST, ROOT, run, say

NAME = "weft-gpu-tests"
TOOLS = ["weft-compile", "weft-opt", "weft-run"]
CONTENTS = [
    "LICENSE",
    "docs/compiling.md",
    "examples",
    "pytest.ini",
    "python/benchmarks",
    "test/conftest.py",
    "test/run",
]
RUN_SCRIPT = """\
#!/bin/sh
# `./run` runs the tests, `./run -OPTION...` passes options to pytest, and `./run CMD...` runs CMD.
cd "$(dirname "$0")" || exit
export PATH="$PWD/bin:$PATH"
case "${1:--}" in
-*) exec python3 -m pytest test/run "$@" ;;
*) exec "$@" ;;
esac
"""


def _lay_out(folder: Path, strip: str) -> None:
    (folder / "bin").mkdir(parents=True)
    run(strip, BUILD / "bin" / "weft-multicall", "-o", folder / "bin" / "weft-multicall")
    run(strip, BUILD / "bin" / "weft-profile", "-o", folder / "bin" / "weft-profile")
    for tool in TOOLS:
        (folder / "bin" / tool).symlink_to("weft-multicall")
    for name in CONTENTS:
        source, copy = ROOT / name, folder / name
        copy.parent.mkdir(parents=True, exist_ok=True)
        if source.is_dir():
            shutil.copytree(source, copy, ignore=shutil.ignore_patterns("__pycache__"))
        elif source.exists():
            shutil.copy(source, copy)
    (folder / "run").write_text(RUN_SCRIPT)
    (folder / "run").chmod(0o755)


def gpu_pack() -> None:
    strip, tar, xz = toolchain.require("llvm-strip", "tar", "xz")
    build("weft-multicall", "weft-profile")
    DIST.mkdir(exist_ok=True)
    archive = DIST / f"{NAME}.tar.xz"
    with tempfile.TemporaryDirectory(dir=DIST) as scratch:
        _lay_out(Path(scratch, NAME), strip)
        partial = Path(scratch, archive.name)
        run(tar, "-C", scratch, "-I", f"{xz} -0 -T0", "-cf", partial, NAME)
        partial.replace(archive)
    say(
        f"Wrote {archive.relative_to(ROOT)} ({archive.stat().st_size / 1e6:.0f} MB). "
        f"On the GPU machine: tar xf {archive.name} && {NAME}/run"
    )
