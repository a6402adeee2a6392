"""The CPU reference against NumPy."""

import math
import operator
import subprocess
from pathlib import Path

import numpy as np
import pytest

EXAMPLES = Path(__file__).resolve().parents[2] / "examples"
MLIR_TYPES = {"float16": "f16", "float32": "f32", "float64": "f64", "bool": "i1"}


def run_on_cpu(folder, kernel, inputs, shapes):
    """Runs `kernel`, which also checks the result against itself, and returns the outputs."""
    arguments = []
    for i, array in enumerate(inputs):
        np.save(folder / f"in{i}.npy", array)
        arguments.append(f"in:{folder}/in{i}.npy")
    for i, shape in enumerate(shapes):
        arguments.append(f"out:{folder}/out{i}.npy:{'x'.join(map(str, shape))}")
    command = ["weft-run", kernel, "--device", "cpu", "--check", *arguments]
    result = subprocess.run(command, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    return [np.load(folder / f"out{i}.npy") for i in range(len(shapes))]


def tile_type(array):
    return f"<{array.size}x{MLIR_TYPES.get(array.dtype.name, f'i{8 * array.itemsize}')}>"


def evaluate(folder, inputs, expected):
    """Runs each op in `expected` on %a, %b and %c, which have the types !a, !b and !c.

    An op's result has the type !r. Returns (op, result, expected result) for each.
    """
    names = list(zip("abc", map(tile_type, inputs), strict=False))
    aliases = [f"!{name} = tensor{type_}" for name, type_ in names]
    arguments = [f"%in_{name}: memref{type_}" for name, type_ in names]
    body = [f"%{name} = tile.load %in_{name}[%0] : memref{t} -> !{name}" for name, t in names]
    for i, (op, array) in enumerate(expected.items()):
        type_ = tile_type(array)
        count, result = (":2", f"%r{i}#1") if "_extended" in op else ("", f"%r{i}")
        body.append(f"%r{i}{count} = {op.replace('!r', f'tensor{type_}')}")
        if array.dtype == bool:
            flags, type_ = type_, tile_type(array.astype(np.int8))
            body.append(f"%bytes{i} = arith.extui {result} : tensor{flags} to tensor{type_}")
            result = f"%bytes{i}"
        arguments.append(f"%out{i}: memref{type_}")
        body.append(f"tile.store {result}, %out{i}[%0] : tensor{type_}, memref{type_}")
    start = [f"tile.kernel @f({', '.join(arguments)}) {{", "%0 = arith.constant 0 : index"]
    kernel = folder / "kernel.mlir"
    kernel.write_text("\n".join([*aliases, *start, *body, "}"]))
    outputs = run_on_cpu(folder, kernel, inputs, [array.shape for array in expected.values()])
    return zip(expected, outputs, expected.values(), strict=True)


def assert_exact(folder, inputs, expected):
    for op, found, wanted in evaluate(folder, inputs, expected):
        np.testing.assert_array_equal(found, wanted, err_msg=op)


def floats(dtype):
    """Every pair of special values, then random pairs."""
    info = np.finfo(dtype)
    specials = [0, 1, -1, 0.5, 2.5, info.max, info.smallest_subnormal, np.inf, -np.inf, np.nan]
    random = np.random.default_rng(0).normal(0, 4, (2, 400))
    pairs = np.reshape(np.meshgrid(specials, specials), (2, -1))
    return np.concatenate([pairs, random], axis=1).astype(dtype)


def integers(dtype):
    info = np.iinfo(dtype)
    specials = np.array([0, 1, -1, 7, info.max, info.min], dtype)
    random = np.random.default_rng(0).integers(info.min, info.max, (2, 200), dtype)
    random >>= np.random.default_rng(1).integers(0, info.bits, random.shape, dtype)
    return np.concatenate([np.reshape(np.meshgrid(specials, specials), (2, -1)), random], axis=1)


@pytest.fixture(autouse=True)
def allow_special_values():
    with np.errstate(all="ignore"):
        yield


@pytest.mark.parametrize("dtype", [np.float16, np.float32, np.float64])
def test_float_arithmetic_is_correctly_rounded(tmp_path, dtype):
    a, b = floats(dtype)
    binary = {
        "arith.addf": np.add,
        "arith.subf": np.subtract,
        "arith.mulf": np.multiply,
        "arith.divf": np.divide,
        "arith.remf": np.fmod,
        "arith.maximumf": np.maximum,
        "arith.minimumf": np.minimum,
        "arith.maxnumf": np.fmax,
        "arith.minnumf": np.fmin,
        "math.copysign": np.copysign,
    }
    unary = {
        "arith.negf": np.negative,
        "math.absf": np.abs,
        "math.ceil": np.ceil,
        "math.floor": np.floor,
        "math.trunc": np.trunc,
        "math.roundeven": np.rint,
        "math.sqrt": np.sqrt,
        "math.isnan": np.isnan,
        "math.isinf": np.isinf,
        "math.isfinite": np.isfinite,
    }
    expected = {f"{op} %a, %b : !a": f(a, b) for op, f in binary.items()}
    expected |= {f"{op} %a : !a": f(a) for op, f in unary.items()}
    assert_exact(tmp_path, [a, b], expected)


def test_float_comparisons(tmp_path):
    a, b = floats(np.float32)
    unordered = np.isnan(a) | np.isnan(b)
    answers = {"ord": ~unordered, "uno": unordered, "true": a != np.nan, "false": a == np.nan}
    for name in ["eq", "ne", "lt", "le", "gt", "ge"]:
        answers[f"o{name}"] = getattr(operator, name)(a, b) & ~unordered
        answers[f"u{name}"] = getattr(operator, name)(a, b) | unordered
    assert_exact(tmp_path, [a, b], {f"arith.cmpf {p}, %a, %b : !a": x for p, x in answers.items()})


def test_elementary_functions(tmp_path):
    a, b = floats(np.float32)
    names = ["exp", "exp2", "expm1", "log", "log2", "log10", "log1p", "sin", "cos", "tanh"]
    functions = {name: getattr(np, name) for name in names}
    functions |= {"rsqrt": lambda x: 1 / np.sqrt(x), "erf": np.vectorize(math.erf)}
    wide = a.astype(np.float64)
    expected = {f"math.{name} %a : !a": f(wide).astype(a.dtype) for name, f in functions.items()}
    expected["math.powf %a, %b : !a"] = np.power(wide, b).astype(a.dtype)
    for op, found, wanted in evaluate(tmp_path, [a, b], expected):
        np.testing.assert_allclose(found, wanted, rtol=2**-23, err_msg=op)


@pytest.mark.parametrize("dtype", [np.int8, np.int32, np.int64])
def test_integer_arithmetic(tmp_path, dtype):
    a, b = integers(dtype)
    bits = np.iinfo(dtype).bits
    b[(b == 0) | ((b == -1) & (a == np.iinfo(dtype).min))] = 3
    c = b & (bits - 1)
    # Python's integers never overflow.
    sa, sb, count = (x.astype(object) for x in (a, b, c))
    ua, ub = sa % 2**bits, sb % 2**bits
    quotient = np.abs(sa) // np.abs(sb) * np.sign(sa) * np.sign(sb)
    binary = {
        "addi": sa + sb,
        "subi": sa - sb,
        "muli": sa * sb,
        "andi": sa & sb,
        "ori": sa | sb,
        "xori": sa ^ sb,
        "divsi": quotient,
        "divui": ua // ub,
        "remsi": sa - quotient * sb,
        "remui": ua % ub,
        "floordivsi": sa // sb,
        "ceildivsi": -(-sa // sb),
        "ceildivui": -(-ua // ub),
        "minsi": np.minimum(sa, sb),
        "minui": np.minimum(ua, ub),
        "maxsi": np.maximum(sa, sb),
        "maxui": np.maximum(ua, ub),
        "mulsi_extended": sa * sb >> bits,
        "mului_extended": ua * ub >> bits,
    }
    exact = {f"arith.{name} %a, %b : !a": x for name, x in binary.items()} | {
        "arith.shli %a, %c : !a": sa << count,
        "arith.shrsi %a, %c : !a": sa >> count,
        "arith.shrui %a, %c : !a": ua >> count,
        "math.absi %a : !a": np.abs(sa),
        "math.ctpop %a : !a": [x.bit_count() for x in ua],
        "math.ctlz %a : !a": [bits - x.bit_length() for x in ua],
        "math.cttz %a : !a": [(x & -x).bit_length() - 1 if x else bits for x in ua],
        "tile.fma %a, %b, %c : !a, !b, !c": sa * sb + count,
    }
    expected = {
        op: np.array([x % 2**bits for x in values], np.uint64).astype(dtype)
        for op, values in exact.items()
    }
    expected["arith.addui_extended %a, %b : !a, !r"] = ua + ub >= 2**bits
    expected["arith.cmpi eq, %a, %b : !a"] = a == b
    expected["arith.cmpi ne, %a, %b : !a"] = a != b
    for name in ["lt", "le", "gt", "ge"]:
        expected[f"arith.cmpi s{name}, %a, %b : !a"] = getattr(operator, name)(sa, sb)
        expected[f"arith.cmpi u{name}, %a, %b : !a"] = getattr(operator, name)(ua, ub)
    assert_exact(tmp_path, [a, b, c], expected)


def test_conversions(tmp_path):
    a, _ = integers(np.int64)
    # Rounded first to f64, this would be a tie in f32.
    a[0] = 2**60 + 2**36 + 1
    b = a.astype(np.int8)
    c = np.random.default_rng(0).uniform(0, 250, a.size)
    expected = {
        "arith.sitofp %a : !a to !r": a.astype(np.float32),
        "arith.uitofp %a : !a to !r": a.view(np.uint64).astype(np.float64),
        "arith.trunci %a : !a to !r": a.astype(np.int16),
        "arith.extsi %b : !b to !r": b.astype(np.int32),
        "arith.extui %b : !b to !r": b.view(np.uint8).astype(np.int32),
        "arith.fptosi %c : !c to !r": c.astype(np.int32),
        "arith.fptoui %c : !c to !r": c.astype(np.uint8).view(np.int8),
        "arith.truncf %c : !c to !r": c.astype(np.float16),
        "arith.bitcast %c : !c to !r": c.view(np.int64),
        "tile.fma unsigned %b, %b, %c : !b, !b, !c": b.view(np.uint8) * b.astype(float) + c,
    }
    assert_exact(tmp_path, [a, b, c], expected)


@pytest.mark.parametrize(("m", "n", "k"), [(1, 1, 1), (17, 129, 65), (130, 70, 300), (5, 3, 0)])
def test_matmul(tmp_path, m, n, k):
    random = np.random.default_rng(0)
    a, b = random.standard_normal((m, k), np.float32), random.standard_normal((k, n), np.float32)
    (c,) = run_on_cpu(tmp_path, EXAMPLES / "mali" / "matmul_f32.mlir", [a, b], [(m, n)])
    np.testing.assert_allclose(c, a.astype(float) @ b.astype(float), rtol=2**-23)
