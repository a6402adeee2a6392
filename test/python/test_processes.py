"""Forks, Ctrl-C, lost devices, and threads that outlive a program. Each test runs a script."""

import shutil
import signal
import subprocess
import sys
import textwrap
from pathlib import Path

import pytest

PREAMBLE = """
import os, signal, sys, threading, time
import numpy as np
import weft

DEVICE = sys.argv[1]
x = np.ones(100, np.float32)

def work():
    assert (weft.ops.fma(x, 2.0, 1.0, device=DEVICE) == 3).all()

def interrupt_soon():
    threading.Timer(0.5, os.kill, (os.getpid(), signal.SIGINT)).start()

@weft.kernel
def spin(flags, *, CHECKS=False):
    for tile in weft.tiles(flags.shape[0], 1):
        if CHECKS:
            assert flags[tile] >= 0
        # A driver may drop a loop whose only result it can foresee.
        state, trips = flags[tile], flags[tile]
        while state != 0:
            state, trips = state * 5 + 1, trips + 1
        flags[tile] = trips

signal.signal(signal.SIGINT, signal.default_int_handler)
"""


@pytest.fixture
def run(tmp_path):
    def run(code, device="cpu", status=0):
        script = tmp_path / "script.py"
        script.write_text(PREAMBLE + textwrap.dedent(code))
        command = [sys.executable, script, device]
        result = subprocess.run(command, capture_output=True, text=True, timeout=120)
        assert result.returncode == status, result.stderr
        return result.stdout

    return run


@pytest.mark.parametrize("device", ["cpu", pytest.param("vulkan", marks=pytest.mark.vulkan)])
def test_a_forked_child_launches_and_exits(run, device):
    code = """
        work()
        kept = weft.to_device(x, DEVICE)
        if os.fork() == 0:
            try:
                work()
                assert (weft.ops.softmax(weft.to_device(x[:2], DEVICE)).numpy() == 0.5).all()
            except RuntimeError as error:
                assert "NVIDIA" in str(error) and "'spawn'" in str(error), error
            for use in (kept.numpy, lambda: weft.ops.fma(kept, 2.0, 1.0)):
                try:
                    use()
                except RuntimeError as error:
                    print("forked" in str(error))
            del kept
            sys.exit(7)
        assert os.waitstatus_to_exitcode(os.wait()[1]) == 7
        work()
        assert (kept.numpy() == 1).all()
    """
    assert run(code, device).split() == ([] if device == "cpu" else ["True", "True"])


def test_a_daemon_thread_may_be_launching_at_exit(run, device):
    code = """
        def serve():
            while True:
                work()
        work()
        for _ in range(3):
            threading.Thread(target=serve, daemon=True).start()
        time.sleep(0.1)
        sys.exit(3)
    """
    for _ in range(3):
        run(code, device, status=3)


def test_a_daemon_thread_may_be_compiling_or_spinning_at_exit(run):
    code = """
        os.environ["WEFT_CACHE_DIR"] = ""
        def compile():
            matrix = weft.ArrayType(weft.f16, 2)
            while True:
                weft.compile(weft.ops.matmul, matrix, matrix).export(target="sm_90a")
        threading.Thread(target=compile, daemon=True).start()
        threading.Thread(target=lambda: spin(np.ones(1, "i4"), device="cpu"), daemon=True).start()
        time.sleep(1)
        print("done")
    """
    assert run(code) == "done\n"


def test_a_daemon_thread_may_be_launching_on_torch_tensors_at_exit(run):
    pytest.importorskip("torch")
    run("""
        import torch
        x = torch.ones(100)
        def serve():
            while True:
                weft.ops.fma(x, 2.0, 1.0, out=x, device=DEVICE)
        work()
        threading.Thread(target=serve, daemon=True).start()
        time.sleep(0.1)
    """)


@pytest.mark.parametrize("checks", [False, True], ids=["plain", "asserting"])
def test_ctrl_c_ends_a_kernel_that_runs_on(run, device, checks):
    """Mesa's CPU driver cuts each tile's loop short, so there are many tiles."""
    code = f"""
        spin(np.zeros(64, np.int32), device=DEVICE, CHECKS={checks})
        interrupt_soon()
        spin(np.ones(2**22, np.int32), device=DEVICE, CHECKS={checks})
    """
    run(code, device, status=-signal.SIGINT)


def test_a_program_goes_on_after_ctrl_c(run):
    code = """
        os.environ["WEFT_CACHE_DIR"] = ""
        heads = weft.ArrayType(weft.f16, 4)
        attention = weft.compile(weft.ops.attention, heads, heads, heads, head_dim=128)
        for task in (
            lambda: spin(np.ones(1, np.int32), device="cpu"),
            lambda: weft.export({f"k{n}": attention for n in range(64)}, target="sm_90a"),
        ):
            start = time.monotonic()
            try:
                interrupt_soon()
                task()
            except KeyboardInterrupt:
                print(time.monotonic() - start < 10)
            work()
    """
    assert run(code).split() == ["True", "True"]


@pytest.mark.vulkan
@pytest.mark.skipif(not shutil.which("clang"), reason="needs a compiler")
def test_a_lost_device_opens_again(run, tmp_path, monkeypatch):
    real = subprocess.check_output(["clang", "-print-file-name=libvulkan.so.1"], text=True).strip()
    source = Path(__file__).parent / "Inputs" / "losing_loader.c"
    command = ["clang", "-shared", "-fPIC", source, "-o", tmp_path / "libvulkan.so.1"]
    subprocess.run(command, check=True)
    monkeypatch.setenv("REAL_LOADER", real)
    monkeypatch.setenv("LD_LIBRARY_PATH", str(tmp_path))
    code = """
        import pytest
        program = weft.program(lambda x: weft.ops.softmax(weft.ops.fma(x, 2.0, 1.0)))

        def work_there():
            there = weft.to_device(x, DEVICE)
            for _ in range(3):
                work()
                assert (weft.ops.fma(there, 2.0, 1.0).numpy() == 3).all()
                assert np.allclose(program(there).numpy(), 0.01)
            return there

        for _ in range(2):
            old = work_there()
            os.environ["LOSE_DEVICE"] = "1"
            with pytest.raises(RuntimeError, match="the device is lost"):
                work()
            del os.environ["LOSE_DEVICE"]
            for use in old.numpy, lambda: weft.ops.fma(old, 2.0, 1.0), lambda: program(old):
                with pytest.raises(RuntimeError, match="made before the device was lost"):
                    use()
        work_there()
        print("recovered")
    """
    assert run(code, "vulkan") == "recovered\n"
