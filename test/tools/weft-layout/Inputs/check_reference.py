"""Compares weft-layout with CuTe's answers. Takes the folder of reference data."""

import json
import re
import subprocess
import sys
from pathlib import Path


def load(name):
    lines = (Path(sys.argv[1]) / f"{name}.jsonl").read_text().splitlines()
    return [json.loads(line) for line in lines]


def run(*arguments, text=None):
    command = ["weft-layout", *arguments]
    done = subprocess.run(command, input=text, capture_output=True, text=True, check=True)
    return done.stdout.splitlines()


def batch(expressions, *options):
    return run("--batch", *options, text="\n".join(expressions))


def without_unit_strides(result):
    """The stride of a mode of size 1 means nothing."""
    if not re.fullmatch(r"[\d(),]+:[\d(),]+", result):
        return result
    shape, stride = result.split(":")
    sizes = iter(re.findall(r"\d+", shape))
    return shape, re.sub(r"\d+", lambda match: "0" if next(sizes, "") == "1" else match[0], stride)


def spaced(numbers):
    return " ".join(map(str, numbers))


def check_layouts(cases):
    for case, found in zip(cases, batch(case["expr"] for case in cases), strict=True):
        assert without_unit_strides(found) == without_unit_strides(case["result"]), (case, found)


def check_invalid(cases):
    reasons = {"single_mode": "along mode", "across_modes": "fit alone but not together"}
    for case, found in zip(cases, batch(case["expr"] for case in cases), strict=True):
        assert found.startswith("error: column 1: cannot compose"), (case, found)
        assert reasons[case["reason"]] in found, (case, found)


def check_swizzles(cases):
    expressions = [
        "composition(swizzle({},{},{}), {})".format(*case["swizzle"], case["layout"])
        for case in cases
    ]
    for case, found in zip(cases, batch(expressions, "--offsets"), strict=True):
        assert found == spaced(case["offsets"]), (case["swizzle"], case["layout"])


def check_fragments(cases):
    for case in cases:
        assert run(case["layout"], "--offsets") == [spaced(case["indices"])], case["layout"]
        m, n, k = case["mnk"]
        rows, columns = {"A": (m, k), "B": (n, k), "C": (m, n)}[case["matrix"]]
        table = run(case["layout"], "--tile", f"{rows}x{columns}")[3:]
        cells = [line.split("|")[1].split() for line in table]
        for slot, index in enumerate(case["indices"]):
            value, thread = divmod(slot, case["threads"])
            assert cells[index % rows][index // rows] == f"T{thread}/V{value}", case["layout"]


CHECKS = {
    "cute_layouts": check_layouts,
    "cute_invalid": check_invalid,
    "cute_swizzles": check_swizzles,
    "mma_fragments": check_fragments,
}

for name, check in CHECKS.items():
    cases = load(name)
    assert cases, f"{name} is empty"
    check(cases)
    print(f"{name}: {len(cases)} cases agree")
