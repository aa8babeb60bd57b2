"""Turns the benchmark's JSON into the tables and chart of the manual and the README."""

import argparse
import functools
import importlib.metadata
import json
import os
import platform
import re
import subprocess
from pathlib import Path

import chart
import harness
import sweep
from disk import DATA, ROOT
from sides import CPUS

HEADLINES = ["R1", "R2", "R3", "R6", "R10", "W1", "A1"]
SWEEP_CAPTION = f"""\
Every feature at every size: our time, and the peer's over ours.
A cell under {harness.TARGET}x gives its plain loop too, and is a miss, in **bold**, unless it is
within {harness.NEAR_LOOP}x of that. The command starts a process and the peer does not, so it has
no ratio on tiny inputs, or where the peer takes under {sweep.BRIEF_PEER * 1000:g} ms.
"""
GENERATED = re.compile(r"(<!-- generated[^\n]*-->\n).*(<!-- end -->)", re.DOTALL)


@functools.cache
def describe_machine():
    def output(*argv):
        return subprocess.check_output(argv, text=True, env={**os.environ, "LC_ALL": "C"})

    processor = re.search(r"Model name:\s*(.*)", output("lscpu"))[1]
    memory = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    file_system = output("df", "--output=fstype", DATA).split()[-1]
    system = platform.freedesktop_os_release()["PRETTY_NAME"]
    distributions = importlib.metadata.packages_distributions()
    packages = ", ".join(
        f"{name} {importlib.metadata.version(name)}"
        for module in ("tensorflow", "safetensors", "numpy")
        for name in sorted(set(distributions[module]))
    )
    return (
        f"{CPUS} cores of an {processor}, {memory / 2**30:.0f} GiB, {file_system}; {system}; "
        f"Python {platform.python_version()}, {packages}"
    )


def figure(value):
    """Three significant digits, with no exponent."""
    return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"


def duration(seconds):
    if seconds is None:
        return ""
    scale, unit = (1, "s") if seconds >= 1 else (1e3, "ms") if seconds >= 1e-3 else (1e6, "µs")
    return f"{figure(seconds * scale)} {unit}"


def cost(side):
    return duration(side["seconds"]) + (f", {side['peak'] / 1e6:,.0f} MB" if side["peak"] else "")


def series(side):
    return "; ".join(f"{size:,}: {duration(seconds)}" for size, seconds in side["sizes"])


def times(ratio):
    return "" if ratio is None else f"{figure(ratio)}x"


def plain_text(key, row):
    """One row, for the terminal."""
    lines = [f"{key}  {row['title']}  (target: {row['target']}; measured in {row['took']:.0f} s)"]
    for way, side in row["ours"].items():
        if row["kind"] == "race":
            loop = f"loop {duration(side['loop_seconds'])}" if side["loop_seconds"] else ""
            measured = f"{cost(side):22}{times(side['ratio']):>8}  {loop:14}"
        else:
            measured = f"{series(side)}; ten times the size takes {times(side['growth'])}"
        lines.append(f"    {way:20}{measured}  {side['verdict']}")
    if row["kind"] == "race":
        lines.append(f"    {row['peer']['name']:19} {cost(row['peer'])}")
    return "\n".join(lines)


def table(headings, lines):
    cells = [headings, ["---"] * len(headings), *lines]
    return "".join(f"| {' | '.join(line)} |\n" for line in cells)


def table_lines(rows, kind, shared_cells, own_cells):
    """A line for each way in. What the ways of a row share is on its first line only."""
    for key, row in rows.items():
        if row["kind"] != kind:
            continue
        shared = [key, row["title"], *shared_cells(row), row["target"]]
        for way, side in row["ours"].items():
            verdict = re.sub(r"missed.*", r"**\g<0>**", side["verdict"])
            yield [*shared, way, *own_cells(side), verdict]
            shared = [""] * len(shared)


def numbered_rows(results):
    return {key: row for key, row in results["rows"].items() if "/" not in key}


def sweep_cell(side):
    """Every cell is held to the common target, whatever its numbered row's."""
    if side is None:
        return ""
    seconds, ratio, loop = side["seconds"], side["ratio"], side["loop_seconds"]
    if ratio is None:
        return duration(seconds)
    verdict = harness.speed_verdict(ratio, harness.TARGET, seconds, loop)
    text = f"{duration(seconds)}, {times(ratio)}"
    if verdict == "met":
        return text
    text += f" (loop {duration(loop)})" if loop else ""
    return f"**{text}**" if verdict == "missed" else text


def sweep_lines(rows):
    cells = {row["cell"]: row["ours"] for row in rows.values() if row.get("cell")}
    for name, title in sweep.FEATURES.items():
        columns = [cells.get(f"{name}/{column}", {}) for column in sweep.COLUMNS]
        for place, way in enumerate(dict.fromkeys(way for sides in columns for way in sides)):
            yield ["" if place else title, way, *(sweep_cell(sides.get(way)) for sides in columns)]


def markdown(results):
    rows = numbered_rows(results)
    races = table_lines(
        rows,
        "race",
        lambda row: [f"{cost(row['peer'])} ({row['peer']['name']})"],
        lambda side: [cost(side), duration(side["loop_seconds"]), times(side["ratio"])],
    )
    growth = table_lines(
        rows, "growth", lambda _: [], lambda side: [series(side), times(side["growth"])]
    )
    return "\n".join(
        [
            f"Measured on {results['machine']}.\n",
            "![How many times faster than the peer each row is](performance.svg)\n",
            table(
                ["#", "Work", "Peer", "Target", "Through", "Ours", "Plain loop", "Ratio", "Result"],
                races,
            ),
            SWEEP_CAPTION,
            table(
                ["Feature", "Through", *map(str.capitalize, sweep.COLUMNS)],
                sweep_lines(results["rows"]),
            ),
            "How the time grows with the size of the work:\n",
            table(
                ["#", "Work", "Target", "Through", "Size: time", "Ten times the size", "Result"],
                growth,
            ),
        ]
    )


def headlines(results):
    """A few rows for the README, each by its slowest way in."""
    lines = []
    for row in (results["rows"][key] for key in HEADLINES if key in results["rows"]):
        ours = max(row["ours"].values(), key=lambda side: side["seconds"])
        durations = duration(row["peer"]["seconds"]), duration(ours["seconds"])
        lines.append([row["title"], *durations, times(ours["ratio"])])
    hardware = results["machine"].split(",")[0]
    caption = f"On {hardware}, with checksums on. The model is 436 MB, shaped like BERT-base.\n\n"
    return caption + table(["Work", "TensorFlow", "tfckpt", "Ratio"], lines)


def fill(page, generated):
    page.write_text(GENERATED.sub(lambda m: f"{m[1]}\n{generated}\n{m[2]}", page.read_text()))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("results", type=Path)
    parser.add_argument("--root", type=Path, default=ROOT, help="the checkout to write in")
    arguments = parser.parse_args()
    results = json.loads(arguments.results.read_text())
    fill(arguments.root / "README.md", headlines(results))
    fill(arguments.root / "docs/performance.md", markdown(results))
    (arguments.root / "docs/performance.svg").write_text(chart.draw(numbered_rows(results), figure))


if __name__ == "__main__":
    main()
