"""The benchmark judges and reports its measurements truthfully. Nothing here is timed."""

import json
import shutil
import sys
from functools import partial
from types import SimpleNamespace
from xml.etree import ElementTree

import numpy as np
import pytest

import disk
import harness
import memory
import run as bench
import sides
import sweep
import tfckpt
import turns
from support import ROOT, run


class Fixed(sides.Side):
    """Reports the given times in turn, then the last for ever."""

    def __init__(self, *seconds, peak=None, tally=None, effect=lambda: None):
        self.seconds, self.peak, self.effect = list(seconds), peak, effect
        self.count = lambda _: tally

    def run(self):
        self.effect()
        return self.seconds.pop(0) if len(self.seconds) > 1 else self.seconds[0], None


@pytest.fixture(autouse=True)
def output_folder(tmp_path, monkeypatch):
    monkeypatch.setattr(disk, "OUT", tmp_path / "out")


def race(ours, way="C", **options):
    peers = {"slow": Fixed(13), "fast": Fixed(12)}
    return harness.Race({way: ours}, peers, target=3, **options).measure(lambda _: None)


def test_the_ratio_is_of_medians_against_the_fastest_peer():
    result = race(Fixed(99, 2, 3, 50))
    assert result["peer"]["name"] == "fast"
    assert result["ours"]["C"]["ratio"] == 4


def test_a_short_first_run_only_warms_up():
    assert race(Fixed(0.3, 0.3, 0.2, 0.2))["ours"]["C"]["seconds"] == 0.2


def test_a_peer_is_not_judged_by_a_slow_first_run():
    peers = {"compiles first": Fixed(90, 2, 3, 4), "steady": Fixed(5)}
    result = harness.Race({"C": Fixed(1)}, peers).measure(lambda _: None)
    assert result["peer"] == {"name": "compiles first", "seconds": 3, "peak": None}


def test_a_run_waits_unless_it_can_end_before_memory_is_handed_back(monkeypatch):
    clock = SimpleNamespace(now=100, monotonic=lambda: clock.now)
    clock.sleep = lambda seconds: setattr(clock, "now", clock.now + seconds)
    monkeypatch.setattr(memory, "time", clock)
    reserve, starts = memory.Reserve(memory.LEAST), []
    for seconds in 0.5, 0.5, 1, 3, 0.5:
        reserve.refresh(seconds)
        starts.append(clock.now - 100)
        clock.sleep(seconds)
    assert starts == pytest.approx([2.3, 2.8, 4.6, 6.9, 12.2])


def test_sides_take_turns_in_changing_order_and_find_no_output():
    played = []

    def side(name):
        def effect():
            assert not any(disk.OUT.iterdir())
            (disk.OUT / name).touch()
            played.append(name)

        return Fixed(turns.SHORT_SECONDS, effect=effect)

    turns.medians({"ours": {name: side(name) for name in "abcd"}}, lambda _: None)
    rounds = ["".join(played[start : start + 4]) for start in range(0, len(played), 4)]
    assert [sorted(order) for order in rounds] == [list("abcd")] * 3
    assert len(set(rounds)) == 3


def test_a_side_with_another_result_fails_the_row():
    contest = harness.Race({"C": Fixed(1, tally=10**9)}, {"peer": Fixed(1, tally=10**9 + 1)})
    with pytest.raises(RuntimeError, match="not do the same work"):
        contest.measure(lambda _: None)


def test_a_side_that_writes_other_values_fails_the_row():
    target, matrix = disk.OUT / "written", np.random.default_rng(0).random((64, 64))

    def measure(ours):
        pair = [Fixed(1, effect=partial(tfckpt.save, {"w": a}, target)) for a in (ours, matrix)]
        return harness.Race({"C": pair[0]}, {"peer": pair[1]}, output=target).measure(
            lambda _: None
        )

    assert measure(matrix.copy())["ours"]["C"]["ratio"] == 1
    with pytest.raises(RuntimeError, match="not do the same work"):
        measure(matrix.T)


def test_the_command_has_no_ratio_to_a_brief_peer():
    assert race(Fixed(4), "command", unrated_below=20)["ours"]["command"]["ratio"] is None
    assert race(Fixed(4), "command", unrated_below=10)["ours"]["command"]["ratio"] == 3
    assert race(Fixed(4), unrated_below=20)["ours"]["C"]["ratio"] == 3


def test_a_rerun_replaces_only_its_own_row(tmp_path, monkeypatch):
    monkeypatch.setattr(harness, "ROWS", {})
    monkeypatch.setattr(bench.report, "describe_machine", lambda: "an abacus")
    sweep.feature("load", usual=sweep.numbered("R3", "Load"))(None)
    file = tmp_path / "bench.json"
    for key, result in [("load/cold", 1), ("load/tiny", 2), ("R3", 3), ("load/tiny", 4)]:
        bench.record(file, key, result)
    rows = json.loads(file.read_text())["rows"]
    assert list(rows.items()) == [("R3", 3), ("load/tiny", 4), ("load/cold", 1)]
    assert [key for key in harness.ROWS if bench.matches(key, "*/usual")] == ["R3"]


@pytest.mark.parametrize(
    ("seconds", "options", "verdict"),
    [
        (4, {}, "met"),
        (5, {}, "missed"),
        (5, {"loops": {"loop": Fixed(4)}}, "at the loop"),
        (6, {"loops": {"loop": Fixed(4)}}, "missed"),
        (6, {"loops": {"loop": Fixed(4)}, "besides": {"C": Fixed(1)}}, "at the loop"),
        (6, {"loops": {"loop": Fixed(4)}, "besides": {"Python": Fixed(1)}}, "missed"),
        (4, {"loops": {"loop": Fixed(3)}, "near_loop": True}, "missed (loop)"),
        (4, {"max_memory": 99}, "missed (memory)"),
        (4, {"max_seconds": 3}, "missed"),
    ],
)
def test_verdicts(seconds, options, verdict):
    assert race(Fixed(seconds, peak=100), **options)["ours"]["C"]["verdict"] == verdict


def test_the_report_marks_misses_and_keeps_the_method(tmp_path):
    quadratic = harness.Growth({"C": {10: Fixed(1), 1000: Fixed(10_000)}})
    rows = {
        "R3": {"title": "A < B", "cell": "load/usual", **race(Fixed(6))},
        "load/large": {"cell": "load/large", **race(Fixed(8), loops={"loop": Fixed(7)})},
        "load/cold": {"cell": "load/cold", **race(Fixed(8), loops={"loop": Fixed(5)})},
        "X2": {"title": "Squares", **quadratic.measure(lambda _: None)},
    }
    results, page = tmp_path / "bench.json", tmp_path / "docs/performance.md"
    results.write_text(json.dumps({"machine": "an abacus", "rows": rows}))
    shutil.copytree(ROOT / "docs", tmp_path / "docs")
    shutil.copy(ROOT / "README.md", tmp_path)
    run(sys.executable, ROOT / "bench/report.py", results, "--root", tmp_path)
    assert "| A < B | 12 s | 6 s | 2x |" in (tmp_path / "README.md").read_text()
    text = page.read_text()
    assert "| R3 | A < B | 12 s (fast) | 3x | C | 6 s |  | 2x | **missed** |" in text
    assert "| Load | C |  | 6 s, 2x | 8 s, 1.5x (loop 7 s) | **8 s, 1.5x (loop 5 s)** |" in text
    assert "| 100x | **missed** |" in text
    assert "an abacus" in text and "## Method" in text
    assert "2x missed" in ElementTree.parse(page.with_suffix(".svg")).getroot().itertext()
