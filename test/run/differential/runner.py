"""Runs a generated kernel through the tools, and says how it failed."""

import os
import re
import shlex
import subprocess
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

from .control import generate
from .shrink import shrink

TIMEOUT_SECONDS = 60
SHRINK_SECONDS = 60
# The CUDA driver makes one context at a time, three times as fast if each has a single channel.
ENVIRONMENT = {"CUDA_DEVICE_MAX_CONNECTIONS": "1"}


@dataclass(frozen=True)
class Outcome:
    # Empty if it passed. Otherwise the same for failures that look alike.
    fault: str
    log: str

    def count_elements(self):
        """How many were checked, and how many of those may have had any value."""
        found = re.search(r"(\d+) elements? match.*tiles\)(?:, but (\d+))?", self.log)
        return (int(found[1]), int(found[2] or 0)) if found else (0, 0)


def describe(status, log):
    if "differs from the CPU reference" in log:
        return "a wrong result"
    found = re.search(r"(Assertion.*|error: .*)", log)
    text = re.sub(r"(tensor|memref|vector)<\S*|\d+|'[av]'", "_", found[1] if found else "")
    return f"status {status}: {text[:160]}"


def call(*words):
    try:
        result = subprocess.run(
            words,
            capture_output=True,
            text=True,
            timeout=TIMEOUT_SECONDS,
            env=ENVIRONMENT | os.environ,
        )
    except subprocess.TimeoutExpired:
        return Outcome("a hang", f"no result in {TIMEOUT_SECONDS} s")
    log = result.stdout + result.stderr
    return Outcome(describe(result.returncode, result.stderr) if result.returncode else "", log)


@dataclass(frozen=True)
class Runner:
    """The target `cpu` checks only the generator and the reference."""

    target: str
    device: str | None = None
    # Compiles this variant and validates its code, in place of a run.
    variant: str | None = None
    skipped: frozenset = frozenset()

    def generate(self, seed):
        is_nvidia = self.target.startswith("sm_")
        lacks = {"f64"} if self.target.startswith("mali") else set()
        lacks |= {"f16"} if self.target == "mali-g52" else set()
        # Vulkan drivers are slow to compile large tiles, and matrix instructions need them.
        return generate(seed, self.skipped | lacks, 4096 if is_nvidia and seed % 2 else 512)

    def commands(self, kernel, path):
        if not self.variant:
            flags = ["--device", "cpu"] if self.target == "cpu" else ["--target", self.target]
            flags += ["--device", self.device] if self.device else []
            return [["weft-run", str(path), *flags, "--check", *kernel.words]]
        code = str(path.with_suffix(".code"))
        flags = ["--target", self.target, "--variant", self.variant, "-o", code, "--emit"]
        if self.target.startswith("sm_"):
            validate = ["ptxas", "-O0", f"-arch={self.target}", code, "-o", f"{code}.cubin"]
            return [["weft-compile", str(path), *flags, "ptx"], validate]
        validate = ["spirv-val", "--target-env", "vulkan1.1", code]
        return [["weft-compile", str(path), *flags, "spirv"], validate]

    def run(self, kernel):
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder, "kernel.mlir")
            path.write_text(str(kernel))
            for command in self.commands(kernel, path):
                outcome = call(*command)
                if outcome.fault:
                    break
            return outcome

    def shrink(self, kernel, fault):
        """Stops when it has run long, and gives the smallest so far."""
        deadline = time.monotonic() + SHRINK_SECONDS
        return shrink(kernel, lambda x: time.monotonic() < deadline and self.run(x).fault == fault)

    def save(self, kernel, path):
        """Writes the kernel under the commands that show its failure."""
        lines = [shlex.join(command) for command in self.commands(kernel, path)]
        path.write_text("".join(f"// {line}\n" for line in lines) + str(kernel))
