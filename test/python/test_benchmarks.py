"""The parts of the benchmark command that need no GPU."""

import importlib
import json
import subprocess
import sys
from xml.etree import ElementTree

from kernels import ROOT


def draw(folder, *records):
    paths = [folder / f"{number}.json" for number in range(len(records))]
    for path, record in zip(paths, records, strict=True):
        path.write_text(json.dumps(record))
    script = ROOT / "python" / "benchmarks" / "run_all.py"
    command = [sys.executable, script, "--draw", *paths, "--out", folder / "out"]
    return subprocess.run(command, capture_output=True, text=True, check=False)


def record(part, group, times, gpu="Ü <1>"):
    cases = [
        {"group": group, "case": "", "seconds": {"Weft": t, "Base": 4, "Peer": 8}, "goal": 1.5}
        for t in times
    ]
    return {"machine": {"GPU": gpu}, "parts": {part: cases}}


def test_results_merge_into_a_summary_and_a_plot(tmp_path):
    run = draw(tmp_path, record("rows", "slow", [5]), record("matmul", "a & b", [1, 4]))
    assert run.stdout.splitlines()[1:] == [
        " 2.00x  a & b, against Base; worst 1.00; goal 1.50 met; 1 of 2 under it; 4.00 of Peer",
        " 0.80x  slow, against Base; goal 1.50 MISSED; 1.60 of Peer",
    ]
    texts = {element.text for element in ElementTree.parse(tmp_path / "out" / "hopper.svg").iter()}
    assert {"Ü <1>", "a & b, against Base", "2.00, worst 1.00", "0.80", "Peer"} <= texts
    assert len(json.loads((tmp_path / "out" / "hopper.json").read_text())["parts"]) == 2


def test_results_from_two_machines_do_not_merge(tmp_path):
    run = draw(tmp_path, record("rows", "a", [1]), record("matmul", "b", [1], gpu="other"))
    assert run.returncode == 1 and "1.json is from" in run.stderr
    assert not (tmp_path / "out").exists()


TAKING_TURNS = """
import sys, time, turns
from pathlib import Path
role, beats = sys.argv[1], Path(sys.argv[2])
done = beats.with_suffix(".done")
while role == "beats" and not done.exists():
    with beats.open("a") as file:
        file.write(".")
    time.sleep(0.001)
if role == "times":
    while not beats.exists():
        time.sleep(0.01)
    with turns.alone():
        time.sleep(0.2)
        before = beats.stat().st_size
        time.sleep(0.2)
        after = beats.stat().st_size
        done.touch()
        # The other must be woken, although this never ends its turn.
        import os; os._exit(7 if before == after else 1)
"""


def test_a_timed_part_stops_the_others_and_may_die_in_its_turn(tmp_path, monkeypatch):
    folder = ROOT / "python" / "benchmarks"
    monkeypatch.syspath_prepend(folder)
    monkeypatch.setenv("PYTHONPATH", str(folder))
    commands = [
        [sys.executable, "-c", TAKING_TURNS, role, tmp_path / "beats"]
        for role in ("beats", "times")
    ]
    assert importlib.import_module("turns").run_side_by_side(commands) == [0, 7]


SHARING = """
import sys, turns
from pathlib import Path
taken = []
for part in "ab":
    turns.begin(part)
    taken += [f"{part}{case}" for case in turns.share(range(200))]
Path(sys.argv[1]).write_text(" ".join(taken))
"""


def test_each_case_falls_to_one_process(tmp_path, monkeypatch):
    folder = ROOT / "python" / "benchmarks"
    monkeypatch.syspath_prepend(folder)
    monkeypatch.setenv("PYTHONPATH", str(folder))
    lists = [tmp_path / name for name in "xyz"]
    commands = [[sys.executable, "-c", SHARING, path] for path in lists]
    assert importlib.import_module("turns").run_side_by_side(commands) == [0] * 3
    taken = [case for path in lists for case in path.read_text().split()]
    assert sorted(taken) == sorted(f"{part}{case}" for part in "ab" for case in range(200))
