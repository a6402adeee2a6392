import pickle
from xml.etree import ElementTree

import pytest

from weft import Layout, Swizzle

MATRIX = Layout((4, 8), (8, 1))
BLOCK = Layout((2, 2))


@pytest.mark.parametrize(
    ("result", "expected"),
    [
        (Layout(((2, 3), 4)), "((2,3),4):((1,2),6)"),
        (Layout((4,), (2,)), "(4):(2)"),
        (Layout("coalesce((2,4):(1,2))"), "8:1"),
        (Layout((2, (1, 6)), (1, (6, 2))).coalesce(), "12:1"),
        (Layout((6, 2), (8, 2)).composition(Layout((4, 3), (3, 1))), "((2,2),3):((24,2),8)"),
        (MATRIX.composition([Layout(2, 2), None]), "(2,8):(16,1)"),
        (Layout(4, 2).complement(24), "(2,3):(1,8)"),
        (MATRIX.logical_divide((2, 4)), "((2,2),(4,2)):((8,16),(1,4))"),
        (MATRIX.zipped_divide((2, 4)), "((2,4),(2,2)):((8,1),(16,4))"),
        (MATRIX.tiled_divide((2, 4)), "((2,4),2,2):((8,1),16,4)"),
        (Layout(2, 2).logical_product(4), "(2,(2,2)):(2,(1,4))"),
        (BLOCK.blocked_product(Layout((2, 3))), "((2,2),(2,3)):((1,4),(2,8))"),
        (BLOCK.raked_product(Layout((2, 3))), "((2,2),(3,2)):((4,1),(8,2))"),
        (MATRIX.right_inverse(), "(8,4):(4,1)"),
        (Layout((4, 2), (1, 8)).left_inverse(), "(8,2):(1,4)"),
        (MATRIX[2, :], "16 + (8):(1)"),
        (MATRIX.zipped_divide((2, 4))[(None, None), (1, 1)], "20 + (2,4):(8,1)"),
        (MATRIX.swizzled(1, 0, -3)[1, :], "composition(swizzle(1,0,-3), 8 + (8):(1))"),
    ],
    ids=str,
)
def test_the_algebra(result, expected):
    assert str(result) == expected
    assert result == Layout(expected) == pickle.loads(pickle.dumps(result))


def test_properties_and_offsets():
    layout = Layout(((2, 2), 3), ((24, 2), -8))
    assert (layout.shape, layout.stride) == (((2, 2), 3), ((24, 2), -8))
    assert (layout.size, layout.cosize, layout.origin, layout.swizzle) == (12, 43, 0, None)
    assert layout.modes == (Layout((2, 2), (24, 2)), Layout(3, -8))
    assert list(layout)[:6] == [0, 24, 2, 26, -8, 16]
    assert layout(7) == layout(3, 1) == layout((1, 1), 1) == 18


def test_a_slice_stays_inside_its_swizzle():
    layout = Layout((8, 64), (64, 1)).swizzled(3, 3, 3)
    assert layout.swizzle == Swizzle(bits=3, base=3, shift=3)
    assert (
        list(layout[5, :])
        == [layout(5, n) for n in range(64)]
        == [320 + (n ^ 40) for n in range(64)]
    )


def nest(depth):
    shape = 2
    for _ in range(depth):
        shape = (shape,)
    return shape


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: Layout("(4,8):(8,"), "^column 10"),
        (lambda: Layout((4, 8), 1), "to match the shape"),
        (lambda: Layout(0), "at least 1"),
        (lambda: Layout(1.5), "expected an integer"),
        (lambda: Layout((2**40, 2**40)), "64 bits"),
        (lambda: Layout(nest(5000)), "nest"),
        (lambda: MATRIX.composition(6), "^cannot compose"),
        (lambda: MATRIX(4, 0), "4"),
        (lambda: MATRIX.svg("plaid"), "'color'"),
    ],
)
def test_errors(make, message):
    with pytest.raises((TypeError, ValueError), match=message):
        make()


def test_pictures():
    assert Layout((2, 3), (3, 1)).table().splitlines()[-1].split() == ["1", "|", "3", "4", "5"]
    banks = MATRIX.svg("bank", element_bits=16)
    fragment = Layout("((4,8),(2,2)):((32,1),(16,8))").svg(tile=(16, 8))
    pictures = [shown._repr_svg_() for shown in (MATRIX, banks, fragment)]
    assert all(ElementTree.fromstring(picture).tag.endswith("svg") for picture in pictures)
    assert len(set(pictures)) == 3
    assert Layout((1000, 1000))._repr_svg_() is None
