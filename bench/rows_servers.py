"""Federated aggregation, and the embedding tables of parameter servers."""

import os
import runpy
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import safetensors.numpy
import tensorflow as tf

import inputs
import ours
import peers
import tallies
import tfckpt
from disk import ROOT, size_of
from harness import MB, Race, row
from inputs import TABLE
from sides import EXPORT, TARGET, Call, Driver, command, plain_loop
from sweep import feature, numbered

schema = SimpleNamespace(**runpy.run_path(str(ROOT / "tests/python/elasticdl_schema.py")))
SHARDS = 4
REPORTS = {"tiny": (3, 4, 64), "usual": (500, 20, 12_500), "large": (100, 20, 125_000)}
ROWS_AND_WIDTH = {"tiny": (64, 16), "usual": (1_000_000, 16), "large": (4_000_000, 64)}


@inputs.cached
def client_reports(folder, count, tensors, elements):
    """The values are coarse, so that sums in float32 and in float64 are the same."""
    os.mkdir(folder)
    for client in range(count):
        values = np.round(inputs.random_floats((tensors, elements), client) * 256) / 256
        arrays = {f"layer_{i:02}": array for i, array in enumerate(values)}
        inputs.save(f"{folder}/client-{client}", arrays, version=1)


def mean_with_tensorflow(paths, names):
    """Adds in float32, which is faster than the float64 that we add in."""
    keys, slices = tf.constant(names), tf.constant([""] * len(names))
    totals = None
    for path in paths:
        tensors = tf.raw_ops.RestoreV2(
            prefix=path,
            tensor_names=keys,
            shape_and_slices=slices,
            dtypes=[tf.float32] * len(names),
        )
        totals = totals or [np.zeros(tensor.shape, np.float32) for tensor in tensors]
        for total, tensor in zip(totals, tensors, strict=True):
            np.add(total, memoryview(tensor), out=total)
    return [total / len(paths) for total in totals]


def mean_with_reader(paths):
    totals = peers.read_arrays(paths[0])
    for path in paths[1:]:
        reader = tf.train.load_checkpoint(path)
        for name, total in totals.items():
            np.add(total, reader.get_tensor(name), out=total)
    return {name: total / len(paths) for name, total in totals.items()}


def mean_with_tfckpt(folder):
    aggregator = tfckpt.Aggregator(mean=".")
    aggregator.add_all(folder)
    return aggregator.result()


def mean_race(folder):
    """The command alone also writes the mean."""
    paths = list(map(str, inputs.files(folder)))
    names = sorted(peers.read_arrays(paths[0]))
    sides = {
        "C": Driver("read", "aggregate", folder),
        "Python": Call(mean_with_tfckpt, folder),
        "command": command("aggregate", folder, "-o", TARGET, "--mean", ".").tallied(
            lambda _: tallies.written(TARGET)
        ),
    }
    rivals = {
        "RestoreV2 and NumPy": Call(mean_with_tensorflow, paths, names),
        "load_checkpoint and NumPy": Call(mean_with_reader, paths),
    }
    return Race(sides, rivals, loops=plain_loop("verify", paths))


@feature(
    "aggregate",
    usual=numbered(
        "A2", "Mean of 500 V1 reports of 1 MB, 20 tensors each", target=10, max_memory=64 * MB
    ),
)
def mean_of_reports(size):
    return mean_race(client_reports(*REPORTS[size]))


@row("A2t", "Mean of 10,000 V1 reports of 4 tiny tensors")
def mean_of_tiny_reports():
    race = mean_race(client_reports(10_000, 4, 16))
    race.max_memory = 64 * MB
    return race


@inputs.cached
def elasticdl_table(root, rows, width):
    table = np.random.default_rng(0).permutation(rows), inputs.random_floats((rows, width))
    schema.write(root, "2020", 1, SHARDS, {}, {TABLE: table})


def parse_shards(root):
    for path in sorted(Path(root).rglob("*.ckpt")):
        yield schema.rows_of(schema.parse("Newest", path.read_bytes()).tables[TABLE])


def restore_into_dict(root):
    table = {}
    for ids, rows in parse_shards(root):
        table.update(zip(ids, rows, strict=True))
    return table


def parse_into_arrays(root):
    ids, rows = zip(*parse_shards(root), strict=True)
    return np.concatenate([np.array(part, np.int64) for part in ids]), np.concatenate(rows)


def restore_race(root, target=2, rivals=None):
    sides = {
        "C": Driver("read", "restore", root),
        "Python": Call(tfckpt.elasticdl.restore, root).tallied(lambda model: len(model[TABLE])),
    }
    arrays = Call(parse_into_arrays, root).tallied(lambda table: len(table[0]))
    rivals = rivals or {"protobuf into arrays, unindexed": arrays}
    return Race(sides, rivals, target, plain_loop("load", inputs.files(root)))


@feature("restore")
def restore(size):
    return restore_race(elasticdl_table(*ROWS_AND_WIDTH[size]))


@row("A3", "Restore an ElasticDL table, 1M x 16 float32 in 4 shards")
def restore_for_lookups():
    root = elasticdl_table(*ROWS_AND_WIDTH["usual"])
    peer = Call(restore_into_dict, root).tallied(len)
    return restore_race(root, 8, {"protobuf into a dict": peer})


def extract_with_numpy(root, shards):
    keys, values = [], []
    for listed, rows in parse_shards(root):
        ids = np.array(listed, np.int64)
        mine = ids % shards == 0
        keys.append(ids[mine])
        values.append(rows[mine])
    pair = {f"{TABLE}-keys": np.concatenate(keys), f"{TABLE}-values": np.concatenate(values)}
    safetensors.numpy.save_file(pair, EXPORT)


@feature("extract")
def extract_shard(size):
    root, shards = elasticdl_table(*ROWS_AND_WIDTH[size]), 3
    in_python = Call(lambda: tfckpt.save(tfckpt.elasticdl.restore(root, 0, shards), EXPORT))
    return Race(
        ours.writes("extract-shard", root, EXPORT, in_python, shard=f"0/{shards}"),
        {"protobuf and NumPy": peers.durably(extract_with_numpy, root, shards)},
        loops=plain_loop("copy", inputs.files(root), share=1 / shards),
        output=EXPORT,
    )


def reshard_with_protobuf(root, shards):
    schema.write(TARGET, "2020", 1, shards, {}, {TABLE: parse_into_arrays(root)})


@feature("reshard", usual=numbered("A3r", "Reshard the table of 1M rows from 4 to 5"))
def reshard(size):
    root, shards = elasticdl_table(*ROWS_AND_WIDTH[size]), SHARDS + 1
    return Race(
        ours.writes("convert", root, TARGET, format="elasticdl", shards=shards),
        {"protobuf": peers.durably(reshard_with_protobuf, root, shards)},
        loops=plain_loop("copy", inputs.files(root), outputs=shards),
        output=TARGET,
    )


def densify_with_numpy(root, shape):
    matrix = np.zeros(shape, np.float32)
    for ids, rows in parse_shards(root):
        matrix[np.array(ids, np.int64)] = rows
    safetensors.numpy.save_file({TABLE: matrix}, EXPORT)


@feature("densify", usual=numbered("A3d", "Densify the table of 1M rows, to safetensors"))
def densify(size):
    height, width = ROWS_AND_WIDTH[size]
    root = elasticdl_table(height, width)
    files = inputs.files(root)
    return Race(
        ours.writes("convert", root, EXPORT, densify=f".={height}"),
        {"protobuf and NumPy": peers.durably(densify_with_numpy, root, (height, width))},
        loops=plain_loop("copy", files, share=4 * height * width / size_of(files)),
        output=EXPORT,
    )
