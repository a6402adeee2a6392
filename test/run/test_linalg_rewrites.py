"""Online reductions, widened operands, zero points and narrowed f64 keep their values."""

import numpy as np
import pytest
from harness import TARGETS, Out, assert_equal, compile_to, poisoned, run, small_integers
from linalg_cases import softmax
from linalg_functions import Function
from test_linalg import convert, evaluate

EVERYWHERE = ["cpu", *TARGETS]


def cast(f, op, value, element):
    if value.element == element:
        return value
    body = f"%r = arith.{op} %a : {value.element} to {element}"
    return f.generic([value], f.empty(value.dims, element), body, "%r")


def multiply(f, a, b, dims):
    body = "%p = arith.mulf %a, %b : f32", "%r = arith.addf %c, %p : f32", "%r"
    return f.generic([a, b], f.fill(dims), *body)


def attention(element, is_causal, static):
    """As torch-mlir writes it: in f32, with the scale on the queries."""
    f = Function("attention", static)
    f.sizes |= {"h": 2, "i": 70, "j": 150, "d": 32, "s": 32}
    rng = np.random.default_rng(0)
    inputs = [f.input(d, element, rng.normal(size=f.shape(d))) for d in ("hid", "hjd", "hjs")]
    q, k, v = (cast(f, "extf", value, "f32") for value in inputs)
    scale = f.scalar(f"arith.truncf {f.scalar('arith.constant 0.2 : f64')} : f64 to f32")
    hidden = f.scalar("arith.constant 0xFF800000 : f32")
    q = f.generic([q], f.empty("hid"), f"%r = arith.mulf %a, {scale} : f32", "%r")
    scores = multiply(f, q, k, "hij")
    if is_causal:
        places = "%i = linalg.index i : index", "%j = linalg.index j : index"
        seen = "%seen = arith.cmpi sle, %j, %i : index"
        choice = f"%r = arith.select %seen, %a, {hidden} : f32"
        scores = f.generic([scores], f.empty("hij"), *places, seen, choice, "%r")
    top = f.reduce("arith.maximumf", scores, f.fill("hi", number="0xFF800000"))
    powers = f.map("math.exp", f.map("arith.subf", scores, top))
    weights = f.map("arith.divf", powers, f.reduce("arith.addf", powers, f.fill("hi")))
    f.returns(cast(f, "truncf", multiply(f, weights, v, "his"), element))

    q, k, v = (value.array.astype(np.float64) for value in inputs)
    exact = q @ k.swapaxes(1, 2) * 0.2
    exact = np.where(np.tri(70, 150), exact, -np.inf) if is_causal else exact
    return f, softmax(exact, 2), v


@pytest.mark.parametrize(
    ("element", "is_causal", "static"),
    [("f32", False, False), ("f16", True, True), ("bf16", True, False)],
)
@pytest.mark.parametrize("target", EVERYWHERE)
def test_attention_is_one_kernel(element, is_causal, static, target):
    f, weights, v = attention(element, is_causal, static)
    converted = convert(f.text(), "sm_90a" if target == "cpu" else target)
    assert converted.count("tile.kernel") == 1
    assert "tile.temporary" not in converted
    (found,) = evaluate(f, target, converted)
    # The manual's bound: one rounding of each probability, and one of the result.
    unit = {"f32": 2.0**-19, "f16": 2.0**-11, "bf16": 2.0**-8}[element]
    error = np.abs(found.astype(np.float64) - weights @ v)
    assert (error <= 2 * unit * (weights @ np.abs(v))).all()


def product_of_scores(name):
    f = Function(name, static=False)
    f.sizes |= {"i": 20, "j": 45, "d": 16, "s": 16}
    q, k, v = f.input("id"), f.input("jd"), f.input("js")
    return f, multiply(f, q, k, "ij"), q.array.astype(np.float64) @ k.array.T, v


@pytest.mark.parametrize("target", EVERYWHERE)
def test_any_normalization_runs_online(target):
    """Squared scores over their sum: no maximum, and no exponential."""
    f, scores, exact, v = product_of_scores("squares")
    squares = f.map("arith.mulf", scores, scores)
    shares = f.map("arith.divf", squares, f.reduce("arith.addf", squares, f.fill("i")))
    f.returns(multiply(f, shares, v, "is"))
    assert convert(f.text(), "sm_80").count("tile.kernel") == 1
    answer = exact**2 / (exact**2).sum(1, keepdims=True) @ v.array
    np.testing.assert_allclose(evaluate(f, target)[0], answer, rtol=1e-5, atol=1e-6)


@pytest.mark.parametrize("maximum", ["arith.maximumf", "arith.maxnumf"])
@pytest.mark.parametrize("target", EVERYWHERE)
def test_a_hidden_row_weighs_nothing_under_a_finite_maximum(maximum, target):
    """The maximum starts at the lowest f32, and the first row sees no key."""
    f, scores, exact, v = product_of_scores("hidden")
    scale, hidden = (f.scalar(f"arith.constant {n} : f32") for n in ("0.125", "0xFF800000"))
    body = (
        "%i = linalg.index i : index",
        "%j = linalg.index j : index",
        "%seen = arith.cmpi slt, %j, %i : index",
        f"%scaled = arith.mulf %a, {scale} : f32",
        f"%r = arith.select %seen, %scaled, {hidden} : f32",
    )
    scores = f.generic([scores], f.empty("ij"), *body, "%r")
    top = f.reduce(maximum, scores, f.fill("i", number="0xFF7FFFFF"))
    f.returns(multiply(f, f.map("math.exp", f.map("arith.subf", scores, top)), v, "is"))
    assert convert(f.text(), "sm_80").count("tile.kernel") == 1
    exact = np.where(np.tri(20, 45, -1), exact / 8, -np.inf)
    answer = np.exp(exact - exact.max(1, keepdims=True, initial=-1e38)) @ v.array
    np.testing.assert_allclose(evaluate(f, target)[0], answer, rtol=1e-5, atol=1e-5)


@pytest.mark.parametrize("target", EVERYWHERE)
def test_a_maximum_that_ignores_nan_still_does_online(target):
    """Positive scores over the greatest. A NaN bias hides its key from both."""
    f, scores, exact, v = product_of_scores("positive")
    bias = f.input("j", array=np.where(np.arange(45) % 7, 1, np.nan))
    scores = f.map("arith.addf", scores, bias)
    positive = f.map("arith.maxnumf", scores, f.fill("ij"))
    top = f.reduce("arith.maxnumf", scores, f.fill("i", number="1.0"))
    f.returns(multiply(f, f.map("arith.divf", positive, top), v, "is"))
    assert convert(f.text(), "sm_80").count("tile.kernel") == 1
    exact = np.fmax(exact + bias.array, 0)
    answer = exact / exact.max(1, keepdims=True, initial=1) @ v.array
    np.testing.assert_allclose(evaluate(f, target)[0], answer, rtol=1e-5, atol=1e-5)


ZERO_POINTS = """
!Bytes = tensor<?x?xi8>
!Sums = tensor<?x?xi32>
func.func @f(%a: !Bytes, %b: !Bytes, %c: !Sums, %za: i32, %zb: i32) -> !Sums {
  %r = linalg.quantized_matmul ins(%a, %b, %za, %zb : !Bytes, !Bytes, i32, i32)
      outs(%c : !Sums) -> !Sums
  return %r : !Sums
}"""


@pytest.mark.parametrize("target", EVERYWHERE)
def test_zero_points(target):
    a, b = small_integers((37, 70), "i8", limit=127), small_integers((70, 45), "i8", limit=127)
    c = small_integers((37, 45), "i32")
    result = run(ZERO_POINTS, target, a, b, c, -128, 17, Out(poisoned(c.shape, "i32")))
    assert_equal(result.outputs[0], (a.astype(np.int64) + 128) @ (b.astype(np.int64) - 17) + c)


def widened_product():
    f = Function("widened", static=False)
    f.sizes |= {"m": 37, "n": 45, "k": 70}
    a, b = f.input("mk", "bf16"), f.input("kn", "bf16")
    f.returns(multiply(f, cast(f, "extf", a, "f32"), cast(f, "extf", b, "f32"), "mn"))
    return f, a.array.astype(np.float64) @ b.array.astype(np.float64)


@pytest.mark.parametrize("target", EVERYWHERE)
def test_widened_operands(target):
    f, answer = widened_product()
    assert_equal(evaluate(f, target)[0], answer)


@pytest.mark.parametrize(
    ("text", "instruction"),
    [
        (ZERO_POINTS, ".s32.s8.s8"),
        (widened_product()[0].text(), ".f32.bf16.bf16"),
        (attention("f16", True, True)[0].text(), ".f32.f16.f16"),
    ],
    ids=["zero points", "widened", "attention"],
)
def test_products_reach_the_tensor_cores(text, instruction, tmp_path):
    compile_to(text, "sm_90a", "--variant", "fastest", "-o", tmp_path / "f.weft")
    assert instruction.encode() in (tmp_path / "f.weft").read_bytes()


def variance(of_squares):
    f = Function("variance", static=True)
    f.sizes |= {"m": 5, "n": 768}
    x = f.input("mn", array=np.random.default_rng(0).normal(100, 1, (5, 768)))
    count = f.scalar("arith.constant 768.0 : f64")

    def mean(value):
        total = f.reduce("arith.addf", value, f.fill("m", "f64"))
        return f.generic([total], f.empty("m", "f64"), f"%r = arith.divf %a, {count} : f64", "%r")

    def square(value):
        return f.map("arith.mulf", value, value)

    wide = cast(f, "extf", x, "f64")
    if of_squares:
        result = f.map("arith.subf", mean(square(wide)), square(mean(wide)))
    else:
        result = mean(square(f.map("arith.subf", wide, mean(wide))))
    f.returns(cast(f, "truncf", result, "f32"))
    return f, x.array.astype(np.float64).var(1)


@pytest.mark.parametrize("target", TARGETS)
def test_a_variance_needs_no_f64(target):
    f, answer = variance(of_squares=False)
    assert "xf64" not in convert(f.text(), "mali-g610")
    np.testing.assert_allclose(evaluate(f, target)[0], answer, rtol=2e-6)


def test_a_difference_that_needs_f64_is_refused():
    f, _ = variance(of_squares=True)
    with pytest.raises(AssertionError, match="needs more than f32 can give"):
        compile_to(f.text(), "mali-g610", "-o", "-")
