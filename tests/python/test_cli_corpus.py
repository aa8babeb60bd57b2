"""Checkpoints that others published, through `convert` to safetensors."""

import hashlib
import json
import re

import numpy as np
import pytest
from safetensors import deserialize

from support import cli, cli_json, corpus_samples

pytestmark = pytest.mark.corpus

EXPECTED = {
    folder: json.loads((folder / "expected.json").read_text())
    for folder in corpus_samples("public")
}
READABLE = [f for f, expected in EXPECTED.items() if expected.get("format") in ("tf-v1", "tf-v2")]
BROKEN = [folder for folder, expected in EXPECTED.items() if "error" in expected]

# For each broken sample: its cause, and the exit status of `verify`.
CAUSES = {
    "broken-index-only": (r"minigo\.data-00000-of-00001 is missing", 1),
    "broken-lfs-pointers": (r"variables\.index .*Git LFS pointer", 1),
    "broken-missing-shard-bfloat16": (r"data-00001-of-00002 is missing", 1),
    "broken-state-file-only": (r"'model\.ckpt', which is absent", 2),
}


def string_bytes(path, name):
    values = cli_json("show", path, name)["tensors"][0]["values"]
    strings = [s.encode(errors="surrogateescape") for s in np.array(values, object).ravel()]
    return b"".join(len(string).to_bytes(8, "little") + string for string in strings)


@pytest.mark.parametrize("folder", READABLE, ids=lambda folder: folder.name)
def test_readable_sample(folder, tmp_path):
    expected, target = EXPECTED[folder], tmp_path / "model.safetensors"
    source = folder / expected["path"]
    assert cli_json("ls", source)["format"] == expected["format"]
    cli("verify", source)
    cli("convert", source, "-o", target)
    described = {name: (t["dtype"], t["shape"]) for name, t in expected["tensors"].items()}
    for path in [source, target]:
        listed = cli_json("ls", path)["tensors"]
        assert {t["name"]: (t["dtype"], t["shape"]) for t in listed} == described
    stored = dict(deserialize(target.read_bytes()))
    for name, tensor in expected["tensors"].items():
        data = string_bytes(target, name) if tensor["dtype"] == "string" else stored[name]["data"]
        assert hashlib.sha256(data).hexdigest() == tensor["sha256"], name


@pytest.mark.parametrize("folder", BROKEN, ids=lambda folder: folder.name)
def test_broken_sample(folder, tmp_path):
    cause, verify_status = CAUSES[folder.name]
    source = folder / EXPECTED[folder]["path"]
    result = cli("convert", source, "-o", tmp_path / "model.safetensors", "--quiet", status=2)
    assert re.search(cause, result.stderr)
    assert not list(tmp_path.iterdir())
    result = cli("verify", source, "--quiet", status=verify_status)
    assert re.search(cause, result.stdout + result.stderr)
