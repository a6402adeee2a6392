"""The wheel's command-line tools, which share the package's copy of the compiler."""

import os
import signal
import sys

from . import _native


def _run(tool: str) -> int:
    # Python's own handling would leave the tool deaf to Ctrl-C and to a closed pipe.
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)
    return _native.run_tool(tool, [os.fsencode(argument) for argument in sys.argv[1:]])


def weft_compile() -> int:
    return _run("weft-compile")


def weft_lsp_server() -> int:
    return _run("weft-lsp-server")


def weft_opt() -> int:
    return _run("weft-opt")


def weft_run() -> int:
    return _run("weft-run")
