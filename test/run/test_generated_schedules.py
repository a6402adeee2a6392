"""The pipelined family of generated kernels reaches each schedule, however a kernel is spelled."""

import functools
import itertools
import random

import pytest
from differential.reports import SCHEDULES, find_transports, list_schedules
from differential.respell import add_product, load_twice, reorder
from differential.runner import Runner
from harness import NVIDIA_TARGETS

SEEDS = range(150)
PAIRS = 8
AMPERE_SCHEDULES = {
    "cp.async in stages",
    "a pipelined gather",
    "a prefetch into registers",
    "a prefetch with no product",
    "an early epilogue load by cp.async",
    "several products",
    "swapped operands",
    "K split across warps",
    "two blocks to an SM",
}
for_each_target = pytest.mark.parametrize("target", ["sm_90a", "sm_80"])


def generate(seed, target):
    return Runner(target, family="pipelined").generate(seed)


@functools.cache
def report(kernel, target):
    outcome = Runner(target).report(kernel)
    assert not outcome.fault, f"{outcome.log}\n{kernel}"
    return outcome.log


@pytest.mark.parametrize(
    ("target", "wanted"), [("sm_90a", set(SCHEDULES)), ("sm_80", AMPERE_SCHEDULES)]
)
def test_each_schedule_is_reached(target, wanted):
    missing = set(wanted)
    for kernel in (generate(seed, target) for seed in SEEDS):
        missing -= set(list_schedules(report(kernel, target), kernel))
        if not missing:
            break
    assert not missing


def test_kernels_are_valid_and_tightly_bounded():
    outcomes = [Runner("cpu").run(generate(seed, "cpu")) for seed in range(6)]
    assert [outcome.log for outcome in outcomes if outcome.fault] == []
    checked, unbounded = map(sum, zip(*(x.count_elements() for x in outcomes), strict=True))
    assert unbounded < checked / 20


@pytest.mark.parametrize("target", NVIDIA_TARGETS)
def test_the_fastest_variants_match_on_cuda(target):
    for seed in range(20):
        outcome = Runner(target).run(generate(seed, target))
        assert not outcome.fault, f"seed {seed}:\n{outcome.log}"
        assert outcome.find_variant() == "0"


def compare_spellings(respell, target):
    """For the first seeds that `respell` applies to, the transports before and after."""
    kernels = ((seed, generate(seed, target)) for seed in itertools.count())
    pairs = ((seed, kernel, respell(kernel, random.Random(seed))) for seed, kernel in kernels)
    for seed, *pair in itertools.islice((x for x in pairs if x[2] not in (None, x[1])), PAIRS):
        yield seed, *(find_transports(report(kernel, target)) for kernel in pair)


@for_each_target
@pytest.mark.parametrize("respell", [load_twice, reorder])
def test_a_spelling_changes_no_transport(respell, target):
    assert [(seed, x, y) for seed, x, y in compare_spellings(respell, target) if x != y] == []


def list_pipelined(transports):
    return {(array, how) for array, ways in transports.items() for how, n in ways if n > 1}


@for_each_target
def test_loads_stay_pipelined_beside_another_product(target):
    lost = {
        seed: list_pipelined(before) - list_pipelined(after)
        for seed, before, after in compare_spellings(add_product, target)
    }
    assert {seed: loads for seed, loads in lost.items() if loads} == {}
