"""Tests written as RUN lines. Run some with `tools/dev exec lit -v test/FOLDER`."""

import os
import re
import shlex
import sys
from pathlib import Path

import lit.formats

root = Path(__file__).resolve().parents[1]
build = Path(os.environ.get("WEFT_BUILD_DIR", root / "build"))

config.name = "Weft"
config.test_format = lit.formats.ShTest()
config.suffixes = [".c", ".mlir", ".test"]
config.excludes = ["Inputs", "python", "run"]
config.test_source_root = str(root / "test")
config.test_exec_root = str(build / "test" / "lit")

# lit drops most variables, but the tools and the drivers need those that tools/dev sets.
config.environment = dict(os.environ)
reference = config.environment.setdefault(
    "WEFT_REFERENCE_DATA", str(root.parent / "shared" / "reference")
)
if Path(reference).is_dir():
    config.available_features.add("reference-data")

# Projects that tests build use the same compiler as Weft, and its cache.
cache = (build / "CMakeCache.txt").read_text()
toolchain = re.findall(r"^CMAKE_CXX_COMPILER(?:_LAUNCHER)?:.*", cache, re.MULTILINE)

config.substitutions += [
    ("%build", str(build)),
    ("%docs", str(root / "docs")),
    ("%examples", str(root / "examples")),
    ("%include", str(root / "include")),
    ("%inputs", str(root / "test" / "Inputs")),
    ("%python", sys.executable),
    ("%reference", reference),
    ("%toolchain", shlex.join(f"-D{setting}" for setting in toolchain)),
]

# A program that loads instrumented libraries must start with the sanitizers' runtime.
if flags := os.environ.get("WEFT_SANITIZER_FLAGS"):
    config.environment.update(CC="clang", CFLAGS=flags, CXXFLAGS=flags)
    config.substitutions.append((r"(?<= )clang(?= )", f"clang {flags}"))
