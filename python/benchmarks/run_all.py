"""Runs every comparison on a Hopper GPU, and writes the results as JSON and as a plot.

A part that fails is reported, and keeps what it had measured. The others still run.
"""

import argparse
import dataclasses
import importlib
import inspect
import json
import sys
import traceback
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import plot
import turns
from results import Comparison, Group, group_cases

# Modules of this folder, whose `run` yields comparisons.
PARTS = [
    "random_shapes",
    "awkward_products",
    "matmul",
    "packed",
    "weight_formats",
    "grouped",
    "grouped_peers",
    "moe",
    "linalg",
    "attention",
    "attention_serving",
    "exported",
    "vulkan",
    "fma",
    "rows",
    "user_variations",
    "user_layers",
    "decoding",
    "launch_overhead",
    "operator_overhead",
    "compile_time",
]

# The machine, and each part's comparisons.
Record = dict[str, Any]


def replace_file(path: Path, text: str) -> None:
    partial = path.with_name(f".{path.name}.partial")
    partial.write_text(text, encoding="utf-8")
    partial.replace(path)


def groups_of(record: Record) -> list[Group]:
    parts = record["parts"]
    return group_cases(Comparison(**case) for part in PARTS for case in parts.get(part, []))


def write(record: Record, folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    replace_file(folder / "hopper.json", json.dumps(record, indent=1) + "\n")
    if groups := groups_of(record):
        replace_file(folder / "hopper.svg", plot.draw(groups, record["machine"]))


def measure(parts: Sequence[str], seed: int, record: Record, folder: Path) -> list[str]:
    """Returns the parts that failed."""
    failed = []
    for part in parts:
        cases = []
        turns.begin(part)
        try:
            run = importlib.import_module(part).run
            for comparison in run(seed) if "seed" in inspect.signature(run).parameters else run():
                print(comparison, flush=True)
                cases.append(dataclasses.asdict(comparison) | {"number": turns.place.number})
                record["parts"][part] = cases
                write(record, folder)
                # Other processes may be waiting for the memory.
                importlib.import_module("torch").cuda.empty_cache()
        except Exception:
            traceback.print_exc()
            failed.append(part)
    return failed


def merge(paths: Sequence[Path]) -> Record:
    first, *others = (json.loads(path.read_bytes()) for path in paths)
    for path, record in zip(paths[1:], others, strict=True):
        if record["machine"] != first["machine"]:
            sys.exit(f"{path} is from {record['machine']}, but {paths[0]} from {first['machine']}")
        first["parts"] |= record["parts"]
    return first


def measure_side_by_side(options: argparse.Namespace) -> tuple[Record, list[str]]:
    """Each process leaves its results in a folder of its own, even if the run is cut short."""
    folders = [options.out / "jobs" / str(job) for job in range(options.jobs)]
    results = [folder / "hopper.json" for folder in folders]
    for path in results:
        path.unlink(missing_ok=True)
    commands = []
    for job, folder in enumerate(folders):
        # Starting apart, they don't all reach the largest operands at once.
        first = job * len(options.only) // options.jobs
        parts = [*options.only[first:], *options.only[:first]]
        seed = f"--seed={options.seed}"
        commands.append([sys.executable, __file__, seed, "--out", folder, "--only", *parts])
    codes = turns.run_side_by_side(commands)
    record: Record = {"machine": {}, "parts": {}}
    for found in (json.loads(path.read_bytes()) for path in results if path.exists()):
        record["machine"] = found["machine"]
        for part, cases in found["parts"].items():
            record["parts"].setdefault(part, []).extend(cases)
    for cases in record["parts"].values():
        cases.sort(key=lambda case: case["number"])
    return record, [f"some of job {job}" for job, code in enumerate(codes) if code]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    choice = parser.add_mutually_exclusive_group()
    choice.add_argument("--only", nargs="+", choices=PARTS, default=PARTS, help="parts to run")
    choice.add_argument(
        "--draw", nargs="+", type=Path, metavar="JSON", help="merge earlier results, with no GPU"
    )
    parser.add_argument("--out", type=Path, default=Path(), help="for hopper.json and hopper.svg")
    parser.add_argument("--seed", type=int, default=0, help="choose a new one after tuning")
    parser.add_argument("--jobs", type=int, default=1, help="processes; one is timed at a time")
    options = parser.parse_args()

    failed = []
    if options.draw:
        record = merge(options.draw)
        write(record, options.out)
    elif options.jobs > 1:
        record, failed = measure_side_by_side(options)
        write(record, options.out)
    else:
        # Only this needs PyTorch.
        record = {"machine": importlib.import_module("timing").describe_machine(), "parts": {}}
        print(record["machine"], flush=True)
        failed = measure(options.only, options.seed, record, options.out)
    print("", *groups_of(record), sep="\n")
    if failed:
        sys.exit(f"these parts failed: {', '.join(failed)}")


if __name__ == "__main__":
    main()
