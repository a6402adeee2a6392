"""The package and the tools treat what is already at an output's path alike."""

import os
import stat
import subprocess
import tempfile

import numpy as np
import pytest
from kernels import copy

import weft


def export(path):
    matrix = weft.ArrayType(weft.f32, 2)
    weft.compile(copy, matrix, matrix).export(path, target="vulkan")


def save(path):
    weft.save(weft.quantize(np.ones((16, 2), np.float32), bits=4, group_size=16), path)


def draw(path):
    result = subprocess.run(["weft-layout", "4:1", "--svg", path], capture_output=True, text=True)
    if result.returncode:
        raise OSError(result.stderr)


@pytest.fixture(params=[save, draw])
def write(request):
    return request.param


@pytest.fixture
def contents(write, tmp_path_factory):
    path = tmp_path_factory.mktemp("plain") / "file"
    write(path)
    return path.read_bytes()


def test_a_pipe_is_written_in_place(write, contents, tmp_path):
    os.mkfifo(pipe := tmp_path / "pipe")
    with open(os.open(pipe, os.O_RDONLY | os.O_NONBLOCK), "rb") as reader:
        write(pipe)
        assert reader.read() == contents and pipe.is_fifo()


def test_a_file_without_a_name_is_written_in_place(write, contents, tmp_path):
    with tempfile.TemporaryFile(dir=tmp_path) as file:
        write(f"/proc/{os.getpid()}/fd/{file.fileno()}")
        assert file.read() == contents and not any(tmp_path.iterdir())


@pytest.mark.parametrize("write", [save, draw, export])
def test_a_file_keeps_its_owner_and_mode(write, tmp_path):
    (path := tmp_path / "file").touch()
    owner = (1, 2) if os.getuid() == 0 else (os.getuid(), os.getgid())
    os.chown(path, *owner)
    for mode in (0o600, 0o664):
        path.chmod(mode)
        write(path)
        found = path.stat()
        assert (stat.S_IMODE(found.st_mode), found.st_uid, found.st_gid) == (mode, *owner)


def test_links_are_followed(write, contents, tmp_path):
    (link := tmp_path / "link").symlink_to("file")
    # The file is missing at first.
    for _ in range(2):
        write(link)
        assert link.is_symlink() and (tmp_path / "file").read_bytes() == contents
    (loop := tmp_path / "loop").symlink_to("loop")
    with pytest.raises(OSError, match="symbolic links"):
        write(loop)
    assert loop.is_symlink()


@pytest.mark.skipif(os.getuid() == 0, reason="root may write any file")
def test_a_read_only_file_is_kept(write, tmp_path):
    (path := tmp_path / "file").write_text("precious")
    path.chmod(0o444)
    with pytest.raises(OSError, match="Permission denied"):
        write(path)
    assert path.read_text() == "precious"


def test_a_file_is_replaced_only_once_it_is_on_the_disk(tmp_path, monkeypatch):
    def fail(descriptor):
        raise OSError(5, "Input/output error")

    (path := tmp_path / "file").write_text("precious")
    monkeypatch.setattr(os, "fsync", fail)
    with pytest.raises(OSError, match=r"Input/output error: .*file'"):
        save(path)
    assert list(tmp_path.iterdir()) == [path] and path.read_text() == "precious"
