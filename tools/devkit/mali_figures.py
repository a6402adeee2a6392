"""Static figures for shaders, from the statistics and assembly of Mesa's Mali compiler."""

import gzip
import hashlib
import os
import re
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from . import mali_driver
from .workspace import DevError

HEADING = re.compile(r"^kernel (\S+), variant (\d+) \((.*)\)$", re.MULTILINE)
# Bifrost marks the unit that runs an instruction with * or +.
INSTRUCTION = re.compile(r"\s+[*+]?([A-Z][A-Z0-9_]*[.\w]*)")
PAIRED_FMA = "FMA.v2f16"


@dataclass(frozen=True)
class Loop:
    """The instructions of one trip."""

    opcodes: tuple[str, ...] = ()

    def count(self, *names: str) -> int:
        """The instructions that have one of these names, with any further modifiers."""
        prefixes = tuple(f"{name}." for name in names)
        return sum(f"{opcode}.".startswith(prefixes) for opcode in self.opcodes)

    @property
    def instructions(self) -> int:
        return len(self.opcodes)

    @property
    def fmas(self) -> int:
        return self.count("FMA")

    @property
    def paired_fmas(self) -> int:
        return self.count(PAIRED_FMA)

    @property
    def dots(self) -> int:
        return self.count("IDP", "IDPADD")

    @property
    def loads(self) -> int:
        return self.count("LOAD", "LD_PKA")


@dataclass(frozen=True)
class Shader:
    kernel: str
    variant: int
    description: str
    registers: int
    spills: int
    main_loop: Loop
    assembly: str


def _innermost_loops(assembly: str) -> Iterator[Loop]:
    """Valhall's branches count instructions from the next one, and Bifrost's name a clause."""
    opcodes: list[str] = []
    clauses: dict[str, int] = {}
    last_end = 0
    for line in assembly.split("\n"):
        if label := re.match(r"(clause_\d+):", line):
            clauses[label[1]] = len(opcodes)
        # Bifrost fills the idle half of a pair with a NOP, which takes no time of its own.
        if not (found := INSTRUCTION.match(line)) or re.match(r"\s+[*+]NOP", line):
            continue
        opcodes.append(found[1])
        if not found[1].startswith(("BRANCH", "JUMP")):
            continue
        back, clause = re.search(r"offset:-(\d+)", line), re.search(r"clause_\d+", line)
        start = len(opcodes) - int(back[1]) if back else clauses.get(clause[0]) if clause else None
        if start is not None:
            if start >= last_end:
                yield Loop(tuple(opcodes[start:]))
            last_end = len(opcodes)


def find_main_loop(assembly: str) -> Loop:
    """Of the loops with no other inside, the one that multiplies most, and then the shortest."""
    return max(
        _innermost_loops(assembly),
        key=lambda loop: (loop.fmas + loop.dots, -loop.instructions),
        default=Loop(),
    )


def parse(text: str) -> list[Shader]:
    """Reads what `weft-profile --assembly` prints."""

    def statistic(body: str, name: str) -> int:
        if not (found := re.search(rf"^  {name}: (\d+)$", body, re.MULTILINE)):
            raise DevError(f"the driver gave no statistic '{name}'")
        return int(found[1])

    shaders = []
    parts = iter(HEADING.split(text)[1:])
    for kernel, variant, description, body in zip(parts, parts, parts, parts, strict=True):
        assembly = body.partition("== Assembly\n")[2]
        registers, spills = statistic(body, "Registers used"), statistic(body, "Spills")
        loop = find_main_loop(assembly)
        shaders.append(Shader(kernel, int(variant), description, registers, spills, loop, assembly))
    return shaders


def measure(bundle: bytes, gpu: str, variant: int | None = None) -> list[Shader]:
    """Compiles one variant of each kernel, or all. The same question is asked only once."""
    digest = hashlib.sha256(f"{gpu} {variant} ".encode() + bundle).hexdigest()
    record = mali_driver.FOLDER / "listings" / f"{digest}.gz"
    if not record.exists():
        record.parent.mkdir(exist_ok=True)
        with tempfile.TemporaryDirectory(dir=record.parent) as scratch:
            path = Path(scratch, "kernels.weft")
            path.write_bytes(bundle)
            choice = [] if variant is None else [f"--variant={variant}"]
            text = mali_driver.profile(gpu, path, "--assembly", *choice)
            text = re.sub(r"== NIR.*?(?=== Assembly)", "", text, flags=re.DOTALL)
            path.write_bytes(gzip.compress(text.encode(), 1))
            os.replace(path, record)
    return parse(gzip.decompress(record.read_bytes()).decode())
