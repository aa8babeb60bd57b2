"""Runs the blocks of one page of the manual, given as JSON on stdin, in the current folder."""

import contextlib
import io
import json
import subprocess
import sys
import tempfile

page = sys.argv[1]
namespace = {"__name__": "__main__"}


def output_of(*argv, **options):
    result = subprocess.run(
        argv, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, check=False, **options
    )
    if result.returncode:
        raise RuntimeError(f"{argv[0]} exited with {result.returncode}:\n{result.stdout}")
    return result.stdout


def run_sh(block):
    return output_of("bash", "-euo", "pipefail", "-c", block["code"])


def run_python(block):
    code = compile("\n" * block["line"] + block["code"], page, "exec")
    with contextlib.redirect_stdout(io.StringIO()) as output:
        exec(code, namespace)
    return output.getvalue()


def run_c(block):
    """Builds and runs a program; a block with no main() is only compiled."""
    whole = "int main(" in block["code"]
    with tempfile.TemporaryDirectory() as folder:
        flags = ["-Wall", "-Werror", "-ltfckpt" if whole else "-c", "-o", f"{folder}/program"]
        output_of("cc", "-xc", "-", *flags, input=block["code"])
        return output_of(f"{folder}/program") if whole else ""


def check_output(block, output):
    printed = [line.split() for line in output.splitlines()]
    for line in block["code"].splitlines():
        if line.split() not in [*printed, [], ["..."]]:
            raise RuntimeError(f"{line!r} is not in the real output:\n{output}")


def main():
    output = ""
    for block in json.load(sys.stdin):
        print(f"{page}:{block['line']}", file=sys.stderr)
        if block["kind"] == "text output":
            check_output(block, output)
        else:
            output = {"sh": run_sh, "python": run_python, "c": run_c}[block["kind"]](block)


main()
