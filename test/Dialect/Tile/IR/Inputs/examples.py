"""Prints the MLIR examples of a Markdown page, as input for --split-input-file."""

import re
import sys
from pathlib import Path

examples = re.findall(r"^```mlir\n(.*?)^```", Path(sys.argv[1]).read_text(), re.M | re.S)
for example in examples:
    # One that starts with an attribute has one on each line.
    if example.startswith("#tile."):
        example = f"module attributes {{test.examples = [{', '.join(example.splitlines())}]}} {{}}"
    print(example)
    print("// -----")
