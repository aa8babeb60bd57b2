"""The contestants of a row. Each does its work once per call of `time`, and returns the seconds."""

import gc
import os
import re
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
COMMAND = Path(os.environ.get("TFCKPT", ROOT / "build" / "tfckpt")).resolve()
DATA = Path(os.environ.get("TFCKPT_BENCH_DATA", ROOT / "build" / "bench-data")).resolve()
OUT = DATA / f"out-{os.getpid()}"  # for all that a side writes; emptied before each run
CPUS = len(os.sched_getaffinity(0))


def sync(*paths):
    for path in paths:
        descriptor = os.open(path, os.O_RDONLY)
        os.fsync(descriptor)
        os.close(descriptor)


def sync_output():
    """Makes a peer's files as durable as ours."""
    sync(*OUT.rglob("*"), OUT)


def clear_output():
    if OUT.exists() and not any(OUT.iterdir()):
        return
    shutil.rmtree(OUT, ignore_errors=True)
    OUT.mkdir(parents=True)
    sync(OUT)  # or the next writer's fsync would pay for the deletion


class Side:
    peak = None  # bytes resident, for a side that has a process to itself

    def time(self):
        raise NotImplementedError

    def warm_up(self):
        self.time()

    def close(self):
        pass


class Call(Side):
    """A call in this process. Freeing its result is not timed."""

    def __init__(self, function, *arguments, **keywords):
        self.work = lambda: function(*arguments, **keywords)

    def time(self):
        gc.disable()  # a collection would walk TensorFlow's objects, whoever set it off
        began = time.perf_counter()
        result = self.work()
        took = time.perf_counter() - began
        gc.enable()
        del result
        return took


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
        return self.seconds(took, result.stdout)

    def seconds(self, took, _output):
        return took

    def time(self):
        return self.run()

    def warm_up(self):
        # A child of this process would inherit its peak; a child of GNU time starts from nothing.
        with tempfile.NamedTemporaryFile("r") as report:
            self.run("time", "--quiet", "--format=%M", f"--output={report.name}")
            self.peak = int(report.read()) * 1024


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
        if line := self.process.stdout.readline():
            return float(line)
        raise RuntimeError(f"{self.argv[0].name} exited with {self.process.wait()}")

    def time(self):
        self.process.stdin.write(b"\n")
        return self.answer()

    def warm_up(self):
        pipe = subprocess.PIPE
        self.process = subprocess.Popen(self.argv, stdin=pipe, stdout=pipe, bufsize=0)
        self.answer()
        self.time()
        status = Path(f"/proc/{self.process.pid}/status").read_text()
        self.peak = int(re.search(r"VmHWM:\s*(\d+)", status)[1]) * 1024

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


def plain_loop(kind, file):
    """One of the loops in drivers/floor.c over the bytes of `file`, on one thread and on all."""
    return {f"{n} threads": Driver("floor", kind, n, file, OUT / "floor") for n in {1, CPUS}}
