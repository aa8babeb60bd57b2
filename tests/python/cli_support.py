"""What the tests of the command share."""

import contextlib
import fcntl
import os
import pty
import struct
import subprocess
import termios

import numpy as np

from support import COMMAND, cli_json, tensorflow


def save(path, tensors, version=2):
    """Has TensorFlow write `{name: array}`, where a name may be `(name, shape-and-slice spec)`."""
    ops = tensorflow().raw_ops
    names, specs = zip(
        *(key if isinstance(key, tuple) else (key, "") for key in tensors), strict=True
    )
    values = [tensorflow().constant(value) for value in tensors.values()]
    path.parent.mkdir(parents=True, exist_ok=True)
    if version == 2:
        ops.SaveV2(prefix=str(path), tensor_names=names, shape_and_slices=specs, tensors=values)
    else:
        ops.SaveSlices(filename=str(path), tensor_names=names, shapes_and_slices=specs, data=values)
    return path


def save_step(path, step, version=2):
    """A checkpoint that `step_at` can tell from others."""
    return save(path, {"step": np.int64(step), "w": np.full(64, step, "f4")}, version)


def restore(path):
    """What TensorFlow reads, as lists."""
    reader = tensorflow().train.load_checkpoint(str(path))
    return {
        name: np.asarray(reader.get_tensor(name)).tolist()
        for name in reader.get_variable_to_shape_map()
    }


def shown(path, name, *options, **run_options):
    return cli_json("show", path, name, *options, **run_options)["tensors"][0]["values"]


def step_at(path, **run_options):
    return shown(path, "step", **run_options)


def names_in(path, *options):
    return [tensor["name"] for tensor in cli_json("ls", path, *options)["tensors"]]


def data_file(prefix):
    return prefix.with_name(prefix.name + ".data-00000-of-00001")


def index_file(prefix):
    return prefix.with_name(prefix.name + ".index")


def flip_bit(path, offset):
    contents = bytearray(path.read_bytes())
    contents[offset] ^= 1
    path.write_bytes(contents)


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
