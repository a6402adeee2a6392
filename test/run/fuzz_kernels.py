"""Compares generated kernels with the CPU reference, and shrinks each kind of failure to a file."""

import argparse
import os
import sys
import time
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from differential.runner import Runner


def parse_options():
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("target", help="a target of weft-run, or cpu")
    add("--device", help="which device runs it, if several can")
    add("--compile", metavar="VARIANT", help="only compile this variant and validate its code")
    add("--seed", type=int, default=0, help="the first seed (default: 0)")
    add("--count", type=int, default=1000, help="how many kernels (default: 1000)")
    add("--seconds", type=float, default=float("inf"), help="start no kernel after this long")
    add("--jobs", type=int, default=os.cpu_count(), help="processes at once (default: the cores)")
    add("--skip", default="", help="types and generator functions to leave out, with commas")
    add("--shrink", type=int, default=3, help="failures of each kind to shrink (default: 3)")
    add("--out", type=Path, default=Path("failures"), help="a folder (default: failures)")
    return parser.parse_args()


def main():
    options = parse_options()
    skipped = frozenset(options.skip.split(","))
    runner = Runner(options.target, options.device, options.compile, skipped)
    deadline = time.monotonic() + options.seconds

    def attempt(seed):
        return runner.run(runner.generate(seed)) if time.monotonic() < deadline else None

    def keep(seed, fault, shrinks):
        kernel, path = runner.generate(seed), options.out / f"{options.target}-{seed}.mlir"
        runner.save(kernel, path)
        if shrinks:
            runner.save(runner.shrink(kernel, fault), path)

    seeds = range(options.seed, options.seed + options.count)
    failures, ran, checked, unbounded = defaultdict(list), 0, 0, 0
    with ThreadPoolExecutor(options.jobs) as pool:
        for seed, outcome in zip(seeds, pool.map(attempt, seeds), strict=True):
            if outcome is None:
                continue
            elements, loose = outcome.count_elements()
            ran, checked, unbounded = ran + 1, checked + elements, unbounded + loose
            if outcome.fault:
                failures[outcome.fault].append(seed)
        failed = sum(map(len, failures.values()))
        print(f"{ran - failed} of {ran} kernels passed on {options.target}")
        if checked:
            print(f"{checked} elements matched, of which {unbounded} may have had any value")
        for fault, failing in failures.items():
            print(f"{fault}\n  seeds {' '.join(map(str, failing))}", flush=True)
        if failures:
            options.out.mkdir(parents=True, exist_ok=True)
        saving = [
            pool.submit(keep, seed, fault, place < options.shrink)
            for fault, failing in failures.items()
            for place, seed in enumerate(failing)
        ]
        for future in saving:
            future.result()
    if failures:
        print(f"The kernels are in {options.out}, with the first of each kind shrunk.")
    return bool(failures)


if __name__ == "__main__":
    sys.exit(main())
