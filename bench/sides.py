"""The contestants of a row: calls, processes and C drivers."""

import gc
import os
import re
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import tallies
from disk import OUT, ROOT, SMALL, size_of, sync_output

COMMAND = Path(os.environ.get("TFCKPT", ROOT / "build" / "tfckpt")).resolve()
TARGET, EXPORT = OUT / "written", OUT / "written.safetensors"
V2_FILES = 2  # an index and a data file
CPUS = len(os.sched_getaffinity(0))


class Side:
    peak = None  # bytes resident, for a side that has a process to itself
    tally = None  # of the result of its first run; see tallies.py
    count = None  # the function that makes the tally

    def run(self):
        """Does the work once. Returns the seconds and the result."""
        raise NotImplementedError

    def time(self):
        return self.run()[0]

    def time_first(self):
        """The first run, which also sets `tally` and `peak`."""
        took, result = self.run()
        self.tally = self.count and self.count(result)
        return took

    def tallied(self, count):
        self.count = count
        return self

    def close(self):
        pass


class Call(Side):
    """A call in this process. Freeing its result is not timed."""

    def __init__(self, function, *arguments, **keywords):
        self.work = lambda: function(*arguments, **keywords)
        self.count = tallies.digest

    def run(self):
        gc.disable()  # a collection would walk TensorFlow's objects, whoever set it off
        began = time.perf_counter()
        result = self.work()
        took = time.perf_counter() - began
        gc.enable()
        return took, result


class Process(Side):
    """A whole process, from start to exit. With `durable`, what it leaves in OUT is synced too."""

    def __init__(self, *argv, status=0, durable=False):
        self.argv = [str(part) for part in argv]
        self.status = status
        self.durable = durable

    def run(self, *wrapper):
        began = time.perf_counter()
        result = subprocess.run([*wrapper, *self.argv], capture_output=True, check=False)
        if self.durable:
            sync_output()
        took = time.perf_counter() - began
        if result.returncode != self.status:
            raise RuntimeError(f"{self.argv} exited with {result.returncode}: {result.stderr}")
        return self.seconds(took, result.stdout), result.stdout

    def seconds(self, took, _output):
        return took

    def time_first(self):
        # A child of this process would inherit its peak; a child of GNU time starts from nothing.
        with tempfile.NamedTemporaryFile("r") as report:
            took, output = self.run("time", "--quiet", "--format=%M", f"--output={report.name}")
            self.peak = int(report.read()) * 1024
        self.tally = self.count and self.count(output)
        return took


class SelfTimed(Process):
    """A process that prints, last, the seconds that count."""

    def seconds(self, _took, output):
        return float(output.split()[-1])


class Driver(Side):
    """The program built from drivers/NAME.c. It stays alive between runs, and times itself."""

    def __init__(self, name, *arguments):
        self.argv = [COMMAND.with_name(f"bench_{name}"), *map(str, arguments)]
        self.process = None

    def answer(self):
        """The seconds and the tally."""
        if line := self.process.stdout.readline():
            return tuple(map(float, line.split()))
        raise RuntimeError(f"{self.argv[0].name} exited with {self.process.wait()}")

    def run(self):
        self.process.stdin.write(b"\n")
        return self.answer()

    def time_first(self):
        pipe = subprocess.PIPE
        self.process = subprocess.Popen(self.argv, stdin=pipe, stdout=pipe, bufsize=0)
        self.answer()
        took, self.tally = self.run()
        status = Path(f"/proc/{self.process.pid}/status").read_text()
        self.peak = int(re.search(r"VmHWM:\s*(\d+)", status)[1]) * 1024
        return took

    def close(self):
        if self.process:
            self.process.communicate()


def command(*arguments, **options):
    """The tfckpt command, as a process."""
    return Process(COMMAND, *arguments, **options)


def python(flag, code, *arguments, side=Process, **options):
    """This interpreter, as a process that runs `-c CODE` or `-m MODULE`."""
    if flag == "-m":
        code = f"import runpy; runpy.run_module({code!r}, run_name='__main__')"
    # TensorFlow imports these if it finds them, and only our tests put them there.
    hide = "import sys; sys.modules.update(jax=None, scipy=None)\n"
    return side(sys.executable, "-c", hide + code, *arguments, **options)


def plain_loop(kind, files, share=1, outputs=1):
    """One of the loops in drivers/floor.c. Its output is `share` of the size of its input.

    A writer makes `outputs` files. The loop runs on one thread and on all, except at sizes where
    only one of those can win.
    """
    size = size_of(files)
    counts = {1} if size < SMALL else {CPUS} if size > 100 * SMALL else {1, CPUS}
    arguments = OUT, round(size * share), outputs - 1, *files
    return {f"{n} threads": Driver("floor", kind, n, *arguments) for n in counts}
