"""Every kind of path that a user may have, and the cause when it is no checkpoint."""

import io
import re
import shutil
import tarfile

import numpy as np
import pytest

from checkpoints import data_file, index_file, save, save_step
from cli_support import names_in, step_at
from flat_support import archive
from support import cli, cli_json, run_python


def write_state(folder, path):
    (folder / "checkpoint").write_text(f'model_checkpoint_path: "{path}"\n')


def failure(path):
    """The message of a conversion that must fail and write nothing."""
    target = path.parent / "converted.safetensors"
    message = cli("convert", path, "-o", target, status=2).stderr
    assert not target.exists()
    return message.splitlines()[-1]


@pytest.fixture(scope="module", params=[1, 2], ids=["v1", "v2"])
def training(request, tmp_path_factory, tf):
    """A folder in which a Saver left steps 9 and 10, with 9 as the latest."""
    folder, v1 = tmp_path_factory.mktemp("training"), tf.compat.v1
    with tf.Graph().as_default(), v1.Session() as session:
        step = v1.get_variable("step", [], tf.int64)
        saver = v1.train.Saver(write_version=request.param, sharded=True)
        for number in [10, 9]:
            session.run(step.assign(number))
            saver.save(session, str(folder / "model.ckpt"), global_step=number)
    return folder


def test_a_folder_a_prefix_or_any_file(training):
    for path in [training, f"{training}/", training / "checkpoint"]:
        assert step_at(path) == 9
    assert step_at(".", cwd=training) == step_at("checkpoint", cwd=training) == 9
    files = list(training.glob("model.ckpt-10*"))
    assert len(files) > 1
    for path in [training / "model.ckpt-10", *files]:
        assert step_at(path) == step_at(path.name, cwd=training) == 10


def test_a_copied_folder_uses_its_own_files(training, tmp_path):
    copy = shutil.copytree(training, tmp_path / "run[1] é*")
    assert str(training) in (copy / "checkpoint").read_text()
    for path in [copy, copy / "model.ckpt-9"]:
        assert cli_json("ls", path)["path"].startswith(str(copy))


def test_without_a_state_file_the_highest_step_is_used_and_named(training, tmp_path):
    copy = shutil.copytree(training, tmp_path / "copy")
    (copy / "checkpoint").unlink()
    assert step_at(copy) == 10
    assert "model.ckpt-10" in cli("ls", copy).stderr


def test_an_unfinished_prefix_lists_the_choices(training):
    message = failure(training / "model.ckpt")
    assert "model.ckpt-10" in message
    assert "model.ckpt-9" in message


def test_the_only_checkpoint_or_else_a_list(tmp_path):
    save_step(tmp_path / "best", 1)
    (tmp_path / "README.md").write_text("# notes\n")
    assert step_at(tmp_path) == 1
    save_step(tmp_path / "last-2", 2, version=1)
    assert all(word in failure(tmp_path) for word in ["several", "'best'", "'last-2'"])


def test_v1_shards_by_pattern_stem_or_one_shard(tmp_path):
    for shard, name in enumerate("ab"):
        save(tmp_path / f"m-0000{shard}-of-00002", {name: np.int32(shard)}, version=1)
    for path in ["m-?????-of-00002", "m-*", "m", "m-00001-of-00002", "."]:
        assert names_in(tmp_path / path) == ["a", "b"]
    (tmp_path / "m-00001-of-00002").unlink()
    for path in ["m-?????-of-00002", "m", "m-00000-of-00002"]:
        assert "m-00001-of-00002 is missing" in failure(tmp_path / path)


@pytest.mark.parametrize("version", [1, 2])
def test_the_literal_name_comes_before_a_pattern(tmp_path, version):
    save_step(tmp_path / "m1", 1, version)
    save_step(tmp_path / "m[1]", 2, version)
    assert step_at(tmp_path / "m[1]") == 2


def test_an_index_comes_before_a_file_or_folder_of_the_prefix_name(tmp_path):
    save_step(tmp_path / "file", 1).write_text("unrelated")
    save_step(tmp_path / "folder", 2)
    save_step(tmp_path / "folder/inner", 3)
    assert [step_at(f"{tmp_path}/{path}") for path in ["file", "folder", "folder/"]] == [1, 2, 3]


@pytest.mark.parametrize(
    "recorded",
    [
        "m-1",
        "./m-1",
        "/gone/m-1",
        "../gone/m-1",
        r"C:\\Users\\me\\m-1",
        r"C:\new\train\m-1",
        r"\155-1",
    ],
)
def test_state_file_paths(tmp_path, recorded):
    for step in [1, 2]:
        save_step(tmp_path / f"m-{step}", step)
    write_state(tmp_path, recorded)
    assert step_at(tmp_path) == 1


@pytest.mark.parametrize(
    "text",
    [
        '\ufeffmodel_checkpoint_path: "m-1"\r\nall_model_checkpoint_paths: "m-2"\r\n',
        "# edited\n\n  model_checkpoint_path : 'm-1'  # the best\n",
        'all_model_checkpoint_paths: "m-2"\rmodel_checkpoint_path:"m-1"',
    ],
)
def test_state_file_as_people_edit_it(tmp_path, text):
    for step in [1, 2]:
        save_step(tmp_path / f"m-{step}", step)
    (tmp_path / "checkpoint").write_bytes(text.encode())
    assert step_at(tmp_path) == 1


def test_a_state_file_may_point_elsewhere(tmp_path):
    write_state(tmp_path, save_step(tmp_path / "elsewhere/m", 4))
    assert step_at(tmp_path) == 4


def test_a_state_file_that_names_an_absent_checkpoint(tmp_path):
    save_step(tmp_path / "m-1", 1)
    write_state(tmp_path, "/gone/m-2")
    assert all(word in failure(tmp_path) for word in ["m-2", "absent", "'m-1'"])


def test_a_v1_file_named_checkpoint(tmp_path):
    path = save_step(tmp_path / "checkpoint", 5, version=1)
    assert step_at(path) == step_at(tmp_path) == 5
    cli("convert", path, "-o", tmp_path / "new", "--set-latest", "--force", status=2)
    assert step_at(path) == 5


def test_saved_model(tmp_path, tf):
    module = tf.Module()
    module.step = tf.Variable(6)
    tf.saved_model.save(module, str(tmp_path / "model"))
    for path in [
        "",
        "saved_model.pb",
        "variables",
        "variables/variables",
        "variables/variables.index",
    ]:
        assert "step/.ATTRIBUTES/VARIABLE_VALUE" in names_in(tmp_path / "model" / path)
    assert "only its variables" in cli("convert", tmp_path / "model", "-o", tmp_path / "out").stderr
    (tmp_path / "model/variables/variables.index").unlink()
    assert "variables.index is missing" in failure(tmp_path / "model")
    shutil.rmtree(tmp_path / "model/variables")
    assert "variables.index is missing" in failure(tmp_path / "model")


def test_saved_model_without_variables_gives_its_constants(tmp_path, tf):
    with tf.Graph().as_default(), tf.compat.v1.Session() as session:
        step = tf.constant(8, name="step")
        tf.compat.v1.saved_model.simple_save(session, str(tmp_path / "m"), {"x": step}, {"y": step})
    assert step_at(tmp_path / "m") == step_at(tmp_path / "m/saved_model.pb") == 8


def tarball(mode):
    contents = io.BytesIO()
    with tarfile.open(fileobj=contents, mode=mode) as file:
        file.addfile(tarfile.TarInfo("m.index"))
    return contents.getvalue()


LFS = b"version https://git-lfs.github.com/spec/v1\noid sha256:" + b"0" * 64 + b"\nsize 264\n"
HTML = b"\n\n<!DOCTYPE html>\n<html><body>Sign in</body></html>"


@pytest.mark.parametrize(
    ("contents", "cause"),
    [
        (LFS, "Git LFS pointer"),
        (HTML, "HTML page"),
        (archive({"m.index": "contents"}), "zip archive"),
        (tarball("w"), "tar archive"),
        (tarball("w:gz"), "gzip archive"),
        (tarball("w:xz"), "xz archive"),
        (bytes(5000), "zero-filled"),
        (b"", "empty"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
@pytest.mark.parametrize("name", ["m.ckpt", "m.index", "m.safetensors"])
def test_a_file_that_is_something_else(tmp_path, name, contents, cause):
    (tmp_path / name).write_bytes(contents)
    message = failure(tmp_path / name)
    assert name in message
    assert cause in message


def test_files_of_keras_and_pytorch(tmp_path, tf):
    model = tf.keras.Sequential([tf.keras.Input((1,)), tf.keras.layers.Dense(1)])
    model.save(tmp_path / "m.keras")
    model.save_weights(tmp_path / "m.weights.h5")
    code = """import torch
torch.save({"w": torch.ones(2)}, "zip")
torch.save({"w": torch.ones(2)}, "legacy", _use_new_zipfile_serialization=False)"""
    run_python(code, cwd=tmp_path)
    causes = {
        "m.keras": ".keras archive",
        "m.weights.h5": "HDF5",
        "zip": "PyTorch",
        "legacy": "PyTorch",
    }
    for name, cause in causes.items():
        assert cause in failure(tmp_path / name)


@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        (lambda data: LFS, "Git LFS pointer"),
        (lambda data: HTML, "HTML page"),
        (lambda data: HTML + b" " * 1000, "HTML page"),
        (lambda data: data[:100], r"truncated.*\b100\b.*\b264\b"),
        (lambda data: bytes(len(data)), "zero-filled"),
        (lambda data: data[:100] + bytes(164), "zero-filled"),
    ],
)
def test_a_damaged_data_file(tmp_path, damage, cause):
    data = data_file(save_step(tmp_path / "m", 3))
    data.write_bytes(damage(data.read_bytes()))
    message = failure(tmp_path / "m")
    assert data.name in message
    assert re.search(cause, message), message


def test_missing_files(tmp_path):
    assert "is empty" in failure(tmp_path)
    data_file(save_step(tmp_path / "a", 1)).unlink()
    assert "a.data-00000-of-00001 is missing" in failure(tmp_path / "a")
    index_file(save_step(tmp_path / "b", 1)).unlink()
    for path in [tmp_path / "b", data_file(tmp_path / "b")]:
        assert "b.index is missing" in failure(path)


def test_index_and_data_from_different_saves(tmp_path):
    shutil.copy(
        data_file(save_step(tmp_path / "new", 2)), data_file(save_step(tmp_path / "old", 1))
    )
    assert "probably from different saves" in failure(tmp_path / "old")


@pytest.mark.parametrize("version", [1, 2])
def test_a_table_that_is_cut_short(tmp_path, version):
    prefix = save_step(tmp_path / "m", 1, version)
    table = prefix if version == 1 else index_file(prefix)
    whole = table.read_bytes()
    table.write_bytes(whole[:-20])
    assert "truncated" in failure(prefix)
    table.write_bytes(whole[:60].ljust(len(whole), b"\0"))
    assert "zero" in failure(prefix)


@pytest.mark.parametrize(
    "url", ["https://me:HUSH@host/run/ck-5", "https://host/ck-5?s=a/HUSH", "https://me:HUSH@ck-5"]
)
def test_a_recorded_url_is_named_without_its_secrets(tmp_path, url):
    write_state(tmp_path, url)
    assert "names the checkpoint 'ck-5', which is not in its folder" in failure(tmp_path)


def test_a_pattern_for_files_of_another_format_lists_them(tmp_path):
    for name in "a.npz", "b.npz":
        np.savez(tmp_path / name, w=np.ones(2))
    assert "choose one of 'a.npz', 'b.npz'" in failure(tmp_path / "*.npz")


def test_a_set_without_its_first_shard_is_not_passed_over(tmp_path):
    save_step(tmp_path / "ck-1", 1, version=1)
    save_step(tmp_path / "ck-2-00001-of-00002", 2, version=1)
    assert "ck-2-00000-of-00002 is missing" in failure(tmp_path)


def test_a_broken_link_is_named_as_one(tmp_path):
    for name in "m.index", "m.data-00000-of-00001", "m.npz":
        (tmp_path / name).symlink_to("../blobs/absent")
    assert "m.index is a symbolic link to a file that is missing" in failure(tmp_path)
    assert "m.npz is a symbolic link" in failure(tmp_path / "m.npz")
