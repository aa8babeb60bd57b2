"""convert and merge, and stopping them."""

import os
import resource
import signal
import subprocess

import numpy as np
import pytest
from safetensors.numpy import load_file

from checkpoints import data_file, flip_bit, restore, save, save_step
from cli_support import traced
from support import COMMAND, cli, cli_json, run, tensorflow

TENSORS = {name: np.arange(256, dtype="f4") + i for i, name in enumerate("abcd")}
VALUES = {name: values.tolist() for name, values in TENSORS.items()}


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    return save(tmp_path_factory.mktemp("model") / "m", TENSORS)


@pytest.fixture(scope="module")
def large(tmp_path_factory):
    return save(tmp_path_factory.mktemp("large") / "m", {"w": np.ones(1 << 21, "f4")})


@pytest.mark.parametrize(
    ("name", "options", "format_name", "read"),
    [
        ("out", [], "tf-v2", restore),
        ("out", ["--format", "tf-v1"], "tf-v1", restore),
        ("out.safetensors", [], "safetensors", load_file),
        ("out.bin", ["--format=safetensors"], "safetensors", load_file),
        ("out.npz", [], "npz", np.load),
    ],
)
def test_convert(model, tmp_path, name, options, format_name, read):
    result = cli("convert", model, "-o", tmp_path / name, *options)
    assert not result.stdout
    assert result.stderr == f"wrote {tmp_path / name} ({format_name}): 4 tensors, 4.1 kB\n"
    assert {key: list(values) for key, values in read(tmp_path / name).items()} == VALUES


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("-o out.pt", ".pt"),
        ("-o pytorch_model.bin", ".bin"),
        ("-o out --format hdf5", "the formats are 'tf-v2'"),
        ("-o out --format graphdef", "graphdef"),
        ("-o out --layout spiral", "layout"),
        ("-o out --shards 2 --max-shard-size 1kB", "shard"),
        ("-o out --include nothing", "nothing"),
        ("-o http://127.0.0.1:1/out", "URL"),
    ],
)
def test_convert_refuses_before_writing(model, tmp_path, arguments, message):
    for more in [[], ["--dry-run"]]:
        assert (
            message
            in cli("convert", model, *arguments.split(), *more, status=2, cwd=tmp_path).stderr
        )
    assert not os.listdir(tmp_path)


def test_replacing_needs_force(model, tmp_path):
    target = save_step(tmp_path / "out", 1)
    assert "--force" in cli("convert", model, "-o", target, status=2).stderr
    assert restore(target)["step"] == 1
    assert not cli("convert", model, "-qfo", target).stderr
    assert restore(target) == VALUES
    cli("convert", target, "-o", target, "--force", "--include", "a")
    assert restore(target) == {"a": VALUES["a"]}


@pytest.mark.parametrize(("option", "shards"), [("--shards=4", 4), ("--max-shard-size=2KiB", 2)])
def test_shards_and_state_file(model, tmp_path, option, shards):
    cli("convert", model, "-o", tmp_path / "out", option, "--set-latest")
    assert len(list(tmp_path.glob("out.data-*"))) == shards
    assert restore(tmp_path) == VALUES


def test_dry_run_prints_the_plan(model, tmp_path):
    arguments = ["convert", model, "-o", tmp_path / "new/out", "--dry-run"]
    arguments += ["--exclude", "a", "--rename", "b=z", "--cast", "c=bf16"]
    result = cli(*arguments)
    assert result.stdout == (
        "name  dtype     shape    size  change   old name\n"
        "z     float32   [256]  1.0 kB  renamed  b\n"
        "c     bfloat16  [256]   512 B  cast\n"
        "d     float32   [256]  1.0 kB\n"
        "\n"
        "dropped    size  reason\n"
        "a        1.0 kB  excluded\n"
    )
    assert "would write" in result.stderr
    plan = cli_json(*arguments)
    assert not plan["written"]
    assert [tensor["name"] for tensor in plan["tensors"]] == ["c", "d", "z"]
    assert [(c["from"], c["to"]) for c in plan["changes"]] == [("a", None), ("b", "z"), ("c", "c")]
    assert not os.listdir(tmp_path)


def test_damaged_input_is_written_only_with_no_verify(tmp_path):
    prefix = save(tmp_path / "in/m", TENSORS)
    flip_bit(data_file(prefix), 1024)
    assert "tensor 'b'" in cli("convert", prefix, "-o", tmp_path / "out", status=2).stderr
    assert os.listdir(tmp_path) == ["in"]
    cli("convert", prefix, "-o", tmp_path / "out", "--no-verify")
    assert restore(tmp_path / "out")["a"] == VALUES["a"]


@pytest.mark.parametrize("move", [[], ["--move"]])
def test_merge(tmp_path, move):
    one = save(tmp_path / "one", {"a": np.int32(1), ("w", "4 0,2"): np.float32([1, 2])})
    two = save(tmp_path / "two", {"b": np.int32(2), ("w", "4 2,2"): np.float32([3, 4])})
    before = sorted(os.listdir(tmp_path))
    arguments = ["-o", tmp_path / "out", *move]
    assert "'a'" in cli("merge", one, two, one, *arguments, status=2).stderr
    assert "w     float32  [4]" in cli("merge", one, two, *arguments, "--dry-run").stdout
    assert sorted(os.listdir(tmp_path)) == before
    assert cli_json("merge", one, two, *arguments)["written"]
    assert restore(tmp_path / "out") == {"a": 1, "b": 2, "w": [1, 2, 3, 4]}
    assert data_file(one).exists() == data_file(two).exists() == (not move)


def test_parts_are_reported_as_parts_and_joined_as_advised(model, tmp_path):
    for index in range(2):
        part = f"--part={index}/2"
        assert cli("verify", model, part).stdout.endswith(f": part {index} of 2, 2.0 kB\n")
        said, advice = cli("convert", model, "-o", "out", part, cwd=tmp_path).stderr.split(
            ": tfckpt "
        )
        assert said == f"wrote part {index} of 2 of out; join with"
    cli(*advice.split(), cwd=tmp_path)
    assert restore(tmp_path / "out") == VALUES


@pytest.mark.parametrize("move", [[], ["--move"]])
def test_merge_takes_the_files_of_one_checkpoint_for_one_input(tmp_path, move):
    save(tmp_path / "one", {"a": np.int32(1)})
    save(tmp_path / "two", {"b": np.int32(2)})
    cli("merge", *sorted(tmp_path.iterdir()), "-o", tmp_path / "out", *move)
    assert restore(tmp_path / "out") == {"a": 1, "b": 2}


def test_merge_takes_edits_unless_it_moves(model, tmp_path):
    arguments = ["merge", model, save_step(tmp_path / "s", 3), "-o", tmp_path / "out"]
    assert "no edits" in cli(*arguments, "--include", "a|step", "--move", status=2).stderr
    cli(*arguments, "--include", "a|step")
    assert restore(tmp_path / "out") == {"a": VALUES["a"], "step": 3}


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGHUP])
@pytest.mark.parametrize("target", ["out", "out.safetensors", "new/folder/out.npz"])
def test_a_signal_leaves_nothing_behind(large, tmp_path, number, target):
    # Every write raises it again, as when someone leans on the key.
    command = traced(f"pwrite64:signal={number.name}", "convert", large, "-o", tmp_path / target)
    assert "interrupted" in run(*command, status=-number).stderr
    assert not os.listdir(tmp_path)


@pytest.mark.parametrize("call", ["openat", "fsync", "?rename,?renameat,renameat2"])
def test_ctrl_c_at_any_moment_leaves_the_old_or_the_new(model, tmp_path, call):
    for moment in range(1, 100):
        target = save_step(tmp_path / str(moment) / "out", 1)
        old, files = restore(target), sorted(os.listdir(target.parent))
        command = traced(f"{call}:signal=INT:when={moment}", "convert", model, "-f", "-o", target)
        result = run(*command, status=None)
        assert sorted(os.listdir(target.parent)) == files
        assert restore(target) == (VALUES if "wrote" in result.stderr else old)
        if not result.returncode:
            break
    assert 1 < moment < 99


def test_an_ignored_hangup_stays_ignored(model, tmp_path):
    run("nohup", *traced("pwrite64:signal=HUP", "convert", model, "-o", tmp_path / "out"))
    assert restore(tmp_path / "out") == VALUES


def test_a_file_size_limit_is_an_error_that_leaves_nothing(large, tmp_path):
    def limit():
        resource.setrlimit(resource.RLIMIT_FSIZE, (4096, 4096))

    result = cli("convert", large, "-o", tmp_path / "out", status=2, preexec_fn=limit)
    assert "File too large" in result.stderr
    assert not os.listdir(tmp_path)


def test_a_prefix_named_checkpoint_can_be_the_latest(model, tmp_path):
    cli("convert", model, "-o", tmp_path / "checkpoint", "--set-latest")
    assert tensorflow().train.latest_checkpoint(str(tmp_path)) == str(tmp_path / "checkpoint")
    assert restore(tmp_path) == VALUES


def test_writers_at_once_are_all_recorded(model, tmp_path):
    targets = [str(tmp_path / f"ck-{step}") for step in range(8)]
    writers = [
        subprocess.Popen([COMMAND, "convert", model, "-o", target, "--set-latest", "--quiet"])
        for target in targets
    ]
    assert [writer.wait() for writer in writers] == [0] * len(targets)
    state = tensorflow().train.get_checkpoint_state(str(tmp_path))
    assert sorted(state.all_model_checkpoint_paths) == targets


def test_a_folder_in_the_state_files_place_is_refused_before_writing(model, tmp_path):
    (tmp_path / "checkpoint").mkdir()
    result = cli("convert", model, "-o", tmp_path / "ck", "--set-latest", status=2)
    assert "not a state file" in result.stderr
    assert os.listdir(tmp_path) == ["checkpoint"]


def test_more_v1_shards_than_their_names_can_count_are_refused(tmp_path):
    source = save(tmp_path / "m", {"w": np.ones(100_000, "u1")})
    options = "--format=tf-v1", "--partition=w=100000", "--max-shard-size=1"
    result = cli("convert", source, "-o", tmp_path / "out", *options, status=2)
    assert "100000 shards; the most is 99999" in result.stderr


def test_the_latest_is_not_also_listed_as_old_under_an_absolute_path(model, tmp_path):
    old = [str(tmp_path / "ck-1"), str(tmp_path / "ck-2")]
    tensorflow().compat.v1.train.update_checkpoint_state(str(tmp_path), old[-1], old)
    cli("convert", model, "-o", old[0], "--set-latest")
    state = tensorflow().train.get_checkpoint_state(str(tmp_path))
    assert state.all_model_checkpoint_paths == old[::-1]


def test_a_name_with_no_room_for_its_suffix_is_called_too_long(model, tmp_path):
    assert "name too long" in cli("convert", model, "-o", tmp_path / ("x" * 240), status=2).stderr
    assert not os.listdir(tmp_path)
