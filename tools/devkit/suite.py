"""Runs the linters and every test, and adds up the results."""

import subprocess
from collections import Counter
from xml.etree import ElementTree

from . import mali_driver, recent_vulkan, toolchain
from .build import build
from .lint import lint
from .workspace import BUILD, JOBS, ROOT, say


def _run_tests(report_flag: str, *command: str) -> Counter[str]:
    """Runs a test runner that writes a JUnit report, and counts its tests by outcome."""
    report = BUILD / f"{command[0]}.xml"
    report.unlink(missing_ok=True)
    result = subprocess.run(
        [*command, f"{report_flag}={report}"], cwd=ROOT, env=toolchain.environment()
    )
    counts: Counter[str] = Counter()
    for case in ElementTree.parse(report).iter("testcase") if report.exists() else []:
        tags = {child.tag for child in case}
        if tags & {"failure", "error"}:
            counts["failed"] += 1
        else:
            counts["skipped" if "skipped" in tags else "passed"] += 1
    if result.returncode and not counts["failed"]:
        say(f"{command[0]} exited with status {result.returncode}")
        counts["failed"] += 1
    return counts


def test() -> bool:
    toolchain.require("clang-format", "clang-tidy", "FileCheck", "not", "spirv-val")
    toolchain.install_ptxas()
    recent_vulkan.install()
    if mali_driver.can_install():
        mali_driver.install()
    else:
        say("Without Debian's apt, the tests on Mesa's Mali driver will be skipped")
    build()
    linters = lint([])
    counts = Counter("passed" if passed else "failed" for passed in linters.values())
    counts += _run_tests("--xunit-xml-output", "lit", "-sv", f"-j{JOBS}", "test")
    counts += _run_tests("--junit-xml", "pytest", "-q", f"-n{JOBS}")
    if failed := [name for name, passed in linters.items() if not passed]:
        say(f"Failed linters: {', '.join(failed)}")
    print(f"{counts['passed']} passed, {counts['failed']} failed, {counts['skipped']} skipped")
    return not counts["failed"]
