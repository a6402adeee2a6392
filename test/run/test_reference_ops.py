"""The CPU reference's shapes, indirect accesses, products and packed arguments, against NumPy."""

import numpy as np
import pytest
from harness import DTYPES, Out, assert_equal, poisoned, run, small_integers

X = np.arange(1, 25, dtype=np.int32).reshape(4, 6)


def spell(array):
    name = next(name for name, dtype in DTYPES.items() if array.dtype == dtype)
    return "x".join([*map(str, array.shape), name.replace("u", "i")])


def check(inputs, cases):
    """`cases` maps code, which makes %r of type !r, to its answer. %x is all of %X."""
    arguments, body = [], [f"%c{n} = arith.constant {n} : index" for n in range(-2, 4)]
    for name, array in inputs.items():
        type_, origin = spell(array), ", ".join(["%c0"] * array.ndim)
        arguments.append(f"%{name.upper()}: !{name.upper()}")
        body.append(f"%{name} = tile.load %{name.upper()}[{origin}] : !{name.upper()} -> !{name}")
    aliases = [
        f"!{n} = tensor<{spell(a)}> !{n.upper()} = memref<{spell(a)}>" for n, a in inputs.items()
    ]
    for number, (code, answer) in enumerate(cases.items()):
        type_, origin = spell(answer), ", ".join(["%c0"] * answer.ndim)
        mark = " {tile.unsigned}" if "uint" in answer.dtype.name else ""
        arguments.append(f"%out{number}: memref<{type_}>{mark}")
        store = f"tile.store %r, %out{number}[{origin}] : !r, memref<{type_}>"
        body.append(f"scf.if %true {{ {code}\n{store} }}".replace("!r", f"tensor<{type_}>"))
    head = [f"tile.kernel @f({', '.join(arguments)}) {{", "%true = arith.constant true"]
    outputs = [Out(np.zeros_like(answer, order="C")) for answer in cases.values()]
    result = run("\n".join([*aliases, *head, *body, "}"]), "cpu", *inputs.values(), *outputs)
    assert "any value" not in result.log
    for (code, answer), found in zip(cases.items(), result.outputs, strict=True):
        np.testing.assert_array_equal(found.astype(float), answer.astype(float), code)


def test_shapes():
    inserted = X.copy()
    inserted[3, 2:] = [0, 1, 2, 3]
    check(
        {"x": X},
        {
            "%r = tile.reshape %x : !x -> !r": X.reshape(3, 8),
            "%r = tile.slice %x[%c-1, %c3] : !x -> !r": np.pad(X, 2)[1:4, 5:9],
            "%r = tile.slice %x[%c2, %c1] : !x -> !r": X[2, 1:4],
            "%r = tile.concat %x, %x along 1 : !x, !x -> !r": np.hstack([X, X]),
            "%r = tile.iota along 0 : !r": np.indices((3, 2), np.int8)[0],
            """%i = tile.iota along 0 : tensor<5xi32>
               %r = tile.insert %i, %x[%c3, %c2] : tensor<5xi32>, !x""": inserted,
        },
    )


def test_indirect_loads():
    rows = np.array([[3], [-1], [4], [0]], np.int8)
    check(
        {"x": X, "i": rows},
        {
            "%r = tile.load %X[%c-2, %c1] dilation [2, 3] : !X -> !r": np.pad(X, 2)[0:6:2, 3:10:3],
            "%r = tile.load %X[%c-2, %c3] clamped : !X -> !r": np.pad(X, 2, "edge")[:, 5:],
            """%j = tile.iota along 0 : tensor<6xindex>
               %r = tile.gather %X[%i, %j] : !X[!i, tensor<6xindex>] -> !r""": np.pad(X, 1)[
                rows[:, 0] + 1, 1:-1
            ],
        },
    )


def test_reductions_and_scans():
    def combine(op):
        return f"{{ ^bb0(%a: i32, %b: i32): %c = arith.{op} %a, %b : i32 tile.yield %c : i32 }}"

    x = small_integers((3, 5, 7), "i32")
    backwards = np.flip(np.flip(x, 1).cumsum(1, np.int32), 1)
    check(
        {"x": x},
        {
            f"%r = tile.reduce %x along 1 : !x -> !r {combine('addi')}": x.sum(1, np.int32),
            f"%r = tile.reduce %x along 0 : !x -> !r {combine('maxsi')}": x.max(0, keepdims=True),
            f"%r = tile.scan %x along 2 : !x {combine('muli')}": x.cumprod(2, np.int32),
            f"%r = tile.scan reverse %x along 1 : !x {combine('addi')}": backwards,
        },
    )


def test_saturation():
    x = np.array([np.nan, -np.inf, -500, -8.9, -0.5, 7.9, 255.5, 465, 1e10, np.inf], np.float32)
    n = np.array([-(2**31), -129, -1, 16, 300, 70000], np.int32)
    whole = np.trunc(np.nan_to_num(x).astype(float))
    check(
        {"x": x, "n": n},
        {
            "%r = tile.saturate %x : !x -> !r": whole.clip(-8, 7).astype(DTYPES["i4"]),
            "%r = tile.saturate %x : !x -> unsigned !r": whole.clip(0, 255).astype(np.uint8),
            "%r = tile.saturate %x : !x -> !r // fp8": x.clip(-448, 448).astype(DTYPES["f8E4M3FN"]),
            "%r = tile.saturate %n : !n -> !r": n.clip(-65504, 65504).astype(np.float16),
            "%r = tile.saturate unsigned %n : !n -> !r": n.view("u4").clip(0, 127).astype(np.int8),
        },
    )


def test_batched_products():
    a, b = small_integers((3, 4, 5), "f8E4M3FN"), small_integers((3, 5, 2), "f8E5M2")
    c = small_integers((3, 4, 2), "f32")
    answer = a.astype(np.float32) @ b.astype(np.float32) + c
    check({"a": a, "b": b, "c": c}, {"%r = tile.mma %a, %b, %c : !a, !b, !c": answer})


@pytest.mark.parametrize(
    ("type_", "packing"),
    [
        ("i4", "rows_per_tile = 8, columns = 2, order = ((2,4),2):((4,1),8), bias = 8"),
        ("i8", "rows_per_tile = 3, columns = 4"),
        ("bf16", "rows_per_tile = 2, columns = 3"),
    ],
)
def test_interleaved_arguments_keep_their_values(type_, packing):
    weight = small_integers((2, 11, 5), type_, order="F", limit=7)
    kernel = f"""
      !w = memref<?x?x?x{type_}, #tile.interleave<{packing}>>
      tile.kernel @f(%w: !w, %out: memref<2x12x6x{type_}>) {{
        %0 = arith.constant 0 : index
        %t = tile.load %w[%0, %0, %0] : !w -> tensor<2x12x6x{type_}>
        tile.store %t, %out[%0, %0, %0] : tensor<2x12x6x{type_}>, memref<2x12x6x{type_}>
      }}"""
    (found,) = run(kernel, "cpu", weight, Out(poisoned((2, 12, 6), type_))).outputs
    assert_equal(found, np.pad(weight.astype(float), ((0, 0), (0, 1), (0, 1))))
