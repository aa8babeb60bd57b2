"""Rows of the benchmark: how they are declared and judged.

A file named rows_*.py declares rows. Each is a function that prepares the inputs, which is not
timed, and returns the sides (see sides.py):

    @row("R6", "Load the model, V1")
    def load_v1():
        path = inputs.model_v1()
        return Race(
            ours={"C": Driver("read", "load", path), "Python": Call(tfckpt.load, path)},
            peers=peers.loaders(path),
            target=8,
        )

sweep.py declares the rows of a feature at every size.
"""

import math
from collections import namedtuple
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

import tallies
from sides import Side
from turns import medians

MB = 10**6
TARGET = 2  # the peer's time over ours, unless a row says otherwise
NEAR_LOOP = 1.25  # this close to a plain loop, the machine is the limit

Row = namedtuple("Row", "title prepare slow cell cold", defaults=[False, None, False])
ROWS = {}


def declare(key, new):
    if key in ROWS:
        raise ValueError(f"two rows are named {key}")
    ROWS[key] = new


def row(key, title, slow=False):
    """Declares a row. Its key, such as "R3", or a pattern selects it; only its key, if `slow`."""

    def declare_row(prepare):
        declare(key, Row(title, prepare, slow))
        return prepare

    return declare_row


def speed_verdict(ratio, target, seconds, loop_seconds):
    if ratio >= target:
        return "met"
    return "at the loop" if seconds <= NEAR_LOOP * (loop_seconds or 0) else "missed"


@dataclass
class Race:
    """Ours against the fastest of the peers, by each way in: "C", "Python" or "command"."""

    ours: dict[str, Side]
    peers: dict[str, Side]
    target: float = TARGET
    loops: dict[str, Side] = field(default_factory=dict)  # see sides.plain_loop
    besides: dict[str, Side] = field(default_factory=dict)  # what a way in must add to the loop
    near_loop: bool = False  # ours must also be within NEAR_LOOP of the fastest loop
    max_memory: int | None = None  # bytes, for each of ours that has a process to itself
    max_seconds: float | None = None
    output: Path | None = None  # what ours and the peers all write, which is then their result
    set_up: Callable[[], None] = lambda: None  # before each run
    unrated_below: float = 0  # the command gets no ratio to a peer that takes less than this

    def measure(self, before_run):
        groups = {name: getattr(self, name) for name in ("ours", "peers", "loops", "besides")}
        times = medians(groups, lambda took: (self.set_up(), before_run(took)), self.tally_output)
        self.check_tallies()
        peer = min(times["peers"], key=times["peers"].get)
        peer_seconds = times["peers"][peer]
        loop = min(times["loops"].values(), default=None)
        return {
            "kind": "race",
            "target": self.describe_target(),
            "target_ratio": self.target,
            "peer": {"name": peer, "seconds": peer_seconds, "peak": self.peers[peer].peak},
            "ours": {
                way: self.judge(
                    way, seconds, peer_seconds, loop and loop + times["besides"].get(way, 0)
                )
                for way, seconds in times["ours"].items()
            },
        }

    def tally_output(self, group, side):
        if self.output and group in ("ours", "peers"):
            side.tally = tallies.written(self.output)

    def check_tallies(self):
        """Counts must be equal. Sums of floats may differ by their rounding."""
        sides = self.ours | self.peers
        found = {name: side.tally for name, side in sides.items() if side.tally is not None}
        least, most = min(found.values(), default=0), max(found.values(), default=0)
        if most - least > min(0.5, 1e-6 * abs(most)):
            raise RuntimeError(f"the sides did not do the same work: {found}")

    def describe_target(self):
        parts = [f"{self.target:g}x"]
        if self.near_loop:
            parts.append(f"within {NEAR_LOOP}x of the loop")
        if self.max_memory:
            parts.append(f"under {self.max_memory / MB:,.0f} MB")
        if self.max_seconds:
            parts.append(f"under {self.max_seconds * 1000:g} ms")
        return ", ".join(parts)

    def judge(self, way, seconds, peer_seconds, loop_seconds):
        peak, ratio = self.ours[way].peak, peer_seconds / seconds
        verdict = speed_verdict(ratio, self.target, seconds, loop_seconds)
        if (peak or 0) > (self.max_memory or math.inf):
            verdict = "missed (memory)"
        elif seconds > (self.max_seconds or math.inf):
            verdict = "missed"
        elif way == "command" and peer_seconds < self.unrated_below:
            ratio, verdict = None, "no ratio"
        elif verdict == "met" and self.near_loop and seconds > NEAR_LOOP * loop_seconds:
            verdict = "missed (loop)"
        return {
            "seconds": seconds,
            "peak": peak,
            "loop_seconds": loop_seconds,
            "ratio": ratio,
            "verdict": verdict,
        }


@dataclass
class Growth:
    """How our time grows with the size of the work: `ours` is {way in: {size: side}}."""

    ours: dict[str, dict[int, Side]]
    limit: float = 15  # the time for ten times the size, over the whole range

    def measure(self, before_run):
        times = medians(self.ours, before_run)
        return {
            "kind": "growth",
            "target": f"under {self.limit:g}x",
            "ours": {way: self.judge(seconds) for way, seconds in times.items()},
        }

    def judge(self, seconds):
        least, most = min(seconds), max(seconds)
        growth = (seconds[most] / seconds[least]) ** (1 / math.log10(most / least))
        verdict = "met" if growth < self.limit else "missed"
        return {"sizes": sorted(seconds.items()), "growth": growth, "verdict": verdict}
