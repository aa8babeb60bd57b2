"""Options, @FILE, help, the man page and the completion."""

import re
import shlex

import numpy as np
import pytest

from checkpoints import save, save_step
from cli_support import names_in
from support import COMMAND, cli, cli_json, run

NAMES = ["@x", "a b", "a#1", "b=2", "c1", "it's", "é"]


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    return save(tmp_path_factory.mktemp("model") / "m", dict.fromkeys(NAMES, np.float32(1)))


def commands():
    listing = cli("--help").stdout.split("Commands:\n")[1].split("\n\n")[0]
    return [line.split()[0] for line in listing.splitlines()]


def options_of(command):
    return re.findall(r"^  (?:-\w, )?(--[\w-]+)", cli(command, "--help").stdout, re.MULTILINE)


def test_version_and_overview():
    assert re.fullmatch(r"tfckpt \d+\.\d+\.\d+\n", cli("--version").stdout)
    assert {"ls", "show", "verify", "convert", "merge"} <= set(commands())
    assert cli(status=2).stderr == cli("help").stdout == cli("-h").stdout


def test_every_command_has_help_with_examples():
    for command in commands():
        text = cli(command, "--help").stdout
        assert text == cli("help", command).stdout == cli(command, "path", "-h").stdout
        assert f"\n  tfckpt {command} " in text.split("Examples:")[1]
        options = options_of(command)
        assert len(options) == len(set(options)), command


@pytest.mark.parametrize("command", ["ls", "show", "verify", "convert", "merge"])
def test_examples_run(command, tmp_path):
    names = ["dense/bias", "dense/kernel", "dense/kernel/Adam", "embedding", "encoder/w"]
    tensors = {"global_step": np.int64(1), **dict.fromkeys(names, np.ones((20, 8), "f4"))}
    for number, example in enumerate(
        re.findall(r"^  tfckpt (.*)", cli(command, "-h").stdout, re.M)
    ):
        folder = tmp_path / str(number)
        for prefix in ["training/model-1", "saved_model/variables/variables", "encoder.ckpt"]:
            save(folder / prefix, tensors)
        if command != "merge":
            save(folder / "model.ckpt", tensors)
        save(folder / "parts/1", tensors)
        cli("convert", save_step(folder / "parts/2", 2), "-o", folder / "head.safetensors")
        (folder / "rules.txt").write_text("--exclude Adam\n")
        run("sh", "-c", f"{shlex.quote(str(COMMAND))} {example}", cwd=folder)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("covnert", "did you mean convert?"),
        ("LS", "did you mean ls?"),
        ("list", "did you mean ls?"),
        ("qqqqqq", "no command 'qqqqqq'; 'tfckpt --help'"),
        (".", "tfckpt ls ."),
        ("--json ls a", "the command comes before --json"),
        ("convert a b", "a target follows -o"),
        ("convert a -o -", "cannot write to standard output"),
        ("freeze a -o -", "cannot write to standard output"),
        ("stats a --html -", "cannot write to standard output"),
        ("ls a http://me:p@ss@127.0.0.1/m?token=1", "so 'http://127.0.0.1/m' is one too many"),
        ("verify a --part 2/2", "is below N"),
        ("ls", "ls needs PATH"),
        ("ls a b", "'b' is one too many"),
        ("ls a --jsno", "did you mean --json?"),
        ("ls a -json", "did you mean --json?"),
        ("ls a --force", "ls has no option --force\n"),
        ("convert a -o b --dry_run", "did you mean --dry-run?"),
        ("ls a --json=no", "--json takes no value"),
        ("ls a --include", "--include needs a value"),
        ("ls a --include=", "--include needs a value"),
        ("convert a", "needs --output DST"),
        ("convert a -o --force", "-o needs a value"),
        ("convert a -o b -o c", "given twice, as 'b' and 'c'"),
        ("convert a -o b --shards 0", "--shards takes a whole number from 1"),
        ("convert a -o b --shards 4294967297", "--shards takes a whole number from 1"),
        ("convert a -o b --max-shard-size big", "a size such as 5GB"),
        ("convert a -o b --include (", "("),
        ("ls a --threads -1", "not '-1'"),
        ("ls a --threads 2x", "not '2x'"),
        ("ls @absent", "cannot read arguments from 'absent': No such file"),
        ("ls @.", "Is a directory"),
    ],
)
def test_mistakes_are_named(arguments, message, tmp_path):
    result = cli(*arguments.split(), status=2, cwd=tmp_path)
    assert message in result.stderr
    assert not result.stdout


def test_spellings(model):
    assert names_in(model, "--include=b=2", "--include", "@x", "--threads=1") == ["@x", "b=2"]
    assert cli("show", "--", model, "@x").stdout == "@x  float32  []\n1.0\n"


RULES = "# keep two\n\n--include a b  # a space\n  --include=é\n"


@pytest.mark.parametrize(
    "contents",
    [
        RULES.encode(),
        RULES.rstrip().encode(),
        RULES.replace("\n", "\r\n").encode("utf-8-sig"),
        RULES.replace("\n", "\r").encode(),
        RULES.replace("\n", "\r\n").encode("utf-16"),
        ("\ufeff" + RULES).encode("utf-16-be"),
        "--include 'a b' \\\n--include \"é\" # quoted\n".encode(),
        "--include\u00a0“a b”\n\t--include\t‘é’\u00a0\n".encode(),
        "--include = a b\n--include='é'\n".encode(),
        b"#\n" * 10000 + RULES.encode(),
    ],
    ids=range(10),
)
def test_argument_file_as_people_save_it(model, tmp_path, contents):
    (tmp_path / "rules").write_bytes(contents)
    assert names_in(model, f"@{tmp_path}/rules") == ["a b", "é"]


def test_argument_file_keeps_what_a_shell_would_change(model, tmp_path):
    (tmp_path / "rules").write_text("--include ^c\\d$\n--include a#1\n--include it's\n")
    assert names_in(model, f"@{tmp_path}/rules") == ["a#1", "c1", "it's"]


def test_argument_files_nest_and_hold_operands(model, tmp_path):
    (tmp_path / "inner").write_text("--include c1\n")
    listed = cli_json("ls", "@/dev/stdin", input=f"{model}\n@inner\n", cwd=tmp_path)
    assert [tensor["name"] for tensor in listed["tensors"]] == ["c1"]


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("--incude a", "rules:3: ls has no option --incude; did you mean --include?"),
        ("--include 'a", "rules:3: the closing ' is missing"),
        ("--include 'a' b", "rules:3: 'b' follows the closing quote"),
        ("--include a --exclude b", "rules:3: put '--exclude b' on a line of its own"),
        ("--slices yes", "rules:3: --slices takes no value"),
        ("--include", "rules:3: --include needs a value"),
        ("include a", "rules:3: ls takes PATH, so 'include a' is one too many"),
        ("\u2013include a", "typographic dash"),
        ("@rules", "does @rules include itself?"),
        ("--include a\0b", "it is not text"),
    ],
)
def test_argument_file_mistakes_name_the_line(model, tmp_path, line, message):
    (tmp_path / "rules").write_bytes(f"# first\r\n\r\n{line}\r\n".encode())
    assert message in cli("ls", model, "@rules", status=2, cwd=tmp_path).stderr


def test_man_page_is_valid_and_has_every_option():
    page = run("groff", "-man", "-Tascii", "-P-cbou", "-ww", "-rHY=0", COMMAND.parent / "tfckpt.1")
    assert not page.stderr
    for command in commands():
        assert f"tfckpt {command} " in page.stdout
        for option in options_of(command):
            assert re.search(rf"^ {{7}}(-\w, )?{option}\b", page.stdout, re.MULTILINE), option


def complete(*words):
    script = """source "$0"; COMP_WORDS=("$@"); COMP_CWORD=$(($# - 1))
        _tfckpt tfckpt "${COMP_WORDS[-1]}" "${COMP_WORDS[-2]}"; echo "${COMPREPLY[*]}" """
    return run(
        "bash", "-c", script, COMMAND.parent / "tfckpt.bash", "tfckpt", *words
    ).stdout.split()


def test_completion():
    assert complete("con") == complete("help", "con") == ["convert"]
    assert complete("convert", "--format", "tf") == ["tf-v2", "tf-v1"]
    assert complete("convert", "--format", "=", "s") == ["safetensors"]
    assert complete("ls", "") == [], "bash then offers file names"
    for command in commands():
        assert sorted(complete(command, "--")) == sorted(options_of(command))
