"""Checks and times a user's kernel at each of its tiles, beside peers that may fail."""

import contextlib
import functools
import importlib
import math
import traceback
from collections.abc import Callable, Collection, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

import timing
import torch
import turns
from results import WEFT, Comparison
from timing import Contender
from user_kernels import TILES


@dataclass(frozen=True)
class Contest:
    group: str
    case: str
    goal: float
    work: dict[str, float]
    make_operands: Callable[[], timing.Operands]
    # Computes in f32.
    reference: Contender
    # Takes a tile, and then the operands.
    ours: Contender
    # The fastest of these is the baseline.
    baselines: dict[str, Contender]
    others: dict[str, Contender] = field(default_factory=dict)
    # On the RMS error, relative to the result's RMS. One rounding to bf16 uses a fifth of it.
    tolerance: float = 2**-7
    # For a peer that computes something else.
    own_references: dict[str, Contender] = field(default_factory=dict)
    # Takes a result and the operands, and gives what to compare with the reference.
    observe: Contender = lambda result, *operands: result
    # What the leanest contender reads, if that is less than all the operands.
    read_bytes: int | None = None


def compiled(function: Contender) -> Contender:
    return torch.compile(function, fullgraph=True, dynamic=False)


def triton_peer(name: str, *options: Any) -> dict[str, Contender]:
    """Imports on the first call, so that an error there fails only this peer."""

    def call(*operands: Any) -> Any:
        return getattr(importlib.import_module("triton_users"), name)(*operands, *options)

    return {"Triton": call}


def linear_weight(inputs: int, outputs: int) -> torch.Tensor:
    """Column-major as in `nn.Linear`, and scaled to keep its input's variance."""
    return (timing.normal(outputs, inputs) * inputs**-0.5).T


def check(result: torch.Tensor, exact: torch.Tensor, tolerance: float) -> None:
    """An element may be off by four times the tolerance, of its own size plus its row's RMS."""
    row_rms = exact.square().mean(-1, keepdim=True).sqrt()
    timing.within(exact, 4 * tolerance * (exact.abs() + row_rms))(result)
    error = float((result.float() - exact).norm() / exact.norm())
    if error > tolerance:
        raise AssertionError(f"its relative RMS error is {error:.2g}, over {tolerance:.2g}")


@contextlib.contextmanager
def _noting_failure(name: str, failed: list[str]) -> Iterator[None]:
    try:
        yield
    except Exception as error:
        print(f"FAILED {name}:", *traceback.format_exception(error, limit=-2), flush=True)
        failed.append(name)


def _keep_right(
    contest: Contest, contenders: Mapping[str, Contender], operands: Any, failed: list[str]
) -> dict[str, Contender]:
    exact = functools.cache(lambda reference: reference(*operands))
    right = {}
    for name, contender in contenders.items():
        with _noting_failure(name, failed):
            result = contender(*operands)
            reference = contest.own_references.get(name, contest.reference)
            check(contest.observe(result, *operands), exact(reference), contest.tolerance)
            # The next result may get this memory, and must not inherit the answer.
            for tensor in result if isinstance(result, tuple) else (result,):
                tensor.zero_()
            right[name] = contender
    return right


def _time(
    contest: Contest, contenders: Mapping[str, Contender], first: Any, failed: list[str]
) -> dict[str, float]:
    size = contest.read_bytes or sum(operand.nbytes for operand in first)
    count = math.ceil(timing.ROTATED_BYTES / size)
    sets = [first, *(contest.make_operands() for _ in range(count - 1))]
    graphs = {}
    for name, contender in contenders.items():
        with _noting_failure(name, failed):
            graphs[name] = timing.capture(contender, sets)
    return timing.time_graphs(graphs, count)


def _compare(
    name: str, contest: Contest, check_only: bool, skip: Collection[str]
) -> Comparison | None:
    ours = {
        f"{WEFT} {'x'.join(map(str, tile))}": functools.partial(contest.ours, tile)
        for tile in TILES[name]
    }
    peers = {k: v for k, v in (contest.baselines | contest.others).items() if k not in skip}
    operands, failed = contest.make_operands(), []
    right = _keep_right(contest, ours | peers, operands, failed)
    seconds = {} if check_only else _time(contest, right, operands, failed)
    notes = (f"{k} {seconds[k] * 1e6:,.1f} us" if k in seconds else k for k in right)
    print(f"        {name}, checked: {', '.join(notes)}", flush=True)
    if wrong := [tile for tile in ours if tile in failed]:
        raise RuntimeError(f"{', '.join(wrong)} failed")
    if check_only:
        return None

    baselines = [peer for peer in contest.baselines if peer in seconds]
    if not baselines:
        raise RuntimeError("no baseline ran")
    best = min(ours, key=seconds.__getitem__)
    label = baselines[0] if len(contest.baselines) == 1 else "the faster PyTorch"
    times = {WEFT: seconds[best], label: min(seconds[peer] for peer in baselines)}
    times |= {peer: seconds[peer] for peer in peers if peer in seconds}
    case = f"{contest.case}, in tiles of {best.split()[1]}"
    case += "".join(f", without {peer}" for peer in contest.baselines if peer not in seconds)
    return Comparison(contest.group, case, times, contest.goal, contest.work)


def hold(
    contests: Mapping[str, Callable[[], Contest]],
    check_only: bool = False,
    skip: Collection[str] = (),
) -> Iterator[Comparison]:
    """Runs them all, and then raises if Weft, or every baseline, failed in any."""
    failed: list[str] = []
    for name, make in turns.share(contests.items()):
        comparison = None
        with _noting_failure(name, failed):
            torch.manual_seed(0)
            comparison = _compare(name, make(), check_only, skip)
        if comparison:
            yield comparison
    if failed:
        raise RuntimeError(f"these kernels failed: {', '.join(failed)}")
