"""Small files that claim to be huge, and names that try to lead out of the target."""

import json
import struct
import zipfile

import numpy as np
import pytest

import tables
from support import COMMAND, cli, run
from tables import field, varint

MEMORY = 256 << 20
FLOAT, STRING, INT64, VARIANT = 1, 7, 9, 21
SIZES = [MEMORY, (1 << 31) - 1, 1 << 40, 1 << 60]


def number(tag, value):
    return varint(tag << 3) + varint(value)


def shape(*sizes):
    return b"".join(field(2, number(1, size)) for size in sizes)


def ordered(value):
    """A signed number of TensorFlow's OrderedCode, if it is not negative."""
    size = next(n for n in range(1, 11) if value < 1 << (7 * n - 1))
    return (value | ((1 << size) - 1) << 7 * size).to_bytes(size, "big")


def slice_key(length):
    return b"\0w\0\x01\x01\x01" + ordered(0) + ordered(length)


def extent(length):
    return field(1, number(2, length))


def v2(path, entries, shards=1, data=bytes(16)):
    header = number(1, shards) + field(3, number(1, 1))
    tables.write(path.with_suffix(".index"), [(b"", header), *entries])
    path.with_suffix(f".data-00000-of-{shards:05}").write_bytes(data)


def entry(dtype, sizes, stored):
    return number(1, dtype) + field(2, shape(*sizes)) + number(5, stored)


def v1(path, dtype, size, length, values):
    meta = field(1, b"w") + field(2, shape(size)) + number(3, dtype) + field(4, extent(length))
    record = field(1, b"w") + field(2, extent(length)) + field(3, values)
    header = field(1, field(1, meta) + field(2, number(1, 1)))
    tables.write(path, [(b"", header), (slice_key(length), field(2, record))])


def safetensors(path, header):
    text = json.dumps(header).encode()
    path.write_bytes(struct.pack("<Q", len(text)) + text + bytes(16))


def npy(descr, size, fortran=False):
    text = f"{{'descr': '{descr}', 'fortran_order': {fortran}, 'shape': {size}}}\n".encode()
    return b"\x93NUMPY\1\0" + struct.pack("<H", len(text)) + text


def npz(path, header, claimed=None, name="w.npy", method=zipfile.ZIP_DEFLATED):
    with zipfile.ZipFile(path, "w", method) as archive:
        archive.writestr(name, header + bytes(16))
        if claimed:
            archive.filelist[0].file_size = len(header) + claimed


def fcv1(path, dtype, size):
    message = number(1, dtype) + field(2, field(1, varint(size))) + field(4, bytes(16))
    path.write_bytes(b"FCv1\1w" + varint(len(message)) + message + b"\0")


def proto(dtype, sizes, values):
    return number(1, dtype) + field(2, shape(*sizes)) + values


def elasticdl(path, model, shards=1):
    (path / "version-1").mkdir(parents=True)
    (path / f"version-1/variables-0-of-{shards}.ckpt").write_bytes(number(1, 1) + model)


def table_of(width, rows):
    info = field(1, b"w") + number(2, width) + field(3, b"zeros") + number(4, FLOAT)
    values = field(1, proto(FLOAT, [rows, width], field(4, bytes(16)))) + field(2, b"\1")
    return field(2, info) + (field(4, field(1, b"w") + field(2, values)) if rows else b"")


def graph(path, *tensors):
    attrs = [field(5, field(1, b"value") + field(2, field(8, tensor))) for tensor in tensors]
    names = [b"w"] + [b"w%d" % i for i in range(1, len(attrs))]
    nodes = (field(1, n) + field(2, b"Const") + a for n, a in zip(names, attrs, strict=True))
    path.write_bytes(b"".join(field(1, node) for node in nodes))


def with_index_block(path, block, claimed=None):
    """A V2 index whose list of blocks is this, with its type byte."""
    v2(path, [])
    start = path.with_suffix(".index").read_bytes()[:-48]
    handle = varint(len(start)) + varint(claimed or len(block) - 1)
    checksum = struct.pack("<I", tables.masked_crc(block))
    footer = (handle * 2).ljust(40, b"\0") + tables.MAGIC
    path.with_suffix(".index").write_bytes(start + block + checksum + footer)


def with_zip_counts(path, count, size):
    npz(path, npy("<f4", (4,)))
    start = path.read_bytes()[:-22]
    end64 = struct.pack("<4sQ2H2I4Q", b"PK\6\6", 44, 45, 45, 0, 0, count, count, size, 0)
    locator = struct.pack("<4sIQI", b"PK\6\7", 0, len(start), 1)
    path.write_bytes(start + end64 + locator + b"PK\5\6" + bytes(4) + b"\xff" * 12 + bytes(2))


def low32(size):
    return struct.pack("<I", min(size, 0xFFFFFFFF))


ONE = field(5, struct.pack("<f", 1))
CLAIMS = {
    "v2 shape": lambda p, n: v2(p, [(b"w", entry(FLOAT, [n], 16))]),
    "v2 shape and size": lambda p, n: v2(p, [(b"w", entry(FLOAT, [n], 4 * n))]),
    "v2 empty shape": lambda p, n: v2(p, [(b"w", entry(FLOAT, [n, 0], 0))]),
    "v2 strings": lambda p, n: v2(p, [(b"w", entry(STRING, [n], 16))]),
    "v2 strings and size": lambda p, n: v2(p, [(b"w", entry(STRING, [n], 2 * n))]),
    "v2 string length": lambda p, n: v2(
        p, [(b"w", entry(STRING, [], 16))], data=varint(n).ljust(16, b"\0")
    ),
    "v2 variants": lambda p, n: v2(p, [(b"w", entry(VARIANT, [n], 6 * n))]),
    "v2 object graph": lambda p, n: v2(
        p, [(b"_CHECKPOINTABLE_OBJECT_GRAPH", entry(STRING, [], n))]
    ),
    "v2 holes": lambda p, n: v2(
        p,
        [
            (slice_key(4), entry(FLOAT, [4], 16) + b"\x35" + low32(tables.masked_crc(bytes(16)))),
            (b"w", entry(FLOAT, [n], 0) + field(7, extent(4))),
        ],
    ),
    "v2 shards": lambda p, n: v2(p, [(b"w", entry(FLOAT, [4], 16))], shards=n),
    "v2 most shards": lambda p, _: v2(p, [(b"w", entry(FLOAT, [4], 16))], shards=99999),
    "block length": lambda p, n: with_index_block(p, bytes(9), claimed=n),
    "block restarts": lambda p, n: with_index_block(p, bytes(4) + low32(n) + b"\0"),
    "snappy length": lambda p, n: with_index_block(p, varint(n) + b"\0a\1\1" + b"\1"),
    "v1 shape": lambda p, n: v1(p, FLOAT, n, n, ONE),
    "v1 integers": lambda p, n: v1(p, INT64, n, n, field(10, b"\1")),
    "v1 strings": lambda p, n: v1(p, STRING, n, n, field(8, b"a")),
    "v1 holes": lambda p, n: v1(p, FLOAT, n, 1, ONE),
    "v1 shards": lambda p, n: v1(p.with_name(f"{p.name}-00000-of-{n}"), FLOAT, 1, 1, ONE),
    "safetensors header": lambda p, n: p.write_bytes(struct.pack("<Q", n) + b'{"w":{}}'),
    "safetensors shape": lambda p, n: safetensors(
        p, {"w": {"dtype": "F32", "shape": [n], "data_offsets": [0, 4 * n]}}
    ),
    "safetensors empty shape": lambda p, n: safetensors(
        p,
        {
            "w": {"dtype": "F32", "shape": [n, 0], "data_offsets": [0, 0]},
            "x": {"dtype": "F32", "shape": [4], "data_offsets": [0, 16]},
        },
    ),
    "npz shape": lambda p, n: npz(p, npy("<f4", (n,))),
    "npz inflated size": lambda p, n: npz(p, npy("<f4", (n,)), 4 * n),
    "npz stored size": lambda p, n: npz(p, npy("<f4", (n,)), 4 * n, method=zipfile.ZIP_STORED),
    "npz columns": lambda p, n: npz(p, npy("<f4", (n // 2, 2), fortran=True), 4 * n),
    "npz string width": lambda p, n: npz(p, npy(f"<U{n}", (1,)), 4 * n),
    "npz strings of no width": lambda p, n: npz(p, npy("|S0", (n,)), -16),
    "npz header": lambda p, n: npz(p, b"\x93NUMPY\2\0" + low32(n), n),
    "npz members": lambda p, n: with_zip_counts(p, n, 46),
    "npz directory": lambda p, n: with_zip_counts(p, 1, n),
    "fcv1 shape": lambda p, n: fcv1(p, FLOAT, n),
    "fcv1 strings": lambda p, n: fcv1(p, STRING, n),
    "fcv1 name": lambda p, n: p.write_bytes(b"FCv1" + varint(n) + b"w"),
    "fcv1 message": lambda p, n: p.write_bytes(b"FCv1\1w" + varint(n) + number(1, FLOAT)),
    "elasticdl shape": lambda p, n: elasticdl(
        p, field(3, field(1, b"w") + field(2, proto(FLOAT, [n], field(4, bytes(16)))))
    ),
    "elasticdl rows": lambda p, n: elasticdl(p, table_of(4, n)),
    "elasticdl width": lambda p, n: elasticdl(p, table_of(n, 0)),
    "elasticdl shards": lambda p, n: elasticdl(p, table_of(4, 1), shards=n),
    "const content": lambda p, n: graph(p, proto(FLOAT, [n], field(4, bytes(16)))),
    "const zeros": lambda p, n: graph(p, proto(FLOAT, [n], b"")),
    "const short list": lambda p, n: graph(p, proto(FLOAT, [n], ONE)),
    "const short strings": lambda p, n: graph(p, proto(STRING, [n], field(8, bytes(1000)))),
    "many short lists": lambda p, _: graph(p, *[proto(FLOAT, [1 << 24], ONE)] * 1000),
}
COMMANDS = [
    "ls in",
    "show in w",
    "show in",
    "verify in",
    "stats in",
    "convert in -f -o out",
    "convert in -f -o out --format tf-v1",
    "convert in -f -o out.safetensors",
    "convert in -f -o out.npz --skip-damaged",
]


@pytest.mark.parametrize("claim", CLAIMS)
def test_a_small_file_costs_little_whatever_it_claims(tmp_path, claim):
    """The system ends a command that takes a second of CPU, or writes a large file."""
    caps = ["prlimit", f"--as={MEMORY}", f"--fsize={MEMORY}", "--cpu=1", "--core=0"]
    faults = []
    for size in SIZES:
        folder = tmp_path / str(size)
        folder.mkdir()
        CLAIMS[claim](folder / "in", size)
        for command in COMMANDS:
            result = run(*caps, COMMAND, *command.split(), cwd=folder, status=None)
            hit_a_cap = "out of memory" in result.stderr or "File too large" in result.stderr
            if result.returncode < 0 or hit_a_cap:
                faults.append((size, command, result.returncode, result.stderr))
    assert not faults


HONEST = ["v2 holes", "v1 holes", "safetensors shape", "npz inflated size", "fcv1 shape"]


@pytest.mark.parametrize("claim", [*HONEST, "elasticdl shape", "const content", "const short list"])
def test_the_same_files_are_sound_when_they_claim_little(tmp_path, claim):
    CLAIMS[claim](tmp_path / "in", 4)
    cli("show", tmp_path / "in", "w", "--slice", "0,1")


# ---- Names ----


def escapes(outside):
    return ["../victim", "../../victim", str(outside / "victim"), "a/../../victim", "..\\victim"]


def files_in(folder, but):
    paths = (path for path in folder.rglob("*") if but not in [path, *path.parents])
    return {path: path.is_file() and path.read_bytes() for path in paths}


@pytest.fixture
def target(tmp_path):
    """A folder to write in, with files around it."""
    folder = tmp_path / "work/target"
    folder.mkdir(parents=True)
    for parent in (tmp_path, folder.parent):
        with (parent / "victim").open("wb") as file:
            np.savez(file, w=np.ones(4, np.float32))
    return folder


@pytest.mark.parametrize("format_", ["tf-v2", "tf-v1", "safetensors", "npz", "elasticdl", "fcv1"])
def test_names_of_tensors_and_members_are_never_paths(tmp_path, target, format_):
    np.savez(tmp_path / "in.npz", **{name: np.ones(2, np.float32) for name in escapes(tmp_path)})
    before = files_in(tmp_path, but=target)
    cli("convert", tmp_path / "in.npz", "-o", "out", "--format", format_, cwd=target)
    assert files_in(tmp_path, but=target) == before
    assert not list(target.rglob("*victim*"))
    cli("diff", tmp_path / "in.npz", target / "out")


def test_a_safetensors_index_leads_nowhere_else(tmp_path, target):
    before = files_in(tmp_path, but=target)
    index = target / "model.safetensors.index.json"
    for name in escapes(tmp_path):
        index.write_text(json.dumps({"weight_map": {"w": name}}))
        assert cli("ls", index, status=None).returncode > 0
        cli("convert", tmp_path / "victim", "-f", "-o", target / "model.safetensors")
        assert files_in(tmp_path, but=target) == before


def test_a_state_file_is_replaced_and_what_it_names_is_not(tmp_path, target):
    lines = [f"all_model_checkpoint_paths: {json.dumps(name)}\n" for name in escapes(tmp_path)]
    (tmp_path / "state").write_text('model_checkpoint_path: "../victim"\n' + "".join(lines))
    (target / "checkpoint").symlink_to(tmp_path / "state")
    before = files_in(tmp_path, but=target)
    cli("convert", tmp_path / "victim", "-f", "-o", target / "new", "--set-latest")
    assert files_in(tmp_path, but=target) == before
    assert cli("ls", target).stdout == cli("ls", target / "new").stdout


def test_assets_are_copied_only_from_the_model_to_the_target(tmp_path, target):
    listed = "".join(
        f"asset_file_def {{ tensor_info {{ name: 'ids:0' }} filename: {json.dumps(name)} }}"
        for name in escapes(tmp_path)
    )
    model = tmp_path / "model"
    (model / "assets").mkdir(parents=True)
    (model / "assets/words").write_text("one")
    (model / "saved_model.pbtxt").write_text(
        """meta_graphs { graph_def {
          node { name: 'ids' op: 'Placeholder' }
          node { name: 'w' op: 'Const' attr { key: 'value' value {
            tensor { dtype: DT_FLOAT tensor_shape { dim { size: 9 } } float_val: [1, 0] } } } }
          node { name: 'out' op: 'Gather' input: ['w', 'ids'] } }"""
        f"{listed} }}"
    )
    before = files_in(tmp_path, but=target)
    cli("sparsify-gather", model, "-o", target / "new", "--outputs", "out")
    assert files_in(tmp_path, but=target) == before
    assert sorted(path.name for path in target.rglob("*")) == [
        "assets",
        "new",
        "saved_model.pb",
        "words",
    ]

    (model / "assets/link").symlink_to(tmp_path / "victim")
    refusal = cli("sparsify-gather", model, "-o", target / "other", "--outputs", "out", status=None)
    assert "a link out of the model" in refusal.stderr
    assert not (target / "other").exists()
