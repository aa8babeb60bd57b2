"""Writes the inputs that each fuzz target starts from: seeds.py FOLDER.

The oracles make the files wherever they can. fuzz.h gives the layout of an input.
The seeds are the same each time, so that a run with fixed mutations can be repeated.
"""

import io
import os
import re
import sys
import tempfile
import zipfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import safetensors.numpy

import elasticdl_schema
import graphs
import tables
import tf_ops
import tfckpt
from support import cli, tensorflow

IN_MEMORY, SALVAGE, ONLY_ONE, SLICED_ONE = 1, 2, 8, 16
RNG = np.random.default_rng(0)
ARRAYS = {"a": np.arange(6, dtype="f4").reshape(2, 3), "b": np.array(7), "c": np.zeros((0, 2), "?")}

Seeds = Iterator[tuple[str, bytes]]  # each a target and an input


def pack(text: str, files: dict[str, bytes], switches: int = 0, choice: int = 0) -> bytes:
    parts = [text.encode(), *(name.encode() + b"\n" + data for name, data in files.items())]
    return bytes([switches, choice]) + b"\n==> ".join(parts)


def gather(*patterns: str) -> dict[str, bytes]:
    paths = [path for pattern in patterns for path in sorted(Path().glob(pattern))]
    return {str(path): path.read_bytes() for path in paths if path.is_file()}


def opened(target: str, path: str, files: dict[str, bytes] | None = None) -> Seeds:
    for switches in (0, IN_MEMORY, SALVAGE):
        yield target, pack(path, files or gather(path), switches, int(RNG.integers(256)))


def bundle(prefix: str) -> dict[str, bytes]:
    return gather(f"{prefix}.index", f"{prefix}.data*")


def compressed(path: str) -> dict[str, bytes]:
    tables.write(Path(path), tables.read(Path(path)), per_block=2, snappy=True)
    return gather(path)


def checkpoints() -> Seeds:
    for dtype in tf_ops.V2_DTYPES:
        pieces = tf_ops.random_pieces(RNG, "t", dtype, most_cuts=2)
        pieces.append(tf_ops.Piece("u", dtype, tf_ops.random_values(RNG, dtype, (2, 2))))
        tf_ops.save(dtype, pieces, "tf-v2")
        yield from opened("tf_v2", dtype, bundle(dtype))
        if dtype in tf_ops.V1_DTYPES:
            tf_ops.save(f"{dtype}.v1", pieces, "tf-v1")
            yield from opened("tf_v1", f"{dtype}.v1")
        if dtype in ("string", "complex128", "qint8", "int4", "float32", "int64"):
            for suffix in ("safetensors", "npz"):  # with stand-ins, which only we write
                cli("convert", dtype, "-o", f"{dtype}.{suffix}")
                yield from opened(suffix, f"{dtype}.{suffix}")
    yield from opened("table", "float32.index")
    yield from opened("table", "float32.index", compressed("float32.index"))
    yield from opened("tf_v2", "float32", bundle("float32"))
    for switches in (ONLY_ONE, ONLY_ONE | SLICED_ONE):
        for prefix in ("float32", "string"):
            yield "tf_v2", pack(prefix, bundle(prefix), switches)
    yield from opened("tf_v1", "int64.v1", compressed("int64.v1"))
    lists = tensorflow().raw_ops.TensorListFromTensor(tensor=[1.0, 2.0], element_shape=-1)
    tensorflow().raw_ops.SaveV2(
        prefix="variant", tensor_names=["v"], shape_and_slices=[""], tensors=[lists]
    )
    yield from opened("tf_v2", "variant", bundle("variant"))
    cli("convert", "int32", "-o", "v1/c", "--format", "tf-v1", "--shards", "2")
    yield from opened("tf_v1", "v1/c-*", gather("v1/*"))
    tfckpt.save({"t": np.arange(64.0)}, "whole")
    for part in ("0/2", "1/2"):
        cli("convert", "whole", "-o", "job/c", "--partition", "t=2", "--part", part)
    yield "tf_v2", pack("job/c", gather("job/*"), choice=8)


def flat_files() -> Seeds:
    safetensors.numpy.save_file(ARRAYS, "m.safetensors", {"key": 'caf\u00e9\n"'})
    yield from opened("safetensors", "m.safetensors")
    cli("convert", "m.safetensors", "-o", "hf/model.safetensors", "--shards", "2")
    yield from opened("safetensors", "hf", gather("hf/*"))
    odd = [ARRAYS["a"].T, np.arange(3, dtype=">i4"), np.array(["\u00e9", "ab"]), np.array([b"x"])]
    for arrays in [ARRAYS, {"r": np.zeros(1, "i1,f4")}, *({"x": array} for array in odd)]:
        for save in (np.savez, np.savez_compressed):
            save("m.npz", **arrays)
            yield from opened("npz", "m.npz")
    archive = io.BytesIO()
    zipfile.ZIP64_LIMIT = 0  # so that even a small archive has the large records
    with (
        zipfile.ZipFile(archive, "w") as zipped,
        zipped.open("x.npy", "w", force_zip64=True) as out,
    ):
        np.lib.format.write_array(out, ARRAYS["a"], version=(2, 0))
    yield from opened("npz", "m.npz", {"m.npz": archive.getvalue()})


def servers() -> Seeds:
    dense, rows = {"a": ARRAYS["a"]}, {"e": (np.array([0, 1, 300]), np.ones((3, 2), "f4"))}
    for layout in ("oldest", "2019", "2019-tf", "2020-first", "2020"):
        for shards in (1, 2):
            root = f"{layout}x{shards}"
            elasticdl_schema.write(root, layout, 3, shards, dense, rows)
            yield from opened("elasticdl", root, gather(f"{root}/*/*"))
    message = elasticdl_schema.tensor("t", ARRAYS["a"], [4, 5]).SerializeToString()
    yield "elasticdl", pack("", {"t": message}, IN_MEMORY)

    words = np.array([b"a", b"bc"], object)
    reports = {
        "--sum ^s": {"s0": np.int32([1, 2]), "s1": np.float64(3)},
        "--sum ^s --mean ^m --weight w": {"s": np.uint64(1), "m": ARRAYS["a"], "w": np.float32(2)},
        "--sum ^s --group-by k0,k1": {"s": np.ones(2, "f4"), "k0": words, "k1": np.arange(2)},
    }
    for kind, (options, report) in enumerate(reports.items()):
        for format in ("fcv1", "tf-v1"):
            Path("r").write_bytes(tfckpt.dumps(report, format))
            cli("aggregate", "r", "-fo", "s", "--format", format, "--partial", *options.split())
            files = gather("r", "s")
            yield "aggregate", pack("", {"a": files["r"], "b": files["r"]}, IN_MEMORY, kind)
            yield "aggregate", pack("", files, 0, kind + 8)
            yield "aggregate", pack("", gather("s"), 0, 3)
        yield from opened("fcv1", "r", {"r": tfckpt.dumps(report, "fcv1")})


def object_graphs() -> Seeds:
    tf = tensorflow()
    for optimizer in (tf.compat.v1.train.AdamOptimizer(), tf.keras.optimizers.Adam(use_ema=True)):
        model = tf.Module()
        model.dense = tf.keras.layers.Dense(1)
        model.dense.build((1, 1))
        model.again = [model.dense.kernel.value]
        weights = model.dense.weights
        if isinstance(optimizer, tf.compat.v1.train.Optimizer):
            weights = [weight.value for weight in weights]
        optimizer.apply_gradients([(tf.ones_like(weight), weight) for weight in weights])
        tf.train.Checkpoint(model=model, optimizer=optimizer).write("objects")
        reader = tf.train.load_checkpoint("objects")
        graph, *names = sorted(reader.get_variable_to_shape_map())
        files = {graph: reader.get_tensor(graph), **dict.fromkeys(names, b"")}
        for edit in range(8):
            yield "object_graph", pack("", files, choice=1 << edit)


def texts() -> Seeds:
    tf = tensorflow()
    manager = tf.train.CheckpointManager(tf.train.Checkpoint(), "run", 2)
    manager.save()
    manager.save()
    state = Path("run/checkpoint")
    state.write_text(re.sub(r"\d{10}\.\d+", "1700000000.5", state.read_text()))
    yield "state_file", pack("run", gather("run/checkpoint", "run/*.index"))
    yield "state_file", pack("run", gather("run/*.index"))
    typed = b"\xef\xbb\xbf# note\r\nmodel_checkpoint_path: 'C:\\run\\ckpt-1' \"\\x41\\101\"\r\n"
    yield "state_file", pack("run", {"run/checkpoint": typed, **gather("run/*1.index")})
    for text in ("0,2:-", "4 5 0,2:-", "[0:2, :]", "[..., -1]", "1.5 GiB", "1/4", "DT_FLOAT"):
        yield "slice_text", pack(text, {}, choice=2)


def in_order(message: object) -> bytes:
    """Protobuf otherwise writes the entries of a map in an order that varies."""
    return message.SerializeToString(deterministic=True)


def put_in_order(path: str, kind: type) -> None:
    Path(path).write_bytes(in_order(kind.FromString(Path(path).read_bytes())))


def rewritten(path: str, files: dict[str, bytes], choice: int = 0) -> Seeds:
    for target in ("freeze", "sparsify"):
        yield target, pack(path, files, choice=choice)


def graph_files(message: object) -> Seeds:
    yield from opened("graph_binary", "g", {"g": in_order(message)})
    yield from opened("graph_text", "g", {"g": str(message).encode()})


def models() -> Seeds:
    tf, v1 = tensorflow(), graphs.v1()
    from tensorflow.core.protobuf.saved_model_pb2 import SavedModel

    values = np.float32([[0, 0], [1, 2], [0, 0], [3, 0]])
    for dtype in tf_ops.V1_DTYPES:
        with graphs.building() as graph:
            tf.constant(tf_ops.random_values(RNG, dtype, (2, 2)), tf.as_dtype(dtype))
            tf.constant(tf_ops.random_values(RNG, dtype, (1,)), tf.as_dtype(dtype), (2, 3))
        yield from graph_files(graph.as_graph_def())
    variants = graph.as_graph_def()
    variants.node[1].attr["value"].tensor.dtype = tf.variant.as_datatype_enum
    variants.node[1].attr["value"].tensor.variant_val.add(type_name="list")
    yield from graph_files(variants)
    for rows in (values, values.astype("f8"), values[:, 0].astype("i8"), [b"", b"a"]):
        with graphs.building() as graph:
            tf.gather(tf.constant(rows), v1.placeholder("int32", name="ids"), name="out")
        yield from rewritten("g", {"g": in_order(graph.as_graph_def())})
    for resource, parts in ((False, 1), (True, 1), (False, 2)):
        name = f"m{resource:d}{parts}"
        with graphs.building(), graphs.session() as session:
            ids = v1.placeholder("int64", [None], "ids")
            weight = graphs.variable("w", values, resource, parts)
            out = tf.identity(v1.nn.embedding_lookup(weight, ids), "out")
            session.run(v1.global_variables_initializer())
            v1.train.Saver().save(session, name, write_state=False)
            v1.saved_model.simple_save(session, f"{name}s", {"ids": ids}, {"out": out})
            if parts == 1:
                yield from graph_files(v1.train.export_meta_graph())
        put_in_order(f"{name}.meta", v1.MetaGraphDef)
        put_in_order(f"{name}s/saved_model.pb", SavedModel)
        yield from rewritten(f"{name}.meta", gather(f"{name}.*"))
        yield from rewritten(f"{name}s", gather(f"{name}s/**/*"), choice=1)


def main() -> None:
    folder = Path(sys.argv[1]).resolve()
    with tempfile.TemporaryDirectory() as scratch:
        os.chdir(scratch)
        for make in (checkpoints, flat_files, servers, object_graphs, texts, models):
            for number, (target, seed) in enumerate(make()):
                (folder / target).mkdir(parents=True, exist_ok=True)
                (folder / target / f"seed-{number}").write_bytes(seed)


if __name__ == "__main__":
    main()
