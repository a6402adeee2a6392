"""Builds everything with AddressSanitizer and UBSan, and runs the tests against that build."""

import re
import shutil
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

from . import suite, toolchain
from .build import build
from .workspace import BUILD, ROOT, say

FOLDER = BUILD / "sanitize"
# Reports go to files, so that a test which expects a tool to fail can't hide one.
REPORTS = FOLDER / "reports"
REPORTS_SHOWN = 5
SUPPRESSIONS = Path(__file__).with_name("leaks.supp")
PYTEST_FOLDERS = [ROOT / "test" / "python", ROOT / "test" / "run"]


def _environment() -> dict[str, str]:
    env = toolchain.environment(FOLDER)
    log = f"log_path='{REPORTS}/report'"
    options = {
        # LLVM's allocators poison memory in inline code. The copies of that code in the LLVM
        # libraries, which are not instrumented, hand the memory out without unpoisoning it.
        "ASAN_OPTIONS": f"{log}:allow_user_poisoning=0",
        "LSAN_OPTIONS": f"suppressions='{SUPPRESSIONS}':print_suppressions=0",
        "UBSAN_OPTIONS": f"{log}:print_stacktrace=1",
    }
    for name, value in options.items():
        env[name] = f"{value}:{env.get(name, '')}"
    # Python's own pools would hide the lifetimes of its objects.
    env["PYTHONMALLOC"] = "malloc"
    env["WEFT_BUILD_DIR"] = str(FOLDER)
    cache = (FOLDER / "CMakeCache.txt").read_text()
    env.update(re.findall(r"^(WEFT_SANITIZER_\w+):\w+=(.*)", cache, re.MULTILINE))
    return env


def _is_for_pytest(path: Path) -> bool:
    return any(path.is_relative_to(folder) for folder in PYTEST_FOLDERS)


def sanitize(paths: Sequence[Path]) -> bool:
    """Runs the tests in `paths`, or all. Any report is a failure, whatever its test made of it."""
    suite.install_test_tools()
    build(folder=FOLDER, options=[f"-DCMAKE_PROJECT_INCLUDE={ROOT}/cmake/WeftSanitize.cmake"])
    shutil.rmtree(REPORTS, ignore_errors=True)
    REPORTS.mkdir()

    paths = [path.resolve() for path in paths] or [ROOT / "test", *PYTEST_FOLDERS]
    runner = suite.Runner(FOLDER, _environment())
    counts: Counter[str] = Counter()
    if for_lit := [path for path in paths if not _is_for_pytest(path)]:
        counts += runner.lit(*for_lit)
    if for_pytest := [path for path in paths if _is_for_pytest(path)]:
        counts += runner.pytest(*for_pytest)

    reports = sorted(REPORTS.iterdir())
    for report in reports[:REPORTS_SHOWN]:
        say(report.read_text(errors="replace"))
    print(f"{suite.summarize(counts)}; {len(reports)} sanitizer reports in {REPORTS}")
    return not counts["failed"] and not reports
