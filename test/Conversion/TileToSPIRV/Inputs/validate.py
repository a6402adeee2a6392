"""Runs spirv-val on each shader in the MLIR on standard input, which it passes on."""

import re
import subprocess
import sys

text = sys.stdin.read()
shaders = re.findall(r"^  spirv\.module .*?^  }$", text, re.MULTILINE | re.DOTALL)
assert shaders, "the input has no shader"
serialize = ["mlir-translate", "--no-implicit-module", "--serialize-spirv"]
for shader in shaders:
    code = subprocess.check_output(serialize, input=shader.encode())
    subprocess.run(["spirv-val", "--target-env", sys.argv[1], "-"], input=code, check=True)
sys.stdout.write(text)
