"""Compiles a matmul for NVIDIA and for Mali, and runs it on the best device present."""

import ctypes
import shlex
import subprocess

from . import toolchain
from .build import build
from .workspace import BUILD, ROOT, DevError

NVIDIA_KERNEL = "examples/matmul.mlir"
MALI_KERNEL = "examples/mali/matmul_f32.mlir"
OUTPUT = "build/demo"
# No tile size divides these, so the edges are exercised too.
M, N, K = 300, 200, 136


def _has_nvidia_gpu() -> bool:
    try:
        return bool(ctypes.CDLL("libcuda.so.1").cuInit(0) == 0)
    except OSError:
        return False


def _show(purpose: str, *command: str) -> None:
    print(f"\n{purpose}\n$ {shlex.join(command)}", flush=True)
    if subprocess.run(command, cwd=ROOT, env=toolchain.environment()).returncode:
        raise DevError(f"{command[0]} failed")


def demo() -> None:
    build("weft-compile", "weft-run")
    (BUILD / "demo").mkdir(exist_ok=True)
    mali_bundle = f"{OUTPUT}/matmul.mali-g610.weft"
    for purpose, kernel, target, emit, output in [
        ("a bf16 matmul for Hopper", NVIDIA_KERNEL, "sm_90a", "ptx", f"{OUTPUT}/matmul.sm_90a.ptx"),
        ("an f32 matmul for Mali-G610", MALI_KERNEL, "mali-g610", "bundle", mali_bundle),
    ]:
        options = ["--variant", "fastest"] if emit == "ptx" else []
        command = ["weft-compile", kernel, "--target", target, "--emit", emit, *options]
        _show(f"Compiling {purpose}:", *command, "-o", output)

    if _has_nvidia_gpu():
        program, device, place = NVIDIA_KERNEL, "cuda", "the bf16 matmul on the NVIDIA GPU"
    else:
        program, device, place = mali_bundle, "vulkan", "the Mali shader on the best Vulkan device"
    arguments = [f"random:{M}x{K}", f"random:{K}x{N}", f"out:{OUTPUT}/c.npy:{M}x{N}"]
    _show(f"Running {place}:", "weft-run", program, "--device", device, "--check", *arguments)
    print(
        f"\nCompiled for sm_90a and mali-g610, and ran {place}.\n"
        f"The {M}x{N} result matches the CPU reference. The files are in {OUTPUT}/."
    )
