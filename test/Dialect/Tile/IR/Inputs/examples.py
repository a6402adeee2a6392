"""Prints the MLIR examples of a Markdown page, as input for --split-input-file."""

import re
import sys
from pathlib import Path

examples = re.findall(r"^```mlir\n(.*?)^```", Path(sys.argv[1]).read_text(), re.M | re.S)
for example in examples:
    is_attribute = example.startswith("#") and " = " not in example
    print(f"module attributes {{test.example = {example}}} {{}}" if is_attribute else example)
    print("// -----")
