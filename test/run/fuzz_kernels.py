"""Compares generated kernels with the CPU reference, and shrinks each kind of failure to a file."""

import argparse
import os
import sys
import time
from collections import Counter, defaultdict
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from differential.reports import SCHEDULES, list_schedules
from differential.runner import TIMEOUT_SECONDS, Runner


def parse_options():
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("target", help="a target of weft-run, or cpu")
    add("--family", choices=["mixed", "pipelined"], default="mixed", help="(default: mixed)")
    add("--device", help="which device runs it, if several can")
    add("--compile", metavar="VARIANT", help="only compile this variant and validate its code")
    add("--fit", action="store_true", help="run variants that fit each call, as Python does")
    add("--resident", action="store_true", help="run many in each process; needs the package")
    add("--seed", type=int, default=0, help="the first seed (default: 0)")
    add("--count", type=int, default=1000, help="how many kernels (default: 1000)")
    add("--seconds", type=float, default=float("inf"), help="start no kernel after this long")
    add("--timeout", type=float, default=TIMEOUT_SECONDS, help="seconds for each (default: 60)")
    add("--sanitize", metavar="TOOL", help="run under this tool of compute-sanitizer")
    add("--jobs", type=int, default=os.cpu_count(), help="processes at once (default: the cores)")
    add("--skip", default="", help="types and generator functions to leave out, with commas")
    add("--shrink", type=int, default=3, help="failures of each kind to shrink (default: 3)")
    add("--out", type=Path, default=Path("failures"), help="a folder (default: failures)")
    return parser.parse_args()


def main():
    options = parse_options()
    runner = Runner(
        options.target,
        options.device,
        options.compile,
        frozenset(options.skip.split(",")),
        options.family,
        options.sanitize,
        options.timeout,
        options.fit,
        options.resident,
    )
    counts_schedules = options.family == "pipelined" and options.target.startswith("sm_")
    deadline = time.monotonic() + options.seconds

    def get_path(seed):
        return options.out / f"{options.target}-{seed}.mlir"

    def attempt(seed):
        """Gives the outcome and the schedules. A failure is saved at once."""
        if time.monotonic() >= deadline:
            return None, []
        kernel = runner.generate(seed)
        outcome = runner.run(kernel)
        if outcome.fault:
            options.out.mkdir(parents=True, exist_ok=True)
            runner.save(kernel, get_path(seed))
            get_path(seed).with_suffix(".log").write_text(outcome.log)
            print(f"seed {seed}: {outcome.fault}", flush=True)
        if outcome.fault or not counts_schedules:
            return outcome, []
        variant = options.compile or outcome.find_variant()
        fallback = ["a slower variant"] * (variant not in ("0", "fastest"))
        return outcome, list_schedules(runner.report(kernel, variant).log, kernel) + fallback

    def shrink(seed, fault):
        runner.save(runner.shrink(runner.generate(seed), fault), get_path(seed))

    seeds = range(options.seed, options.seed + options.count)
    failures, schedules, ran, checked, unbounded = defaultdict(list), Counter(), 0, 0, 0
    with ThreadPoolExecutor(options.jobs) as pool:
        for seed, (outcome, names) in zip(seeds, pool.map(attempt, seeds), strict=True):
            if outcome is None:
                continue
            elements, loose = outcome.count_elements()
            ran, checked, unbounded = ran + 1, checked + elements, unbounded + loose
            schedules.update(names)
            if outcome.fault:
                failures[outcome.fault].append(seed)
        failed = sum(map(len, failures.values()))
        print(f"{ran - failed} of {ran} kernels passed on {options.target}")
        if checked:
            print(f"{checked} elements matched, of which {unbounded} may have had any value")
        if counts_schedules:
            print("Of those that passed, so many had each schedule:")
            for name in dict.fromkeys([*SCHEDULES, *schedules]):
                print(f"{schedules[name]:6} {name}")
        for fault, failing in failures.items():
            print(f"{fault}\n  seeds {' '.join(map(str, failing))}", flush=True)
        shrinking = [
            pool.submit(shrink, seed, fault)
            for fault, failing in failures.items()
            for seed in failing[: options.shrink]
        ]
        for future in shrinking:
            future.result()
    if failures:
        print(f"The kernels and their logs are in {options.out}.")
    return bool(failures)


if __name__ == "__main__":
    sys.exit(main())
