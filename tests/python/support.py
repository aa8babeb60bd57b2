"""What the Python tests share: the command, child processes, the corpus and the oracles."""

import functools
import json
import os
import subprocess
import sys
import tempfile
import textwrap
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
COMMAND = Path(os.environ.get("TFCKPT", ROOT / "build" / "tfckpt")).resolve()
CORPUS = Path(os.environ["TFCKPT_CORPUS"]).resolve() if os.environ.get("TFCKPT_CORPUS") else None


def run(*argv, status=0, env=None, text=True, timeout=300, **options):
    """Runs a program, captures its output, and checks its exit status unless `status` is None.

    `env` adds to the environment; a value of None removes a variable.
    """
    environment = {**os.environ, **(env or {})}
    result = subprocess.run(
        [part if isinstance(part, bytes) else str(part) for part in argv],
        env={name: str(value) for name, value in environment.items() if value is not None},
        capture_output=True,
        errors="surrogateescape" if text else None,
        timeout=timeout,
        check=False,
        **options,
    )
    assert status in (None, result.returncode), (
        f"{argv} exited with {result.returncode}, not {status}\n{result.stdout}\n{result.stderr}"
    )
    return result


def cli(*arguments, **options):
    """Runs the tfckpt command. Takes the options of `run`."""
    return run(COMMAND, *arguments, **options)


def cli_json(*arguments, **options):
    """Runs the tfckpt command with --json, and parses what it prints."""
    return json.loads(cli(*arguments, "--json", **options).stdout)


def run_python(code, *arguments, **options):
    """Runs a snippet in a child interpreter, where an abort harms no other test."""
    return run(sys.executable, "-c", textwrap.dedent(code), *arguments, **options)


def peak_memory(*argv, **options):
    """Runs a program, and returns its peak resident size in bytes."""
    # A child of this process would inherit its peak; a child of GNU time starts from nothing.
    with tempfile.NamedTemporaryFile("r") as report:
        run("time", "--quiet", "--format=%M", f"--output={report.name}", *argv, **options)
        return int(report.read()) * 1024


def bytes_read():
    """By this process, so far."""
    with open("/proc/self/io") as counters:
        return int(counters.readline().split()[1])


def corpus_samples(collection):
    """The folders of one collection that have an expected.json; none without a corpus."""
    found = (CORPUS / collection).rglob("expected.json") if CORPUS else ()
    return sorted(path.parent for path in found)


@functools.cache
def tensorflow():
    """TensorFlow, imported on first use, since that takes seconds."""
    import tensorflow

    tensorflow.get_logger().setLevel("ERROR")
    return tensorflow
