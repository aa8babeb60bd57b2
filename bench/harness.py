"""Rows of the benchmark: how they are declared, measured and judged.

A file named rows_*.py declares rows. Each is a function that prepares the inputs, which is not
timed, and returns the sides (see sides.py):

    @row("R3", "Load the model, V2")
    def load_model():
        path = inputs.model()
        return Race(
            ours={"C": Driver("load", path), "Python": Call(tfckpt.load, path)},
            peers=peers.loaders(path),
            target=2.5,
        )
"""

import math
import statistics
from collections import namedtuple
from dataclasses import dataclass, field

from sides import Side, clear_output

MB = 10**6
NEAR_LOOP = 1.25  # this close to a plain loop, the machine is the limit
MIN_RUNS = 3
MAX_RUNS = 31
SECONDS_PER_SIDE = 0.8  # a side rests once it has had this long, and MIN_RUNS
BRIEF, BURST = 0.001, 25  # a run this short is repeated, or it would time the change of turn
HOPELESS = 2  # a slow peer whose first run takes this many times another's is not run again

Row = namedtuple("Row", "title prepare slow")
ROWS = {}


def row(key, title, slow=False):
    """Declares a row. Its key, such as "R3", or a pattern selects it; only its key, if `slow`."""

    def declare(prepare):
        if key in ROWS:
            raise ValueError(f"two rows are named {key}")
        ROWS[key] = Row(title, prepare, slow)
        return prepare

    return declare


def medians(groups, alternatives, before_run):
    """Times all sides in turn, round after round. Returns {group: {name: median seconds}}.

    In the groups named by `alternatives` only the fastest side matters.
    """

    def run(action):
        clear_output()
        before_run()
        return action()

    def sample(side):
        took = run(side.time)
        return took if took > BRIEF else statistics.median(run(side.time) for _ in range(BURST))

    sides = {(group, name): side for group in groups for name, side in groups[group].items()}
    try:
        for side in sides.values():
            run(side.warm_up)
        samples = {key: [sample(side)] for key, side in sides.items()}
        for group in alternatives:
            drop_hopeless(samples, group)
        for _ in range(MAX_RUNS - 1):
            for key, taken in samples.items():
                if len(taken) < MIN_RUNS or sum(taken) < SECONDS_PER_SIDE:
                    taken.append(sample(sides[key]))
    finally:
        for side in sides.values():
            side.close()
    result = {group: {} for group in groups}
    for (group, name), taken in samples.items():
        result[group][name] = statistics.median(taken)
    return result


def drop_hopeless(samples, group):
    first = {key: taken[0] for key, taken in samples.items() if key[0] == group}
    for key, took in first.items():
        if took > max(SECONDS_PER_SIDE, HOPELESS * min(first.values())):
            del samples[key]


@dataclass
class Race:
    """Ours against the fastest of the peers, by each way in: "C", "Python" or "command"."""

    ours: dict[str, Side]
    peers: dict[str, Side]
    target: float = 2  # the peer's time over ours
    loops: dict[str, Side] = field(default_factory=dict)  # see sides.plain_loop
    near_loop: bool = False  # ours must also be within NEAR_LOOP of the fastest loop
    max_memory: int | None = None  # bytes, for each of ours that has a process to itself
    max_seconds: float | None = None

    def measure(self, before_run):
        groups = {"ours": self.ours, "peers": self.peers, "loops": self.loops}
        times = medians(groups, {"peers", "loops"}, before_run)
        peer = min(times["peers"], key=times["peers"].get)
        peer_seconds = times["peers"][peer]
        loop_seconds = min(times["loops"].values(), default=None)
        return {
            "kind": "race",
            "target": self.describe_target(),
            "target_ratio": self.target,
            "peer": {"name": peer, "seconds": peer_seconds, "peak": self.peers[peer].peak},
            "loop_seconds": loop_seconds,
            "ours": {
                way: self.judge(seconds, self.ours[way].peak, peer_seconds, loop_seconds)
                for way, seconds in times["ours"].items()
            },
        }

    def describe_target(self):
        parts = [f"{self.target:g}x"]
        if self.near_loop:
            parts.append(f"within {NEAR_LOOP}x of the loop")
        if self.max_memory:
            parts.append(f"under {self.max_memory / MB:,.0f} MB")
        if self.max_seconds:
            parts.append(f"under {self.max_seconds * 1000:g} ms")
        return ", ".join(parts)

    def judge(self, seconds, peak, peer_seconds, loop_seconds):
        ratio = peer_seconds / seconds
        near_loop = loop_seconds is not None and seconds <= NEAR_LOOP * loop_seconds
        if (peak or 0) > (self.max_memory or math.inf):
            verdict = "missed (memory)"
        elif seconds > (self.max_seconds or math.inf):
            verdict = "missed"
        elif ratio >= self.target:
            verdict = "missed (loop)" if self.near_loop and not near_loop else "met"
        else:
            verdict = "at the loop" if near_loop else "missed"
        return {"seconds": seconds, "peak": peak, "ratio": ratio, "verdict": verdict}


@dataclass
class Growth:
    """How our time grows with the size of the work: `ours` is {way in: {size: side}}."""

    ours: dict[str, dict[int, Side]]
    limit: float = 15  # the time for ten times the size, over the whole range

    def measure(self, before_run):
        times = medians(self.ours, (), before_run)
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
