"""Federated aggregation, and the embedding tables of parameter servers."""

import os
import runpy
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import safetensors.numpy
import tensorflow as tf

import inputs
import peers
import tfckpt
from harness import MB, Race, row
from sides import OUT, ROOT, Call, Driver, command

schema = SimpleNamespace(**runpy.run_path(str(ROOT / "tests/python/elasticdl_schema.py")))
SHARDS = 4
WIDTH = 16


@inputs.cached
def reports(folder, count, tensors, elements):
    os.mkdir(folder)
    for client in range(count):
        values = inputs.random_floats((tensors, elements), client)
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


def mean_race(folder, target):
    paths = [str(path) for path in Path(folder).iterdir()]
    names = sorted(peers.read_arrays(paths[0]))
    ours = {
        "C": Driver("aggregate", folder),
        "Python": Call(mean_with_tfckpt, folder),
        "command": command("aggregate", folder, "-o", OUT / "mean", "--mean", "."),
    }
    rivals = {
        "RestoreV2 and NumPy": Call(mean_with_tensorflow, paths, names),
        "load_checkpoint and NumPy": Call(mean_with_reader, paths),
    }
    return Race(ours, rivals, target, max_memory=64 * MB)


@row("A2", "Mean of 500 V1 reports of 1 MB, 20 tensors each")
def mean_of_reports():
    return mean_race(reports(500, 20, 12_500), 10)


@row("A2t", "Mean of 10,000 V1 reports of 4 tiny tensors")
def mean_of_tiny_reports():
    return mean_race(reports(10_000, 4, 16), 2)


@inputs.cached
def elasticdl_table(root, rows):
    table = np.random.default_rng(0).permutation(rows), inputs.random_floats((rows, WIDTH))
    schema.write(root, "2020", 1, SHARDS, {}, {inputs.TABLE: table})


def parse_shards(root):
    for path in sorted(Path(root).rglob("*.ckpt")):
        yield schema.rows_of(schema.parse("Newest", path.read_bytes()).tables[inputs.TABLE])


def restore_into_dict(root):
    table = {}
    for ids, rows in parse_shards(root):
        table.update(zip(ids, rows, strict=True))
    return table


def parse_into_arrays(root):
    ids, rows = zip(*parse_shards(root), strict=True)
    return np.concatenate([np.array(part, np.int64) for part in ids]), np.concatenate(rows)


def restores(root):
    return {"C": Driver("restore", root), "Python": Call(tfckpt.elasticdl.restore, root)}


@row("A3", "Restore an ElasticDL table, 1M x 16 float32 in 4 shards")
def restore_table():
    root = elasticdl_table(1_000_000)
    return Race(restores(root), {"protobuf into a dict": Call(restore_into_dict, root)}, 8)


@row("A3x", "Restore an ElasticDL table of 10M rows")
def restore_large_table():
    root = elasticdl_table(10_000_000)
    return Race(restores(root), {"protobuf into arrays, unindexed": Call(parse_into_arrays, root)})


def reshard_with_protobuf(root, shards):
    schema.write(OUT / "peer", "2020", 1, shards, {}, {inputs.TABLE: parse_into_arrays(root)})


@row("A3r", "Reshard the table of 1M rows from 4 to 5")
def reshard_table():
    root, target = elasticdl_table(1_000_000), OUT / "ours"
    ours = {
        "Python": Call(tfckpt.convert, root, target, format="elasticdl", shards=5),
        "command": command("convert", root, "-o", target, "--format", "elasticdl", "--shards", 5),
    }
    return Race(ours, {"protobuf": peers.durably(reshard_with_protobuf, root, 5)})


def densify_with_numpy(root, height):
    matrix = np.zeros((height, WIDTH), np.float32)
    for ids, rows in parse_shards(root):
        matrix[np.array(ids, np.int64)] = rows
    safetensors.numpy.save_file({inputs.TABLE: matrix}, OUT / "peer.safetensors")


@row("A3d", "Densify the table of 1M rows, to safetensors")
def densify_table():
    height, target = 1_000_000, OUT / "ours.safetensors"
    root = elasticdl_table(height)
    ours = {"command": command("convert", root, "-o", target, "--densify", f".={height}")}
    return Race(ours, {"protobuf and NumPy": peers.durably(densify_with_numpy, root, height)})
