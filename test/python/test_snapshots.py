"""A kernel follows the Python values that it reads at compile time."""

import functools
import gc
import os
import subprocess
import sys
import types
import weakref

import numpy as np
import pytest

import weft

SOURCE = """
import functools
import importlib
import threading
import types
import numpy as np

SCALE = 2.0
OPTIONS = {"scale": 2.0}
TAPS = [1.0, 1.0]
TABLE = np.ones(2)
LARGE = np.full(2**15, 2.0)
MODEL = {"scale": 2.0, "layer0": np.full(2**15, 2.0)}
settings = types.ModuleType("settings")
settings.scale = 2.0

class Config:
    scale = 2.0
    def get(self):
        return self.scale

class Derived(Config):
    pass

class Slotted:
    __slots__ = ("scale",)

config, derived, slotted = Config(), Derived(), Slotted()
slotted.scale = 2.0
NAME = "scale"

def global_by_name():
    return globals()[NAME.upper()]

def imported():
    from changing_settings import scale
    return scale

def imported_by_name():
    return importlib.import_module("changing_settings").scale

def helper(t):
    return t * SCALE

def plain():
    return SCALE

class Tripled:
    scale = 3.0
    def get(self):
        return 3.0

plain.scale = 2.0
Slotted.bias = THREE = 3.0
local = threading.local()
local.scale = 2.0

dispatched = functools.singledispatch(lambda number: SCALE)
quiet = np.errstate(all="ignore")(lambda: SCALE)
vectorized = np.vectorize(lambda number: SCALE)
cached = functools.cache(lambda: SCALE)
FROZEN = types.MappingProxyType(OPTIONS)

def by_default(first=2.0, *, second=1.0):
    return first * second

def first_weight(layer):
    return MODEL[f"layer{layer}"][0]

def kernel(x):
    x[0] = {}
"""


@pytest.fixture
def translations(monkeypatch):
    calls = []
    translate = weft._launching.kernel.translate

    def record(*arguments):
        calls.append(arguments)
        return translate(*arguments)

    monkeypatch.setattr(weft._launching.kernel, "translate", record)
    return calls


def load(expression, folder):
    path = folder / "changing.py"
    path.write_text(SOURCE.replace("= {}", f"= {expression}"))
    namespace = {"__name__": "changing", "weft": weft}
    exec(compile(path.read_text(), path, "exec"), namespace)
    namespace["kernel"] = weft.kernel(namespace["kernel"])
    return namespace


def launch(kernel, device="cpu", **constants):
    x = np.ones(1, np.float32)
    kernel(x, device=device, **constants)
    return x[0]


@pytest.mark.parametrize(
    ("expression", "change"),
    [
        ("SCALE", "SCALE = 3.0"),
        ("helper(x[0])", "SCALE = 3.0"),
        ("helper(x[0])", "helper = lambda t: t * 3"),
        ("plain()", "SCALE = 3.0"),
        ("plain()", "plain.__code__ = (lambda: 3.0).__code__"),
        ("dispatched(1)", "SCALE = 3.0"),
        ("dispatched(1)", "dispatched.register(int, lambda number: 3.0)"),
        ("quiet()", "SCALE = 3.0"),
        ("float(vectorized(1))", "SCALE = 3.0"),
        ("cached()", "SCALE = 3.0; cached.cache_clear()"),
        ("FROZEN['scale']", "OPTIONS['scale'] = 3.0"),
        ("by_default()", "by_default.__defaults__ = (3.0,)"),
        ("by_default()", "by_default.__kwdefaults__ = {'second': 1.5}"),
        ("by_default()", "by_default.__kwdefaults__['second'] = 1.5"),
        ("settings.scale", "settings.scale = 3.0"),
        ("config.scale", "config.scale = 3.0"),
        ("config.get()", "Config.scale = 3.0"),
        ("config.scale", "config.__dict__ = {'scale': 3.0}"),
        ("config.get()", "config.__class__ = Tripled"),
        ("derived.get()", "Derived.__bases__ = (Tripled,)"),
        ("plain.scale", "plain.scale = 3.0"),
        ("getattr(plain, 'gain', 2.0)", "plain.gain = 3.0"),
        ("local.scale", "local.scale = 3.0"),
        ("Derived.scale", "Derived.scale = 3.0"),
        ("derived.get()", "Derived.get = lambda self: 3.0"),
        ("getattr(settings, NAME)", "settings.scale = 3.0"),
        ("getattr(config, 'sca' + NAME[3:])", "Config.scale = 3.0"),
        ("getattr(slotted, NAME)", "slotted.scale = 3.0"),
        ("getattr(config, 'gain', 2.0)", "config.gain = 3.0"),
        ("vars(settings)[NAME]", "settings.scale = 3.0"),
        ("global_by_name()", "SCALE = 3.0"),
        ("imported()", "settings.scale = 3.0"),
        ("imported_by_name()", "settings.scale = 3.0"),
        ("OPTIONS['scale']", "OPTIONS['scale'] = 3.0"),
        (
            "OPTIONS.get('gain', 2.0) + OPTIONS.get('gain', 0) / 2",
            "OPTIONS['gain'] = OPTIONS.pop('scale')",
        ),
        (
            "getattr(Slotted, 'gain', 2.0) + 0 * getattr(Slotted, 'bias', 0)",
            "del Slotted.bias; Slotted.gain = THREE",
        ),
        ("sum(TAPS)", "TAPS.append(1.0)"),
        ("sum(TAPS)", "TAPS[1] = 2.0"),
        ("weft.full(2, TABLE, weft.f32).sum()", "TABLE[0] = 2"),
        ("LARGE[30000]", "LARGE[30000] = 3"),
        ("LARGE.max()", "LARGE[7] = 3"),
        ("MODEL['layer0'][5]", "MODEL['layer0'][5] = 3"),
        ("first_weight(0)", "MODEL['layer0'][0] = 3"),
        ("abs(2.0)", "abs = lambda x: 3.0"),
    ],
)
def test_a_change_reaches_the_next_launch(expression, change, translations, tmp_path, monkeypatch):
    namespace = load(expression, tmp_path)
    monkeypatch.setitem(sys.modules, "changing_settings", namespace["settings"])
    assert [launch(namespace["kernel"]) for _ in range(2)] == [2, 2]
    exec(change, namespace)
    assert [launch(namespace["kernel"]) for _ in range(2)] == [3, 3]
    assert len(translations) == 2


@pytest.mark.parametrize("expression", ["MODEL['scale']", "LARGE.ndim + MODEL['layer0'].ndim"])
def test_a_large_array_whose_elements_are_not_read_is_not_compared(expression, tmp_path):
    kernel = load(expression, tmp_path)["kernel"]
    readings = weft._launching.snapshot.take_snapshot(kernel._function)
    assert launch(kernel) == 2
    assert not [r for r in readings if isinstance(r.value, bytes) and len(r.value) > 2**16]


def test_a_cached_helper_changes_when_its_cache_is_cleared(tmp_path):
    namespace = load("cached()", tmp_path)
    assert launch(namespace["kernel"]) == 2
    namespace["SCALE"] = 3.0
    assert launch(namespace["kernel"]) == 2
    namespace["cached"].cache_clear()
    assert launch(namespace["kernel"]) == 3


def test_a_captured_variable_may_change(device):
    @weft.kernel
    def fill(x):
        x[0] = scale

    for scale in (2.0, 3.0, 2.0):
        assert launch(fill, device) == scale


def test_what_was_compiled_ahead_keeps_its_values(tmp_path):
    namespace = load("SCALE", tmp_path)
    compiled = weft.compile(namespace["kernel"], np.ones(1, np.float32))
    namespace["SCALE"] = 3.0
    assert (launch(compiled), launch(namespace["kernel"])) == (2, 3)


def test_a_warm_launch_asks_python_nothing(monkeypatch, tmp_path):
    namespace = load("helper(x[0]) + config.get() + sum(TAPS)", tmp_path)
    launch(namespace["kernel"])
    namespace["unrelated"] = 1
    monkeypatch.setattr(weft.Kernel, "_prepare", None)
    assert launch(namespace["kernel"]) == 6


def test_a_warm_launch_runs_no_audit_hook(tmp_path):
    # A hook can't be removed, so it gets a process of its own.
    script = tmp_path / "audited.py"
    script.write_text(
        SOURCE.replace("= {}", "= by_default()")
        + "import sys, weft\n"
        + "fill, x, events = weft.kernel(kernel), weft.to_device(np.ones(1), 'cpu'), []\n"
        + "fill(x)\n"
        + "sys.addaudithook(lambda event, _: events.append(event))\n"
        + "fill(x)\n"
        + "print(events)\n"
    )
    assert subprocess.check_output([sys.executable, script], text=True) == "[]\n"


def test_the_insides_of_other_packages_are_not_watched():
    def kernel(x):
        # pytest rewrites this into calls of its own.
        assert x.shape[0] > 0
        x[0] = np.finfo(np.float32).eps + len(pytest.__version__)

    assert len(weft._launching.snapshot.take_snapshot(kernel)) < 20


def test_a_kernel_is_collected_with_its_globals(tmp_path):
    namespace = load("helper(x[0])", tmp_path)
    launch(namespace["kernel"])
    kernel = weakref.ref(namespace["kernel"])
    del namespace
    gc.collect()
    assert kernel() is None


def make_apply():
    @weft.kernel
    def apply(x, *, f):
        x[0] = f(x[0])

    return apply


@pytest.mark.vulkan
def test_a_lambda_for_each_call_is_translated_and_compiled_once(translations, compilations):
    apply = make_apply()
    assert launch(apply, "vulkan", f=lambda t: t * 2) == 2
    count = len(compilations)
    assert [launch(apply, "vulkan", f=lambda t: t * 2) for _ in range(20)] == [2] * 20
    # The second lambda has another line.
    assert len(translations) == 2 and len(compilations) == count


def test_what_a_lambda_for_each_call_captures_is_released():
    apply, tables = make_apply(), []
    for _ in range(100):
        table = np.full(4, 2.0)
        tables.append(weakref.ref(table))
        assert launch(apply, f=lambda t, table=table: t * float(table[0])) == 2
    assert sum(table() is not None for table in tables) < 40


def test_functions_of_one_code_differ_in_what_they_capture():
    def scale_by(factor):
        return lambda t: t * factor

    def chain(*steps):
        return lambda t: steps[2](steps[1](steps[0](t)))

    apply, double, triple = make_apply(), scale_by(2), scale_by(3)
    functions = [double, triple, double, scale_by(2), *[lambda t, n=n: t * n for n in (4, 5)]]
    functions += [chain(double, double, triple), chain(double, triple, triple)]
    functions += [types.FunctionType((lambda t: t * N).__code__, {"N": n}) for n in (6, 7)]  # noqa: F821
    assert [launch(apply, f=f) for f in functions] == [2, 3, 2, 2, 4, 5, 12, 18, 6, 7]


def test_an_environment_variable_may_change(monkeypatch):
    @weft.kernel
    def fill(out):
        out[0] = float(os.environ.get("WEFT_TEST_SCALE", "0"))

    out = np.zeros(1, np.float32)
    for scale in (1, 2):
        monkeypatch.setenv("WEFT_TEST_SCALE", str(scale))
        fill(out, device="cpu")
        assert out[0] == scale


@pytest.mark.parametrize("is_inference", [False, True])
def test_a_torch_tensor_may_change(is_inference):
    torch = pytest.importorskip("torch")

    @weft.kernel
    def fill(out):
        out[0] = scale.item()

    with torch.inference_mode(is_inference):
        scale, out = torch.zeros(1), np.zeros(1, np.float32)
        for step in (1, 2):
            scale += 1
            fill(out, device="cpu")
            assert out[0] == step


def test_a_partial_function_counts_by_what_it_holds():
    @weft.kernel
    def apply(x, *, function):
        x[0] = function(x[0])

    x = np.ones(1, np.float32)
    for factor in (2, 3, 2):
        apply(x, function=functools.partial(lambda t, by: t * by, by=factor), device="cpu")
    assert x[0] == 12
