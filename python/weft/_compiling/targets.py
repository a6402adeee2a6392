"""What a target can do. Code that chooses tiles asks for this, and never reads a name."""

import functools
import json
from typing import NamedTuple

from .. import _native
from .._errors import CompileError


class Target(NamedTuple):
    is_cuda: bool = False
    # The reference interpreter, which has no limits.
    is_cpu: bool = False
    has_wgmma: bool = False
    has_f64: bool = True
    registers_per_thread: int = 0
    max_threads: int = 0
    max_shared_bytes: int = 0
    # Shared memory is on the chip, as on CUDA and on a discrete Vulkan GPU.
    has_fast_shared: bool = False
    # Tensor cores multiply f16 from registers: `mma.sync`, or cooperative matrices.
    has_matrix_units: bool = False
    # SMs or shader cores; 0 if the target doesn't say.
    cores: int = 0

    @property
    def has_few_registers(self) -> bool:
        """As Mali has."""
        return 0 < self.registers_per_thread <= 64

    @property
    def has_large_wgmma_tiles(self) -> bool:
        """Whether the stages of the tiles that are tuned for Hopper fit."""
        return self.has_wgmma and self.max_shared_bytes >= 227 * 1024


def check_target(name: object) -> str:
    if not isinstance(name, str):
        raise TypeError(f"argument 'target' must be a string such as 'sm_90a', not {name!r}")
    return name


def describe_target(name: str) -> Target:
    return _describe(check_target(name))


@functools.cache
def _describe(name: str) -> Target:
    if name == "cpu":
        return Target(is_cpu=True)
    try:
        fields = json.loads(_native.describe_target(name))
    except ValueError as error:
        raise CompileError(f"error: {error}") from None
    return Target(
        is_cuda=fields["compute_capability"] != 0,
        has_wgmma=any(name.startswith("wgmma") for name in fields["matrix_instructions"]),
        has_f64="f64" not in fields["missing_types"],
        registers_per_thread=fields["registers_per_thread"],
        max_threads=fields["max_threads"],
        max_shared_bytes=fields["max_shared_bytes"],
        has_fast_shared=fields["shared_banks"] > 0,
        has_matrix_units=any("f16" in name for name in fields["matrix_instructions"]),
        cores=fields.get("cores", 0),
    )
