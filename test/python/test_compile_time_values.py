"""What a kernel takes from Python: dtypes, lists, annotations, state and source."""

import collections
import importlib
import itertools
import linecache
import sys
import typing

import numpy as np
import pytest

import weft

SHAPE = [2, 3]


@weft.kernel
def evaluate(out, n: int, *, f):
    out[0] = int(f(n))


def run(f, n=0, device="cpu"):
    out = np.zeros(1, np.int32)
    evaluate(out, n, f=f, device=device)
    return out[0]


def test_dtypes_and_lists_compare_as_written(device):
    floats = {np.float16, np.float32}

    @weft.kernel
    def compare(x, out):
        dtype = x.dtype
        true = (dtype == np.float32, np.dtype("f4") == dtype, dtype is np.float32, dtype in floats)
        true += (SHAPE == [2, 3], x.shape == SHAPE, x.shape[1] in SHAPE, SHAPE in [x.shape])
        false = (dtype != np.float32, dtype == np.float64, dtype == np.floating, dtype is None)
        false += (SHAPE != [2, 3], x.shape != SHAPE, x.shape[::-1] == SHAPE)
        for i, result in enumerate(true + false):
            out[i] = int(result)

    out = np.zeros(15, np.int32)
    compare(np.zeros(SHAPE, np.float32), out, device=device)
    assert out.tolist() == [1] * 8 + [0] * 7


def test_numpy_values_at_compile_time(device):
    @weft.kernel
    def fill(out, *, dtype, shape, number):
        out.store(0, weft.full(shape, number, dtype).to(weft.f32))

    for dtype, size, number, expected in [
        (np.float32, 1, np.float64(0.1), [np.float32(0.1), 0]),
        (np.dtype("f2"), 2, np.float64(0.1), [np.float16(0.1)] * 2),
        (np.dtype("f2"), 1, np.float32(2), [2, 0]),
    ]:
        out = np.zeros(2, np.float32)
        fill(out, dtype=dtype, shape=(np.int64(size),), number=number, device=device)
        assert out.tolist() == list(map(float, expected))


def annotated(annotation):
    def echo(out, x):
        out[0] = x.to(weft.f64)

    echo.__annotations__["x"] = annotation
    return weft.kernel(echo)


def test_annotations_are_honoured_or_refused():
    out = np.zeros(1)
    optional, noted = typing.Optional["weft.f64"], typing.Annotated[np.float64, "metres"]
    joined = (np.float64 | None, "np.float64 | None", weft.f64 | None, "None | weft.f64")
    for annotation in (weft.f64, *joined, optional, noted):
        annotated(annotation)(out, 0.1, device="cpu")
        assert out[0] == 0.1
    annotated(int | float)(out, 0.5, device="cpu")
    assert out[0] == 0.5
    for annotation in (np.float64 | int, np.floating, "numpy.float64"):
        with pytest.raises(TypeError, match="annotation of 'x'"):
            annotated(annotation)(out, 1, device="cpu")


@pytest.mark.parametrize("annotation", ["Unknown", "weft.Array[weft.f64]", "the result"])
def test_an_array_needs_no_annotation_resolved(annotation):
    def fill(out: annotation):
        out[0] = 2.0

    weft.kernel(fill)(out := np.zeros(1), device="cpu")
    assert out[0] == 2


def test_lists_and_iterators_give_what_python_does():
    table = np.arange(9).reshape(3, 3)

    def joins(n):
        return n + sum(sorted(SHAPE) + SHAPE + [5]) + len(SHAPE + sorted(SHAPE))

    def picks_rows(n):
        return n + table[[0, 2]].sum() + table[[i + 1 for i in range(2)]].sum()

    def takes_first(n):
        return next(iter((n, 1))) + next(s for s in SHAPE if s > 2) + next(iter(()), 10)

    def pairs(n):
        items = iter((1, 2, 3, 4))
        return n + sum(a * b for a, b in zip(items, items, strict=True))

    def steps(n):
        items = reversed(SHAPE)
        return n + next(items) * next(items)

    for f in (joins, picks_rows, takes_first):
        assert run(f, 4) == f(4)
    for f, message in ((pairs, "'iter' works only"), (steps, "'next' works only")):
        with pytest.raises(weft.CompileError, match=message):
            run(f)


def test_a_list_of_rows_is_no_element():
    @weft.kernel
    def clear(x):
        x[[0, 1]] = 0.0

    with pytest.raises(weft.CompileError, match=r"found \[0, 1\]"):
        clear(np.ones((2, 2)), device="cpu")


def test_numpy_spellings_of_axes(device):
    @weft.kernel
    def rearrange(x, out):
        t = x.load((0, 0), (2, 3))
        for row, turned in enumerate((t.transpose((1, 0)), t.transpose(-1, -2))):
            out.store((row, 0), turned.reshape(-1))
        out.store((2, 0), x.transpose([-1, 0]).load((0, 0), (3, 2)).reshape(-1))
        out.store((3, 0), t.cumsum(None))

    x, out = np.arange(6, dtype=np.int32).reshape(2, 3), np.zeros((4, 6), np.int32)
    rearrange(x, out, device=device)
    assert out.tolist() == [x.T.ravel().tolist()] * 3 + [x.cumsum().tolist()]


def test_an_iterator_serves_every_path(device):
    def filtered(n):
        taps = enumerate((10, 20, 30))
        if n > 0:
            n -= 1
            if n > 100:
                return -1
        return sum(tap * (i + n) for i, tap in taps)

    for n in (2, -2):
        assert run(filtered, n, device) == filtered(n)


def test_state_changes_only_where_every_path_agrees():
    class Counter:
        def __init__(self):
            self.count = 0

        def step(self):
            self.count += 1

    outside, items = iter((1, 2)), []

    def in_branch(n):
        options = dict(s=1)  # noqa: C408 (a kernel has no dict literals)
        if n > 0:
            options.update(s=5)
        return options["s"]

    def in_loop(n):
        counter = Counter()
        for _ in range(n):
            counter.step()
        return counter.count

    def local(n):
        if n > 0:
            counter = Counter()
            counter.step()
            n += counter.count
        return n

    def appends(n):
        return n > 0 and items.append(1)

    def spends(n):
        return n + sum(outside)

    def endless(n):
        return zip(itertools.count(), (n, n), strict=False)

    assert run(local, 4) == 5
    refused = dict.fromkeys((in_branch, in_loop, appends), "changes a compile-time")
    for f, message in (refused | {spends: "used up", endless: "must end"}).items():
        with pytest.raises(weft.CompileError, match=message):
            run(f)


@pytest.fixture
def edit(tmp_path, monkeypatch):
    """Writes the module `edited`. Each text needs another length, for Python to notice."""
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    yield (tmp_path / "edited.py").write_text
    del sys.modules["edited"]


def test_a_reloaded_helper_runs_its_new_text(edit, device):
    edit("def f(x):\n  return x + 1")
    module = importlib.import_module("edited")
    old = module.f
    assert run(old, device=device) == 1
    edit("def f(x):\n  return x + 1000")
    assert run(importlib.reload(module).f, device=device) == 1000

    def calls_old(x):
        return old(x)

    assert run(calls_old) == 1


@pytest.mark.parametrize(
    ("old", "new"),
    [("+= 1", "+= 10"), ("x > 0", "x >= 0"), ("    x *= 2", "  x *= 2"), ("return", "return (")],
)
def test_a_text_that_was_never_loaded_is_refused(old, new, edit):
    text = "def f(x):\n  if x > 0:\n    x += 1\n    x *= 2\n  return x"
    edit(text)
    module = importlib.import_module("edited")
    edit(text.replace(old, new))
    with pytest.raises(weft.CompileError, match="'f' differs from what Python loaded"):
        run(module.f)


def test_an_edit_around_a_helper_is_harmless(edit):
    text = "@(lambda f: f)\ndef f(x):\n  def g(y: Unknown):\n    return max(y, 3)\n  return g(x)"
    edit(f"from __future__ import annotations\n{text}")
    module = importlib.import_module("edited")
    edit(f"from __future__ import annotations\ndef f(x):\n  return 0\n{text}  # at least 3")
    assert run(module.f) == 3


def test_a_notebook_compiles_each_statement_alone(monkeypatch):
    lines = ["import weft\n", "def f(x):\n", "  return weft.cdiv(max(x, 7), 2)\n"]
    monkeypatch.setitem(linecache.cache, "<cell>", (0, None, lines, "<cell>"))
    namespace = {"weft": weft}
    exec(compile("".join(["\n", *lines[1:]]), "<cell>", "exec"), namespace)
    assert run(namespace["f"]) == 4


class Doubler:
    def apply(self, x):
        return 2 * x


class Shifter(Doubler):
    def apply(self, x):
        return super().apply(x) + 1


def test_a_method_calls_its_base_with_super():
    @weft.kernel
    def transform(x, out):
        out.store(0, Shifter().apply(x.load(0, 4)))

    out = np.zeros(4, np.int32)
    transform(np.arange(4, dtype=np.int32), out, device="cpu")
    assert out.tolist() == [1, 3, 5, 7]


def test_run_time_numbers_pass_pythons_type_tests(device):
    def answers(n, s, flag):
        types = [isinstance(x, kind) for x in (n, s, flag) for kind in (int, float, bool)]
        return [*types, flag is True, flag is False, flag is not True, n is True]

    @weft.kernel
    def ask(out, n, s, flag):
        for place, answer in enumerate(answers(n, s, flag)):
            out[place] = 1 if answer else 0

    for flag in False, True:
        out = np.zeros(13, np.int32)
        ask(out, 1, 0.5, flag, device=device)
        assert out.tolist() == answers(1, 0.5, flag)


def test_float_widens_a_narrow_scalar(device):
    @weft.kernel
    def square(x, out):
        out[0] = float(x[0]) * float(x[0])

    out = np.zeros(1, np.float32)
    square(np.float16([300]), out, device=device)
    assert out[0] == 90000


def test_a_run_time_range_is_reversed(device):
    @weft.kernel
    def digits(out, start, stop, step):
        for digit in reversed(range(start, stop, step)):
            out[0] = out[0] * 10 + digit

    for bounds in (1, 8, 3), (1, 7, 3), (9, 2, -2), (5, 5, 1), (7, 2, 2):
        out = np.zeros(1, np.int64)
        digits(out, *bounds, device=device)
        assert out[0] == int("".join(map(str, [0, *reversed(range(*bounds))])))


def test_an_update_that_would_be_lost_is_refused():
    def add(sums, x):
        sums += x

    @weft.kernel
    def in_a_helper(x):
        add(x.load(0, 4), 1)

    @weft.kernel
    def in_a_loop(x):
        for half in x.load(0, 2), x.load(2, 2):
            half *= 3

    for kernel in in_a_helper, in_a_loop:
        with pytest.raises(weft.CompileError, match="a tile never changes"):
            kernel(np.ones(4, np.float32), device="cpu")


def test_a_named_tuple_of_tiles_is_replaced_in_part():
    pair = collections.namedtuple("Pair", "first second")

    @weft.kernel
    def swap(x):
        x[0], x[1] = pair(x[0], x[0])._replace(first=x[1])

    x = np.float32([1, 2])
    swap(x, device="cpu")
    assert x.tolist() == [2, 1]
