"""TensorFlow's inspect_checkpoint tool: the same flags and lines, but a failure is an error.

Run it as `python -m tfckpt.inspect_checkpoint --file_name=PATH`.
"""

import argparse
import math
import os
import re
import sys
from collections.abc import Sequence
from typing import Any

import numpy as np

from ._errors import Error, NoSuchKeyError, printable
from ._options import Path
from .train import load_checkpoint


def _print_line(text: str) -> None:
    """Names come from the file, so a terminal gets them escaped."""
    plain = text.encode(errors="surrogateescape").decode(errors="ignore")
    print(printable(text) if sys.stdout.isatty() else plain)


def _print_total(shapes: dict[str, list[int]], exclude_pattern: str) -> None:
    sizes = {name: math.prod(shape) for name, shape in shapes.items()}
    if exclude_pattern:
        excluded = [sizes.pop(name) for name in shapes if re.search(exclude_pattern, name)]
        print(
            f"# Excluding {len(excluded)} tensors ({sum(excluded)} params) "
            f"that match {exclude_pattern} when counting."
        )
    print(f"# Total number of params: {sum(sizes.values())}")


def print_tensors_in_checkpoint_file(
    file_name: Path,
    tensor_name: str | None,
    all_tensors: bool,
    all_tensor_names: bool = False,
    count_exclude_pattern: str = "",
) -> None:
    """Prints the catalogue, one tensor, or all. Unlike TensorFlow's, it raises on a failure."""
    reader = load_checkpoint(file_name)
    shapes, dtypes = reader.get_variable_to_shape_map(), reader.get_variable_to_dtype_map()

    def print_tensor(name: str, with_values: bool) -> None:
        _print_line(f"tensor: {name} ({dtypes[name].name}) {shapes[name]}")
        if with_values:
            opaque = dtypes[name].name in ("variant", "resource")
            print("<not convertible to a numpy dtype>" if opaque else reader.get_tensor(name))

    if all_tensors or all_tensor_names:
        for name in sorted(shapes):
            print_tensor(name, all_tensors)
    elif not tensor_name:
        for line in reader.debug_string().decode(errors="surrogateescape").split("\n"):
            _print_line(line)
    elif tensor_name in shapes:
        print_tensor(tensor_name, True)
    else:
        raise NoSuchKeyError(f"Tensor {printable(tensor_name)} not found in checkpoint")
    _print_total(shapes, count_exclude_pattern)


def _boolean(text: str) -> bool:
    if text.lower() not in ("true", "t", "1", "false", "f", "0"):
        raise ValueError(text)
    return text.lower() in ("true", "t", "1")


def _set_print_option(text: str) -> None:
    key, equals, value = text.partition("=")
    current: Any = np.get_printoptions().get(key)
    if not equals or current is None:
        raise argparse.ArgumentTypeError(f"{text!r} is not k=v for one of NumPy's print options")
    setting: dict[str, Any] = {
        key: (_boolean if isinstance(current, bool) else type(current))(value)
    }
    np.set_printoptions(**setting)


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="python -m tfckpt.inspect_checkpoint", description="Prints what a checkpoint holds."
    )
    parser.add_argument("--file_name", default="", help="the checkpoint, or a folder that has one")
    parser.add_argument("--tensor_name", default="", help="print the values of this tensor")
    for flag, purpose in (
        ("--all_tensors", "print the names and values of all tensors"),
        ("--all_tensor_names", "print the names of all tensors"),
    ):
        parser.add_argument(flag, nargs="?", const=True, default=False, type=_boolean, help=purpose)
    parser.add_argument(
        "--count_exclude_pattern", default="", help="leave matching tensors out of the total"
    )
    parser.add_argument(
        "--printoptions", nargs="*", type=_set_print_option, help="k=v for numpy.set_printoptions"
    )
    return parser


def main(argv: Sequence[str] | None = None) -> int:
    """Runs the tool, and returns its exit status."""
    parser = _parser()
    flags = vars(parser.parse_args(argv))
    del flags["printoptions"]
    if not flags["file_name"]:
        parser.print_usage()
        return 1
    try:
        print_tensors_in_checkpoint_file(**flags)
        sys.stdout.flush()
    except NoSuchKeyError as error:
        print(error)  # TensorFlow's own line, where it prints it
        return 2
    except (Error, re.error) as error:
        print(f"inspect_checkpoint: {error}", file=sys.stderr)
        return 2
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # for the flush at exit
        return 2
    return 0


if __name__ == "__main__":
    sys.exit(main())
