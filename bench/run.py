"""Runs the benchmark, prints each row, and keeps the latest result of each as JSON."""

import argparse
import fnmatch
import importlib
import json
import logging
import os
import re
import shutil
import sys
import time
import traceback
from pathlib import Path

import disk
import harness
import memory
import report
import sweep
from sides import COMMAND

ORDER = "RWEAG"  # reading, writing, editing, averaging, graphs; then the rest


def parse_arguments():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "rows", nargs="*", default=["*"], help="keys or patterns: R3 'W*' 'load/*' '*/tiny'"
    )
    parser.add_argument(
        "--only", metavar="WAY", help="time only C, Python or command; keep nothing"
    )
    parser.add_argument("--cold", action="store_true", help="evict the inputs before each run")
    parser.add_argument("--results", type=Path, help="the JSON file; by default beside the command")
    return parser.parse_args()


def natural_order(key):
    """The numbered rows, and then the rest of the sweep."""
    if "/" in key:
        feature, column = key.split("/")
        return 1, list(sweep.FEATURES).index(feature), list(sweep.COLUMNS).index(column)
    letters, number, rest = re.fullmatch(r"(\D*)(\d*)(.*)", key).groups()
    return 0, (ORDER + letters).find(letters), letters, int(number or 0), rest


def matches(key, pattern):
    """A pattern with a slash is for the cells of the sweep; any other, for numbered rows."""
    if "/" in pattern:
        return fnmatch.fnmatch(harness.ROWS[key].cell or "", pattern.lower())
    return pattern == "*" or ("/" not in key and fnmatch.fnmatch(key.lower(), pattern.lower()))


def select_rows(patterns):
    for file in sorted(Path(__file__).parent.glob("rows_*.py")):
        importlib.import_module(file.stem)
    keys = set()
    for pattern in patterns:
        found = [key for key in harness.ROWS if matches(key, pattern)]
        if not found:
            known = " ".join(sorted(harness.ROWS, key=natural_order))
            sys.exit(f"no row is named {pattern}; there are {known}")
        keys.update(key for key in found if not (harness.ROWS[key].slow and "*" in pattern))
    return sorted(keys, key=natural_order)


def measure(key, arguments):
    import inputs  # imports TensorFlow, which must be quietened first

    row = harness.ROWS[key]
    inputs.used.clear()
    contest = row.prepare()
    if arguments.only:
        contest.ours = {way: side for way, side in contest.ours.items() if way == arguments.only}
    files, cold = disk.files_in(*inputs.used), row.cold or arguments.cold
    reserve = memory.Reserve(disk.size_of(files))

    def before_run(seconds):
        disk.evict(files if cold else ())
        reserve.refresh(seconds)

    began = time.perf_counter()
    disk.warm(() if cold else files)
    result = contest.measure(before_run)
    return {"title": row.title, "cell": row.cell, "took": time.perf_counter() - began, **result}


def record(file, key, result):
    """Replaces one row. An interrupted run leaves the file whole."""
    rows = json.loads(file.read_text())["rows"] if file.exists() else {}
    rows[key] = result
    rows = {key: rows[key] for key in sorted(rows.keys() & harness.ROWS, key=natural_order)}
    draft = file.with_suffix(".new")
    draft.write_text(json.dumps({"machine": report.describe_machine(), "rows": rows}, indent=1))
    draft.replace(file)


def main():
    os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
    # This comes with an allocator that reuses memory, which makes TensorFlow's loads much faster.
    # It is the default only on some processors.
    os.environ.setdefault("TF_ENABLE_ONEDNN_OPTS", "1")
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)  # an import should not have to compile
    logging.disable(logging.WARNING)  # each run would note the same things again
    arguments = parse_arguments()
    file = arguments.results or COMMAND.with_name(f"bench{'-cold' * arguments.cold}.json")
    failed = []
    for key in select_rows(arguments.rows):
        try:
            result = measure(key, arguments)
        except Exception:
            traceback.print_exc()
            failed.append(key)
            continue
        finally:
            shutil.rmtree(disk.OUT, ignore_errors=True)
        print(report.plain_text(key, result), flush=True)
        if not arguments.only:
            record(file, key, result)
    if failed:
        sys.exit(f"could not run {' '.join(failed)}")
    if not arguments.only:
        print(f"Results are in {file}")


if __name__ == "__main__":
    main()
