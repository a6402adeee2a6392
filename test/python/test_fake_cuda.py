"""What Python asks of the CUDA driver. Each test runs a script on one that only keeps a log."""

import os
import signal
import subprocess
import sys
import textwrap
from pathlib import Path

import pytest
import sanitizers
from kernels import ROOT

BUILD = Path(os.environ.get("WEFT_BUILD_DIR", ROOT / "build"))
DRIVER = BUILD / "test" / "fake-cuda" / "libcuda.so.1"
pytestmark = pytest.mark.skipif(not DRIVER.exists(), reason="needs the build folder's fake driver")

PREAMBLE = f"""
import ctypes, os, signal, threading
import numpy as np
# Weft then gets this one when it asks for the driver by name.
fake = ctypes.CDLL({str(DRIVER)!r})
fake.fakeTakeLog.restype = ctypes.c_char_p
import weft
from foreign import GpuArray
from kernels import copy

def take_log():
    return fake.fakeTakeLog().decode().splitlines()

def matrix(stream, dtype=np.float32):
    return GpuArray(np.zeros((16, 64), dtype), stream)
"""


def run(code, status=0):
    command = [sys.executable, "-c", PREAMBLE + textwrap.dedent(code)]
    limit = 120 * sanitizers.SLOWDOWN
    result = subprocess.run(
        command, cwd=Path(__file__).parent, capture_output=True, text=True, timeout=limit
    )
    assert (result.returncode, result.stdout) == (status, ""), result.stderr


def test_a_launch_is_ordered_with_the_streams_of_its_arrays():
    run("""
        weft.ops.softmax(matrix(50))
        assert take_log() == ["launch on 50"]
        copy(matrix(1), matrix(1))
        assert take_log() == ["launch on 0"]
        copy(matrix(50), matrix(60))
        assert take_log() == ["50 follows 60", "launch on 50", "60 follows 50"]
        copy(matrix(1), matrix(60))
        assert take_log() == ["60 follows 0", "launch on 60", "0 follows 60"]
        fake.fakeCapture(1)
        copy(matrix(50), matrix(1))
        assert take_log() == ["launch on 50"]
    """)


def test_a_launch_ends_before_a_library_that_names_no_stream_goes_on():
    code = """
        copy(matrix(None), matrix(None))
        fake.fakeHang()
        copy(matrix(50), matrix(50))
        signal.signal(signal.SIGINT, signal.default_int_handler)
        threading.Timer(0.5, os.kill, (os.getpid(), signal.SIGINT)).start()
        copy(matrix(None), matrix(None))
    """
    run(code, status=-signal.SIGINT)


def test_a_weight_is_read_early_only_if_nothing_can_have_just_written_it():
    run("""
        weight = weft.quantize(np.ones((64, 64), np.float16), bits=4, group_size=64).to("cuda")

        def multiply():
            weft.ops.matmul(matrix(50, np.float16), weight)
            return take_log()

        assert multiply() == ["early launch on 50"]
        weight.tensors()
        before, launch, after = multiply()
        own = before.split()[-1]
        assert (before, launch, after) == (f"50 follows {own}", "launch on 50", f"{own} follows 50")

        fake.fakeCapture(1)
        assert multiply() + multiply() == ["launch on 50", "early launch on 50"]
        fake.fakeForeignWork()
        assert multiply() + multiply() == ["launch on 50", "early launch on 50"]
    """)


def test_cuda_is_the_current_gpu():
    run("""
        weight = weft.quantize(np.ones((16, 16), np.float16), bits=4, group_size=16)
        x = np.zeros((16, 64), np.float32)
        streams = []
        for ordinal in (3, 0, 3):
            fake.fakeSetDevice(ordinal)
            names = weight.to("cuda").device, weft.empty(1, weft.f32).device, weft.default_device()
            assert names == (f"cuda:{ordinal}",) * 3
            copy(x, x.copy(), device="cuda")
            weft.ops.softmax(x)
            streams.append(set(take_log()))
        assert streams[0] == streams[2] != streams[1] and len(streams[1]) == 1, streams
    """)


def test_cuda_is_torchs_current_gpu():
    pytest.importorskip("torch")
    run("""
        import torch
        torch.cuda.is_initialized, torch.cuda.current_device = lambda: True, lambda: 2
        assert weft.empty(1, weft.f32, "cuda").device == "cuda:2"
    """)


def test_a_forked_child_is_told_to_be_spawned():
    run("""
        x = np.zeros((16, 64), np.float32)
        copy(x, x.copy())
        if os.fork() == 0:
            try:
                copy(x, x.copy())
            except RuntimeError as error:
                os._exit(7 * ("'spawn'" in str(error)))
            os._exit(0)
        assert os.waitstatus_to_exitcode(os.wait()[1]) == 7
    """)


def test_dlpack_orders_the_streams_of_a_device_array():
    run("""
        array = weft.from_dlpack(matrix(50))
        (line,) = take_log()
        own, _, lender = line.partition(" follows ")
        assert lender == "50" and array.__dlpack_device__() == (2, 0)
        copy(array[:8], array[8:])
        assert take_log() == [f"launch on {own}"]
        array.__dlpack__(stream=60)
        array.__dlpack__(stream=-1)
        array.__dlpack__()
        assert take_log() == [f"60 follows {own}", f"0 follows {own}"]
    """)
