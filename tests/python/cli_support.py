"""What the tests of the command share."""

import contextlib
import fcntl
import os
import pty
import struct
import subprocess
import termios

from support import COMMAND, cli_json


def shown(path, name, *options, **run_options):
    return cli_json("show", path, name, *options, **run_options)["tensors"][0]["values"]


def step_at(path, **run_options):
    return shown(path, "step", **run_options)


def names_in(path, *options):
    return [tensor["name"] for tensor in cli_json("ls", path, *options)["tensors"]]


def traced(injection, *arguments):
    """A command line under strace, which delays a system call or raises a signal in it."""
    call = injection.split(":")[0]
    options = ["-f", "-o", os.devnull, "-e", f"trace={call}", "-e", f"inject={injection}"]
    # LeakSanitizer cannot run in a traced process.
    return ["strace", *options, "-E", "LSAN_OPTIONS=detect_leaks=0", COMMAND, *arguments]


def on_terminal(*argv, columns=80, status=0, **env):
    """The bytes that a program sends to a terminal that is both its stdout and its stderr."""
    ours, theirs = pty.openpty()
    fcntl.ioctl(theirs, termios.TIOCSWINSZ, struct.pack("4H", 24, columns, 0, 0))
    environment = {**os.environ, "TERM": "xterm", "NO_COLOR": "", **env}
    output = b""
    with subprocess.Popen(argv, stdout=theirs, stderr=theirs, env=environment) as process:
        os.close(theirs)
        with contextlib.suppress(OSError):  # EIO marks the end
            while chunk := os.read(ours, 1 << 16):
                output += chunk
    os.close(ours)
    assert process.returncode == status, output
    return output.replace(b"\r\n", b"\n")
