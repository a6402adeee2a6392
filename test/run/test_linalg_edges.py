"""Subscripts of linalg ops that reach the edges of their operands."""

import numpy as np
import pytest
from harness import TARGETS, Out, assert_equal, poisoned, run


def summing(subscript):
    """Adds up `x[subscript] * w[k]` over k."""
    return f"""
    func.func @f(%x: tensor<?xf32>, %w: tensor<?xf32>, %y: tensor<?xf32>) -> tensor<?xf32> {{
      %r = linalg.generic {{
          indexing_maps = [affine_map<(i, k) -> ({subscript})>, affine_map<(i, k) -> (k)>,
                           affine_map<(i, k) -> (i)>],
          iterator_types = ["parallel", "reduction"]}}
          ins(%x, %w : tensor<?xf32>, tensor<?xf32>) outs(%y : tensor<?xf32>) {{
      ^bb0(%a: f32, %b: f32, %sum: f32):
        %product = arith.mulf %a, %b : f32
        %next = arith.addf %sum, %product : f32
        linalg.yield %next : f32
      }} -> tensor<?xf32>
      return %r : tensor<?xf32>
    }}"""


@pytest.mark.parametrize(
    "subscript", ["i - k + 2", "i mod 4", "(i + 1) mod 8", "(i + k) floordiv 2", "(i - k) mod 3"]
)
def test_the_least_extent_that_holds_a_subscript(subscript):
    i, k = np.indices((5, 3))
    places = eval(subscript.replace("mod", "%").replace("floordiv", "//"), {"i": i, "k": k})
    x = np.arange(1, places.max() + 2, dtype=np.float32)
    w, zeros = np.float32([1, 10, 100]), np.zeros(5, np.float32)
    result = run(summing(subscript), "cpu", x, w, zeros, Out(poisoned((5,), "f32")))
    assert_equal(result.outputs[0], x[places] @ w)
    with pytest.raises(AssertionError, match="past the edge"):
        run(summing(subscript), "cpu", x[:-1], w, zeros, Out(poisoned((5,), "f32")))


def test_a_subscript_that_dips_below_zero_between_its_corners():
    ones = np.ones(9, np.float32)
    with pytest.raises(AssertionError, match="past the edge"):
        run(summing("i - k"), "cpu", ones, ones[:3], ones[:5], Out(poisoned((5,), "f32")))


@pytest.mark.parametrize("target", ["cpu", *TARGETS])
def test_an_extract_outside_a_splat_is_zero(target):
    text = """
    func.func @f(%at: tensor<5xi32>) -> tensor<5xf32> {
      %sevens = arith.constant dense<7.0> : tensor<3xf32>
      %empty = tensor.empty() : tensor<5xf32>
      %r = linalg.map ins(%at : tensor<5xi32>) outs(%empty : tensor<5xf32>) (%i: i32, %old: f32) {
        %place = arith.index_cast %i : i32 to index
        %value = tensor.extract %sevens[%place] : tensor<3xf32>
        linalg.yield %value : f32
      }
      return %r : tensor<5xf32>
    }"""
    result = run(text, target, np.arange(-1, 4, dtype=np.int32), Out(poisoned((5,), "f32")))
    assert_equal(result.outputs[0], np.float32([0, 7, 7, 7, 0]))


def test_an_offset_that_the_host_cannot_check_is_refused():
    text = """
    func.func @f(%x: tensor<?xf32>, %a: index, %b: index) -> tensor<2xf32> {
      %offset = arith.xori %a, %b : index
      %r = tensor.extract_slice %x[%offset][2][1] : tensor<?xf32> to tensor<2xf32>
      return %r : tensor<2xf32>
    }"""
    with pytest.raises(AssertionError, match="a size or an offset must follow from"):
        run(text, "cpu", np.ones(6, np.float32), 4, 1, Out(poisoned((2,), "f32")))
