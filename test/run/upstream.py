"""Runs functions of linalg ops through MLIR's own lowering, in `mlir-runner`."""

import shutil
import subprocess
import tempfile
from pathlib import Path

import numpy as np
import pytest
from harness import DTYPES, call

DECOMPOSE = """module attributes {transform.with_named_sequence} {
  transform.named_sequence @__transform_main(%all: !transform.any_op) {
    %ops = transform.structured.match ops{["linalg.softmax"]} in %all
        : (!transform.any_op) -> !transform.any_op
    %parts = transform.structured.decompose_interface %ops
        : (!transform.any_op) -> !transform.any_op
    transform.yield
  }
}"""
PASSES = [
    "--transform-interpreter",
    "--convert-elementwise-to-linalg",
    "--one-shot-bufferize=bufferize-function-boundaries "
    "function-boundary-type-conversion=identity-layout-map",
    "--convert-linalg-to-loops",
    "--expand-strided-metadata",
    "--lower-affine",
    "--convert-scf-to-cf",
    "--convert-math-to-llvm",
    "--convert-math-to-libm",
    "--convert-to-llvm",
    "--reconcile-unrealized-casts",
]


def widened(text):
    """So that upstream too accumulates in f32."""
    return text.replace("bf16", "f32")


def static_type(kind, shape, element):
    return f"{kind}<{'x'.join([*map(str, shape), element])}>"


def driver(f):
    """A function that calls `f`, and writes the bytes of its outputs."""
    lines = []
    for v in f.arguments:
        array = v.array.astype(DTYPES[widened(v.element)])
        tensor = static_type("tensor", array.shape, v.element)
        data = "" if array.size == 0 else str(array.tolist()).lower()
        lines.append(f"{v.name}_data = arith.constant dense<{data}> : {tensor}")
        if v.type.startswith("tensor"):
            lines.append(f"{v.name} = tensor.cast {v.name}_data : {tensor} to {v.type}")
        else:
            memory = static_type("memref", array.shape, v.element)
            lines += [
                f"{v.name}_own = memref.alloc() : {memory}",
                f"bufferization.materialize_in_destination {v.name}_data in writable "
                f"{v.name}_own : ({tensor}, {memory}) -> ()",
                f"{v.name} = memref.cast {v.name}_own : {memory} to {v.type}",
            ]
    names = ", ".join(v.name for v in f.arguments)
    types = [", ".join(v.type for v in values) for values in (f.arguments, f.results)]
    results = f"%r:{len(f.results)} = " if f.results else ""
    lines.append(f"{results}func.call @{f.name}({names}) : ({types[0]}) -> ({types[1]})")

    first_result = len(f.outputs()) - len(f.results)
    for i, v in enumerate(f.outputs()):
        shape = f.shape(v.dims)
        memory = static_type("memref", shape, v.element)
        if i < first_result:
            lines.append(f"%out{i} = memref.cast {v.name} : {v.type} to {memory}")
        else:
            tensor = static_type("tensor", shape, v.element)
            lines += [
                f"%out{i} = memref.alloc() : {memory}",
                f"%t{i} = tensor.cast %r#{i - first_result} : {v.type} to {tensor}",
                f"bufferization.materialize_in_destination %t{i} in writable %out{i} "
                f": ({tensor}, {memory}) -> ()",
            ]
        size = np.empty(shape, DTYPES[widened(v.element)]).nbytes
        lines += [
            f"%at{i} = memref.extract_aligned_pointer_as_index %out{i} : {memory} -> index",
            f"%size{i} = arith.constant {size} : index",
            f"%n{i} = func.call @write(%stdout, %at{i}, %size{i}) : (i32, index, index) -> index",
        ]
    body = "\n".join(["%stdout = arith.constant 1 : i32", *lines, "return"])
    return f"func.func @drive_{f.name}() {{\n{body}\n}}\n"


def run_upstream(functions, library=""):
    """The outputs of each function, by its name. They may call those in `library`."""
    runner = shutil.which("mlir-runner")
    if not runner:
        pytest.skip("needs mlir-runner")
    calls = "".join(f"func.call @drive_{f.name}() : () -> ()\n" for f in functions)
    module = library + "".join(f.text() + driver(f) for f in functions)
    module += f"func.func @main() {{\n{calls}return\n}}\n"
    module += "func.func private @write(i32, index, index) -> index\n"
    with tempfile.TemporaryDirectory() as folder:
        source, script, lowered = (Path(folder, f"{name}.mlir") for name in "abc")
        source.write_text(widened(module))
        script.write_text(DECOMPOSE)
        preload = f"--transform-preload-library=transform-library-paths={script}"
        call("mlir-opt", source, preload, *PASSES, "-o", lowered)
        helpers = Path(runner).resolve().parents[1] / "lib" / "libmlir_c_runner_utils.so"
        flags = ["-O0", "--entry-point-result=void", f"--shared-libs={helpers}"]
        data = subprocess.check_output([runner, lowered, *flags], timeout=300)

    outputs = {}
    for f in functions:
        for v in f.outputs():
            shape = f.shape(v.dims)
            array = np.frombuffer(data, DTYPES[widened(v.element)], np.prod(shape, dtype=int))
            data = data[array.nbytes :]
            outputs.setdefault(f.name, []).append(array.reshape(shape))
    return outputs
