"""What differs on a terminal, and output that cannot be written."""

import os
import re
import signal
import subprocess

import numpy as np
import pytest

from checkpoints import data_file, restore, save
from cli_support import on_terminal, traced
from support import COMMAND, cli, run

HOSTILE = b"a\x1b]0;title\x07\r\n\x7f\xc2\x9b\xff\xe2\x80\xae"
ESCAPED = rb"a\x1b]0;title\x07\x0d\x0a\x7f\xc2\x9b\xff\xe2\x80\xae"


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    return save(tmp_path_factory.mktemp("model") / "m", {"w": np.arange(1 << 19, dtype="f4")})


def test_colour_only_on_a_terminal_that_wants_it(model):
    plain = cli("ls", model, text=False).stdout
    coloured = on_terminal(COMMAND, "ls", model)
    assert coloured != plain
    assert re.sub(rb"\x1b\[[\d;]*m", b"", coloured) == plain
    assert on_terminal(COMMAND, "ls", model, NO_COLOR="1") == plain
    assert on_terminal(COMMAND, "ls", model, TERM="dumb") == plain
    assert b"\x1b" not in on_terminal(COMMAND, "ls", model, "--json")


def test_names_values_and_messages_stay_text(tmp_path):
    prefix = save(tmp_path / "m", {(HOSTILE, "1 0,1"): [HOSTILE]})
    assert HOSTILE in cli("ls", prefix, text=False).stdout, "a pipe gets the name itself"

    def check(*arguments, status=0):
        output = on_terminal(COMMAND, *arguments, status=status, NO_COLOR="1")
        assert ESCAPED in output
        assert re.fullmatch(rb"[ -~\n]*", output)

    check("ls", prefix, "--slices")
    check("show", prefix)
    check("convert", prefix, "-o", tmp_path / "out", "--dry-run")
    check("ls", HOSTILE, status=2)
    check(HOSTILE, status=2)
    data_file(prefix).unlink()
    check("verify", prefix, status=1)


def test_columns_line_up_around_wide_and_escaped_names(tmp_path):
    prefix = save(tmp_path / "m", dict.fromkeys(["\t", "abcdefg", "e\u0301", "重み"], np.int8(1)))
    lines = on_terminal(COMMAND, "ls", prefix, NO_COLOR="1").decode().splitlines()
    starts = [line.split("int8")[0] for line in lines[1:5]]
    assert starts == ["\\x09     ", "abcdefg  ", "e\u0301        ", "重み     "]


@pytest.mark.parametrize("columns", [40, 150])
def test_show_fills_the_width(model, columns):
    output = on_terminal(COMMAND, "show", model, "--max", "200", columns=columns, NO_COLOR="1")
    assert columns - 10 < max(map(len, output.splitlines())) <= columns


def test_progress_appears_for_long_work_and_is_erased(model, tmp_path):
    arguments = ["convert", model, "-o", tmp_path / "out", "--force", "--threads", "1"]
    slow = traced("pwrite64:delay_exit=300000:when=1", *arguments)
    assert re.fullmatch(
        rb"(\r +\d+% \[=* *\] .* of 2\.1 MB.*)+\r\x1b\[Kwrote .*\n", on_terminal(*slow)
    )
    assert on_terminal(*slow, "--quiet") == b""
    assert run(*slow).stderr.startswith("wrote")


def test_a_closed_pipe_ends_it_silently(model):
    argv = [COMMAND, "show", model, "--all"]
    with subprocess.Popen(argv, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        process.stdout.readline()
        process.stdout.close()
        assert not process.stderr.read()
    assert process.returncode == -signal.SIGPIPE


@pytest.mark.parametrize("redirection", [">/dev/full", ">&-"])
@pytest.mark.parametrize("arguments", ["ls", "show --all", "verify --json"])
def test_output_that_is_lost_is_an_error(model, arguments, redirection):
    result = run("sh", "-c", f'"$0" {arguments} "$1" {redirection}', COMMAND, model, status=2)
    assert "cannot write to standard output" in result.stderr


def test_writing_needs_no_stderr(tmp_path):
    save(tmp_path / "model/variables/variables", {"w": np.int32(5)})  # converting it gives a note
    run("sh", "-c", '"$0" convert model -o closed 2>&- >&-', COMMAND, cwd=tmp_path)
    reader, writer = os.pipe()
    os.close(reader)
    argv = [COMMAND, "convert", "model", "-o", "piped"]
    subprocess.run(argv, stderr=writer, cwd=tmp_path, check=True)
    os.close(writer)
    assert restore(tmp_path / "closed") == restore(tmp_path / "piped") == {"w": 5}
