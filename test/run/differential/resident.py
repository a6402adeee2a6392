"""Runs `weft-run` many times in one process, through the Python package.

The CUDA driver makes one context at a time, so a process for each kernel leaves most cores idle.
"""

import json
import os
import select
import subprocess
import sys
import tempfile
import threading
from pathlib import Path

# Drivers keep some memory from each run.
RUNS_IN_A_PROCESS = 200


class Server(threading.local):
    """Each thread has a process of its own, which a failure ends."""

    process = None
    runs = 0

    def run(self, words, timeout):
        """The exit status, or None after `timeout` seconds; and what the run printed."""
        if self.process is None:
            pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
            self.process, self.runs = subprocess.Popen([sys.executable, __file__], **pipes), 0
        self.runs += 1
        with tempfile.NamedTemporaryFile() as log:
            print(json.dumps([log.name, *words]), file=self.process.stdin, flush=True)
            status = None
            if select.select([self.process.stdout], [], [], timeout)[0]:
                status = int(self.process.stdout.readline() or self.process.wait())
            if status != 0 or self.runs == RUNS_IN_A_PROCESS:
                self.stop()
            return status, Path(log.name).read_text()

    def stop(self):
        self.process.kill()
        self.process.communicate()
        self.process = None


def serve():
    import weft

    replies = os.fdopen(os.dup(1), "w")
    for line in sys.stdin:
        path, tool, *words = json.loads(line)
        with Path(path).open("w") as log:
            for stream in 1, 2:
                os.dup2(log.fileno(), stream)
        if any(word.startswith("sm_") for word in words):
            # The package keeps its device, and with it the context.
            weft.empty(1, weft.f32, "cuda")
        print(weft._native.run_tool(tool, list(map(os.fsencode, words))), file=replies, flush=True)


if __name__ == "__main__":
    serve()
