"""Runs a generated kernel through the tools, and says how it failed."""

import os
import re
import shlex
import signal
import subprocess
import tempfile
import time
from dataclasses import dataclass, replace
from pathlib import Path

from . import control, pipelined
from .reports import SCHEDULES
from .resident import Server
from .shrink import shrink

# A run that takes longer is a hang. The build of `tools/dev sanitize` is about 30 times as slow.
TIMEOUT_SECONDS = 600 if os.environ.get("WEFT_SANITIZER_FLAGS") else 60
SHRINK_SECONDS = 60
# The CUDA driver makes one context at a time, three times as fast if each has a single channel.
ENVIRONMENT = {"CUDA_DEVICE_MAX_CONNECTIONS": "1"}
SERVER = Server()


@dataclass(frozen=True)
class Outcome:
    # Empty if it passed. Otherwise the same for failures that look alike.
    fault: str
    log: str

    def count_elements(self):
        """How many were checked, and how many of those may have had any value."""
        found = re.search(r"(\d+) elements? match.*tiles\)(?:, but (\d+))?", self.log)
        return (int(found[1]), int(found[2] or 0)) if found else (0, 0)

    def find_variant(self):
        """The number of the one that ran."""
        found = re.search(r", variant (\d+) \(", self.log)
        return found and found[1]


def describe(status, log):
    if "differs from the CPU reference" in log:
        return "a wrong result"
    found = re.search(r"(Assertion.*|error: .*)", log)
    text = re.sub(r"(tensor|memref|vector)<\S*|\d+|'[av]'", "_", found[1] if found else "")
    return f"status {status}: {text[:160]}"


def call(*words, timeout=TIMEOUT_SECONDS):
    with subprocess.Popen(
        words,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
        env=ENVIRONMENT | os.environ,
        start_new_session=True,
    ) as process:
        try:
            output, errors = process.communicate(timeout=timeout)
        except subprocess.TimeoutExpired:
            # A sanitizer's child would otherwise keep the GPU busy.
            os.killpg(process.pid, signal.SIGKILL)
            return Outcome("a hang", f"no result in {timeout} s")
    log = output + errors
    # Racecheck's warnings leave the status at 0.
    if re.search(r"=== (ERROR|RACECHECK) SUMMARY: [1-9]", log) and "error: " not in errors:
        return Outcome("a sanitizer's finding", log)
    return Outcome(describe(process.returncode, errors) if process.returncode else "", log)


def call_resident(*words, timeout):
    status, log = SERVER.run(words, timeout)
    if status is None:
        return Outcome("a hang", f"no result in {timeout} s")
    return Outcome(describe(status, log) if status else "", log)


@dataclass(frozen=True)
class Runner:
    """The target `cpu` checks only the generator and the reference."""

    target: str
    device: str | None = None
    # Compiles this variant and validates its code, in place of a run.
    variant: str | None = None
    skipped: frozenset = frozenset()
    family: str = "mixed"
    # The tool of compute-sanitizer to run under.
    sanitizer: str | None = None
    timeout: float = TIMEOUT_SECONDS
    # Runs a variant that fits the call, as Python does, and not one of a bundle's.
    fits: bool = False
    # Many runs share a process.
    is_resident: bool = False

    def generate(self, seed):
        if self.family == "pipelined":
            return self.force_pairs(pipelined.generate(seed, self.target, self.skipped), seed)
        is_nvidia = self.target.startswith("sm_")
        lacks = {"f64"} if self.target.startswith("mali") else set()
        lacks |= {"f16"} if self.target == "mali-g52" else set()
        # Vulkan drivers are slow to compile large tiles, and matrix instructions need them.
        max_elements = 4096 if is_nvidia and seed % 2 else 512
        return control.generate(seed, self.skipped | lacks, max_elements)

    def force_pairs(self, kernel, seed):
        """Launches as short as these would never pair their blocks."""
        if (
            not self.target.startswith("sm_90a")
            or "multicast" in dict(kernel.pins)
            or seed % 4 == 0
        ):
            return kernel
        may_pair = SCHEDULES["multicast"] in self.report(kernel).log
        return replace(kernel, pins=(*kernel.pins, ("multicast", 2))) if may_pair else kernel

    def commands(self, kernel, path):
        if not self.variant:
            flags = ["--device", "cpu"] if self.target == "cpu" else ["--target", self.target]
            flags += ["--device", self.device] if self.device else []
            flags += ["--fit"] if self.fits else []
            command = ["weft-run", str(path), *flags, "--check", *kernel.words]
            if self.sanitizer:
                options = ["--error-exitcode", "1", "--target-processes", "all"]
                command = ["compute-sanitizer", "--tool", self.sanitizer, *options, *command]
            return [command]
        code = str(path.with_suffix(".code"))
        flags = ["--target", self.target, "--variant", self.variant, "-o", code, "--emit"]
        if self.target.startswith("sm_"):
            validate = [
                "ptxas",
                "-O0",
                "-arch",
                self.target.partition("+")[0],
                code,
                "-o",
                f"{code}.cubin",
            ]
            return [["weft-compile", str(path), *flags, "ptx"], validate]
        validate = ["spirv-val", "--target-env", "vulkan1.1", code]
        return [["weft-compile", str(path), *flags, "spirv"], validate]

    def run(self, kernel):
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder, "kernel.mlir")
            path.write_text(str(kernel))
            for command in self.commands(kernel, path):
                is_shared = self.is_resident and command[0] == "weft-run"
                outcome = (call_resident if is_shared else call)(*command, timeout=self.timeout)
                if outcome.fault:
                    break
            return outcome

    def report(self, kernel, variant="fastest"):
        """An outcome whose log has the compiler's choices."""
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder, "kernel.mlir")
            path.write_text(str(kernel))
            flags = ["--target", self.target, "--variant", variant, "--report", "--no-ptxas"]
            return call("weft-compile", str(path), *flags, timeout=self.timeout)

    def shrink(self, kernel, fault):
        """Stops when it has run long, and gives the smallest so far."""
        deadline = time.monotonic() + SHRINK_SECONDS
        return shrink(kernel, lambda x: time.monotonic() < deadline and self.run(x).fault == fault)

    def save(self, kernel, path):
        """Writes the kernel under the commands that show its failure."""
        lines = [shlex.join(command) for command in self.commands(kernel, path)]
        path.write_text("".join(f"// {line}\n" for line in lines) + str(kernel))
