"""`tile.fma` on mixed types, and which instructions products and sums become."""

import random
import re

import numpy as np
import pytest
from harness import DTYPES, TARGETS, Out, assemble, run

INTEGERS = ["i4", "i8", "i16", "i32"]
FLOATS = ["f8E4M3FN", "f8E5M2", "f16", "bf16", "f32"]
SHAPES = ["", "16x", "8x1x", "2x4x", "8x16x", "8x16x"]


def write_mixes(seed, count, elements):
    """A kernel with `count` multiply-adds, and its arguments."""
    draw = random.Random(seed)
    body = ["%zero = arith.constant 0 : index"]
    for k in range(count):
        result = elements[k % len(elements)]
        choices = [*elements, result, result] if "f" in result else INTEGERS
        operands, types = [], []
        for role in "abc":
            element, shape = draw.choice(choices), draw.choice(SHAPES)
            if role == "c" and draw.random() < 0.3:
                element, shape = result, "8x16x"
            types.append(f"tensor<{shape}{element}>" if shape else element)
            operands.append(f"{'unsigned ' * ('i' in element and draw.random() < 0.5)}%{role}{k}")
            body.append(f"%at_{role}{k} = arith.constant {draw.randrange(8)} : index")
            place = f"%in_{element}[%at_{role}{k}, %zero]"
            body.append(f"%{role}{k} = tile.load {place} : memref<16x16x{element}> -> {types[-1]}")
        tile = f"tensor<8x16x{result}>"
        arrow = "" if types[2] == tile else f" -> {tile}"
        body += [
            f"%d{k} = tile.fma {', '.join(operands)} : {', '.join(types)}{arrow}",
            f"%row{k} = arith.constant {k // len(elements) * 8} : index",
            f"tile.store %d{k}, %out_{result}[%row{k}, %zero] : {tile}, memref<?x16x{result}>",
        ]
    arguments = [f"%in_{e}: memref<16x16x{e}>, %out_{e}: memref<?x16x{e}>" for e in elements]
    kernel = "\n".join([f"tile.kernel @mixes({', '.join(arguments)}) {{", *body, "}"])
    return kernel, ["random:16x16", f"random:{-(-count // len(elements)) * 8}x16"] * len(elements)


@pytest.mark.parametrize("target", TARGETS)
def test_mixed_types_match_the_reference(target):
    if target.startswith("sm_"):
        kernel, words = write_mixes(0, 200, [*INTEGERS, *FLOATS, "f64"])
    else:
        kernel, words = write_mixes(0, 27, [*INTEGERS, *FLOATS])
    log = run(kernel, target, *words).log
    checked, loose = re.search(r"(\d+) elements match.*tiles\)(?:, but (\d+))?", log).groups()
    assert int(loose or 0) < int(checked) / 100


def elementwise(types, body):
    """`body` makes %d from the tiles %a, %b and %c, whose types are !a to !d."""
    lines = [f"!{name} = tensor<1024x{t}>" for name, t in zip("abcd", types, strict=True)]
    memory = {name: f"memref<1024x{t}>" for name, t in zip("abcd", types, strict=True)}
    lines.append(f"tile.kernel @f({', '.join(f'%in_{n}: {m}' for n, m in memory.items())}) {{")
    lines.append("%0 = arith.constant 0 : index")
    lines += [f"%{n} = tile.load %in_{n}[%0] : {memory[n]} -> !{n}" for n in "abc"]
    return "\n".join([*lines, body, f"tile.store %d, %in_d[%0] : !d, {memory['d']}", "}"])


@pytest.mark.parametrize(("third", "expected"), [("bf16", 386), ("f32", 388)])
def test_the_working_type_decides_the_rounding(third, expected):
    """129 * 3 is a tie in bf16. The addend breaks it, unless rounding to f32 loses the addend."""
    types = ["i8", "bf16", third, "bf16"]
    kernel = elementwise(types, "%d = tile.fma unsigned %a, %b, %c : !a, !b, !c -> !d")
    values = [
        np.full(1024, x).astype(DTYPES[t]) for x, t in zip([129, 3, -1e-9, 0], types, strict=True)
    ]
    (found,) = run(kernel, "cpu", *values[:3], Out(values[3])).outputs
    assert (found == expected).all()


def find_instructions(types, body, target):
    ptx, _ = assemble(elementwise(types, body), target)
    pattern = r"^\s*((?:fma|mul|add|max|ex2|rcp|div|rsqrt|cvt)\.\S*(?:f16|f32|x2))\s"
    return set(re.findall(pattern, ptx, re.MULTILINE))


PRODUCT_AND_SUM = "%p = arith.mulf %a, %b FLAGS : !a\n%d = arith.addf %p, %c FLAGS : !a"


@pytest.mark.parametrize(
    ("target", "type_", "flags", "expected"),
    [
        # ptxas never fuses an instruction that names its rounding.
        ("sm_80", "f32", "", {"mul.rn.f32", "add.rn.f32"}),
        ("sm_80", "f16", "", {"mul.rn.f16x2", "add.rn.f16x2"}),
        ("sm_80", "bf16", "", {"fma.rn.bf16x2"}),
        ("sm_90a", "bf16", "", {"mul.rn.bf16x2", "add.rn.bf16x2"}),
        ("sm_90a", "bf16", "fastmath<contract>", {"fma.rn.bf16x2"}),
        ("sm_90a", "f16", "fastmath<contract>", {"fma.rn.f16x2"}),
    ],
)
def test_only_flags_fuse_and_halves_go_in_pairs(target, type_, flags, expected):
    body = PRODUCT_AND_SUM.replace("FLAGS", flags)
    assert find_instructions([type_] * 4, body, target) == expected


def test_approximate_functions_take_one_instruction():
    body = """%m = arith.maximumf %a, %b : !a
              %e = math.exp2 %m fastmath<afn> : !a
              %r = math.rsqrt %c fastmath<afn> : !a
              %d = arith.divf %e, %r fastmath<afn> : !a"""
    quick = {f"{name}.approx.ftz.f32" for name in ["ex2", "rsqrt", "rcp"]}
    assert find_instructions(["f32"] * 4, body, "sm_80") == {"max.NaN.f32", "mul.rn.f32", *quick}
