"""The benchmark judges and reports its measurements truthfully. Nothing here is timed."""

import json
import shutil
import sys
from xml.etree import ElementTree

import pytest

import harness
import sides
from support import ROOT, run


class Fixed(sides.Side):
    """Reports the given times in turn, then the last for ever. The first is the warm-up."""

    def __init__(self, *seconds, peak=None):
        self.seconds, self.peak = list(seconds), peak

    def time(self):
        return self.seconds.pop(0) if len(self.seconds) > 1 else self.seconds[0]


@pytest.fixture(autouse=True)
def output_folder(tmp_path, monkeypatch):
    monkeypatch.setattr(sides, "OUT", tmp_path / "out")


def race(ours, **options):
    peers = {"slow": Fixed(13), "fast": Fixed(12)}
    return harness.Race({"C": ours}, peers, target=3, **options).measure(lambda: None)


def test_the_ratio_is_of_medians_against_the_fastest_peer():
    result = race(Fixed(99, 2, 50, 3))
    assert result["peer"]["name"] == "fast"
    assert result["ours"]["C"]["ratio"] == 4


@pytest.mark.parametrize(
    ("seconds", "options", "verdict"),
    [
        (4, {}, "met"),
        (5, {}, "missed"),
        (5, {"loops": {"loop": Fixed(4)}}, "at the loop"),
        (6, {"loops": {"loop": Fixed(4)}}, "missed"),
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
        "R3": {"title": "A < B", **race(Fixed(6))},
        "X2": {"title": "Squares", **quadratic.measure(lambda: None)},
    }
    results, page = tmp_path / "bench.json", tmp_path / "docs/performance.md"
    results.write_text(json.dumps({"machine": "an abacus", "rows": rows}))
    shutil.copytree(ROOT / "docs", tmp_path / "docs")
    shutil.copy(ROOT / "README.md", tmp_path)
    run(sys.executable, ROOT / "bench/report.py", results, "--root", tmp_path)
    assert "| A < B | 12 s | 6 s | 2x |" in (tmp_path / "README.md").read_text()
    text = page.read_text()
    assert "| R3 | A < B | 12 s (fast) |  | 3x | C | 6 s | 2x | **missed** |" in text
    assert "| 100x | **missed** |" in text
    assert "an abacus" in text and "## Method" in text
    assert "2x missed" in ElementTree.parse(page.with_suffix(".svg")).getroot().itertext()
