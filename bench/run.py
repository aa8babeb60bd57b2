"""Runs the benchmark, prints each row, and keeps the latest result of each as JSON."""

import argparse
import fnmatch
import importlib
import json
import os
import re
import shutil
import sys
import traceback
from pathlib import Path

import harness
import report
from sides import COMMAND, OUT

ORDER = "RWEAG"  # reading, writing, editing, averaging, graphs; then the rest


def parse_arguments():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("rows", nargs="*", default=["*"], help="keys or patterns: R3 'W*'")
    parser.add_argument("--only", metavar="WAY", help="of ours, time only C, Python or command")
    parser.add_argument("--cold", action="store_true", help="evict the inputs before each run")
    parser.add_argument("--results", type=Path, help="the JSON file; by default beside the command")
    return parser.parse_args()


def natural_order(key):
    letters, number, rest = re.fullmatch(r"(\D*)(\d*)(.*)", key).groups()
    return (ORDER + letters).find(letters), letters, int(number or 0), rest


def select_rows(patterns):
    for file in sorted(Path(__file__).parent.glob("rows_*.py")):
        importlib.import_module(file.stem)
    keys = set()
    for pattern in patterns:
        matches = [key for key in harness.ROWS if fnmatch.fnmatch(key.lower(), pattern.lower())]
        if not matches:
            known = " ".join(sorted(harness.ROWS, key=natural_order))
            sys.exit(f"no row is named {pattern}; there are {known}")
        keys.update(key for key in matches if not (harness.ROWS[key].slow and "*" in pattern))
    return sorted(keys, key=natural_order)


def evict(folders):
    for file in (path for folder in folders for path in folder.rglob("*") if path.is_file()):
        with open(file, "rb") as opened:
            os.posix_fadvise(opened.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)


def measure(key, arguments):
    import inputs  # imports TensorFlow, which must be quietened first

    title, prepare, _ = harness.ROWS[key]
    inputs.used.clear()
    contest = prepare()
    if arguments.only:
        contest.ours = {way: side for way, side in contest.ours.items() if way == arguments.only}
    return {"title": title, **contest.measure(lambda: evict(inputs.used if arguments.cold else ()))}


def record(file, key, result):
    rows = json.loads(file.read_text())["rows"] if file.exists() else {}
    rows[key] = result
    rows = {key: rows[key] for key in sorted(rows, key=natural_order) if key in harness.ROWS}
    file.write_text(json.dumps({"machine": report.describe_machine(), "rows": rows}, indent=1))


def main():
    os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
    # This comes with an allocator that reuses memory, which makes TensorFlow's loads much faster.
    # It is the default only on some processors.
    os.environ.setdefault("TF_ENABLE_ONEDNN_OPTS", "1")
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)  # an import should not have to compile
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
            shutil.rmtree(OUT, ignore_errors=True)
        print(report.plain_text(key, result), flush=True)
        record(file, key, result)
    if failed:
        sys.exit(f"could not run {' '.join(failed)}")
    print(f"Results are in {file}")


if __name__ == "__main__":
    main()
