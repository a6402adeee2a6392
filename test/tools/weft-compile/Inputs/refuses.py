"""Runs weft-compile twice on standard input, checks how it fails, and prints its message."""

import subprocess
import sys
import tempfile
from pathlib import Path

source = sys.stdin.buffer.read()
for existing in [{}, {"out": b"precious"}]:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        for file, contents in existing.items():
            (folder / file).write_bytes(contents)
        command = ["weft-compile", *sys.argv[1:], "-o", folder / "out"]
        result = subprocess.run(command, input=source, capture_output=True)
        assert (result.returncode, result.stdout) == (1, b""), result
        assert {file.name: file.read_bytes() for file in folder.iterdir()} == existing
sys.stdout.buffer.write(result.stderr)
